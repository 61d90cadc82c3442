"""What comes of playing. Scores are always raw, and of whole games."""

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple


class Played(NamedTuple):
    """One turn of training."""

    steps: int
    games_begun: int
    games: list[tuple[float, int]]  # the raw score and the steps of each game that ended
    epsilon: float  # the mean over emulators


class Aim(NamedTuple):
    """What counts in a dream beside the reward."""

    end_penalty: float = 0
    curiosity: float = 0
    enough: float | None = None


@dataclass(frozen=True)
class Scores:
    scores: list[float]
    steps: int  # played in all
    protocol: str

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def std(self) -> float:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else 0.0

    @property
    def lower_bound(self) -> float:
        """The mean less its standard error."""
        return self.mean - self.std / math.sqrt(len(self.scores))
