"""A run's Ray actors: starting them, waiting for them, and naming the one that fails."""

import uuid
from collections import Counter
from typing import Any, NamedTuple, Protocol

import ray
from ray.autoscaler.sdk import request_resources
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from reverie.experiment.errors import RoleLostError, RunFailedError, UsageError

Handle = Any  # a Ray actor's handle
Ref = Any  # a Ray object reference
EXPLAIN_SECONDS = 15  # a wait this long says what it is for
LEARNER_ENVIRONMENT = {
    # glibc would otherwise give each batch's tensors back to the kernel, and fault their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_TOP_PAD_": str(2**26),
}


class OnWait(Protocol):
    def __call__(self, reason: str, has_no_node: bool = False) -> None:
        """Is called every second of a wait, with what it is for once that has grown long. It may raise to end it."""


class _Member(NamedTuple):
    name: str
    needs: dict[str, float]  # the CPUs and GPUs that it reserves
    placed: Ref  # ready once it runs on a node


class Crew:
    def __init__(self, on_wait: OnWait, hung_seconds: float) -> None:
        self.on_wait, self.hung_seconds = on_wait, hung_seconds
        self._suffix = uuid.uuid4().hex[:6]  # a program may run several crews in one Ray job
        self._members: dict[Handle, _Member] = {}
        self._created: Counter[str] = Counter()
        self._has_asked = False
        self.here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)

    def room(self, resource: str) -> int:
        """What the cluster has free, with what this crew holds."""
        held = sum(member.needs[resource] for handle, member in self._members.items() if self.is_placed(handle))
        return int(min(ray.available_resources().get(resource, 0) + held, ray.cluster_resources().get(resource, 0)))

    def ask_for_room(self, cpus: int) -> None:
        """An autoscaler, where there is one, keeps the cluster this large until `disband`."""
        if cpus > ray.cluster_resources().get("CPU", 0):
            request_resources(num_cpus=cpus)
            self._has_asked = True

    def create(self, role: type, name: str, *arguments: Any, cpus: int = 0, gpus: float = 0, **options: Any) -> Handle:
        actor_class: Any = ray.remote(role)
        self._created[name] += 1
        suffix = self._suffix + f".{self._created[name]}" * (self._created[name] > 1)
        # A record of each of the many small calls would cost time and memory in every process.
        options |= {"name": f"{name}-{suffix}", "num_cpus": cpus, "num_gpus": gpus, "enable_task_events": False}
        handle = actor_class.options(**options).remote(name, *arguments)
        self._members[handle] = _Member(name, {"CPU": cpus, "GPU": gpus}, handle.__ray_ready__.remote())
        return handle

    def name(self, handle: Handle) -> str:
        return self._members[handle].name

    def has(self, handle: Handle | None) -> bool:
        return handle is not None and handle in self._members

    def is_placed(self, handle: Handle) -> bool:
        return self.is_ready(self._members[handle].placed, 0)

    def create_learner(self, role: type, gpus: float, **options: Any) -> Handle:
        """Without a GPU it sits on the driver's node."""
        options |= {
            "scheduling_strategy": "SPREAD" if gpus else self.here,
            "runtime_env": {"env_vars": LEARNER_ENVIRONMENT},
        }
        return self.create(role, "learner", gpus=gpus, **options)

    def is_ready(self, ref: Ref, wait_seconds: float) -> bool:
        return bool(ray.wait([ref], timeout=wait_seconds)[0])

    def no_node(self, handle: Handle) -> str:
        name, needs, _ = self._members[handle]
        wanted = " and ".join(f"a free {resource}" for resource, amount in needs.items() if amount)
        return f"the {name} waits for a node with {wanted}" if wanted else f"the {name} waits for Ray to start it"

    def wait(self, handle: Handle, ref: Ref, patience: float = 1) -> None:
        """Dismisses a role that takes more than `patience` times `hung_seconds`, and raises.

        Seconds are counted and not read from the clock, so a driver that was suspended blames nobody.
        """
        name, seconds, silent_seconds = self.name(handle), 0, 0
        while not self.is_ready(ref, 1):
            seconds, is_placed = seconds + 1, self.is_placed(handle)
            silent_seconds += is_placed
            if silent_seconds > patience * self.hung_seconds:
                self.dismiss(handle)
                raise RoleLostError(name, f"gave no answer for {silent_seconds} s")
            reason = f"waiting for the {name}" if is_placed else self.no_node(handle)
            self.on_wait(reason * (seconds > EXPLAIN_SECONDS), not is_placed and seconds > EXPLAIN_SECONDS)

    def result(self, handle: Handle, ref: Ref, patience: float = 1) -> Any:
        self.wait(handle, ref, patience)
        try:
            return ray.get(ref)
        except ray.exceptions.RayError as error:
            raise self.failure(handle, error) from error

    def failure(self, handle: Handle, error: BaseException) -> RunFailedError:
        """Ray's error in one line, which names the role."""
        name, cause = self.name(handle), error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, RoleLostError):
            return RoleLostError(cause.role, cause.what)
        if isinstance(cause, RunFailedError | UsageError):
            return RunFailedError(str(cause))
        if isinstance(cause, ray.exceptions.RayActorError):
            name = next((m.name for h, m in self._members.items() if h._actor_id.hex() == cause.actor_id), name)
            return RoleLostError(name, "died; was it killed, or out of memory?")
        first_line = str(cause).strip().partition("\n")[0]
        if isinstance(cause, ray.exceptions.ObjectLostError | ray.exceptions.OutOfMemoryError):
            return RoleLostError(name, f"was lost: {first_line}")
        return RunFailedError(f"the {name} failed: {type(cause).__name__}: {first_line}")

    def ask(self, handle: Handle, method: str, *arguments: Any, patience: float = 1) -> Any:
        return self.result(handle, getattr(handle, method).remote(*arguments), patience)

    def gather(self, refs: dict[Handle, Ref], patience: float = 1) -> list[Any]:
        return [self.result(handle, ref, patience) for handle, ref in refs.items()]

    def dismiss(self, handle: Handle | None) -> None:
        if self.has(handle):
            del self._members[handle]
            ray.kill(handle)  # type: ignore[arg-type]

    def disband(self) -> None:
        for handle in list(self._members):
            self.dismiss(handle)
        if self._has_asked:
            request_resources()
