"""The learner of a World Models run. It is handed a few shards for each spell of work, and keeps none."""

from typing import Any

import numpy as np
import torch

from reverie.experiment import rollouts
from reverie.experiment.rollouts import Shard
from reverie.experiment.world_settings import WorldSettings
from reverie.learner.device import choose_device, device_name
from reverie.learner.memory import MemoryLearner
from reverie.learner.vision import VisionLearner
from reverie.models import controller
from reverie.models.threads import use_threads

LEAST_RATE = 0.05  # of the learning rate, at the end of annealing
STARTS = 8192
# Weights that grew over many rounds would saturate the actions, and neither mutations nor noise would change them.
KEPT_IN_DREAMS = 0.4


class WorldLearner:
    def start(self, settings: WorldSettings, threads: int, state: dict[str, Any]) -> str:
        """`state` may hold V, or V and M. Returns the device's name."""
        use_threads(threads)
        torch.manual_seed(settings.seed)
        self._settings, device = settings, choose_device(settings.learner.device, settings.deterministic)
        self.vision = VisionLearner(settings, device)
        self.memory = MemoryLearner(settings, device) if settings.controller.memory else None
        self._parts = {name: part for name, part in (("vision", self.vision), ("memory", self.memory)) if part}
        for name in state.keys() & self._parts.keys():
            self._parts[name].trainer.set_state(state[name])
        return device_name(device)

    def centre_on(self, shards: list[Shard]) -> None:
        self.vision.centre_on(shards)

    def train(
        self, name: str, shards: list[Shard], updates: int, seconds: float, progress: float, rng: np.random.Generator
    ) -> tuple[int, float]:
        """At most these updates and seconds, from `progress` through the stage. Returns the count and mean loss."""
        part, total = self._parts[name], getattr(self._settings, name).updates

        def rate(update: int) -> float:
            left = 1 - progress - update / total
            return min(1, max(LEAST_RATE, 2 * left)) if self._settings.learner.anneal else 1

        torch.set_flush_denormal(True)
        try:
            return part.trainer.train(part.batches(shards, updates, rng), seconds, rate)
        finally:
            torch.set_flush_denormal(False)

    def check(self, name: str, held_out: Shard) -> dict[str, float]:
        return self._parts[name].check(held_out)

    def encode(self, shard: Shard) -> Shard:
        return self.vision.encode(shard)

    def policy(self, latents: list[Shard], old: np.ndarray | None, rng: np.random.Generator) -> dict[str, Any]:
        """The weights that a round's evolution starts from. `old` is the controller that drove these rollouts."""
        settings = self._settings
        features = np.concatenate([shard["mean"] for shard in latents])
        if self.memory:
            features = np.hstack([features, self.memory.states(latents)["h"]])
        components = settings.controller.components
        basis = controller.principal_basis(features, components) if components else controller.plain_basis(settings)
        if old is None:
            parameters = np.zeros(settings.parameter_count)
            if settings.controller.hidden:  # from all zeros, neither layer would have any effect on the score
                first = controller.layers(settings, parameters[None])[0]
                first[:] = rng.normal(size=first.shape) / np.sqrt(first.shape[1])
        else:
            first_layer = np.concatenate([shard["first_layer"] for shard in latents])
            parameters = controller.refit(settings, old, basis(features), first_layer)
            parameters *= KEPT_IN_DREAMS if settings.in_dreams else 1
        networks = {name: state["weights"] for name, state in self.get_state().items()}
        return networks | {"basis": basis._asdict(), "controller": parameters}

    def starts(self, latents: list[Shard], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Real states for dreams to begin in. Half are from just before a crash, which M seldom dreams up itself."""
        assert self.memory
        states, track = self.memory.states(latents), self._settings.environment
        stall_decisions = (self._settings.collect.stall_steps or 0) // track.action_repeat
        hard = np.concatenate([rollouts.run_ups(shard, track.decisions, stall_decisions) for shard in latents])
        chances = 1 / len(hard) + hard / max(1, hard.sum())
        rows = rng.choice(len(hard), STARTS, p=chances / chances.sum())
        return {name: part[rows] for name, part in states.items()}

    def get_state(self) -> dict[str, Any]:
        return {name: part.trainer.get_state() for name, part in self._parts.items()}
