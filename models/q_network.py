"""The Q-network, in every shape that the presets ask for."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from reverie.experiment import own_code
from reverie.experiment.dqn_settings import STACK, NetworkSettings
from reverie.models import sparse
from reverie.models.pixels import Pixels, Vectors, shrink
from reverie.models.weights import Weights, copy_arrays


def _own_network(settings: NetworkSettings, action_count: int) -> nn.Module | None:
    if settings.own is None:
        return None
    shape = (settings.vector_size,) if settings.vector_size else (STACK, settings.side, settings.side)
    return own_code.load(settings.own)(shape, action_count)


class QNetwork(nn.Module):
    def __init__(self, settings: NetworkSettings, action_count: int) -> None:
        super().__init__()
        self._settings = settings
        self.action_count = action_count
        self.dueling = settings.dueling
        self.mixed_precision = False  # bfloat16 below the head only: Q-values differ by less than it can tell
        self.skips_zeros = True
        size = settings.vector_size
        self.pixels = Vectors(size) if size else Pixels(settings)
        self.own = _own_network(settings, action_count)
        if self.own is not None:
            self.register_buffer("actions", torch.arange(action_count))
            return
        self.convs = nn.ModuleList()
        channels = STACK
        for conv in [] if size else settings.convs:
            self.convs.append(nn.Conv2d(channels, conv.channels, conv.kernel, conv.stride))
            channels = conv.channels
        self.first = nn.Linear(size, settings.dense) if size else None
        self.dense = nn.Linear(settings.dense if size else channels * settings.feature_side**2, settings.dense)
        self.dense.weight.data = self.dense.weight.data.T.contiguous().T  # the layout that `sparse.dense` reads
        self.norm = nn.LayerNorm(settings.dense) if settings.layer_norm else nn.Identity()
        self.head = nn.Linear(settings.dense, action_count + settings.dueling)
        if settings.layer_norm:
            # Normalised features have unit size from the start, so a full-sized head would drown the first rewards.
            self.head.weight.data *= 0.1
            for name, parameter in self.named_parameters():
                if name.endswith("bias") and name != "first.bias":
                    nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_weights(cls, settings: NetworkSettings, weights: Weights) -> QNetwork:
        with torch.random.fork_rng(devices=[]):
            count = len(weights["actions"]) if settings.own else len(weights["head.bias"]) - settings.dueling
            network = cls(settings, count)
        copy_arrays(weights, network.state_dict())
        return network.requires_grad_(False).eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def values(self, x: Tensor) -> Tensor:
        """What `pixels` made of the states, to [batch, actions]."""
        if self.own is not None:
            return self.own(x.contiguous())
        mixed = self.mixed_precision
        skip_zeros = self.skips_zeros and x.is_cpu and not mixed
        with torch.autocast(x.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False):
            for conv in cast(Iterable[nn.Conv2d], self.convs):
                x = sparse.conv_relu(conv, x) if skip_zeros else conv(x).relu_()
            x = self.first(x).relu_() if self.first else x.permute(0, 2, 3, 1).flatten(1)
            x = sparse.dense(self.dense, x) if skip_zeros else self.dense(x)
        out = self.head(self.norm(x.float()).relu())
        if not self.dueling:
            return out
        value, advantage = out[:, :1], out[:, 1:]
        return value + advantage - advantage.mean(dim=1, keepdim=True)

    def forward(self, stacks: Tensor) -> Tensor:
        """Q-values of states that are already shrunk."""
        return self.values(self.pixels(stacks))

    @torch.inference_mode()
    def predict(self, stacks: np.ndarray) -> np.ndarray:
        """Q-values of [batch, STACK, 84, 84] uint8 states."""
        return self(torch.from_numpy(shrink(stacks, self._settings)).to(self.device)).cpu().numpy()


def epsilon_greedy(q: np.ndarray, epsilon: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[batch, actions] to [batch]."""
    return np.where(rng.random(len(q)) < epsilon, rng.integers(q.shape[1], size=len(q)), q.argmax(axis=1))
