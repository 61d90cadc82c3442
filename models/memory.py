"""M: an LSTM whose head gives a mixture of Gaussians for the next z, and which may predict the rest as well."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from reverie.experiment.world_settings import WorldSettings

LOG_SIGMA_RANGE = -6, 3  # without a floor, one Gaussian can shrink onto a point and take the loss to minus infinity
State = tuple[Tensor, Tensor]  # h and c, each [batch, units]


class Mixture(NamedTuple):
    """Each part is [..., mixtures, latents]. A joint mixture has one column of logits, for all of z."""

    logits: Tensor
    means: Tensor
    log_sigmas: Tensor

    def log_likelihood(self, z: Tensor) -> Tensor:
        """log sum_k pi_k N(z | mean_k, sigma_k), for each dimension; under a joint mixture, their mean."""
        distance = (z[..., None, :] - self.means) * (-self.log_sigmas).exp()
        log_normal = -distance.square() / 2 - self.log_sigmas - math.log(2 * math.pi) / 2
        together = z.shape[-1] // self.logits.shape[-1]
        log_normal = log_normal.sum(dim=-1, keepdim=True) if together > 1 else log_normal
        return ((self.logits + log_normal).logsumexp(dim=-2) - self.logits.logsumexp(dim=-2)) / together

    def mean(self) -> Tensor:
        return (self.logits.softmax(dim=-2) * self.means).sum(dim=-2)

    def sample(self, uniform: Tensor, normal: Tensor, temperature: float = 1) -> Tensor:
        """Takes its noise, each [..., latents]. Temperature divides the logits, and multiplies sigma by its root."""
        below = (self.logits / temperature).softmax(dim=-2).cumsum(dim=-2)[..., :-1, :]
        chosen = (below <= uniform[..., None, : below.shape[-1]]).sum(dim=-2, keepdim=True)
        chosen = chosen.expand(*chosen.shape[:-1], self.means.shape[-1])
        mean, log_sigma = (part.gather(-2, chosen)[..., 0, :] for part in (self.means, self.log_sigmas))
        return mean + log_sigma.exp() * math.sqrt(temperature) * normal


class Outcome(NamedTuple):
    """With the mixture, this is the paper's P(x, r, a, d | x, a, h)."""

    reward: Tensor
    end_logit: Tensor
    next_action: Tensor


class Memory(nn.Module):
    def __init__(self, settings: WorldSettings) -> None:
        super().__init__()
        memory, latents = settings.memory, settings.vision.latents
        self._residual, self._mixtures = memory.residual, memory.mixtures
        self._widths = [memory.mixtures * size for size in (1 if memory.joint else latents, latents, latents)]
        self.lstm = nn.LSTM(latents + settings.action_count, memory.units, batch_first=True)
        self.hidden = nn.Linear(memory.units + latents, memory.head_units) if memory.head_units else None
        self.head = nn.Linear(memory.head_units or memory.units, sum(self._widths))
        if memory.world:
            self.world_head = nn.Linear(memory.units, 2 + settings.action_count)
            self.world_head.bias.data[1] = -math.log(settings.environment.decisions)  # about one end per episode
        self.lstm.get_parameter("bias_hh_l0").requires_grad_(False).zero_()  # the paper's LSTM has one bias

    def forward(self, z: Tensor, action: Tensor) -> Tensor:
        """h after each step of [batch, steps, ...] sequences that begin from zero."""
        return self.lstm(torch.cat([z, action], dim=-1))[0]

    def step(self, z: Tensor, action: Tensor, state: State) -> State:
        weights = (self.lstm.get_parameter(f"{name}_l0") for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
        return torch.lstm_cell(torch.cat([z, action], dim=-1), state, *weights)

    def predict(self, h: Tensor, z: Tensor) -> Mixture:
        """P(next z), from the h that has taken in this z and its action."""
        outputs = self.head(self.hidden(torch.cat([h, z], dim=-1)).relu() if self.hidden else h)
        logits, means, log_sigmas = (
            part.unflatten(-1, (self._mixtures, -1)) for part in outputs.split(self._widths, -1)
        )
        return Mixture(logits, means + z[..., None, :] if self._residual else means, log_sigmas.clamp(*LOG_SIGMA_RANGE))

    def outcome(self, h: Tensor) -> Outcome:
        """What came of the action that this h has taken in."""
        outputs = self.world_head(h)
        return Outcome(outputs[..., 0], outputs[..., 1], outputs[..., 2:])
