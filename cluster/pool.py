"""The evolution pool: Ray workers that drive cars and dream, for fitness, validation and rollouts alike."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import ray

from reverie.cluster.crew import EXPLAIN_SECONDS, Crew, Handle, OnWait, Ref
from reverie.cluster.placement import LEAST_EPISODES, LONG_JOB, most_workers
from reverie.cluster.world_roles import WorkerRole
from reverie.experiment.errors import RoleLostError
from reverie.experiment.rollouts import Shard
from reverie.experiment.scores import Aim, Scores
from reverie.experiment.world_settings import WorldSettings

MOST_EPISODES = 64  # in one share
SLOW_FACTOR, SLOW_SECONDS = 2, 2  # a share is also given to an idle worker after this, beside the longest finished
HUNG_SECONDS_PER_STEP, HUNG_SECONDS_PER_DREAM_STEP = 5e-3, 2e-4  # about twenty times the usual
STAFFING_SECONDS = 10  # between looks at the cluster's size


class _Share(NamedTuple):
    arguments: tuple
    extra_seconds: float  # that it may take beyond `hung_seconds`


class _Call(NamedTuple):
    worker: Handle
    share: _Share
    began: float


class Pool:
    def __init__(
        self,
        crew: Crew,
        settings: WorldSettings,
        on_wait: OnWait,
        on_loss: Callable[[RoleLostError], None],
        gpus: float = 0,
    ) -> None:
        """`on_loss` is told of each worker that is replaced. With `gpus`, the first worker does all the dreaming."""
        self._crew, self._settings, self._on_wait, self._on_loss, self._gpus = crew, settings, on_wait, on_loss, gpus
        self.workers: list[Handle] = []
        self._calls: dict[Ref, _Call] = {}  # a slow worker's call outlives the work that it was part of
        self._loading = _Share((), LONG_JOB * settings.hung_seconds)
        self._weights: list[Ref] = []
        crew.ask_for_room(most_workers(settings))
        self._staff()

    def _hire(self, index: int, room: int) -> Handle:
        # A CPU is reserved only where there is one for each worker, or some would wait for ever.
        needs: dict[str, Any] = {"cpus": int(index < room), "gpus": self._gpus * (index == 0)}
        worker = self._crew.create(
            WorkerRole, f"worker-{index}", self._settings, needs["gpus"] > 0, scheduling_strategy="SPREAD", **needs
        )
        self._calls[worker.load.remote()] = _Call(worker, self._loading, time.monotonic())
        return worker

    def _staff(self) -> None:
        """Under `auto`, a worker for each core that the cluster has by now."""
        room, most = self._crew.room("CPU"), most_workers(self._settings)
        count = min(max(1, room), most) if self._settings.evolution.workers == "auto" else most
        self.workers += [self._hire(i, room) for i in range(len(self.workers), count)]
        self._staffed = time.monotonic()

    def _replace(self, worker: Handle, loss: RoleLostError) -> None:
        self._on_loss(loss)
        self._calls = {ref: call for ref, call in self._calls.items() if call.worker != worker}
        index, room = self.workers.index(worker), self._crew.room("CPU")
        self._crew.dismiss(worker)
        self.workers[index] = self._hire(index, room)

    def set_model(self, weights: dict[str, Any]) -> None:
        self._weights = [ray.put(weights)]

    def score(self, parameters: np.ndarray, seeds: np.ndarray, stall_steps: int | None) -> Scores:
        """Episode i has controller parameters[i] on the track of seeds[i]."""
        return self._scores("score", parameters, seeds, stall_steps)

    def dream(self, parameters: np.ndarray, seeds: np.ndarray, aim: Aim) -> Scores:
        return self._scores("dream", parameters, seeds, aim)

    def collect(self, shards: list[tuple[np.ndarray | None, int, np.random.Generator]]) -> list[tuple[Shard, Scores]]:
        """One shard for each controller, count of rollouts and generator."""
        return self._run("collect", [_Share(shard, shard[1] * self._hung_seconds_each("collect")) for shard in shards])

    def _hung_seconds_each(self, method: str) -> float:
        if method == "dream":
            return self._settings.dream.rollouts * self._settings.dream.decisions * HUNG_SECONDS_PER_DREAM_STEP
        return self._settings.environment.max_steps * HUNG_SECONDS_PER_STEP

    def _scores(self, method: str, parameters: np.ndarray, seeds: np.ndarray, how: Any) -> Scores:
        # Sums round differently in another batch, so a deterministic run's shares never depend on who is busy.
        idle = (not self._settings.deterministic and len(self._idle(method))) or len(self.workers)
        count = min(idle * math.ceil(len(seeds) / idle / MOST_EPISODES), math.ceil(len(seeds) / LEAST_EPISODES))
        seconds = math.ceil(len(seeds) / count) * self._hung_seconds_each(method)
        # Dealt out like cards, so that each share has some of the long episodes.
        shares = [_Share((parameters[i::count], seeds[i::count], how), seconds) for i in range(count)]
        results, scores = self._run(method, shares), np.empty(len(seeds))
        for i, result in enumerate(results):
            scores[i::count] = result.scores
        return Scores(scores.tolist(), sum(result.steps for result in results), results[0].protocol)

    def _idle(self, method: str) -> list[Handle]:
        busy = [call.worker for call in self._calls.values()]
        on_gpu = method == "dream" and self._gpus and self._crew.is_placed(self.workers[0])
        return [worker for worker in self.workers[: 1 if on_gpu else None] if worker not in busy]

    def _next_share(self, unfinished: list[_Share], longest: float) -> _Share | None:
        """One that nobody has, or else one whose holders are all slow."""
        began = {id(call.share): call.began for call in self._calls.values()}  # the latest call for each
        share = min(unfinished, key=lambda share: began.get(id(share), -math.inf))
        is_overdue = (
            id(share) not in began or time.monotonic() - began[id(share)] > SLOW_FACTOR * longest + SLOW_SECONDS
        )
        return share if is_overdue else None

    def _replace_hung_workers(self) -> None:
        for ref, call in list(self._calls.items()):
            most = self._settings.hung_seconds + call.share.extra_seconds
            if not self._crew.is_placed(call.worker):
                self._calls[ref] = call._replace(began=time.monotonic())
            elif time.monotonic() - call.began > most and not self._crew.is_ready(ref, 0):
                loss = RoleLostError(self._crew.name(call.worker), f"gave no answer for {most:.0f} s")
                self._replace(call.worker, loss)

    def _run(self, method: str, shares: list[_Share]) -> list[Any]:
        results: dict[int, Any] = {}
        longest, began = 0.0, time.monotonic()
        while unfinished := [share for share in shares if id(share) not in results]:
            if time.monotonic() - self._staffed > STAFFING_SECONDS:
                self._staff()
                self._replace_hung_workers()
            for worker in self._idle(method):
                if share := self._next_share(unfinished, longest if results else math.inf):
                    ref = getattr(worker, method).remote(self._weights, *share.arguments)
                    self._calls[ref] = _Call(worker, share, time.monotonic())
            for ref in ray.wait(list(self._calls), timeout=1)[0]:
                call = self._calls.pop(ref)
                try:
                    result = self._crew.result(call.worker, ref)
                except RoleLostError as loss:
                    self._replace(call.worker, loss)
                    continue
                if any(call.share is share for share in unfinished):
                    results[id(call.share)] = result
                    longest = max(longest, time.monotonic() - call.began)
            has_no_node = time.monotonic() - began > EXPLAIN_SECONDS and not any(
                map(self._crew.is_placed, self.workers)
            )
            self._on_wait(self._crew.no_node(self.workers[0]) * has_no_node, has_no_node)
        return [results[id(share)] for share in shares]
