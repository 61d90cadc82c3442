"""The types of settings, and the settings that every run has. The values live in the presets."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from reverie.experiment.run_folder import Status

MAX_SEED = 2**30 - 1  # emulator seeds above this are kept for training and validation


def _number(value: Any) -> Any:
    """Reads 1e6 and 1_000_000 as whole numbers too. Anything else is left for the field's type to refuse."""
    if isinstance(value, bool):
        return str(value)
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


Whole = Annotated[int, BeforeValidator(_number), Field(le=10**15)]
Real = Annotated[float, BeforeValidator(_number), Field(allow_inf_nan=False)]
Count = Annotated[Whole, Field(ge=1)]
Positive = Annotated[Real, Field(gt=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Seed = Annotated[Whole, Field(ge=0, le=MAX_SEED)]
CountOrAuto = Annotated[Count, Field(le=4096)] | Literal["auto"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


class Limits(Section):
    steps: Count | None = None
    """End after this many steps in all, rounded up to a whole chunk."""
    minutes: Positive | None = None
    """End after this much wall time in all."""
    until_score: Real | None = None
    """End when the mean of at least 10 validation games, less its standard error, reaches this."""


class Settings(Section):
    algorithm: str
    game: str
    """The game's name, or a Gymnasium id."""
    preset: str
    """The preset that the other settings started from."""
    seed: Seed
    """Seeds the weights, the games, exploration and sampling."""
    deterministic: bool
    """The same seed and settings give the same weights on the same machine. The roles then take turns."""
    checkpoint_seconds: Positive
    """Wall time between checkpoints."""
    hung_seconds: Real = Field(ge=1)
    """A role that gives no answer for this long is restarted. Starting up and long jobs get several times as long."""
    limits: Limits

    @property
    def protocol(self) -> str:
        """The rules that the game is played under."""
        raise NotImplementedError

    @property
    def evaluation_protocol(self) -> str:
        return self.protocol

    @property
    def folder_name(self) -> str:
        """The game's name, without a module or a namespace."""
        return re.split("[/:]", self.game)[-1].lower()

    @property
    def own_code(self) -> list[str]:
        """Each `module:Name` that the run imports."""
        return [self.game] * (":" in self.game)

    def limit_met(self, status: Status) -> str:
        """Which of the budgets the run has used up, if any."""
        if self.limits.steps and status.steps >= self.limits.steps:
            return f"reached {self.limits.steps:,} steps"
        if self.limits.minutes and status.seconds >= self.limits.minutes * 60:
            return f"used its {self.limits.minutes:g} minutes"
        return ""

    @property
    def fixed(self) -> dict[str, Any]:
        """The settings that a run's checkpoints and data were made with, and which cannot change after."""
        raise NotImplementedError
