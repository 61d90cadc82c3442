"""A shard's rows, and the loops that read transitions out of them.

Blocks get ids 0, 1, 2, ... as they arrive and live in a ring. A row's id is its block's id * BLOCK + its place in
the block. Each block links to its neighbours in the same emulator's stream, so stacks and returns cross chunks
without a frame being stored twice, and never cross from one stream to another.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from reverie.experiment.dqn_settings import BLOCK, STACK
from reverie.replay_server.codec import FIRST, LAST, TERMINAL
from reverie.replay_server.sum_tree import find, set_weight

MISSING = -1
PRIORITY_FLOOR = 0.01  # added to each error, so that no transition becomes impossible to draw


class Rows(NamedTuple):
    action: np.ndarray  # [slots]
    reward: np.ndarray  # [slots]
    flags: np.ndarray  # [slots]
    value: np.ndarray  # [slots, 2]
    links: np.ndarray  # [slots / BLOCK, 2] the ids of the block before and the block after
    block_bytes: np.ndarray  # [slots / BLOCK] the compressed size
    tree: np.ndarray  # [2 * slots] priorities; zero where a row is not, or not yet, a whole transition
    n_step: int
    gamma: float
    priority_exponent: float


@njit(cache=True, nogil=True)
def _neighbour(links: np.ndarray, row: int, direction: int) -> int:
    """The row after (direction 1) or before (-1) this one in its stream."""
    if 0 <= row % BLOCK + direction < BLOCK:
        return row + direction
    block = links[row // BLOCK % len(links), (direction + 1) // 2]
    return MISSING if block == MISSING else block * BLOCK + (row + direction) % BLOCK


@njit(cache=True, nogil=True)
def _stack(flags: np.ndarray, links: np.ndarray, row: int, out: np.ndarray) -> bool:
    """Fills `out` with the rows of the stack that ends at `row`; False if one is gone. A first frame repeats."""
    out[STACK - 1] = row
    for place in range(STACK - 2, -1, -1):
        if not flags[row % len(flags)] & FIRST:
            row = _neighbour(links, row, -1)
            if row == MISSING:
                return False
        out[place] = row
    return True


@njit(cache=True, nogil=True)
def _n_step_return(rows: Rows, row: int) -> tuple[float, float, int]:
    """(r + gamma r' + ..., the discount left over, the row to bootstrap from or MISSING if it has not arrived)."""
    total, discount = 0.0, 1.0
    for _ in range(rows.n_step):
        slot = row % len(rows.flags)
        if rows.flags[slot] & LAST:
            break
        total += discount * rows.reward[slot]
        discount *= rows.gamma
        if rows.flags[slot] & TERMINAL:
            return total, 0.0, row
        row = _neighbour(rows.links, row, 1)
        if row == MISSING:
            break
    return total, discount, row


@njit(cache=True, nogil=True)
def _priority(error: float, exponent: float) -> float:
    return (abs(error) + PRIORITY_FLOOR) ** exponent


@njit(cache=True, nogil=True)
def evict(rows: Rows, block: int) -> None:
    """Removes the oldest block, and the transitions whose stacks reach back into it."""
    slots, stack = len(rows.flags), np.empty(STACK, np.int64)
    for row in range(block * BLOCK, (block + 1) * BLOCK):
        set_weight(rows.tree, row % slots, 0.0)
    after = rows.links[block % len(rows.links), 1]
    if after != MISSING:
        rows.links[after % len(rows.links), 0] = MISSING
        for row in range(after * BLOCK, after * BLOCK + STACK - 1):
            if not _stack(rows.flags, rows.links, row, stack):
                set_weight(rows.tree, row % slots, 0.0)


@njit(cache=True, nogil=True)
def link(rows: Rows, block: int, before: int) -> None:
    """Joins a new block to its stream, and gives a first priority to each transition that it completes."""
    rows.links[block % len(rows.links), 0] = before
    rows.links[block % len(rows.links), 1] = MISSING
    if before != MISSING:
        rows.links[before % len(rows.links), 1] = block
    slots, stack = len(rows.flags), np.empty(STACK, np.int64)
    row = (block + 1) * BLOCK - 1
    for _ in range(BLOCK + rows.n_step):
        slot = row % slots
        if rows.tree[slots + slot] == 0 and not rows.flags[slot] & LAST:
            total, discount, end = _n_step_return(rows, row)
            if end != MISSING and _stack(rows.flags, rows.links, row, stack):
                error = total + discount * rows.value[end % slots, 1] - rows.value[slot, 0]
                set_weight(rows.tree, slot, _priority(error if np.isfinite(error) else 0.0, rows.priority_exponent))
        row = _neighbour(rows.links, row, -1)
        if row == MISSING:
            break


@njit(cache=True, nogil=True)
def reprioritise(rows: Rows, oldest: int, ids: np.ndarray, errors: np.ndarray) -> None:
    slots = len(rows.flags)
    for i, row in enumerate(ids):
        if row >= oldest and rows.tree[slots + row % slots] > 0:
            set_weight(rows.tree, row % slots, _priority(errors[i], rows.priority_exponent))


@njit(cache=True, nogil=True)
def restore_priorities(rows: Rows, oldest: int, first: int, priorities: np.ndarray) -> None:
    slots = len(rows.flags)
    for row in range(max(first, oldest), first + len(priorities)):
        if priorities[row - first] > 0 and rows.tree[slots + row % slots] > 0:
            set_weight(rows.tree, row % slots, priorities[row - first])


@njit(cache=True, nogil=True)
def draw(rows: Rows, oldest: int, fractions: np.ndarray) -> tuple[np.ndarray, ...]:
    """One transition for each number in [0, 1). Returns a Sample's arrays, with block slots in place of frames."""
    count, slots = len(fractions), len(rows.flags)
    ids = np.empty(count, np.int64)
    reward, discount = np.empty(count, np.float32), np.empty(count, np.float32)
    blocks, block_bytes = np.empty(4 * count, np.int64), np.zeros((count, 4), np.int32)
    frame_index = np.empty((count, 2 * STACK), np.uint8)
    stacks, used = np.empty(2 * STACK, np.int64), 0
    for i in range(count):
        ids[i] = row = oldest + (find(rows.tree, fractions[i]) - oldest) % slots
        reward[i], discount[i], end = _n_step_return(rows, row)
        _stack(rows.flags, rows.links, row, stacks[:STACK])
        _stack(rows.flags, rows.links, end if discount[i] else row, stacks[STACK:])
        first = used
        for place in range(2 * STACK):
            block, at = stacks[place] % slots // BLOCK, first
            while at < used and blocks[at] != block:
                at += 1
            if at == used:
                blocks[at], used = block, used + 1
                block_bytes[i, at - first] = rows.block_bytes[block]
            frame_index[i, place] = (at - first) * BLOCK + stacks[place] % BLOCK
    return ids, reward, discount, blocks[:used], block_bytes, frame_index.reshape(count, 2, STACK)
