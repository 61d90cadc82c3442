"""One round's search for C: generations of CMA-ES, with episodes spent where they decide something."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reverie.evolution.hard_tracks import HardTracks
from reverie.evolution.strategy import Strategy
from reverie.experiment import seeds
from reverie.experiment.world_settings import EvolutionSettings

Fitness = Callable[[np.ndarray, np.ndarray], np.ndarray]  # each episode's parameters and track, to its score

# The share of a lead in the first heat that should show again in the second.
WANTED_REPEATABILITY = 0.3
TRACK_GROWTH = 1.03  # per generation
EVIDENCE_GENERATIONS = 20
PROBE_PERIOD = 10  # of generations: one track alone cannot show how noisy it is
STEP_RATE = 0.8
# Wide candidates crash often, which favours a slow driver. Sigma's square is halved after this many generations.
NARROWING_GENERATIONS = 200


def _scores(fitness: Fitness, candidates: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """[candidates, tracks]: every candidate on the same tracks."""
    each = fitness(np.repeat(candidates, len(tracks), axis=0), np.tile(tracks, len(candidates)))
    return each.reshape(len(candidates), len(tracks))


def worth(scores: np.ndarray) -> np.ndarray:
    """-log(1 + gap / half the usual gap), where a gap is a candidate's distance from the best on the same track.

    By rank a crash costs too little, which breeds drivers that crash. By raw score the luck of crashes drowns all else.
    """
    gaps = scores.max(axis=0) - scores  # [candidates, tracks]
    usual = np.maximum(np.median(gaps, axis=0), gaps.mean(axis=0) / 100)
    return -np.log1p(np.divide(2 * gaps, usual, out=np.zeros(gaps.shape), where=usual > 0))


class Search:
    def __init__(self, settings: EvolutionSettings, start: np.ndarray) -> None:
        self._settings = settings
        self.strategy = Strategy(start, settings.sigma, settings.population, settings.step == "rank")
        self._variance = 0.0  # a running mean, of the gains on one track
        self._hard = HardTracks()
        self.generations = 0
        self.average = start.astype(float)  # the controller: never the luckiest candidate
        self._tracks = float(settings.least_tracks)
        self._evidence = np.zeros(2)  # running means of the heats' covariance, and of the first one's variance

    def generation(self, fitness: Fitness, rng: np.random.Generator) -> dict[str, float]:
        """Returns its figures. If `fitness` raises, the same generator gives the same generation again."""
        candidates = self.strategy.ask(rng)
        tracks = seeds.training_seeds(rng, self._track_count())
        by_score = self._settings.step == "score"
        if by_score:
            tracks[0] = self._hard.instead_of(tracks[0], rng)
        split = (len(tracks) + 1) // 2 if self._settings.heats else len(tracks)
        heats = [(np.arange(len(candidates)), _scores(fitness, candidates, tracks[:split]))]
        first = heats[0][1].mean(axis=1)
        order = np.argsort(-first, kind="stable")
        if split < len(tracks):
            # The worse half has shown what it is, so more episodes go to the better half alone.
            better = order[: len(order) // 2]
            heats.append((better.copy(), _scores(fitness, candidates[better], tracks[split:])))
            second = heats[1][1].mean(axis=1)
            self._adapt_tracks(first[better], second)
            better[:] = better[np.argsort(-(split * first[better] + (len(tracks) - split) * second), kind="stable")]
        self.strategy.tell(order, self._weights(heats) if by_score else None)
        self.generations += 1
        if by_score:
            self._hard.record(tracks[0], heats[0][1][:, 0])
            self.strategy.narrow(np.sqrt(1 - 1 / (NARROWING_GENERATIONS + self.generations)))
        # Over a short window at first, while the mean still moves fast.
        window = min(self._settings.averaging, 1 + self.generations / 6)
        self.average += (self.strategy.mean - self.average) / window
        figures = {"mean": first.mean(), "median": np.median(first), "best": first.max(), "worst": first.min()}
        return {name: float(value) for name, value in figures.items()} | {
            "tracks": len(tracks),
            "sigma": self.strategy.sigma,
        }

    def _track_count(self) -> int:
        is_probe = self._settings.heats and self.generations % PROBE_PERIOD == PROBE_PERIOD - 1
        return min(max(round(self._tracks), 1 + is_probe), self._settings.most_tracks)

    def _weights(self, heats: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Each candidate's gain over the others on its tracks, from each heat's candidates and their scores."""
        gains, squares, episodes = np.zeros(self._settings.population), 0.0, 0
        for who, scores in heats:
            scores = worth(scores)
            scores -= scores.mean(axis=0)
            gains[who] += scores.sum(axis=1)
            squares, episodes = squares + np.square(scores).sum(), episodes + scores.size
        self._variance += (squares / episodes - self._variance) / min(1 + self.generations, EVIDENCE_GENERATIONS)
        return STEP_RATE * gains / (np.sqrt(self._variance * episodes * len(gains)) or 1)

    def _adapt_tracks(self, first: np.ndarray, second: np.ndarray) -> None:
        """More tracks when a lead in the first heat says too little about the second."""
        self._evidence += (np.cov(first, second)[[1, 0], 0] - self._evidence) / EVIDENCE_GENERATIONS
        too_noisy = self._evidence[0] < WANTED_REPEATABILITY * self._evidence[1]
        self._tracks *= TRACK_GROWTH if too_noisy else 1 / TRACK_GROWTH
        self._tracks = min(max(self._tracks, self._settings.least_tracks), self._settings.most_tracks)

    def get_state(self) -> dict[str, Any]:
        own = {"generations": self.generations, "average": self.average.copy(), "tracks": self._tracks}
        own |= {"spread": float(self._variance), "hard": self._hard.get_state()}
        return own | {"evidence": self._evidence.copy(), "strategy": self.strategy.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.generations, self._tracks = state["generations"], state["tracks"]
        self.average, self._evidence = np.array(state["average"]), np.array(state["evidence"])
        self._variance = state.get("spread", 1.0)  # older runs have neither
        self._hard.set_state(state.get("hard", []))
        self.strategy.set_state(state["strategy"])
