"""One shard of the replay: compressed frames in a first-in first-out ring, journalled before they are acknowledged."""

import sys
from typing import Any

import numpy as np

from reverie.experiment.dqn_settings import BLOCK, ReplaySettings
from reverie.replay_server import rows
from reverie.replay_server.codec import LAST, Chunk, Sample, ShardStatus
from reverie.replay_server.journal import Log, Record

ALLOCATOR_BYTES = 16  # what malloc adds to a block on average


class Shard:
    def __init__(self, settings: ReplaySettings, rng: np.random.Generator, journal: Log | None = None) -> None:
        blocks = settings.shard_blocks
        slots = blocks * BLOCK
        self._rows = rows.Rows(
            action=np.zeros(slots, np.uint8),
            reward=np.zeros(slots, np.float32),
            flags=np.zeros(slots, np.uint8),
            value=np.zeros((slots, 2), np.float32),
            links=np.zeros((blocks, 2), np.int64),
            block_bytes=np.zeros(blocks, np.int32),
            tree=np.zeros(2 * slots),
            n_step=settings.n_step,
            gamma=settings.discount,
            priority_exponent=settings.priority_exponent,
        )
        self._frames = np.full(blocks, b"", object)
        self._index_bytes = sum(array.nbytes for array in (*self._rows, self._frames) if isinstance(array, np.ndarray))
        self._rng = rng
        self._journal = journal
        self._oldest_block = self._end_block = 0
        self._steps = self._size = self._frame_bytes = 0
        self._writers: dict[int, tuple[int, list[int]]] = {}  # the last sequence number, and each stream's last block
        for record in journal.records() if journal else ():
            if not self._end_block:
                self._oldest_block = self._end_block = record.first_block
            self._store(Chunk.from_bytes(record.payload))
            self._steps = record.steps

    def insert(self, chunk: Chunk) -> None:
        """A chunk that is sent twice is stored once."""
        if chunk.writer in self._writers and chunk.sequence <= self._writers[chunk.writer][0]:
            return
        steps = self._steps + chunk.steps
        if self._journal:
            end_block = self._end_block + chunk.block_bytes.size
            self._journal.append(Record(self._end_block, end_block, steps, chunk.to_bytes()))
        self._store(chunk)
        self._steps = steps

    def _store(self, chunk: Chunk) -> None:
        sequence, tails = self._writers.get(chunk.writer, (None, []))
        if sequence != chunk.sequence - 1:
            tails = [rows.MISSING] * len(chunk.flags)
        for number, frames in enumerate(chunk.blocks()):
            emulator, part = divmod(number, chunk.block_bytes.shape[1])
            if self._end_block - self._oldest_block == len(self._frames):
                self._count(self._oldest_block, -1)
                rows.evict(self._rows, self._oldest_block)
                self._oldest_block += 1
            block = self._end_block
            self._frames[block % len(self._frames)] = frames
            self._rows.block_bytes[block % len(self._frames)] = len(frames)
            source = emulator, slice(part * BLOCK, (part + 1) * BLOCK)
            for name in ("action", "reward", "flags", "value"):
                getattr(self._rows, name)[self._slots(block)] = getattr(chunk, name)[source]
            rows.link(self._rows, block, tails[emulator] if tails[emulator] >= self._oldest_block else rows.MISSING)
            self._count(block, 1)
            tails[emulator] = block
            self._end_block += 1
        self._writers[chunk.writer] = chunk.sequence, tails

    def _slots(self, block: int) -> slice:
        first = block % len(self._frames) * BLOCK
        return slice(first, first + BLOCK)

    def _count(self, block: int, sign: int) -> None:
        self._size += sign * sum(not flags & LAST for flags in self._rows.flags[self._slots(block)].tolist())
        self._frame_bytes += sign * (sys.getsizeof(self._frames[block % len(self._frames)]) + ALLOCATOR_BYTES)

    def sample(self, count: int) -> Sample:
        """Draws with replacement, in proportion to priority."""
        if count and not self._rows.tree[1]:
            raise ValueError("this shard holds no whole transition")
        ids, reward, discount, blocks, block_bytes, frame_index = rows.draw(
            self._rows, self._oldest_block * BLOCK, self._rng.random(count)
        )
        slots = ids % len(self._rows.flags)
        priority = self._rows.tree[len(self._rows.flags) + slots]
        frames = np.frombuffer(b"".join(self._frames[blocks].tolist()), np.uint8)
        return Sample(ids, priority, self._rows.action[slots], reward, discount, frames, block_bytes, frame_index)

    def update_priorities(self, ids: np.ndarray, errors: np.ndarray) -> None:
        """Ignores transitions that were evicted since they were drawn."""
        rows.reprioritise(self._rows, self._oldest_block * BLOCK, np.array(ids, np.int64), np.array(errors, np.float64))

    def exchange(self, samples: int, ids: np.ndarray, errors: np.ndarray) -> tuple[Sample, ShardStatus]:
        """All that the learner asks of a shard, in one round trip."""
        self.update_priorities(ids, errors)
        return self.sample(samples), self.status()

    def status(self) -> ShardStatus:
        # The index's pages become resident as the ring first fills.
        filled = (self._end_block - self._oldest_block) / len(self._frames)
        held_bytes = self._frame_bytes + round(filled * self._index_bytes)
        return ShardStatus(self._steps, self._size, held_bytes, float(self._rows.tree[1]))

    def get_state(self) -> dict[str, Any]:
        """What the journal lacks. Also syncs the journal, so that no checkpoint is ahead of it."""
        if self._journal:
            self._journal.sync()
        leaves = self._rows.tree[len(self._rows.flags) :]
        first, held = self._oldest_block * BLOCK, (self._end_block - self._oldest_block) * BLOCK
        start = first % len(leaves)
        priorities = np.concatenate([leaves[start : start + held], leaves[:start]], dtype=np.float32)[:held]
        return {"steps": self._steps, "first": first, "priorities": priorities, "rng": self._rng.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> None:
        priorities = np.array(state["priorities"], np.float64)
        rows.restore_priorities(self._rows, self._oldest_block * BLOCK, state["first"], priorities)
        self._rng.bit_generator.state = state["rng"]
