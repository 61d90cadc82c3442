"""The Q-network's first stage: from stacks of bytes to the floats that its convolutions see."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from reverie.experiment.settings import SIDE, STACK, NetworkSettings

# Each row makes one input channel out of the four frames, oldest first, and the mean frame.
MIXING = {
    "scaled": np.eye(STACK, STACK + 1) / 255,
    # What moves stands out from the first update, however small it is and whatever it moves over.
    "motion": np.array([[-1, 1, 0, 0, 0], [0, -1, 1, 0, 0], [0, 0, -1, 1, 0], [0, 0, 0, 0.5, -0.5]]) / 16,
}


@njit(cache=True, nogil=True, fastmath=True)
def _pool_and_mix(stacks: np.ndarray, mixing: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
    """`Pixels.plain` in one pass over the bytes, written channels last."""
    pixels = len(mean)
    pooled = np.empty((STACK, pixels), np.float32)
    weights = mixing.copy()
    for i in range(len(stacks)):
        for k in range(STACK):
            frame, into = stacks[i, k], pooled[k]
            if pixels == SIDE * SIDE:
                for p in range(SIDE * SIDE):
                    into[p] = frame[p]
            else:
                for y in range(SIDE // 2):
                    for x in range(SIDE // 2):
                        p = 2 * y * SIDE + 2 * x
                        total = np.int32(frame[p] + frame[p + 1] + frame[p + SIDE] + frame[p + SIDE + 1])
                        into[y * (SIDE // 2) + x] = np.float32(total) * np.float32(0.25)
        mixed = out[i]
        for p in range(pixels):
            for c in range(STACK):
                value = weights[c, STACK] * mean[p]
                for k in range(STACK):
                    value += weights[c, k] * pooled[k, p]
                mixed[p * STACK + c] = value


class Pixels(nn.Module):
    mixing: Tensor
    mean_frame: Tensor

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self._pool = settings.pool
        self._side = SIDE // settings.pool
        self.register_buffer("mixing", torch.tensor(MIXING[settings.input], dtype=torch.float32), persistent=False)
        self.register_buffer("mean_frame", torch.zeros(self._side, self._side))

    def fit(self, stacks: np.ndarray) -> None:
        """Takes the mean frame from a sample of states."""
        mean = torch.from_numpy(stacks.mean(axis=(0, 1), dtype=np.float32))
        self.mean_frame.copy_(nn.functional.avg_pool2d(mean[None], self._pool)[0])

    def plain(self, stacks: Tensor) -> Tensor:
        frames = nn.functional.avg_pool2d(stacks.float(), self._pool)
        frames = torch.cat([frames, self.mean_frame.expand(len(stacks), 1, -1, -1)], dim=1)
        return (frames.permute(0, 2, 3, 1) @ self.mixing.T).permute(0, 3, 1, 2)

    def forward(self, stacks: Tensor) -> Tensor:
        """[batch, STACK, 84, 84] uint8 to [batch, STACK, side, side] float32, channels last in memory."""
        if stacks.device.type != "cpu":
            return self.plain(stacks)
        batch = len(stacks)
        out = torch.empty(batch, self._side, self._side, STACK)
        frames = stacks.contiguous().numpy().reshape(batch, STACK, SIDE * SIDE)
        _pool_and_mix(frames, self.mixing.numpy(), self.mean_frame.numpy().ravel(), out.numpy().reshape(batch, -1))
        return out.permute(0, 3, 1, 2)
