"""A run's progress: a live display on a terminal, plain lines anywhere else."""

import math
from collections import deque
from contextlib import suppress
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from reverie.experiment.run_folder import Status
from reverie.experiment.settings import Limits
from reverie.reporting.text import duration, score

LINE_SECONDS = 10
RATE_READINGS = 10


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit here. A run outlives whoever reads its output."""
        self.quiet = True


class Progress:
    def __init__(self, limits: Limits, quiet: bool = False) -> None:
        self._limits = limits
        self._console = _Console(quiet=quiet, highlight=False, markup=False, emoji=False, soft_wrap=True)
        live = self._console.is_terminal and not self._console.is_dumb_terminal and not quiet
        self._live = Live(console=self._console, auto_refresh=False, transient=True) if live else None
        self._readings: deque[tuple[float, int, int]] = deque(maxlen=RATE_READINGS)
        self._line_seconds = -math.inf
        self.rates = 0.0, 0.0  # steps and updates per second, at the last `show`

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def say(self, message: str) -> None:
        with suppress(OSError):  # the terminal may have closed
            self._console.print(message)

    def _rates(self, status: Status) -> tuple[float, float]:
        self._readings.append((status.seconds, status.steps, status.updates))
        then, steps, updates = self._readings[0]
        seconds = max(status.seconds - then, 1e-9)
        return max(0, status.steps - steps) / seconds, max(0, status.updates - updates) / seconds

    def _seconds_left(self, status: Status, steps_per_second: float) -> float | None:
        limits, left = self._limits, []
        if limits.minutes:
            left.append(limits.minutes * 60 - status.seconds)
        if limits.steps and steps_per_second:
            left.append((limits.steps - status.steps) / steps_per_second)
        return max(0, min(left)) if left else None

    def show(self, status: Status) -> None:
        if status.state != "running":
            return
        steps_per_second, updates_per_second = self.rates = self._rates(status)
        left, target = self._seconds_left(status, steps_per_second), self._limits.until_score
        ends = [f"{duration(left)} left"] if left is not None else []
        ends += [] if target is None else [f"until a score of {target:g}"]
        parts = [
            f"{duration(status.seconds)} ({', or '.join(ends)})" if ends else duration(status.seconds),
            f"{status.steps:,} steps ({steps_per_second:,.0f}/s)",
            f"{status.updates:,} updates ({updates_per_second:,.0f}/s)",
            f"training score {score(status.recent_score)}"
            if status.dream_score is None
            else f"dream score {score(status.dream_score)}  real score {score(status.recent_score)}",
        ]
        doing = ": ".join(filter(None, (status.stage, status.reason)))
        if self._live:
            bar = ProgressBar(None if left is None else status.seconds + left, status.seconds, width=60)
            lines = Text("  ".join(parts[1:3])), Text(f"{parts[3]}  best {score(status.best_score)}")
            with suppress(OSError):
                self._live.update(Group(Text(parts[0]), bar, Text(), *lines, Text(doing, "dim")), refresh=True)
        elif status.seconds - self._line_seconds >= LINE_SECONDS:
            self._line_seconds = status.seconds
            self.say("  ".join(parts + ([doing] if status.stage or not updates_per_second else [])))
