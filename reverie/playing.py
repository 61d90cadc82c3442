"""`reverie.load` and `reverie.evaluate`. Neither starts Ray."""

import os
from typing import TYPE_CHECKING, Any

from pydantic import Field

from reverie.experiment import checkpoints, presets, seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import UsageError, unknown
from reverie.experiment.run_folder import Run
from reverie.experiment.scores import Scores
from reverie.experiment.settings import Count, Fraction, Section, Seed, Settings
from reverie.experiment.world_settings import WorldSettings

if TYPE_CHECKING:
    from reverie.models.agent import DQNAgent
    from reverie.models.drivers import WorldAgent


class _Options(Section):
    seed: Seed
    epsilon: Fraction | None
    sticky: Fraction | None
    episodes: Count = Field(1, le=1_000_000)


def saved_weights(run: Run, settings: Settings, checkpoint: str) -> dict[str, Any]:
    if checkpoint not in ("best", "latest"):
        raise unknown("checkpoint", checkpoint, ("best", "latest"))
    if checkpoint == "best" and (run.best_path.exists() or run.status().best_score is not None):
        state = checkpoints.load(run.best_path)
    elif run.latest_path.exists() or run.status().steps:
        state = checkpoints.load(run.latest_path)
        if isinstance(settings, DQNSettings):
            state["weights"] = state["learner"][settings.learner.policy]
        elif not state["weights"]:
            raise UsageError(f"{run.path} has no controller yet: it is in its {state['stage']} stage")
    else:
        raise UsageError(f"{run.path} has no checkpoint yet")
    checkpoints.check_fits(state, settings, run.config_path)
    return state["weights"]


def _open(
    run: str | os.PathLike[str], options: _Options, checkpoint: str, trust: bool
) -> tuple[Settings, dict[str, Any]]:
    folder = Run.open(run)
    settings = presets.read_trusted(folder.config_path, trust)
    changes = {"validation.epsilon": options.epsilon, "environment.sticky": options.sticky}
    changes = {key: value for key, value in changes.items() if value is not None}
    if changes and not isinstance(settings, DQNSettings):
        raise UsageError("epsilon and sticky are for DQN runs")
    return presets.changed(settings, changes), saved_weights(folder, settings, checkpoint)


def load(
    run: str | os.PathLike[str],
    *,
    epsilon: float | None = None,
    sticky: float | None = None,
    seed: int = 0,
    checkpoint: str = "best",
    trust: bool = False,
) -> "DQNAgent | WorldAgent":
    """The run's best agent, on the CPU; its latest if none was validated. `seed` is for its random actions."""
    options = presets.checked(_Options, {"seed": seed, "epsilon": epsilon, "sticky": sticky})
    settings, weights = _open(run, options, checkpoint, trust)
    # PyTorch loads only once the call is known to be sound.
    if isinstance(settings, WorldSettings):
        from reverie.models.drivers import WorldAgent

        return WorldAgent(settings, weights, options.seed)
    from reverie.models.agent import DQNAgent

    assert isinstance(settings, DQNSettings)
    return DQNAgent(settings, weights, options.seed)


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int = 30,
    seed: int = 0,
    epsilon: float | None = None,
    sticky: float | None = None,
    checkpoint: str = "best",
    trust: bool = False,
) -> Scores:
    """Plays game i on seed + i. No run trains or validates on those seeds."""
    options = presets.checked(_Options, {"seed": seed, "epsilon": epsilon, "sticky": sticky, "episodes": episodes})
    settings, weights = _open(run, options, checkpoint, trust)
    game_seeds = seeds.evaluation_seeds(options.seed, options.episodes)
    if isinstance(settings, WorldSettings):
        from reverie.actors import world_evaluator

        return world_evaluator.play(settings, weights, game_seeds)
    from reverie.actors import evaluator

    assert isinstance(settings, DQNSettings)
    return evaluator.play(settings, weights, game_seeds)
