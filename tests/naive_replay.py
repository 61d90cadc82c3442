"""Random streams of games, and the transitions that a plain list of their rows gives."""

from typing import NamedTuple

import numpy as np

from reverie.experiment.dqn_settings import BLOCK, STACK
from reverie.replay_server.codec import FIRST, LAST, TERMINAL, Chunk, compress

SIDE = 6


class Row(NamedTuple):
    name: int  # written into its frame
    action: int
    reward: float
    flags: int


def names(stacks):
    return stacks[..., 0, :4].copy().view(np.uint32)[..., 0]


class Writer:
    """One actor's emulators, as one shard sees them."""

    def __init__(self, rng, emulators, ending=0.1):
        self.rng, self.ending = rng, ending
        self.id, self.sequence = int(rng.integers(2**62)), 0
        self.streams = [[] for _ in range(emulators)]

    def _next_row(self, stream):
        rng = self.rng
        first = not stream or stream[-1].flags & LAST
        # A game ends by its rules, after a terminal row, or by a time limit. Other terminal rows are lost lives.
        last = not first and rng.random() < (0.5 if stream[-1].flags & TERMINAL else self.ending)
        terminal = not last and rng.random() < self.ending
        flags = FIRST * bool(first) + TERMINAL * terminal + LAST * last
        stream.append(Row(int(rng.integers(2**32)), int(rng.integers(18)), float(rng.integers(-1, 2)), flags))
        return stream[-1]

    def chunk(self, blocks):
        """The chunk, and its rows' names in the order that they are stored."""
        table = np.array([[self._next_row(stream) for _ in range(blocks * BLOCK)] for stream in self.streams])
        name, action, reward, flags = np.moveaxis(table, 2, 0)
        frames = np.zeros((*name.shape, SIDE, SIDE), np.uint8)
        frames[:, :, 0, :4] = name.astype(np.uint32)[..., None].view(np.uint8)
        columns = action.astype(np.uint8), reward.astype(np.float32), flags.astype(np.uint8)
        self.sequence += 1
        values = np.zeros((*name.shape, 2), np.float32)
        return Chunk(self.id, self.sequence, *compress(frames), *columns, values), name.ravel().astype(int).tolist()


def _stack(stream, at):
    start = max(i for i in range(at + 1) if stream[i].flags & FIRST)
    return tuple(stream[max(i, start)].name for i in range(at - STACK + 1, at + 1))


def transitions(stream, n_step, gamma):
    """(state, action, return, discount, next state or None) for each row whose future has arrived."""
    for at, row in enumerate(stream):
        if row.flags & LAST:
            continue
        total, end = 0.0, at
        while end < min(at + n_step, len(stream)) and not stream[end].flags & LAST:
            total += gamma ** (end - at) * stream[end].reward
            if stream[end].flags & TERMINAL:
                yield _stack(stream, at), row.action, total, 0.0, None
                break
            end += 1
        else:
            if end < len(stream):
                yield _stack(stream, at), row.action, total, gamma ** (end - at), _stack(stream, end)


def as_tuples(batch):
    states, next_states = names(batch.stacks).tolist()
    for i, (state, next_state) in enumerate(zip(states, next_states, strict=True)):
        discount = float(batch.discount[i])
        yield tuple(state), batch.action[i], float(batch.reward[i]), discount, tuple(next_state) if discount else None
