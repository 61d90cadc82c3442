"""The learner's loop, and what other threads may ask of it while it runs."""

import copy
import functools
import threading
from typing import Any

import numpy as np
import torch

from reverie.environments.batches import random_states
from reverie.experiment import seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.learner.device import choose_device, device_name
from reverie.learner.dqn import DQN, Result, not_finite
from reverie.learner.feeder import Feeder
from reverie.learner.paths import choose_path, example_batch
from reverie.models.pixels import shrink
from reverie.models.q_network import QNetwork
from reverie.models.threads import use_threads
from reverie.replay_server.client import Exchange, ReplayClient
from reverie.replay_server.rate_limiter import Lockstep, RateLimiter

FIXED_STATES = 256
LEAD_CHUNKS = 2  # per emulator: how far the actors may run ahead of the learner's draws
CUDA_FEEDERS = 3


class Learner:
    def __init__(self, settings: DQNSettings, threads: int, state: dict[str, Any] | None = None) -> None:
        """`state` is from `get_state`."""
        self._settings = settings
        self._threads = threads
        use_threads(self._threads)
        torch.manual_seed(settings.seed)
        device = choose_device(settings.learner.device, settings.deterministic)
        # The seed gives the same states on resume. They never enter the replay.
        probe_rng = seeds.generator(settings.seed, seeds.Purpose.PROBE)
        self._fixed_states, action_count = random_states(settings.game, settings.environment, probe_rng, FIXED_STATES)
        network = QNetwork(settings.network, action_count)
        shrunk_states = shrink(self._fixed_states, settings.network)
        network.pixels.fit(shrunk_states)
        self._observer = copy.deepcopy(network).requires_grad_(False).eval().to(device)
        self.dqn = DQN(network.to(device), settings.learner)
        batch_size = settings.learner.batch_size
        example = example_batch(shrunk_states, batch_size, action_count)
        self._path, self.message = choose_path(self.dqn, example, may_time=not settings.deterministic)
        self.description = f"{device_name(device)}, {self._path.name}"
        if state:
            self.dqn.set_state(state)
        self._is_on_cuda = device.type == "cuda"
        self.loss: float | None = None  # a running mean over about 100 rounds

    def connect(self, exchange: Exchange, steps: int, actors: int) -> None:
        """Readies it for a `run` on shards that have been given this many steps in all."""
        settings, batch_size, replay = self._settings, self._settings.learner.batch_size, self._settings.replay
        limiter = functools.partial(Lockstep, actors, batch_size) if settings.deterministic else RateLimiter
        self.limiter: RateLimiter = limiter(
            replay.samples_per_insert,
            replay.warmup,
            # At least a batch's worth, or both sides would wait for ever.
            LEAD_CHUNKS * settings.actors.emulators * settings.chunk_rows + batch_size / replay.samples_per_insert,
            settings.limits.steps,
            inserted=steps,
            sampled=self.dqn.updates * batch_size,
        )
        rng = seeds.generator(settings.seed, seeds.Purpose.CLIENT, self.dqn.updates)
        clients = [
            ReplayClient(exchange, replay.shard_count, settings.network.frame_shape, replay.importance_exponent, child)
            for child in rng.spawn(CUDA_FEEDERS if self._is_on_cuda else 1)
        ]
        self._feeder = Feeder(settings, clients, self.limiter, self._path, pin=self._is_on_cuda)
        self._stopping = threading.Event()

    def run(self) -> None:
        """Updates until `stop`, or until the last step's samples are used."""
        use_threads(self._threads)
        # The moments of units that have died decay into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        unchecked: list[tuple[np.ndarray, Result]] = []
        try:
            for keys, staged in self._feeder:
                if self._stopping.is_set():
                    continue  # so that the feeder's threads can end
                unchecked.append((keys, self._path.update(staged)))
                if len(unchecked) == self._feeder.round_batches:
                    self._digest(unchecked)
            self._digest(unchecked)
        finally:
            torch.set_flush_denormal(False)
            self.limiter.close()

    def _digest(self, unchecked: list[tuple[np.ndarray, Result]]) -> None:
        """Reads a round's results at once, because each read makes a GPU wait."""
        if not unchecked:
            return
        loss = float(torch.stack([result.loss for _, result in unchecked]).mean())
        if not np.isfinite(loss):
            raise not_finite("the loss", self.dqn.updates)
        self.loss = loss if self.loss is None else self.loss + (loss - self.loss) / 100
        errors = torch.cat([result.errors for _, result in unchecked]).cpu().numpy()
        self._feeder.return_errors(np.concatenate([keys for keys, _ in unchecked]), errors)
        unchecked.clear()

    def stop(self) -> None:
        self._stopping.set()
        self.limiter.close()

    def mean_max_q(self) -> float:
        """The 2013 paper's stability metric: the mean of max Q over fixed states that random play collected."""
        use_threads(1)
        with self.dqn.weights_lock:
            self._observer.load_state_dict(self.dqn.online.state_dict())
        parts = np.array_split(self._fixed_states, FIXED_STATES // 32)
        return float(np.mean([self._observer.predict(part).max(axis=1) for part in parts]))

    def get_state(self) -> dict[str, Any]:
        """Refuses a state that has diverged, so that it never replaces a good checkpoint."""
        use_threads(1)
        state = self.dqn.get_state()
        for part in ("online", "target", "optimizer"):
            for name, array in state[part].items():
                if not np.isfinite(array).all():
                    raise not_finite(f"the {part} state {name}", state["updates"])
        network = QNetwork.from_weights(self._settings.network, state["online"])
        if not np.isfinite(np.square(network.predict(self._fixed_states[:8]))).all():
            raise not_finite("the loss", state["updates"])
        return state
