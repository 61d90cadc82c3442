"""What travels to and from the shards, and how its frames are compressed.

Each emulator yields a stream of rows. A row is one frame, with the action taken there and what came of it.
The frames of BLOCK consecutive rows are compressed together, and stay so until the learner decodes them.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import zstandard

from reverie.experiment.dqn_settings import BLOCK

# A row's flags.
FIRST = 1  # the first frame of a game
TERMINAL = 2  # nothing after this row's reward counts toward a return
LAST = 4  # the last frame of a game: no action is taken there, so the row is not a step


@dataclass(frozen=True)
class Chunk:
    """The next rows of several emulators. A writer numbers its chunks, so that a shard can join them up."""

    writer: int
    sequence: int
    frames: np.ndarray  # [bytes] the compressed blocks, emulator by emulator
    block_bytes: np.ndarray  # [emulators, rows / BLOCK] int32
    action: np.ndarray  # [emulators, rows] uint8
    reward: np.ndarray  # [emulators, rows] float32
    flags: np.ndarray  # [emulators, rows] uint8
    value: np.ndarray  # [emulators, rows, 2] float32: the actor's Q(s, a) and max Q(s), for first priorities

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.flags & LAST == 0))

    def blocks(self) -> list[bytes]:
        """Copies, so that whoever keeps them does not pin the buffer that the chunk arrived in."""
        return [block.tobytes() for block in np.split(self.frames, self.block_bytes.cumsum()[:-1])]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(
            {field.name: np.asarray(getattr(self, field.name), order="C") for field in fields(self)}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Chunk:
        arrays = safetensors.numpy.load(data)
        return cls(int(arrays.pop("writer")), int(arrays.pop("sequence")), **arrays)


def compress(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[emulators, rows, side, side] frames as a chunk's `frames` and `block_bytes`."""
    compressor = zstandard.ZstdCompressor(level=1)
    blocks = [compressor.compress(block) for block in frames.reshape(-1, BLOCK * frames[0, 0].size)]
    sizes = np.array([len(block) for block in blocks], np.int32).reshape(len(frames), -1)
    return np.frombuffer(b"".join(blocks), np.uint8), sizes


class Sample(NamedTuple):
    """Transitions whose frames are still compressed."""

    ids: np.ndarray  # [count] never reused, so a late priority cannot land on another transition
    priority: np.ndarray  # [count]
    action: np.ndarray  # [count]
    reward: np.ndarray  # [count] the discounted sum over up to n steps
    discount: np.ndarray  # [count] gamma^n, or 0 where the return ended
    frames: np.ndarray  # [bytes] each transition's compressed blocks in turn
    block_bytes: np.ndarray  # [count, 4] their sizes, then zeros: two stacks span at most four blocks
    frame_index: np.ndarray  # [count, 2, STACK] the state's and the next state's frames within those blocks


class ShardStatus(NamedTuple):
    steps: int  # ever inserted
    size: int  # steps held now
    bytes: int  # frames, index and priorities together
    mass: float  # the sum of priorities
