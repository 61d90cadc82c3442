"""The learning curves of our own benchmark runs, which a report draws beside a run of the same task."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from reverie.reporting.charts import Line, thinned
from reverie.reporting.record import Record

FOLDER = Path(__file__).with_name("curves")
MOST_POINTS = 60
SCORES = {"dqn": ("train", "recent_score"), "world-model": ("validation", "mean")}  # the event, and its figure


def _task(record: Record) -> dict[str, str]:
    return {name: getattr(record.settings, name) for name in ("algorithm", "game", "preset", "protocol")}


def curve(record: Record) -> dict[str, Any]:
    """What a file in FOLDER holds."""
    event, score = SCORES[record.settings.algorithm]
    names = {"steps": "steps", "minutes": "minutes", "score": score}
    lines = [line for line in record.events[event] if line.get(score) is not None]
    columns = {name: thinned([line[key] for line in lines], MOST_POINTS) for name, key in names.items()}
    rounded = {name: np.round(column, 1).tolist() for name, column in columns.items()}
    return {"task": _task(record), "seed": record.settings.seed} | rounded


def lines(record: Record, x: str) -> list[Line]:
    """`x` is steps or minutes."""
    curves = (json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json")))
    return [
        Line(f"Reverie's benchmark on two cores, seed {one['seed']}", one[x], one["score"])
        for one in curves
        if one["task"] == _task(record)
    ]
