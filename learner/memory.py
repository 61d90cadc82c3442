"""M's loss, and its predictions on held-out episodes beside "nothing changes"."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reverie.experiment import rollouts
from reverie.experiment.rollouts import Shard
from reverie.experiment.world_settings import WorldSettings
from reverie.learner.trainer import Trainer
from reverie.models.memory import Memory
from reverie.models.vision import draw_z

HORIZONS = (1, 10)  # decisions ahead
COLUMNS = "mean", "log_variance", "action"


class MemoryLearner:
    def __init__(self, settings: WorldSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self.network = Memory(settings).to(device)
        self.trainer = Trainer("memory", self.network, settings.memory.learning_rate)

    def _padded(self, sequences: list[tuple[np.ndarray, ...]]) -> list[Tensor]:
        """Each column as [sequences, steps, ...], then which steps are real."""
        lengths = np.array([len(sequence[0]) for sequence in sequences])
        real = np.arange(max(lengths.max(), max(HORIZONS) + 1)) < lengths[:, None]
        padded = []
        for column in zip(*sequences, strict=True):
            padded.append(np.zeros((*real.shape, column[0].shape[1]), np.float32))
            padded[-1][real] = np.concatenate(column)
        return [torch.from_numpy(array).to(self._device) for array in (*padded, real)]

    def _drawn(self, mean: Tensor, log_variance: Tensor, rng: np.random.Generator) -> Tensor:
        return draw_z(
            mean, log_variance, torch.from_numpy(rng.standard_normal(mean.shape, np.float32)).to(self._device)
        )

    def loss(self, z: Tensor, action: Tensor, real: Tensor) -> Tensor:
        """The mean of -log P(next z | z, a, h), per dimension. It is a density's, so it can be negative."""
        mixture = self.network.predict(self.network(z[:, :-1], action[:, :-1]), z[:, :-1])
        return -_mean_where(mixture.log_likelihood(z[:, 1:]), real[:, 1:])

    def losses(self, shards: list[Shard], updates: int, rng: np.random.Generator) -> Iterator[Tensor]:
        episodes, memory = list(rollouts.episodes(shards, *COLUMNS)), self._settings.memory
        lengths = np.array([len(episode[0]) for episode in episodes])
        for _ in range(updates):
            chosen = rng.choice(len(episodes), memory.batch_size, p=lengths / lengths.sum())
            # Windows that would stick out are moved in, so that an episode's first and last steps are not rare.
            starts = rng.integers(lengths[chosen]) - memory.sequence_steps // 2
            starts = starts.clip(0, (lengths[chosen] - memory.sequence_steps).clip(0))
            windows = [
                tuple(column[start : start + memory.sequence_steps] for column in episodes[i])
                for i, start in zip(chosen, starts, strict=True)
            ]
            mean, log_variance, action, real = self._padded(windows)
            yield self.loss(self._drawn(mean, log_variance, rng), action, real)

    @torch.no_grad()
    def check(self, held_out: Shard) -> dict[str, float]:
        """The errors are mean squared errors in z. From each step on, M is fed the real actions and its own means."""
        network = self.network
        mean, log_variance, action, real = self._padded(list(rollouts.episodes([held_out], *COLUMNS)))
        z = self._drawn(mean, log_variance, np.random.default_rng(0))
        # "Nothing changes" as a density: a Gaussian on the last z, with each dimension's best variance.
        variance = (z[:, 1:] - z[:, :-1])[real[:, 1:]].square().mean(dim=0)
        figures = {
            "loss": self.loss(z, action, real),
            "no_change_loss": (2 * math.pi * math.e * variance).log().mean() / 2,
        }

        zero = torch.zeros(len(z), self._settings.memory.units, device=self._device)
        states = [(zero, zero)]
        for step in range(z.shape[1] - 1):
            states.append(network.step(mean[:, step], action[:, step], states[-1]))
        h, c = (torch.stack(part, dim=1).flatten(0, 1) for part in zip(*states, strict=True))
        guess = mean.flatten(0, 1)
        for ahead in range(1, max(HORIZONS) + 1):
            h, c = network.step(guess, action.roll(1 - ahead, dims=1).flatten(0, 1), (h, c))
            guess = network.predict(h, guess).mean()
            if ahead in HORIZONS:
                for name, guessed in (("error", guess.view_as(mean)), ("no_change_error", mean)):
                    errors = (guessed[:, :-ahead] - mean[:, ahead:]).square()
                    figures[f"{name}_{ahead}"] = _mean_where(errors, real[:, ahead:])
        return {name: float(value) for name, value in figures.items() if value.isfinite()}

    @torch.no_grad()
    def states(self, shard: Shard) -> np.ndarray:
        """The h that C sees at each decision: what M has made of all the earlier ones."""
        mean, action, real = self._padded(list(rollouts.episodes([shard], "mean", "action")))
        h = self.network(mean, action).roll(1, dims=1)
        h[:, 0] = 0
        return h[real].cpu().numpy()


def _mean_where(values: Tensor, real: Tensor) -> Tensor:
    return (values.mean(dim=-1) * real).sum() / real.sum().clamp(min=1)
