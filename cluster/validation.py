"""When a run's policy is worth validating."""

import statistics
from collections import deque

from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.scores import Scores

RECENT_GAMES = 20
PROMISING_GAMES = 6  # this many training games must average the target before it is tested
TRAINING_STEPS_PER_VALIDATION_STEP = 10
SLOW_STEPS_PER_SECOND = 1_500  # below what one core of a laptop plays


class ValidationSchedule:
    def __init__(self, settings: DQNSettings, steps: int) -> None:
        self._settings = settings
        self._games: deque[tuple[float, int]] = deque(maxlen=RECENT_GAMES)
        self._last_steps = steps  # of training, when the last validation began
        self._last_cost_steps = 0

    def add_training_game(self, score: float, steps: int) -> None:
        self._games.append((score, steps))

    def recent_score(self, games: int = RECENT_GAMES) -> float | None:
        scores = [score for score, _ in self._games][-games:]
        return statistics.fmean(scores) if scores else None

    def add_validation(self, steps: int, scores: Scores) -> None:
        self._last_steps, self._last_cost_steps = steps, scores.steps

    def is_due(self, steps: int) -> bool:
        since, target = steps - self._last_steps, self._settings.limits.until_score
        recent = self.recent_score(PROMISING_GAMES)
        if target is not None and recent is not None and recent >= target:
            return since > self._last_cost_steps / 2
        period = self._settings.validation.period_steps
        return since >= max(period, TRAINING_STEPS_PER_VALIDATION_STEP * self._last_cost_steps)

    def reserve_seconds(self, budget_seconds: float) -> float:
        """The time to keep back from a budget for the closing validation."""
        games = self._settings.validation.games
        longest = max((steps for _, steps in self._games), default=0)
        return min(budget_seconds / 5, games * (0.5 + longest / SLOW_STEPS_PER_SECOND))
