"""Real training for a machine that has no Ray: Reverie's own classes, with plain processes in the place of its roles.

Nothing here survives a fault, and DQN writes no run folder.
"""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from unittest import mock

import numpy as np
from harness import fresh_processes

from reverie import training
from reverie.actors import rollouts
from reverie.actors.collector import Collector
from reverie.cluster.world_job import WorldJob
from reverie.evolution.dreams import Dreams
from reverie.evolution.fleet import Fleet
from reverie.experiment import seeds
from reverie.experiment.metrics import MetricsLog
from reverie.experiment.scores import Scores
from reverie.learner.device import choose_device
from reverie.learner.learner import Learner
from reverie.learner.world import WorldLearner
from reverie.models.drivers import WorldModel
from reverie.models.threads import use_threads
from reverie.replay_server.shard import Shard

_held = None  # a worker process's Collector or Fleet


def _hold(kind, *arguments):
    global _held
    use_threads(1)
    _held = kind(*arguments)


def _play(weights, step):
    _held.set_weights(weights)
    return _held.collect(step)


def train_dqn(settings, actors):
    """Until `limits.steps`, with one shard. Returns the learner, and each training game's last step and score."""
    learner, lock, games = Learner(settings, 1), threading.Lock(), []
    shard = Shard(settings.replay, seeds.generator(settings.seed, seeds.Purpose.SHARD, 0))
    rows = settings.actors.emulators // actors * settings.chunk_rows

    def exchange(requests):
        with lock:
            return [shard.exchange(*requests[0])]

    def act(index):
        with closing(learner.limiter), fresh_processes(1, _hold, Collector, settings, index, actors) as process:
            while (step := learner.limiter.begin_insert(rows, index)) is not None:
                chunks, played = process.submit(_play, learner.dqn.policy_weights(), step).result()
                with lock:
                    shard.insert(chunks[0])
                    games.extend((step, score) for score, _ in played.games)
                learner.limiter.end_insert(rows, played.steps)

    learner.connect(exchange, 0, actors)
    with ThreadPoolExecutor(actors) as threads:
        acting = threads.map(act, range(actors))
        learner.run()
        list(acting)  # raises what an actor raised
    return learner, games


def _score(settings, weights, stall_steps, parameters, tracks):
    return _held.score(WorldModel(settings, weights), parameters, tracks, stall_steps)


def _collect(settings, weights, parameters, count, rng):
    driver = None if parameters is None else (WorldModel(settings, weights), parameters)
    return rollouts.collect(settings, _held, driver, count, rng)


class _Pool:
    """Dreams in this process, on the learner's device."""

    def __init__(self, settings, processes, count):
        self._settings, self._processes, self.workers, self._weights = settings, processes, range(count), None

    def set_model(self, weights):
        settings, self._weights = self._settings, {name: part for name, part in weights.items() if name != "starts"}
        if "starts" in weights:
            device = choose_device(settings.learner.device, settings.deterministic)
            self.dream = Dreams(WorldModel(settings, weights), weights["starts"], device).score

    def score(self, parameters, tracks, stall_steps):
        shares = (np.array_split(part, min(len(self.workers), len(tracks))) for part in (parameters, tracks))
        parts = list(
            self._processes.map(functools.partial(_score, self._settings, self._weights, stall_steps), *shares)
        )
        return Scores([x for part in parts for x in part.scores], sum(part.steps for part in parts), parts[0].protocol)

    def collect(self, orders):
        return self._processes.map(
            functools.partial(_collect, self._settings, self._weights), *zip(*orders, strict=True)
        )


class _WorldJob(WorldJob):
    def __init__(self, workers, *arguments):
        super().__init__(*arguments)
        self._workers = workers

    def run(self, address):
        self._state, self._learner, self._search = self._first_state(), WorldLearner(), None
        self._episode_seconds = self._piece_seconds = 0.0
        self._learner.start(self._settings, 1, self._state.learner)
        with ExitStack() as stack:
            self._metrics = stack.enter_context(closing(MetricsLog(self._run)))
            processes = stack.enter_context(fresh_processes(self._workers, _hold, Fleet, self._settings))
            self._pool = _Pool(self._settings, processes, self._workers)
            self._checkpoint()
            self._run_stages()
            self._checkpoint()
        self._status.state = "finished"
        self._publish()

    def _ask(self, method, *arguments):
        return getattr(self._learner, method)(*arguments)

    def _gauge(self, *_):
        """Gauges are Ray's."""


def world_models(workers):
    """Inside this context, `reverie.train("world-model", ...)` needs no Ray."""
    return mock.patch.dict(training.JOBS, {"world-model": functools.partial(_WorldJob, workers)})
