"""What a run folder says of a run, read once for a report."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from reverie.experiment import presets
from reverie.experiment.errors import UsageError
from reverie.experiment.run_folder import Run
from reverie.reporting.charts import Line


class Record:
    def __init__(self, run: Run) -> None:
        self.run, self.name = run, run.path.name
        self.settings, self.status = presets.read(run.config_path), run.status()
        self.events: dict[str, list[dict[str, Any]]] = defaultdict(list)
        content = run.metrics_path.read_bytes() if run.metrics_path.exists() else b""
        for number, line in enumerate(content.split(b"\n")[:-1], 1):  # a live run may be in the middle of the last
            try:
                event = json.loads(line)
                self.events[event["event"]].append(event | {"minutes": event["seconds"] / 60})
            except ValueError, KeyError, TypeError, RecursionError:
                raise UsageError(f"{run.metrics_path} is damaged at line {number:,}") from None

    def line(self, label: str, event: str, x: str, y: str) -> Line:
        """In the order of x, which goes back when a killed run is resumed."""
        points = sorted((line[x], line[y]) for line in self.events[event] if line.get(y) is not None)
        return Line(label, *np.reshape(points, (-1, 2)).T)

    def best_validation(self) -> dict[str, Any] | None:
        return max(reversed(self.events["validation"]), key=lambda line: line["lower_bound"], default=None)
