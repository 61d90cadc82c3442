"""The errors that Reverie raises on purpose. Each message is one line that names the cause."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake in the call, the settings or the run folder. The command exits with status 2."""


class RunFailedError(RuntimeError):
    """A run that started could not go on. The command exits with status 1."""


class RoleLostError(RunFailedError):
    """A role died, hung or lost its journal. It is restarted, unless this keeps happening."""

    def __init__(self, role: str, what: str) -> None:
        super().__init__(role, what)
        self.role, self.what = role, what

    def __str__(self) -> str:
        return f"the {self.role} {self.what}"


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)
    return UsageError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
