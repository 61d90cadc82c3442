"""Random streams from a run's seed. Training, validation and evaluation never share a game's seed."""

from enum import IntEnum

import numpy as np

from reverie.experiment.settings import MAX_SEED

_RANGE = 2**29


class Purpose(IntEnum):
    ACTOR = 0
    SHARD = 1
    CLIENT = 2
    PROBE = 3
    VALIDATION = 4
    ROLLOUTS = 5
    TRAINING = 6
    GENERATION = 7
    DREAM = 8
    EXPLORER = 9


def generator(seed: int, purpose: Purpose, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *place)))


def training_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    return MAX_SEED + 1 + rng.integers(_RANGE, size=count)


def validation_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    return training_seeds(rng, count) + _RANGE


def evaluation_seeds(seed: int, count: int) -> np.ndarray:
    return (seed + np.arange(count)) % (MAX_SEED + 1)
