"""Reverie: a distributed actor-learner system on Ray.

>>> run = reverie.train("dqn", "pong", until_score=18)
>>> agent = reverie.load(run)
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from reverie.dreaming import dream
    from reverie.experiment.errors import RunFailedError, UsageError
    from reverie.experiment.run_folder import Run
    from reverie.playing import evaluate, load
    from reverie.sweeping import sweep
    from reverie.training import resume, train
    from reverie.viewing import export, report, watch

__all__ = [
    "Run",
    "RunFailedError",
    "UsageError",
    "dream",
    "evaluate",
    "export",
    "load",
    "report",
    "resume",
    "sweep",
    "train",
    "watch",
]

_CAR_RACING = gymnasium.spec("CarRacing-v3")
gymnasium.register(
    "reverie/CarRacing-v3",
    "reverie.environments.car_racing:CarRacing",
    max_episode_steps=_CAR_RACING.max_episode_steps,
    reward_threshold=_CAR_RACING.reward_threshold,
)
gymnasium.register("reverie/Dream-v0", "reverie.dreaming:make_dream_env")

# Loaded on first use, so that `reverie --help` and `reverie status` wait for neither PyTorch nor Ray.
_MODULES = {
    "Run": "experiment.run_folder",
    "RunFailedError": "experiment.errors",
    "UsageError": "experiment.errors",
    "dream": "dreaming",
    "evaluate": "playing",
    "export": "viewing",
    "load": "playing",
    "report": "viewing",
    "resume": "training",
    "sweep": "sweeping",
    "train": "training",
    "watch": "viewing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'reverie' has no attribute {name!r}")
    return getattr(importlib.import_module(f"reverie.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
