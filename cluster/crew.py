"""A run's Ray actors: starting them, waiting for them, and naming the one that fails."""

import time
import uuid
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from reverie.experiment.errors import RunFailedError, UsageError

Handle = Any  # a Ray actor's handle
Ref = Any  # a Ray object reference
PATIENCE_SECONDS = 30
LEARNER_ENVIRONMENT = {
    # glibc would otherwise give each batch's tensors back to the kernel, and fault their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_TOP_PAD_": str(2**26),
}


class Crew:
    def __init__(self, on_wait: Callable[[str], None]) -> None:
        """`on_wait` is called every second of a wait, with what it is for once that has grown long."""
        self._on_wait = on_wait
        self._suffix = uuid.uuid4().hex[:6]  # a program may run several crews in one Ray job
        self._names: dict[Handle, str] = {}
        self.here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)

    def free(self, resource: str) -> int:
        return int(ray.available_resources().get(resource, 0))

    def create(self, role: type, name: str, *arguments: Any, num_cpus: int = 0, **options: Any) -> Handle:
        actor_class: Any = ray.remote(role)
        # A record of each of the many small calls would cost time and memory in every process.
        options |= {"name": f"{name}-{self._suffix}", "num_cpus": num_cpus, "enable_task_events": False}
        handle = actor_class.options(**options).remote(*arguments)
        self._names[handle] = name
        return handle

    def create_learner(self, role: type, gpus: float, **options: Any) -> Handle:
        """Without a GPU it sits on the driver's node."""
        options |= {
            "scheduling_strategy": None if gpus else self.here,
            "runtime_env": {"env_vars": LEARNER_ENVIRONMENT},
        }
        return self.create(role, "learner", num_gpus=gpus, **options)

    def is_ready(self, ref: Ref, wait_seconds: float) -> bool:
        return bool(ray.wait([ref], timeout=wait_seconds)[0])

    def result(self, handle: Handle, ref: Ref) -> Any:
        name, began = self._names[handle], time.monotonic()
        while not self.is_ready(ref, 1):
            self._on_wait(f"waiting for the {name}" if time.monotonic() - began > PATIENCE_SECONDS else "")
        try:
            return ray.get(ref)
        except ray.exceptions.RayError as error:
            raise self.failure(handle, error) from error

    def failure(self, handle: Handle, error: BaseException) -> RunFailedError:
        """Ray's error in one line, which names the role."""
        name = self._names[handle]
        cause = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, RunFailedError | UsageError):
            return RunFailedError(str(cause))
        if isinstance(cause, ray.exceptions.RayActorError):
            name = next((n for h, n in self._names.items() if h._actor_id.hex() == cause.actor_id), name)
            return RunFailedError(f"the {name} died; was it killed, or out of memory?")
        first_line = str(cause).strip().partition("\n")[0]
        return RunFailedError(f"the {name} failed: {type(cause).__name__}: {first_line}")

    def ask(self, handle: Handle, method: str, *arguments: Any) -> Any:
        return self.result(handle, getattr(handle, method).remote(*arguments))

    def gather(self, refs: dict[Handle, Ref]) -> list[Any]:
        return [self.result(handle, ref) for handle, ref in refs.items()]

    def dismiss(self) -> None:
        for handle in self._names:
            ray.kill(handle)
