"""`reverie.train` and `reverie.resume`."""

import os
import time
from collections.abc import Mapping
from typing import Any

from reverie import preflight
from reverie.cluster.dqn_job import DQNJob
from reverie.cluster.job import Job, reached_limit
from reverie.cluster.world_job import WorldJob
from reverie.experiment import presets
from reverie.experiment.errors import UsageError
from reverie.experiment.files import write_atomically
from reverie.experiment.run_folder import Run, Status
from reverie.experiment.versions import versions
from reverie.reporting.progress import Progress
from reverie.reporting.text import describe

JOBS: dict[str, type[Job]] = {"dqn": DQNJob, "world-model": WorldJob}


def _limits(**limits: float | None) -> dict[str, Any]:
    return {f"limits.{name}": value for name, value in limits.items()}


def train(
    algorithm: str,
    game: str,
    *,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    run: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    start_from: str | os.PathLike[str] | None = None,
    reuse: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    until_score: float | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Run:
    """Trains until the first limit is met, and returns the run folder. The options are those of `reverie train`.

    `set` maps dotted keys to values. Raises UsageError before anything starts, RunFailedError if the run cannot go on,
    and KeyboardInterrupt after writing a checkpoint if a signal stops it.
    """
    began = time.monotonic()
    if algorithm == "dqn" and (start_from or reuse):
        raise UsageError("--from and --reuse are for world-model runs")
    if reuse and not start_from:
        raise UsageError("--reuse needs --from, the run to copy from")
    options = {"seed": seed, "start.run": start_from and os.fspath(start_from), "start.reuse": reuse}
    options |= _limits(steps=steps, minutes=minutes, until_score=until_score)
    settings = preflight.new_settings(algorithm, game, preset, config, set or {}, options)
    progress = Progress(settings.limits, quiet)
    preflight.check(settings, address, progress.say)
    folder = Run.named(settings.game.rpartition("/")[2].lower()) if run is None else Run(run)
    replay = {"size": 0, "bytes": 0} if algorithm == "dqn" else None
    status = Status(settings.game, settings.evaluation_protocol, replay=replay)
    with folder.create(presets.to_yaml(settings), versions(), status):
        progress.say(f"Training {settings.game} ({settings.protocol}) in {folder.path}")
        JOBS[settings.algorithm](folder, settings, status, progress, began).run(address)
    progress.say(describe(status))
    return folder


def resume(
    run: str | os.PathLike[str],
    *,
    set: Mapping[str, Any] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    until_score: float | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Run:
    """Goes on with a run. Limits are totals, and any that are given replace all of the run's own."""
    began = time.monotonic()
    folder = Run.open(run)
    with folder.hold():
        limits = _limits(steps=steps, minutes=minutes, until_score=until_score)
        settings = preflight.resumed_settings(folder, set or {}, limits)
        progress = Progress(settings.limits, quiet)
        preflight.check(settings, address, progress.say, has_checkpoint=folder.latest_path.exists())
        latest, best = preflight.saved_checkpoints(folder, settings, progress.say)
        status = folder.status()
        status.best_score = best["mean"] if best else None
        # A run that was killed at its limit still owes its last updates and its closing validation.
        if status.state == "finished" and (reason := reached_limit(settings, status, best)):
            higher = "--set rounds=N" if "round" in reason else "--steps, --minutes or --until-score"
            progress.say(f"Nothing to do: {reason}. Give a higher {higher} to go on.")
            return folder
        write_atomically(folder.config_path, presets.to_yaml(settings).encode())
        progress.say(f"Resuming {settings.game} ({settings.protocol}) in {folder.path}")
        JOBS[settings.algorithm](folder, settings, status, progress, began, latest, best).run(address)
    progress.say(describe(status))
    return folder
