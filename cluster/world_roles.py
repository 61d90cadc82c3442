"""The roles of a World Models run as Ray actors. Each imports its own class, so the driver never loads PyTorch."""

from typing import Any

import numpy as np
import ray

from reverie.cluster.crew import Ref
from reverie.cluster.role import Role
from reverie.experiment.rollouts import Shard
from reverie.experiment.scores import Aim, Scores
from reverie.experiment.world_settings import WorldSettings


class WorkerRole(Role):
    def __init__(self, name: str, settings: WorldSettings, has_gpu: bool) -> None:
        super().__init__(name)
        self._settings, self._device, self._held = settings, "auto" if has_gpu else "cpu", None

    def load(self) -> None:
        """Call it first, and again after a restart."""
        from reverie.evolution.fleet import Fleet
        from reverie.models.threads import use_threads

        use_threads(1)
        self._fleet = Fleet(self._settings)

    def _model(self, weights: list[Ref]) -> Any:
        """The reference comes in a list, so that Ray leaves the fetching to us: V and M reach a worker once."""
        from reverie.evolution.dreams import Dreams
        from reverie.learner.device import choose_device
        from reverie.models.drivers import WorldModel

        if weights[0] != self._held:
            fetched: Any = ray.get(weights[0])
            self._world_model, self._held = WorldModel(self._settings, fetched), weights[0]
            self.log("has fetched V and M")
            if "starts" in fetched:
                self._dreams = Dreams(
                    self._world_model, fetched["starts"], choose_device(self._device, self._settings.deterministic)
                )
        return self._world_model

    def score(self, weights: list[Ref], parameters: np.ndarray, seeds: np.ndarray, stall_steps: int | None) -> Scores:
        scores = self._fleet.score(self._model(weights), parameters, seeds, stall_steps)
        self.log_now_and_then(f"drove {len(seeds)} episodes, with a mean of {scores.mean:,.1f}")
        return scores

    def dream(self, weights: list[Ref], parameters: np.ndarray, seeds: np.ndarray, aim: Aim) -> Scores:
        self._model(weights)
        return self._dreams.score(parameters, seeds, aim)

    def collect(
        self, weights: list[Ref], parameters: np.ndarray | None, count: int, rng: np.random.Generator
    ) -> tuple[Shard, Scores]:
        from reverie.actors.rollouts import collect

        driver = None if parameters is None else (self._model(weights), parameters)
        return collect(self._settings, self._fleet, driver, count, rng)


class LearnerRole(Role):
    def start(self, settings: WorldSettings, threads: int, state: dict[str, Any]) -> str:
        from reverie.learner.world import WorldLearner

        self._learner = WorldLearner()
        device = self._learner.start(settings, threads, state)
        self.log(f"starts on {device}")
        return device

    def call(self, method: str, *arguments: Any) -> Any:
        self.log_now_and_then(f"is asked to {method.replace('_', ' ')}")
        return getattr(self._learner, method)(*arguments)
