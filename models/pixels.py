"""The Q-network's first stage: from stacks of bytes to the floats that its convolutions see."""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from reverie.experiment.dqn_settings import SIDE, STACK, NetworkSettings

# Each row makes one input channel out of the four frames, oldest first, and the mean frame.
MIXING = {
    "scaled": np.eye(STACK, STACK + 1) / 255,
    # What moves stands out from the first update, however small it is and whatever it moves over.
    "motion": np.array([[-1, 1, 0, 0, 0], [0, -1, 1, 0, 0], [0, 0, -1, 1, 0], [0, 0, 0, 0.5, -0.5]]) / 16,
}


@njit(cache=True, nogil=True)
def _halve(rows: np.ndarray, out: np.ndarray) -> None:
    for y in range(len(out)):
        above, below = rows[2 * y], rows[2 * y + 1]
        for x in range(SIDE // 2):
            out[y, x] = (np.uint16(above[2 * x]) + above[2 * x + 1] + below[2 * x] + below[2 * x + 1] + 2) >> 2


def shrink(frames: np.ndarray, settings: NetworkSettings) -> np.ndarray:
    """[..., 84, 84] bytes to [..., side, side], by rounded means. The replay stores frames in this form."""
    if settings.pool == 1:
        return frames
    out = np.empty((*frames.shape[:-2], settings.side, settings.side), np.uint8)
    _halve(np.ascontiguousarray(frames).reshape(-1, SIDE), out.reshape(-1, settings.side))
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _mix(stacks: np.ndarray, mixing: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
    """`Pixels.plain` in one pass over the bytes, written channels last."""
    floats = np.empty((STACK, len(mean)), np.float32)
    weights = mixing.copy()
    for i in range(len(stacks)):
        for k in range(STACK):
            frame, into = stacks[i, k], floats[k]
            for p in range(len(mean)):
                into[p] = frame[p]
        mixed = out[i]
        for p in range(len(mean)):
            for c in range(STACK):
                value = weights[c, STACK] * mean[p]
                for k in range(STACK):
                    value += weights[c, k] * floats[k, p]
                mixed[p * STACK + c] = value


class Pixels(nn.Module):
    mixing: Tensor
    mean_frame: Tensor

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self._side = settings.side
        self.register_buffer("mixing", torch.tensor(MIXING[settings.input], dtype=torch.float32), persistent=False)
        self.register_buffer("mean_frame", torch.zeros(self._side, self._side))

    def fit(self, stacks: np.ndarray) -> None:
        """Takes the mean frame from a sample of shrunk states."""
        self.mean_frame.copy_(torch.from_numpy(stacks.mean(axis=(0, 1), dtype=np.float32)))

    def plain(self, stacks: Tensor) -> Tensor:
        frames = torch.cat([stacks.float(), self.mean_frame.expand(len(stacks), 1, -1, -1)], dim=1)
        return (frames.permute(0, 2, 3, 1) @ self.mixing.T).permute(0, 3, 1, 2)

    def forward(self, stacks: Tensor) -> Tensor:
        """[batch, STACK, side, side] uint8 to float32, channels last in memory."""
        if stacks.device.type != "cpu":
            return self.plain(stacks)
        batch = len(stacks)
        out = torch.empty(batch, self._side, self._side, STACK)
        frames = stacks.contiguous().numpy().reshape(batch, STACK, self._side**2)
        _mix(frames, self.mixing.numpy(), self.mean_frame.numpy().ravel(), out.numpy().reshape(batch, -1))
        return out.permute(0, 3, 1, 2)


class Vectors(nn.Module):
    """In the place of `Pixels`: the newest vector, standardised as under random play."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def _floats(self, stacks: Tensor) -> Tensor:
        return stacks[:, -1, 0].contiguous().view(torch.float32)

    def fit(self, stacks: np.ndarray) -> None:
        spread, mean = torch.std_mean(self._floats(torch.from_numpy(stacks)), dim=0)
        self.mean.copy_(mean)
        self.spread.copy_(spread.where(spread > 1e-4, 1))

    def standardised(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.spread

    def forward(self, stacks: Tensor) -> Tensor:
        return self.standardised(self._floats(stacks))
