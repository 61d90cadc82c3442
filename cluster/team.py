"""One DQN run's Ray actors: starting them, waiting for them, and naming the one that fails."""

import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from reverie.cluster.placement import place
from reverie.cluster.roles import ActorRole, EvaluatorRole, Handle, LearnerRole, ShardRole
from reverie.experiment import machine
from reverie.experiment.errors import RunFailedError, UsageError
from reverie.experiment.settings import Settings

Ref = Any  # a Ray object reference
PATIENCE_SECONDS = 30
LEARNER_ENVIRONMENT = {
    # glibc would otherwise give each batch's tensors back to the kernel, and fault their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_TOP_PAD_": str(2**26),
}


class Team:
    def __init__(self, settings: Settings, on_wait: Callable[[str], None]) -> None:
        """`on_wait` is called every second of a wait, with what it is for once that has grown long."""
        self._settings = settings
        self._on_wait = on_wait
        self._suffix = uuid.uuid4().hex[:6]  # a program may run several teams in one Ray job
        self._names: dict[Handle, str] = {}
        self._loops: dict[Handle, Ref] = {}
        free = ray.available_resources()
        self.placement = placement = place(settings, int(free.get("CPU", 0)), int(free.get("GPU", 0)), machine.cores())
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.learner = self._create(
            LearnerRole,
            "learner",
            num_gpus=placement.learner_gpus,
            scheduling_strategy=None if placement.learner_gpus else here,
            max_concurrency=placement.actors + 3,
            runtime_env={"env_vars": LEARNER_ENVIRONMENT},
        )
        self.actors = [
            self._create(ActorRole, f"actor-{i}", num_cpus=placement.actor_cpus, scheduling_strategy="SPREAD")
            for i in range(placement.actors)
        ]
        self.shards = [
            self._create(ShardRole, f"shard-{i}", scheduling_strategy=here) for i in range(settings.replay.shard_count)
        ]
        self.evaluator = self._create(EvaluatorRole, "evaluator") if settings.validation.games else None

    def _create(self, role: type, name: str, num_cpus: int = 0, **options: Any) -> Handle:
        actor_class: Any = ray.remote(role)
        # A record of each of the many small calls would cost time and memory in every process.
        options |= {"name": f"{name}-{self._suffix}", "num_cpus": num_cpus, "enable_task_events": False}
        handle = actor_class.options(**options).remote()
        self._names[handle] = name
        return handle

    def is_ready(self, ref: Ref, wait_seconds: float) -> bool:
        return bool(ray.wait([ref], timeout=wait_seconds)[0])

    def result(self, handle: Handle, ref: Ref) -> Any:
        name, began = self._names[handle], time.monotonic()
        while not self.is_ready(ref, 1):
            self._on_wait(f"waiting for the {name}" if time.monotonic() - began > PATIENCE_SECONDS else "")
        try:
            return ray.get(ref)
        except ray.exceptions.RayError as error:
            cause: BaseException = error
            while isinstance(cause, ray.exceptions.RayTaskError):
                cause = cause.cause
            if isinstance(cause, RunFailedError | UsageError):
                raise RunFailedError(str(cause)) from error
            if isinstance(cause, ray.exceptions.RayActorError):
                name = next((n for h, n in self._names.items() if h._actor_id.hex() == cause.actor_id), name)
                raise RunFailedError(f"the {name} died; was it killed, or out of memory?") from error
            first_line = str(cause).strip().partition("\n")[0]
            raise RunFailedError(f"the {name} failed: {type(cause).__name__}: {first_line}") from error

    def ask(self, handle: Handle, method: str, *arguments: Any) -> Any:
        return self.result(handle, getattr(handle, method).remote(*arguments))

    def _gather(self, refs: dict[Handle, Ref]) -> list[Any]:
        return [self.result(handle, ref) for handle, ref in refs.items()]

    def ask_shards(self, method: str) -> list[Any]:
        return self._gather({shard: getattr(shard, method).remote() for shard in self.shards})

    def start(self, journals: list[Path], checkpoint: dict[str, Any] | None) -> tuple[str, str]:
        """Returns what the learner runs on, and its message if it has one."""
        settings, count = self._settings, len(self.actors)
        saved = checkpoint or {"learner": None, "shards": {}}
        starts = {
            shard: shard.start.remote(settings, i, journals[i], saved["shards"].get(str(i)))
            for i, shard in enumerate(self.shards)
        }
        steps = sum(status.steps for status in self._gather(starts))
        threads = self.placement.learner_threads
        starts = {self.learner: self.learner.start.remote(settings, self.shards, threads, steps, saved["learner"])}
        starts |= {actor: actor.start.remote(settings, i, count, steps) for i, actor in enumerate(self.actors)}
        return self._gather(starts)[0]

    def begin(self) -> None:
        self._loops = {self.learner: self.learner.run.remote()}
        self._loops |= {actor: actor.run.remote(self.learner, self.shards) for actor in self.actors}

    def still_training(self, wait_seconds: float) -> bool:
        """Raises the cause if a role has failed."""
        self.is_ready(self._loops[self.learner], wait_seconds)
        ended, going = ray.wait(list(self._loops.values()), num_returns=len(self._loops), timeout=0)
        self._gather({handle: ref for handle, ref in self._loops.items() if ref in ended})
        return bool(going)

    def stop(self) -> None:
        """Lets each actor finish its chunk."""
        self.ask(self.learner, "stop")
        self._gather(self._loops)

    def dismiss(self) -> None:
        for handle in self._names:
            ray.kill(handle)
