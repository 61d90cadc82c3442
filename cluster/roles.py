"""The roles of a DQN run as Ray actors: thin shells that carry calls between the plain classes.

Each imports its own class when it starts, so that the driver and the shards never load PyTorch.
"""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray

from reverie.cluster.crew import Handle
from reverie.experiment import files, seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import RunFailedError
from reverie.experiment.scores import Played, Scores
from reverie.replay_server.codec import Chunk, Sample, ShardStatus
from reverie.replay_server.journal import Journal

JOURNAL_WAIT_SECONDS = 60


class ShardRole:
    def start(self, settings: DQNSettings, index: int, folder: Path, state: dict[str, Any] | None) -> ShardStatus:
        from reverie.replay_server.shard import Shard

        folder.mkdir(parents=True, exist_ok=True)
        # The shard of a killed driver lives on for a few seconds.
        self._lock = files.lock(folder / "lock", JOURNAL_WAIT_SECONDS)
        if self._lock is None:
            raise RunFailedError(f"another process is writing to {folder}")
        rng = seeds.generator(settings.seed, seeds.Purpose.SHARD, index)
        self._shard = Shard(settings.replay, rng, Journal(folder, settings.replay.shard_blocks))
        if state:
            self._shard.set_state(state)
        return self._shard.status()

    def insert(self, chunk: Chunk) -> None:
        self._shard.insert(chunk)

    def exchange(self, samples: int, ids: np.ndarray, errors: np.ndarray) -> tuple[Sample, ShardStatus]:
        return self._shard.exchange(samples, ids, errors)

    def status(self) -> ShardStatus:
        return self._shard.status()

    def get_state(self) -> dict[str, Any]:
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
    waiting: str


class LearnerRole:
    """Threaded: `run` takes one thread, and each actor that waits for its turn takes another."""

    def __init__(self) -> None:
        import reverie.learner.learner  # noqa: F401 (slow, so it loads while the shards read their journals)

    def start(
        self, settings: DQNSettings, shards: list[Handle], threads: int, steps: int, state: dict[str, Any] | None
    ) -> tuple[str, str]:
        from reverie.learner.learner import Learner

        def exchange(requests: list) -> list[tuple[Sample, ShardStatus]]:
            return ray.get([shard.exchange.remote(*request) for shard, request in zip(shards, requests, strict=True)])

        self._settings = settings
        self._learner = Learner(settings, exchange, threads, steps, state)
        self._lock = threading.Lock()
        self._published: Turn | None = None
        self._games: list[tuple[int, float, int]] = []
        self._games_begun = self._staleness = 0
        self._epsilon = 1.0
        return self._learner.description, self._learner.message

    def run(self) -> None:
        self._learner.run()

    def stop(self) -> None:
        self._learner.stop()

    def next_turn(self, rows: int, played: Played | None, updates_seen: int) -> Turn | None:
        """Counts an actor's last chunk, which the shards have acknowledged, and waits until it may play another."""
        from reverie.models.threads import use_threads

        use_threads(1)
        limiter, dqn = self._learner.limiter, self._learner.dqn
        if played:
            with self._lock:
                limiter.end_insert(rows, played.steps)
                self._games += [(limiter.inserted, *game) for game in played.games]
                self._games_begun += played.games_begun
                self._epsilon, self._staleness = played.epsilon, dqn.updates - updates_seen
        step = limiter.begin_insert(rows)
        if step is None:
            return None
        with self._lock:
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
        waiting = learner.limiter.waiting(self._settings.learner.batch_size)
        return Report(*counts, learner.loss, self._epsilon, self._staleness, begun, games, waiting)

    def mean_max_q(self) -> float:
        return self._learner.mean_max_q()

    def get_state(self) -> dict[str, Any]:
        return self._learner.get_state()


class ActorRole:
    def __init__(self) -> None:
        from reverie.models.threads import give_way, use_threads  # slow, so it loads while the shards start

        use_threads(1)
        give_way()

    def start(self, settings: DQNSettings, index: int, count: int, steps: int) -> None:
        from reverie.actors.collector import Collector

        self._collector = Collector(settings, index, count, steps)

    def run(self, learner: Handle, shards: list[Handle]) -> None:
        updates, played = -1, None
        while turn := ray.get(learner.next_turn.remote(self._collector.rows, played, updates)):
            if turn.updates != updates:
                self._collector.set_weights(ray.get(turn.weights))
                updates = turn.updates
            chunks, played = self._collector.collect(turn.step)
            ray.get([shards[shard].insert.remote(chunk) for shard, chunk in chunks.items()])


class EvaluatorRole:
    def play(self, settings: DQNSettings, weights: dict[str, np.ndarray], game_seeds: np.ndarray) -> Scores:
        from reverie.actors.evaluator import play
        from reverie.models.threads import use_threads

        use_threads(1)
        return play(settings, weights, game_seeds)
