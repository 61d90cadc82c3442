"""Threads that sample, decode and stage batches while the gradient step runs."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch

from reverie.experiment.dqn_settings import STACK, DQNSettings
from reverie.learner.dqn import Transitions
from reverie.learner.paths import UpdatePath
from reverie.models.threads import give_way, use_threads
from reverie.replay_server.client import ReplayClient
from reverie.replay_server.rate_limiter import RateLimiter

ROUND_SAMPLES = 512  # drawn per round trip to the shards, which then costs little beside the decoding


class Feeder:
    """Yields (keys, staged batch) for as long as the rate limiter allows. One thread per client."""

    def __init__(
        self, settings: DQNSettings, clients: list[ReplayClient], limiter: RateLimiter, path: UpdatePath, pin: bool
    ) -> None:
        self._batch_size = settings.learner.batch_size
        self._shape = 2, self._batch_size, STACK, *settings.network.frame_shape
        self._prioritised = settings.replay.priority_exponent > 0
        self._is_deterministic = settings.deterministic
        self._clients, self._limiter, self._path, self._pin = clients, limiter, path, pin
        self.round_batches = max(1, ROUND_SAMPLES // self._batch_size)
        self._ready: queue.Queue[tuple[np.ndarray, tuple] | BaseException | None] = queue.Queue(self.round_batches + 1)
        self._errors: queue.SimpleQueue[tuple[np.ndarray, np.ndarray]] = queue.SimpleQueue()

    def __iter__(self) -> Iterator[tuple[np.ndarray, tuple]]:
        if self._is_deterministic:  # a thread would stage each batch after an unknown number of updates
            yield from self._batches(self._clients[0])
            return
        for client in self._clients:
            threading.Thread(target=self._feed, args=(client,), name="feeder", daemon=True).start()
        failures = []
        for _ in self._clients:
            while isinstance(item := self._ready.get(), tuple):
                yield item
            if item is not None:
                failures.append(item)
                self._limiter.close()
        if failures:
            raise failures[0]

    def return_errors(self, keys: np.ndarray, errors: np.ndarray) -> None:
        """They reach the shards with the next draw."""
        if self._prioritised:
            self._errors.put((keys, errors))

    def _take_errors(self) -> Iterator[np.ndarray]:
        waiting = [(np.empty(0, np.int64), np.empty(0, np.float32))]
        with suppress(queue.Empty):
            while True:
                waiting.append(self._errors.get_nowait())
        return map(np.concatenate, zip(*waiting, strict=True))

    def _batches(self, client: ReplayClient) -> Iterator[tuple[np.ndarray, tuple]]:
        while batches := self._limiter.take_batches(self._batch_size, self.round_batches):
            drawn = client.draw(batches, self._batch_size, *self._take_errors())
            for places in drawn.batches:
                stacks = torch.empty(self._shape, dtype=torch.uint8, pin_memory=self._pin)
                batch = client.decode(drawn.sample, places, stacks.numpy())
                rest = map(torch.from_numpy, (batch.action, batch.reward, batch.discount, batch.weight))
                yield batch.keys, self._path.stage(Transitions(stacks, *rest))

    def _feed(self, client: ReplayClient) -> None:
        try:
            use_threads(1)
            give_way()
            for item in self._batches(client):
                self._ready.put(item)
            self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)
