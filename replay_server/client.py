"""Draws from all the shards as if they were one replay."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reverie.experiment.dqn_settings import STACK
from reverie.replay_server.codec import Sample, ShardStatus
from reverie.replay_server.decoder import Decoder


class Request(NamedTuple):
    samples: int  # how many to draw
    ids: np.ndarray  # transitions drawn earlier
    errors: np.ndarray  # and their new errors, which set their priorities first


Exchange = Callable[[list[Request]], Sequence[tuple[Sample, ShardStatus]]]  # one request and one reply per shard


class Batch(NamedTuple):
    stacks: np.ndarray  # [2, batch, STACK, side, side] uint8: the states, then the states to bootstrap from
    action: np.ndarray  # [batch]
    reward: np.ndarray  # [batch]
    discount: np.ndarray  # [batch]
    weight: np.ndarray  # [batch] importance weights, the largest being 1
    keys: np.ndarray  # [batch] id * shards + shard, to hand back with the errors


class Drawn(NamedTuple):
    """Several batches' transitions, still compressed."""

    sample: Sample  # with ids made into keys, and priorities into the chance of being drawn
    batches: np.ndarray  # [batches, batch] places in the sample


class ReplayClient:
    """For one thread."""

    def __init__(
        self,
        exchange: Exchange,
        shards: int,
        frame_shape: tuple[int, int],
        importance_exponent: float,
        rng: np.random.Generator,
    ) -> None:
        self._exchange = exchange
        self._importance_exponent = importance_exponent
        self._rng = rng
        self._frame_shape, self._decoder = frame_shape, Decoder()
        self._masses = np.zeros(shards)

    def _ask(self, counts: np.ndarray, keys: np.ndarray, errors: np.ndarray) -> list[Sample]:
        ids, shards = np.divmod(keys, len(counts))
        requests = [Request(int(count), ids[shards == i], errors[shards == i]) for i, count in enumerate(counts)]
        replies = self._exchange(requests)
        self._masses = np.array([status.mass for _, status in replies])
        return [sample for sample, _ in replies]

    def draw(self, batches: int, batch_size: int, keys: np.ndarray, errors: np.ndarray) -> Drawn:
        """One round trip, which also delivers errors. Each shard's share follows its mass at the last reply."""
        if not self._masses.all():
            self._ask(np.zeros(len(self._masses), int), keys[:0], errors[:0])
        shares = self._masses / self._masses.sum()
        counts = self._rng.multinomial(batches * batch_size, shares)
        samples = self._ask(counts, keys, errors)
        shard = np.repeat(np.arange(len(counts)), counts)
        joined = Sample(*map(np.concatenate, zip(*samples, strict=True)))
        sample = joined._replace(
            ids=joined.ids * len(counts) + shard, priority=shares[shard] * joined.priority / self._masses[shard]
        )
        return Drawn(sample, self._rng.permutation(len(shard)).reshape(batches, batch_size))

    def decode(self, sample: Sample, places: np.ndarray, out: np.ndarray | None = None) -> Batch:
        stacks = np.empty((2, len(places), STACK, *self._frame_shape), np.uint8) if out is None else out
        self._decoder.decode(sample, places, stacks)
        weight = (sample.priority[places] / sample.priority[places].min()) ** -self._importance_exponent
        return Batch(
            stacks,
            sample.action[places].astype(np.int64),
            sample.reward[places],
            sample.discount[places],
            weight.astype(np.float32),
            sample.ids[places],
        )
