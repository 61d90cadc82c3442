"""The roles of a World Models run as Ray actors. Each imports its own class, so the driver never loads PyTorch."""

from typing import Any

import numpy as np
import ray

from reverie.cluster.crew import Ref
from reverie.experiment.rollouts import Shard
from reverie.experiment.scores import Scores
from reverie.experiment.world_settings import WorldSettings


class WorkerRole:
    def __init__(self, settings: WorldSettings, has_gpu: bool) -> None:
        from reverie.evolution.fleet import Fleet
        from reverie.models.threads import use_threads

        use_threads(1)
        self._settings, self._fleet, self._held = settings, Fleet(settings.environment), None
        self._device = "auto" if has_gpu else "cpu"

    def _model(self, weights: list[Ref]) -> Any:
        """The reference comes in a list, so that Ray leaves the fetching to us: V and M reach a worker once."""
        from reverie.evolution.dreams import Dreams
        from reverie.learner.device import choose_device
        from reverie.models.drivers import WorldModel

        if weights[0] != self._held:
            fetched: Any = ray.get(weights[0])
            self._world_model, self._held = WorldModel(self._settings, fetched), weights[0]
            if "starts" in fetched:
                self._dreams = Dreams(self._world_model, fetched["starts"], choose_device(self._device))
        return self._world_model

    def score(self, weights: list[Ref], parameters: np.ndarray, seeds: np.ndarray, stall_steps: int | None) -> Scores:
        return self._fleet.score(self._model(weights), parameters, seeds, stall_steps)

    def dream(self, weights: list[Ref], parameters: np.ndarray, seeds: np.ndarray, curiosity: float) -> Scores:
        self._model(weights)
        return self._dreams.score(parameters, seeds, curiosity)

    def collect(
        self, weights: list[Ref], parameters: np.ndarray | None, count: int, rng: np.random.Generator
    ) -> tuple[Shard, Scores]:
        from reverie.actors.rollouts import collect

        driver = None if parameters is None else (self._model(weights), parameters)
        return collect(self._settings, self._fleet, driver, count, rng)


class LearnerRole:
    def __init__(self) -> None:
        from reverie.learner.world import WorldLearner

        self._learner = WorldLearner()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._learner, method)(*arguments)
