"""The roles of a DQN run as Ray actors: thin shells that carry calls between the plain classes.

Each imports its own class when it starts, so that the driver and the shards never load PyTorch.
"""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray

from reverie.cluster.crew import Handle
from reverie.cluster.role import Role
from reverie.experiment import files, seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import RoleLostError, RunFailedError
from reverie.experiment.scores import Played, Scores
from reverie.replay_server.codec import Chunk, Sample, ShardStatus
from reverie.replay_server.journal import Journal, JournalLostError, Log
from reverie.replay_server.lodging import Stream
from reverie.replay_server.rate_limiter import Waiting

JOURNAL_WAIT_SECONDS = 60


class ShardRole(Role):
    _failure: Exception | None = None

    def start(self, settings: DQNSettings, index: int, place: Path | Stream, state: dict[str, Any] | None) -> None:
        from reverie.replay_server.shard import Shard

        journal: Log
        if isinstance(place, Stream):
            journal = place.open(settings.replay)
        else:
            place.mkdir(parents=True, exist_ok=True)
            # The shard of a killed driver lives on for a few seconds.
            self._lock = files.lock(place / "lock", JOURNAL_WAIT_SECONDS)
            if self._lock is None:
                raise RunFailedError(f"another process is writing to {place}")
            journal = Journal(place, settings.replay.shard_blocks)
        with self._journalling():
            self._shard = Shard(settings.replay, seeds.generator(settings.seed, seeds.Purpose.SHARD, index), journal)
        if state:
            self._shard.set_state(state)
        self.log(f"read {self._shard.status().size:,} steps from its journal, {place}")

    @contextmanager
    def _journalling(self) -> Iterator[None]:
        """After a failure the journal may hold a record that the shard lacks, so only a new shard can go on."""
        if self._failure:
            raise self._failure
        try:
            yield
        except JournalLostError as error:
            self._failure = RoleLostError(self.name, f"lost its journal: {error}")
            raise self._failure from None
        except OSError as error:
            self._failure = RunFailedError(f"the {self.name} cannot write its journal: {error.strerror}")
            raise self._failure from None

    def insert(self, chunk: Chunk) -> None:
        with self._journalling():
            self._shard.insert(chunk)

    def exchange(self, samples: int, ids: np.ndarray, errors: np.ndarray) -> tuple[Sample, ShardStatus]:
        return self._shard.exchange(samples, ids, errors)

    def status(self) -> ShardStatus:
        with self._journalling():
            status = self._shard.status()
        self.log_now_and_then(f"holds {status.size:,} steps in {status.bytes / 1e6:,.1f} MB")
        return status

    def get_state(self) -> dict[str, Any]:
        with self._journalling():
            return self._shard.get_state()


class Turn(NamedTuple):
    step: int
    updates: int  # that the weights have had
    weights: Any  # an object reference, so that each node receives them once


class Report(NamedTuple):
    """The lists hold what has happened since the last report."""

    steps: int
    updates: int
    loss: float | None
    epsilon: float
    staleness_updates: int  # how far the learner had moved on when the last chunk arrived
    games_begun: int
    games: list[tuple[int, float, int]]  # the run's steps at the end, the score and the game's steps
    waiting: Waiting
    turn_seconds: dict[int, float]  # for how long each actor has had its turn, or has been due to ask for its first


def exchange_with(shards: list[Handle]) -> Callable[[list], list[tuple[Sample, ShardStatus]]]:
    def exchange(requests: list) -> list[tuple[Sample, ShardStatus]]:
        return ray.get([shard.exchange.remote(*request) for shard, request in zip(shards, requests, strict=True)])

    return exchange


class LearnerRole(Role):
    """Threaded: `run` takes one thread, and each actor that waits for its turn takes another."""

    def start(self, settings: DQNSettings, threads: int, state: dict[str, Any] | None) -> tuple[str, str]:
        from reverie.learner.learner import Learner

        self._settings, self._learner = settings, Learner(settings, threads, state)
        self._lock = threading.Lock()
        self._games: list[tuple[int, float, int]] = []
        self._games_begun = self._staleness = 0
        self._epsilon = 1.0
        self.log(f"starts at update {self._learner.dqn.updates:,}, on {self._learner.description}")
        return self._learner.description, self._learner.message

    def connect(self, shards: list[Handle], steps: int, actors: int) -> None:
        self._learner.connect(exchange_with(shards), steps, actors)
        self._published: Turn | None = None
        self._turns: dict[int, float] = {}  # when each actor that is playing got its turn
        self._unheard, self._began = set(range(actors)), math.inf  # actors that have yet to ask for a turn

    def run(self) -> None:
        self._began = time.monotonic()
        self._learner.run()

    def stop(self) -> None:
        self._learner.stop()

    def next_turn(self, actor: int, rows: int, played: Played | None, updates_seen: int) -> Turn | None:
        """Counts an actor's last chunk, which the shards have acknowledged, and waits until it may play another."""
        from reverie.models.threads import use_threads

        use_threads(1)
        limiter, dqn = self._learner.limiter, self._learner.dqn
        with self._lock:
            self._unheard.discard(actor)
            if played:
                if self._turns.pop(actor, None):  # otherwise `connect` has counted its steps
                    limiter.end_insert(rows, played.steps)
                self._games += [(limiter.inserted, *game) for game in played.games]
                self._games_begun += played.games_begun
                self._epsilon, self._staleness = played.epsilon, dqn.updates - updates_seen
        step = limiter.begin_insert(rows, actor)
        if step is None:
            return None
        with self._lock:
            self._turns[actor] = time.monotonic()
            # One copy serves a round of chunks, however many actors play it.
            last, round_steps = self._published, self._settings.actors.emulators * self._settings.chunk_rows
            if last is None or (dqn.updates > last.updates and step + rows / 2 >= last.step + round_steps):
                self._published = last = Turn(step, dqn.updates, ray.put(dqn.policy_weights()))
        return last._replace(step=step)

    def report(self) -> Report:
        learner = self._learner
        with self._lock:
            games, begun, self._games, self._games_begun = self._games, self._games_begun, [], 0
            counts = learner.limiter.inserted, learner.dqn.updates
            owing = dict.fromkeys(self._unheard, self._began) | self._turns
            turns = {actor: time.monotonic() - began for actor, began in owing.items()}
        self.log_now_and_then(f"{counts[0]:,} steps, {counts[1]:,} updates, loss {learner.loss}")
        waiting = learner.limiter.waiting(self._settings.learner.batch_size)
        return Report(*counts, learner.loss, self._epsilon, self._staleness, begun, games, waiting, turns)

    def mean_max_q(self) -> float:
        return self._learner.mean_max_q()

    def get_state(self) -> dict[str, Any]:
        # The learner's allocator keeps what is freed, for speed. Without this each thread's share only ever grows.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        return self._learner.get_state()


class ActorRole(Role):
    def load(self) -> None:
        """Slow, so it is done while the shards read their journals."""
        from reverie.models.threads import give_way, use_threads

        use_threads(1)
        give_way()

    def start(self, settings: DQNSettings, index: int, count: int, steps: int) -> None:
        from reverie.actors.collector import Collector

        self._index, self._collector = index, Collector(settings, index, count, steps)
        self.log(f"starts at step {steps:,}, with {self._collector.rows // settings.chunk_rows} emulators")
        self._chunks: dict[int, Chunk] = {}
        self._played: Played | None = None

    def deliver(self, shards: list[Handle]) -> None:
        """Keeps its chunks until every shard has acknowledged them. A shard ignores one that it already has."""
        ray.get([shards[shard].insert.remote(chunk) for shard, chunk in self._chunks.items()])
        self._chunks = {}

    def run(self, learner: Handle, shards: list[Handle]) -> None:
        collector, updates = self._collector, -1
        while True:
            played, self._played = self._played, None
            if not (turn := ray.get(learner.next_turn.remote(self._index, collector.rows, played, updates))):
                return
            if turn.updates != updates:
                collector.set_weights(ray.get(turn.weights))
                updates = turn.updates
            self._chunks, self._played = collector.collect(turn.step)
            self.deliver(shards)
            self.log_now_and_then(f"at step {turn.step:,}, epsilon {self._played.epsilon:.3f}, update {updates:,}")


class EvaluatorRole(Role):
    def play(self, settings: DQNSettings, weights: dict[str, np.ndarray], game_seeds: np.ndarray) -> Scores:
        from reverie.actors.evaluator import play
        from reverie.models.threads import use_threads

        use_threads(1)
        scores = play(settings, weights, game_seeds)
        self.log(f"mean score {scores.mean:,.1f} over {len(game_seeds)} games")
        return scores
