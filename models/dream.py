"""A batch of dreams: M in the place of the game."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.models.memory import Memory


class Noise(NamedTuple):
    """What a draw of z takes. Each part is [..., latents]."""

    uniform: Tensor
    normal: Tensor

    @classmethod
    def draw(cls, rng: np.random.Generator, *shape: int, device: torch.device | None = None) -> Noise:
        parts = rng.random(shape, np.float32), rng.standard_normal(shape, np.float32)
        return cls(*(torch.as_tensor(part, device=device) for part in parts))


class Dream:
    """z, h and c share their leading axes, which may be any."""

    def __init__(self, memory: Memory, temperature: float, z: Tensor, h: Tensor, c: Tensor) -> None:
        self._memory, self.temperature = memory, temperature
        self.z, self.h, self._c = z, h, c

    @property
    def features(self) -> Tensor:
        """[z, h], as C sees them."""
        return torch.cat([self.z, self.h], dim=-1)

    def step(self, action: Tensor, noise: Noise) -> None:
        z, action, h, c = (part.reshape(-1, part.shape[-1]) for part in (self.z, action, self.h, self._c))
        self.h, self._c = (part.view(self.h.shape) for part in self._memory.step(z, action, (h, c)))
        self._mixture = self._memory.predict(self.h, self.z)
        self.z = self._mixture.sample(*noise, self.temperature)

    def surprise(self) -> Tensor:
        """M's loss on the last step. It is high where M is unsure what comes next."""
        return -self._mixture.log_likelihood(self.z).mean(dim=-1)
