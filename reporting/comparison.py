"""Several runs, grouped by what differs in their settings, with intervals over seeds."""

import statistics
from collections import defaultdict
from typing import Any

import numpy as np
from scipy import stats

from reverie.experiment import presets
from reverie.reporting import charts
from reverie.reporting.charts import Line
from reverie.reporting.page import Block, Table
from reverie.reporting.record import Record
from reverie.reporting.text import duration

IGNORED = "seed", "game", "checkpoint_seconds", "hung_seconds", "replay.redis_urls", "start.run"
GRID_POINTS = 100


def _changes(record: Record) -> dict[str, Any]:
    """Its preset, and each setting that differs from that preset's."""
    settings, kind = record.settings, type(record.settings)
    known = settings.preset in presets.presets(settings.algorithm)
    layer = presets.preset_layer(settings.algorithm, settings.preset if known else "default")
    base, own = (
        presets.flatten(kind, one.model_dump()) for one in (presets.build(kind, layer | {"game": ""}), settings)
    )
    return {"preset": settings.preset} | {key: own[key] for key in own if own[key] != base[key] and key not in IGNORED}


def groups(records: list[Record]) -> dict[tuple[str, str], dict[str, list[Record]]]:
    """For each algorithm and game, the runs that differ in their seed alone, under what sets them apart."""
    by_game = defaultdict(list)
    for record in records:
        by_game[record.settings.algorithm, record.settings.game].append(record)
    grouped: dict[tuple[str, str], dict[str, list[Record]]] = {}
    for game, runs in by_game.items():
        values = [presets.flatten(type(run.settings), run.settings.model_dump()) for run in runs]
        changed = dict.fromkeys(key for run in runs for key in _changes(run))
        differing = [key for key in changed if any(own[key] != values[0][key] for own in values)]
        grouped[game] = defaultdict(list)
        for run, own in zip(runs, values, strict=True):
            grouped[game][", ".join(f"{key}={own[key]}" for key in differing) or f"preset={own['preset']}"].append(run)
    return grouped


def _interval(scores: list[float]) -> str:
    if len(scores) < 2:
        return f"{scores[0]:,.1f}" if scores else "none yet"
    half = stats.t.ppf(0.975, len(scores) - 1) * statistics.stdev(scores) / len(scores) ** 0.5
    return f"{statistics.fmean(scores):,.1f} ± {half:,.1f}"


def table(records: list[Record]) -> Table:
    rows = []
    for (_, game), labelled in groups(records).items():
        for label, runs in labelled.items():
            statuses = [run.status for run in runs]
            rows.append(
                {
                    "game": game,
                    "settings": label,
                    "seeds": ", ".join(str(run.settings.seed) for run in runs),
                    "finished": f"{sum(status.state == 'finished' for status in statuses)} of {len(runs)}",
                    "steps": f"{statistics.fmean(status.steps for status in statuses):,.0f}",
                    "time": duration(statistics.fmean(status.seconds for status in statuses)),
                    "score": _interval([status.best_score for status in statuses if status.best_score is not None]),
                }
            )
    return Table("Means over seeds. The score is the best validation's, with its 95% interval (Student's t).", rows)


def _over_seeds(label: str, lines: list[Line]) -> Line:
    """Where every run has got to."""
    lines = [line for line in lines if len(line.x)]
    first, last = max((line.x[0] for line in lines), default=1), min((line.x[-1] for line in lines), default=0)
    if first > last:
        return Line(label, [], [])
    x = np.unique(np.linspace(first, last, GRID_POINTS))
    each = np.array([np.interp(x, line.x, line.y) for line in lines])
    return Line(label, x, each.mean(axis=0), (each.min(axis=0), each.max(axis=0)))


def blocks(records: list[Record]) -> list[Block]:
    shown: list[Block] = [table(records)]
    for (algorithm, game), labelled in groups(records).items():
        event, y, what = (
            ("train", "recent_score", "training") if algorithm == "dqn" else ("validation", "mean", "validation")
        )
        for x in ("steps", "minutes"):
            series = (
                _over_seeds(label, [run.line("", event, x, y) for run in runs]) for label, runs in labelled.items()
            )
            shown += charts.lines(f"{game}: the {what} score, with its range over seeds", x, "score", *series)
    return shown
