"""The evolution pool: Ray workers that drive cars and dream, for fitness, validation and rollouts alike."""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import ray

from reverie.cluster.crew import Crew, Handle, Ref
from reverie.cluster.world_roles import WorkerRole
from reverie.experiment.errors import RunFailedError
from reverie.experiment.rollouts import Shard
from reverie.experiment.scores import Scores
from reverie.experiment.world_settings import WorldSettings

MOST_EPISODES = 64  # in one share
LEAST_EPISODES = 2
MOST_DEATHS = 5  # on one share
SLOW_FACTOR, SLOW_SECONDS = 2, 2  # a share is also given to an idle worker after this, beside the longest finished
HUNG_SECONDS, HUNG_SECONDS_PER_STEP = 120, 0.005  # a worker is restarted after this; a step takes a twentieth of that


class _Share(NamedTuple):
    episodes: int
    arguments: tuple


class _Call(NamedTuple):
    worker: Handle
    share: _Share
    began: float


class Pool:
    def __init__(self, crew: Crew, settings: WorldSettings, on_wait: Callable[[str], None], gpus: float = 0) -> None:
        """`on_wait` is called about every second of a wait, and may raise to end it.

        The first worker gets `gpus`, and with any it does all the dreaming.
        """
        self._crew, self._settings, self._on_wait = crew, settings, on_wait
        free, wanted = crew.free("CPU"), settings.evolution.workers
        count = max(1, free) if wanted == "auto" else wanted
        # CPUs are reserved only where there are enough, or some workers would wait for ever.
        options: dict[str, Any] = {"num_cpus": int(count <= free), "scheduling_strategy": "SPREAD", "max_restarts": -1}
        self.workers = [
            crew.create(WorkerRole, f"worker-{i}", settings, own > 0, num_gpus=own, **options)
            for i, own in enumerate([gpus] + [0] * (count - 1))
        ]
        self._dreamers = self.workers[:1] if gpus else self.workers
        self._calls: dict[Ref, _Call] = {}  # a slow worker's call outlives the work that it was part of
        self._weights: list[Ref] = []

    def set_model(self, weights: dict[str, Any]) -> None:
        self._weights = [ray.put(weights)]

    def score(self, parameters: np.ndarray, seeds: np.ndarray, stall_steps: int | None) -> Scores:
        """Episode i has controller parameters[i] on the track of seeds[i]."""
        return self._scores("score", self.workers, parameters, seeds, stall_steps)

    def dream(self, parameters: np.ndarray, seeds: np.ndarray, curiosity: float = 0) -> Scores:
        return self._scores("dream", self._dreamers, parameters, seeds, curiosity)

    def _scores(
        self, method: str, workers: list[Handle], parameters: np.ndarray, seeds: np.ndarray, how: Any
    ) -> Scores:
        idle = max(1, len(self._idle(workers)))
        count = min(idle * math.ceil(len(seeds) / idle / MOST_EPISODES), math.ceil(len(seeds) / LEAST_EPISODES))
        # Dealt out like cards, so that each share has some of the long episodes.
        shares = [_Share(len(seeds[i::count]), (parameters[i::count], seeds[i::count], how)) for i in range(count)]
        results, scores = self._run(method, workers, shares), np.empty(len(seeds))
        for i, result in enumerate(results):
            scores[i::count] = result.scores
        return Scores(scores.tolist(), sum(result.steps for result in results), results[0].protocol)

    def collect(self, shards: list[tuple[np.ndarray | None, int, np.random.Generator]]) -> list[tuple[Shard, Scores]]:
        """One shard for each controller, count of rollouts and generator."""
        return self._run("collect", self.workers, [_Share(shard[1], shard) for shard in shards])

    def _idle(self, workers: list[Handle]) -> list[Handle]:
        busy = [call.worker for call in self._calls.values()]
        return [worker for worker in workers if worker not in busy]

    def _next_share(self, unfinished: list[_Share], longest: float) -> _Share | None:
        """One that nobody has, or else one whose holders are all slow."""
        began = {id(call.share): call.began for call in self._calls.values()}  # the latest call for each
        share = min(unfinished, key=lambda share: began.get(id(share), -math.inf))
        is_overdue = (
            id(share) not in began or time.monotonic() - began[id(share)] > SLOW_FACTOR * longest + SLOW_SECONDS
        )
        return share if is_overdue else None

    def _restart_hung_workers(self) -> None:
        for call in self._calls.values():
            steps = call.share.episodes * self._settings.environment.max_steps
            if time.monotonic() - call.began > HUNG_SECONDS + HUNG_SECONDS_PER_STEP * steps:
                ray.kill(call.worker, no_restart=False)

    def _run(self, method: str, workers: list[Handle], shares: list[_Share]) -> list[Any]:
        results: dict[int, Any] = {}
        deaths: Counter[int] = Counter()
        longest = 0.0
        while unfinished := [share for share in shares if id(share) not in results]:
            for worker in self._idle(workers):
                if share := self._next_share(unfinished, longest if results else math.inf):
                    ref = getattr(worker, method).remote(self._weights, *share.arguments)
                    self._calls[ref] = _Call(worker, share, time.monotonic())
            ready, _ = ray.wait(list(self._calls), timeout=1)
            for ref in ready:
                call = self._calls.pop(ref)
                try:
                    result = ray.get(ref)
                except ray.exceptions.RayActorError as error:
                    deaths[id(call.share)] += 1
                    if deaths[id(call.share)] == MOST_DEATHS:
                        raise RunFailedError(
                            f"workers died or hung {MOST_DEATHS} times on the same episodes"
                        ) from error
                    # Ray starts it again, and it is busy until it answers.
                    ready_again = call.worker.__ray_ready__.options(max_task_retries=-1).remote()
                    self._calls[ready_again] = _Call(call.worker, _Share(0, ()), time.monotonic())
                except ray.exceptions.RayError as error:
                    raise self._crew.failure(call.worker, error) from error
                else:
                    if any(call.share is share for share in unfinished):
                        results[id(call.share)] = result
                        longest = max(longest, time.monotonic() - call.began)
            if not ready:
                self._restart_hung_workers()
            self._on_wait("")
        return [results[id(share)] for share in shares]
