"""From a sample's compressed blocks to the frame stacks of a batch."""

from itertools import batched
from typing import Any

import numpy as np
import zstandard
from numba import njit

from reverie.experiment.dqn_settings import BLOCK
from reverie.replay_server.codec import Sample

CACHE_BYTES = 1 << 20  # of frames decoded at once: more would leave the processor's cache before they are copied


@njit(cache=True)
def _copy_frames(block: np.ndarray, number: int, indices: np.ndarray, out: np.ndarray, place: int) -> None:
    """Gives the transition at this place in `out` the frames that it has in its block of this number."""
    for which, age in np.ndindex(indices.shape[1:]):
        owner, frame = divmod(indices[place, which, age], BLOCK)
        if owner == number:
            into = out[which, place, age].ravel()
            source = block[frame * len(into) : (frame + 1) * len(into)]
            for i in range(len(into)):
                into[i] = source[i]


class Decoder:
    """Each thread needs its own."""

    def __init__(self) -> None:
        self._decompressor = zstandard.ZstdDecompressor()

    def decode(self, sample: Sample, places: np.ndarray, out: np.ndarray) -> None:
        """Fills `out`, [2, len(places), STACK, side, side], with the states and the next states at those places."""
        sizes, indices = sample.block_bytes[places], sample.frame_index[places]
        ends = sample.block_bytes.cumsum().reshape(sample.block_bytes.shape)[places]
        compressed, held, block_size = sample.frames.data, sizes > 0, BLOCK * out[0, 0, 0].size
        blocks = [
            compressed[end - size : end] for end, size in zip(ends[held].tolist(), sizes[held].tolist(), strict=True)
        ]
        owners, together = iter(np.argwhere(held).tolist()), max(1, CACHE_BYTES // block_size)
        # Many blocks to a call, because each call hands the GIL to another thread and then waits to get it back.
        for group in batched(blocks, together, strict=False):
            decoded: Any = self._decompressor.multi_decompress_to_buffer(list(group))
            for block in decoded:
                if len(block) != block_size:
                    raise ValueError("a sample's frames are not of the expected size")
                place, number = next(owners)
                _copy_frames(np.frombuffer(block, np.uint8), number, indices, out, place)
