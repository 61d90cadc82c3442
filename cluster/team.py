"""The roles of one DQN run, and their loops."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from reverie.cluster.crew import Crew, Handle, Ref
from reverie.cluster.placement import place
from reverie.cluster.roles import ActorRole, EvaluatorRole, LearnerRole, ShardRole
from reverie.experiment import machine
from reverie.experiment.dqn_settings import DQNSettings


class Team(Crew):
    def __init__(self, settings: DQNSettings, on_wait: Callable[[str], None]) -> None:
        super().__init__(on_wait)
        self._settings = settings
        self._loops: dict[Handle, Ref] = {}
        self.placement = placement = place(settings, self.free("CPU"), self.free("GPU"), machine.cores())
        self.learner = self.create_learner(LearnerRole, placement.learner_gpus, max_concurrency=placement.actors + 3)
        self.actors = [
            self.create(ActorRole, f"actor-{i}", num_cpus=placement.actor_cpus, scheduling_strategy="SPREAD")
            for i in range(placement.actors)
        ]
        self.shards = [
            self.create(ShardRole, f"shard-{i}", scheduling_strategy=self.here)
            for i in range(settings.replay.shard_count)
        ]
        self.evaluator = self.create(EvaluatorRole, "evaluator") if settings.validation.games else None

    def ask_shards(self, method: str) -> list[Any]:
        return self.gather({shard: getattr(shard, method).remote() for shard in self.shards})

    def start(self, journals: list[Path], checkpoint: dict[str, Any] | None) -> tuple[str, str]:
        """Returns what the learner runs on, and its message if it has one."""
        settings, count = self._settings, len(self.actors)
        saved = checkpoint or {"learner": None, "shards": {}}
        starts = {
            shard: shard.start.remote(settings, i, journals[i], saved["shards"].get(str(i)))
            for i, shard in enumerate(self.shards)
        }
        steps = sum(status.steps for status in self.gather(starts))
        threads = self.placement.learner_threads
        starts = {self.learner: self.learner.start.remote(settings, self.shards, threads, steps, saved["learner"])}
        starts |= {actor: actor.start.remote(settings, i, count, steps) for i, actor in enumerate(self.actors)}
        return self.gather(starts)[0]

    def begin(self) -> None:
        self._loops = {self.learner: self.learner.run.remote()}
        self._loops |= {actor: actor.run.remote(self.learner, self.shards) for actor in self.actors}

    def still_training(self, wait_seconds: float) -> bool:
        """Raises the cause if a role has failed."""
        self.is_ready(self._loops[self.learner], wait_seconds)
        ended, going = ray.wait(list(self._loops.values()), num_returns=len(self._loops), timeout=0)
        self.gather({handle: ref for handle, ref in self._loops.items() if ref in ended})
        return bool(going)

    def stop(self) -> None:
        """Lets each actor finish its chunk."""
        self.ask(self.learner, "stop")
        self.gather(self._loops)
