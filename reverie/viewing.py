"""`reverie.report`, `reverie.watch` and `reverie.export`. None starts Ray."""

import os
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from reverie import playing
from reverie.experiment import presets
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import UsageError, unknown
from reverie.experiment.files import output_path, write_atomically
from reverie.experiment.run_folder import Run
from reverie.experiment.settings import Count, Section, Seed
from reverie.reporting.text import rows

if TYPE_CHECKING:
    from reverie.reporting.page import Block
    from reverie.reporting.record import Record

MOST_RUNS_IN_DETAIL = 4
# Many environments draw with pygame, which would otherwise look for a display and a sound card.
_off_screen = mock.patch.dict(os.environ, SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
RunPath = str | os.PathLike[str]


class _Film(Section):
    seed: Seed
    frames: Count


@_off_screen
def _details(record: "Record", trust: bool) -> "list[Block]":
    from reverie.reporting import dqn_report, world_report
    from reverie.reporting.page import Table

    is_dqn = isinstance(record.settings, DQNSettings)
    part: Any = dqn_report if is_dqn else world_report
    facts = rows(record.status) | {"preset": record.settings.preset, "seed": str(record.settings.seed)}
    shown: list[Block] = [Table("The run", [{"what": name, "value": value} for name, value in facts.items()])]
    shown += part.curves(record)
    try:
        agent: Any = playing.load(record.run, trust=trust)
        shown += dqn_report.values(agent) if is_dqn else world_report.networks(record, agent)
    except UsageError as error:  # a live run may have no agent yet
        shown.append(
            f"The figures that need the agent are left out: {error}".replace(str(record.run.path), record.name)
        )
    return shown + part.paper_table(record)


def report(*runs: RunPath, out: RunPath | None = None, trust: bool = False) -> Path:
    """Writes one HTML file and returns its path: by default report.html, in the folder of a single run."""
    folders = list({run.path: run for run in map(Run.open, runs)}.values())
    if not folders:
        raise UsageError("a report needs a run")
    path = output_path(out, (folders[0].path if len(folders) == 1 else Path()) / "report.html", ".html", ".htm")
    from reverie.reporting.page import page
    from reverie.reporting.record import Record

    records = list(map(Record, folders))
    sections: list[tuple[str, list[Block]]] = []
    if len(records) > 1:
        from reverie.reporting import comparison

        sections.append(("Side by side", comparison.blocks(records)))
    if len(records) <= MOST_RUNS_IN_DETAIL:
        sections += [(record.name, _details(record, trust)) for record in records]
    title = f"Reverie: {records[0].name if len(records) == 1 else f'{len(records)} runs'}"
    write_atomically(path, page(title, sections).encode(errors="replace"))
    return path


@_off_screen
def watch(
    run: RunPath,
    *,
    out: RunPath | None = None,
    seed: int = 0,
    frames: int = 3_000,
    checkpoint: str = "best",
    trust: bool = False,
) -> Path:
    """Films one game, to at most `frames` decisions, by default to watch.mp4 in the run folder. Returns its path."""
    from reverie.reporting import video

    film = presets.checked(_Film, {"seed": seed, "frames": frames})
    path = output_path(out, Run.open(run).path / "watch.mp4", *video.SUFFIXES)
    agent: Any = playing.load(run, seed=film.seed, checkpoint=checkpoint, trust=trust)
    from reverie.reporting import agent_video

    video.write(path, islice(agent_video.frames(agent, film.seed), film.frames), agent_video.per_second(agent))
    return path


def export(run: RunPath, *, format: str, out: RunPath, checkpoint: str = "best", trust: bool = False) -> Path:
    """`format` is onnx, which writes a file, or rllib, which writes a folder. Returns the path."""
    if format not in ("onnx", "rllib"):
        raise unknown("format", format, ("onnx", "rllib"))
    path = output_path(out, Path(), ".onnx") if format == "onnx" else Path(out).expanduser().absolute()
    if format == "rllib" and not isinstance(presets.read(Run.open(run).config_path), DQNSettings):
        raise UsageError("only a DQN run exports to rllib; a world model exports to onnx")
    if format == "rllib" and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} is taken: choose a new or empty folder")
    agent: Any = playing.load(run, checkpoint=checkpoint, trust=trust)
    if format == "onnx":
        from reverie.reporting import onnx_export

        write_atomically(path, onnx_export.graph(agent))
    else:
        from reverie.reporting import rllib_export

        rllib_export.save(agent, path)
    return path
