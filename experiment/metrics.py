"""The run's log of figures: one JSON object a line, mirrored as TensorBoard events."""

import json
import os
import time
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from reverie.experiment.run_folder import Run


class MetricsLog:
    def __init__(self, run: Run) -> None:
        if run.metrics_path.exists():  # a killed driver may have left half a line
            os.truncate(run.metrics_path, run.metrics_path.read_bytes().rfind(b"\n") + 1)
        self._lines = run.metrics_path.open("a", encoding="utf-8", buffering=1)
        run.tensorboard_path.mkdir(exist_ok=True)
        self._events = EventsWriter(str(run.tensorboard_path / "events"))

    def write(self, event: str, steps: int, seconds: float, **figures: Any) -> None:
        self._lines.write(json.dumps({"event": event, "steps": steps, "seconds": round(seconds, 3), **figures}) + "\n")
        numbers = [
            Summary.Value(tag=f"{event}/{name}", simple_value=value)
            for name, value in figures.items()
            if isinstance(value, int | float)
        ]
        if numbers:
            self._events.write_event(Event(wall_time=time.time(), step=steps, summary=Summary(value=numbers)))
            self._events.flush()

    def close(self) -> None:
        self._lines.close()
        self._events.close()
