"""M's loss, and its predictions on held-out episodes beside "nothing changes"."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from reverie.experiment import rollouts
from reverie.experiment.rollouts import Shard
from reverie.experiment.world_settings import WorldSettings
from reverie.learner.trainer import Batch, Trainer
from reverie.models.memory import Memory
from reverie.models.vision import draw_z

HORIZONS = (1, 10)  # decisions ahead
COLUMNS = "mean", "log_variance", "action"
REWARD_WEIGHT, END_WEIGHT, ACTION_WEIGHT = 0.3, 1, 0.1  # beside the loss on one dimension of z


class MemoryLearner:
    def __init__(self, settings: WorldSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self.network = Memory(settings).to(device)
        self.trainer = Trainer("memory", self.network, settings.memory.learning_rate, self.loss)

    def _padded(self, sequences: list[tuple[np.ndarray, ...]]) -> list[Tensor]:
        """Which steps are real, then each column as [sequences, steps, ...]."""
        lengths = np.array([len(sequence[0]) for sequence in sequences])
        real = np.arange(max(lengths.max(), max(HORIZONS) + 1)) < lengths[:, None]
        padded = []
        for column in zip(*sequences, strict=True):
            padded.append(np.zeros((*real.shape, column[0].shape[1]), np.float32))
            padded[-1][real] = np.concatenate(column)
        return [torch.from_numpy(array).to(self._device, non_blocking=True) for array in (real, *padded)]

    def _episodes(self, shards: list[Shard]) -> list[tuple[np.ndarray, ...]]:
        """COLUMNS and, for a whole world, each decision's reward and whether it ended the episode."""
        if not self._settings.memory.world:
            return list(rollouts.episodes(shards, *COLUMNS))
        most = self._settings.environment.decisions
        # No picture shows that a lap is about to finish, so M would take good driving itself for a risk.
        ends = rollouts.ends if self._settings.spaces else rollouts.failures
        shards = [shard | {"outcome": np.column_stack([shard["reward"], ends(shard, most)])} for shard in shards]
        return list(rollouts.episodes(shards, *COLUMNS, "outcome"))

    def terms(self, z: Tensor, action: Tensor, real: Tensor, outcome: Tensor | None = None) -> dict[str, Tensor]:
        """`loss` is the mean of -log P(next z | z, a, h), per dimension. It is a density's, so it can be negative."""
        h = self.network(z, action)
        mixture = self.network.predict(h[:, :-1], z[:, :-1])
        terms = {"loss": -_mean_where(mixture.log_likelihood(z[:, 1:]), real[:, 1:])}
        if outcome is not None:
            (reward, ended), predicted = outcome.unbind(-1), self.network.outcome(h)
            end_losses = binary_cross_entropy_with_logits(predicted.end_logit, ended, reduction="none")
            terms["reward_error"] = _mean_where((predicted.reward - reward).square()[..., None], real)
            terms["end_loss"] = _mean_where(end_losses[..., None], real)
            terms["action_error"] = _mean_where((predicted.next_action[:, :-1] - action[:, 1:]).square(), real[:, 1:])
        return terms

    def loss(self, reward_weight: Tensor, mean: Tensor, log_variance: Tensor, noise: Tensor, *rest: Tensor) -> Tensor:
        """The weighted sum of `terms`, which takes the rest."""
        weights: dict[str, Tensor | float] = {"loss": 1, "reward_error": reward_weight}
        weights |= {"end_loss": END_WEIGHT, "action_error": ACTION_WEIGHT}
        terms = self.terms(draw_z(mean, log_variance, noise), *rest)
        return torch.stack([term.mul(weights[name]) for name, term in terms.items()]).sum()

    def batches(self, shards: list[Shard], updates: int, rng: np.random.Generator) -> Iterator[Batch]:
        episodes, memory = self._episodes(shards), self._settings.memory
        variance = float(np.concatenate([shard["reward"] for shard in shards]).var()) if memory.world else 1
        reward_weight = torch.tensor(REWARD_WEIGHT / (variance or 1))  # whatever the size of the game's rewards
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
            real, mean, log_variance, action, *outcome = self._padded(windows)
            yield reward_weight, mean, log_variance, _noise(mean, rng), action, real, *outcome

    @torch.no_grad()
    def check(self, held_out: Shard) -> dict[str, float]:
        """The errors are mean squared errors in z. From each step on, M is fed the real actions and its own means."""
        network = self.network
        real, mean, log_variance, action, *outcome = self._padded(self._episodes([held_out]))
        z = draw_z(mean, log_variance, _noise(mean, np.random.default_rng(0)).to(self._device))
        # "Nothing changes" as a density: a Gaussian on the last z, with each dimension's best variance.
        variance = (z[:, 1:] - z[:, :-1])[real[:, 1:]].square().mean(dim=0)
        figures = self.terms(z, action, real, *outcome)
        figures["no_change_loss"] = (2 * math.pi * math.e * variance).log().mean() / 2
        if outcome:
            figures["mean_reward_error"] = outcome[0][..., 0][real].var(correction=0)

        h, c = (part.flatten(0, 1) for part in self._states(mean, action))
        guess = mean.flatten(0, 1)
        for ahead in range(1, max(HORIZONS) + 1):
            h, c = network.step(guess, action.roll(1 - ahead, dims=1).flatten(0, 1), (h, c))
            guess = network.predict(h, guess).mean()
            if ahead in HORIZONS:
                for name, guessed in (("error", guess.view_as(mean)), ("no_change_error", mean)):
                    errors = (guessed[:, :-ahead] - mean[:, ahead:]).square()
                    figures[f"{name}_{ahead}"] = _mean_where(errors, real[:, ahead:])
        return {name: float(value) for name, value in figures.items() if value.isfinite()}

    def _states(self, z: Tensor, action: Tensor) -> list[Tensor]:
        """h and c before each step of [episodes, steps, ...]."""
        zero = torch.zeros(len(z), self._settings.memory.units, device=self._device)
        states = [(zero, zero)]
        for step in range(z.shape[1] - 1):
            states.append(self.network.step(z[:, step], action[:, step], states[-1]))
        return [torch.stack(part, dim=1) for part in zip(*states, strict=True)]

    @torch.no_grad()
    def states(self, shards: list[Shard]) -> dict[str, np.ndarray]:
        """z, h and c at each decision. h is what C sees there: what M has made of all the earlier ones."""
        real, z, action = self._padded(list(rollouts.episodes(shards, "mean", "action")))
        return {name: part[real].cpu().numpy() for name, part in zip("zhc", (z, *self._states(z, action)), strict=True)}


def _noise(like: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(like.shape, np.float32))


def _mean_where(values: Tensor, real: Tensor) -> Tensor:
    return (values.mean(dim=-1) * real).sum() / real.sum().clamp(min=1)
