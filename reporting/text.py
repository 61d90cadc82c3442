"""A run's status in words."""

from collections.abc import Sequence
from typing import Any

from reverie.experiment.run_folder import Status


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def score(value: float | None) -> str:
    return "none yet" if value is None else f"{value:,.1f}"


def rows(status: Status) -> dict[str, str]:
    played = "recent games, at the training epsilon" if status.replay else "the last population's mean"
    played = played if status.dream_score is None else "the last real games"
    facts = {
        "game": status.game,
        "state": f"{status.state}: {status.reason}" if status.reason else status.state,
        "time": duration(status.seconds),
        "steps": f"{status.steps:,}",
        "updates": f"{status.updates:,}",
        "games begun": f"{status.real_episodes:,}",
        "restarts": status.restarts,
        "replay": status.replay and f"{status.replay['size']:,} steps in {status.replay['bytes'] / 1e6:,.1f} MB",
        "stage": status.stage,
        "training score": f"{score(status.recent_score)} ({played})",
        "dream score": status.dream_score is not None and f"{score(status.dream_score)} (at the last validation)",
        "best score": f"{score(status.best_score)} (validation: {status.protocol})",
    }
    return {name: str(value) for name, value in facts.items() if value}


def describe(status: Status) -> str:
    return "\n".join(f"{name:<16}{value}" for name, value in rows(status).items())


def columns(table: Sequence[dict[str, Any]]) -> str:
    lines = [list(table[0]), *([str(value) for value in row.values()] for row in table)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)
