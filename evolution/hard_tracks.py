"""Tracks to drive again. A good driver crashes on few tracks, and only those can teach it not to."""

import numpy as np

REPEAT_CHANCE = 0.35
LEAST_TRACKS, MOST_TRACKS = 10, 200
FADING = 0.7  # of a repeated track's hardness, so that one which nobody can master gives way to others


class HardTracks:
    def __init__(self) -> None:
        self._hardness: dict[int, float] = {}  # by seed, the oldest first

    def instead_of(self, fresh: int, rng: np.random.Generator) -> int:
        chances = np.square(list(self._hardness.values()))
        if np.count_nonzero(chances) < LEAST_TRACKS or rng.random() >= REPEAT_CHANCE:
            return fresh
        return int(rng.choice(list(self._hardness), p=chances / chances.sum()))

    def record(self, track: int, scores: np.ndarray) -> None:
        """A track is as hard as its candidates fall short of their best."""
        fading = FADING if self._hardness.pop(int(track), None) is not None else 1
        self._hardness[int(track)] = fading * float(scores.max() - scores.mean())
        if len(self._hardness) > MOST_TRACKS:
            del self._hardness[next(iter(self._hardness))]

    def get_state(self) -> list[tuple[int, float]]:
        return list(self._hardness.items())

    def set_state(self, state: list[tuple[int, float]]) -> None:
        self._hardness = dict(state)
