"""Plays the training games, and cuts what happens into chunks for the shards."""

import numpy as np

from reverie.environments import batches
from reverie.experiment import seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.scores import Played
from reverie.models.pixels import shrink
from reverie.models.q_network import QNetwork, epsilon_greedy
from reverie.models.weights import Weights, copy_arrays
from reverie.replay_server.codec import FIRST, LAST, TERMINAL, Chunk, compress


def epsilons(settings: DQNSettings, emulators: np.ndarray, step: int) -> np.ndarray:
    """The chance of a random action for each of these emulators, at this step of the run."""
    exploration, learning_steps = settings.exploration, step - settings.replay.warmup
    if learning_steps < 0:
        return np.ones(len(emulators))
    if exploration.schedule == "ladder":
        return exploration.epsilon ** (1 + 7 * emulators / max(1, settings.actors.emulators - 1))
    return np.full(len(emulators), np.interp(learning_steps, [0, exploration.decay_steps], [1, exploration.epsilon]))


class Collector:
    """Actor `index` of `count`. It steps a run of the emulators; emulator i feeds shard i % shards."""

    def __init__(self, settings: DQNSettings, index: int, count: int, start_step: int = 0) -> None:
        self._settings = settings
        self._ids = np.array_split(np.arange(settings.actors.emulators), count)[index]
        self._rng = seeds.generator(settings.seed, seeds.Purpose.ACTOR, index, start_step)
        emulator_seeds = seeds.training_seeds(self._rng, len(self._ids))
        self._emulators = batches.games(settings.game, settings.environment, emulator_seeds)
        self._network = QNetwork(settings.network, self._emulators.action_count).eval()
        self._writer = int(np.random.default_rng().integers(2**63))  # unseeded: a restart must not repeat it
        self._sequence = 0
        self._scores = np.zeros(len(self._ids))
        self._lengths = np.zeros(len(self._ids), np.int64)
        self.rows = len(self._ids) * settings.chunk_rows  # the most steps that one `collect` takes

    def set_weights(self, weights: Weights) -> None:
        copy_arrays(weights, self._network.state_dict())

    def collect(self, step: int) -> tuple[dict[int, Chunk], Played]:
        """Plays on from this step of the run. Returns a chunk for each shard that these emulators feed."""
        emulators, replay = self._emulators, self._settings.replay
        shape = len(self._ids), self._settings.chunk_rows
        frames = np.empty((*shape, *emulators.stacks.shape[2:]), np.uint8)
        action, flags = np.empty(shape, np.uint8), np.empty(shape, np.uint8)
        reward, value = np.empty(shape, np.float32), np.empty((*shape, 2), np.float32)
        epsilon, each = epsilons(self._settings, self._ids, step), np.arange(shape[0])
        needs_values = epsilon.min() < 1 or replay.priority_exponent > 0
        q = np.zeros((shape[0], emulators.action_count), np.float32)
        games = []
        for row in range(shape[1]):
            if needs_values:
                q = self._network.predict(emulators.stacks)
            chosen = epsilon_greedy(q, epsilon, self._rng)
            frames[:, row], action[:, row] = emulators.stacks[:, -1], chosen
            value[:, row, 0], value[:, row, 1] = q[each, chosen], q.max(axis=1)
            first, last = emulators.first, emulators.last
            outcome = emulators.step(chosen)
            terminal = outcome.game_over | (outcome.life_lost & replay.life_loss_ends_return)
            flags[:, row] = FIRST * first + TERMINAL * terminal + LAST * last
            reward[:, row] = np.sign(outcome.reward) if replay.clip_rewards else outcome.reward
            self._scores += outcome.reward
            self._lengths += ~last
            for ended in np.flatnonzero(emulators.last):
                games.append((float(self._scores[ended]), int(self._lengths[ended])))
                self._scores[ended] = self._lengths[ended] = 0

        chunks, shards = {}, self._ids % replay.shard_count
        for shard in np.unique(shards).tolist():
            mine = shards == shard
            columns = (column[mine] for column in (action, reward, flags, value))
            chunks[shard] = Chunk(
                self._writer, self._sequence, *compress(shrink(frames[mine], self._settings.network)), *columns
            )
        self._sequence += 1
        steps = sum(chunk.steps for chunk in chunks.values())
        return chunks, Played(steps, int(np.count_nonzero(flags & FIRST)), games, float(epsilon.mean()))
