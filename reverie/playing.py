"""`reverie.load` and `reverie.evaluate`. Neither starts Ray."""

import os
from typing import TYPE_CHECKING, Any

from pydantic import Field

from reverie.experiment import checkpoints, presets, seeds
from reverie.experiment.errors import UsageError, unknown
from reverie.experiment.run_folder import Run
from reverie.experiment.scores import Scores
from reverie.experiment.settings import Count, Fraction, Section, Seed, Settings

if TYPE_CHECKING:
    from reverie.models.agent import AtariAgent


class _Options(Section):
    seed: Seed
    epsilon: Fraction | None
    sticky: Fraction | None
    episodes: Count = Field(1, le=1_000_000)


def _policy(run: Run, settings: Settings, checkpoint: str) -> dict[str, Any]:
    if checkpoint not in ("best", "latest"):
        raise unknown("checkpoint", checkpoint, ("best", "latest"))
    if checkpoint == "best" and (run.best_path.exists() or run.status().best_score is not None):
        state = checkpoints.load(run.best_path)
    elif run.latest_path.exists() or run.status().steps:
        state = checkpoints.load(run.latest_path)
        state["weights"] = state["learner"][settings.learner.policy]
    else:
        raise UsageError(f"{run.path} has no checkpoint yet")
    checkpoints.check_fits(state, settings, run.config_path)
    return state["weights"]


def load(
    run: str | os.PathLike[str],
    *,
    epsilon: float | None = None,
    sticky: float | None = None,
    seed: int = 0,
    checkpoint: str = "best",
) -> "AtariAgent":
    """The run's best agent, on the CPU; its latest if none was validated. `seed` is for its random actions."""
    options = presets.checked(_Options, {"seed": seed, "epsilon": epsilon, "sticky": sticky})
    folder = Run.open(run)
    settings = presets.read(folder.config_path)
    weights = _policy(folder, settings, checkpoint)
    changes = {"validation.epsilon": options.epsilon, "environment.sticky": options.sticky}
    settings = presets.changed(settings, {key: value for key, value in changes.items() if value is not None})

    from reverie.models.agent import AtariAgent  # PyTorch loads only once the call is known to be sound
    from reverie.models.q_network import QNetwork

    return AtariAgent(settings, QNetwork.from_weights(settings.network, weights), options.seed)


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int = 30,
    seed: int = 0,
    epsilon: float | None = None,
    sticky: float | None = None,
    checkpoint: str = "best",
) -> Scores:
    """Plays game i on seed + i. No run trains or validates on those seeds."""
    options = presets.checked(_Options, {"seed": seed, "epsilon": epsilon, "sticky": sticky, "episodes": episodes})
    agent = load(run, epsilon=epsilon, sticky=sticky, checkpoint=checkpoint)

    from reverie.actors.evaluator import play

    return play(agent.settings, agent.network, seeds.evaluation_seeds(options.seed, options.episodes))
