"""`reverie.train` and `reverie.resume`."""

import os
import time
from collections.abc import Mapping
from typing import Any

from reverie import preflight
from reverie.cluster.dqn_job import DQNJob
from reverie.cluster.job import Job, reached_limit
from reverie.cluster.world_job import WorldJob
from reverie.experiment import own_code, presets
from reverie.experiment.errors import UsageError
from reverie.experiment.files import write_atomically
from reverie.experiment.run_folder import SWEEP_PLAN, Run, Status
from reverie.experiment.settings import Settings
from reverie.experiment.versions import versions
from reverie.reporting.progress import Progress
from reverie.reporting.text import describe

JOBS: dict[str, type[Job]] = {"dqn": DQNJob, "world-model": WorldJob}


def limit_changes(**limits: float | None) -> dict[str, Any]:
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
    deterministic: bool | None = None,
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
    options = {
        "seed": seed,
        "deterministic": deterministic,
        "start.run": start_from and os.fspath(start_from),
        "start.reuse": reuse,
    }
    options |= limit_changes(steps=steps, minutes=minutes, until_score=until_score)
    settings = preflight.new_settings(algorithm, game, preset, config, set or {}, options)
    progress = Progress(settings.limits, quiet)
    preflight.check(settings, address, progress.say)
    own_code.trust(settings.own_code)
    folder = Run.named(settings.folder_name) if run is None else Run(run)
    return start(settings, folder, address, progress, began)


def start(settings: Settings, folder: Run, address: str | None, progress: Progress, began: float) -> Run:
    """Trains with settings that have been checked."""
    replay = {"size": 0, "bytes": 0} if settings.algorithm == "dqn" else None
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
    trust: bool = False,
) -> Run:
    """Goes on with a run or a sweep. Limits are totals, and any that are given replace all of the run's own."""
    began = time.monotonic()
    if (Run(run).path / SWEEP_PLAN).is_file():
        from reverie import sweeping

        if set or (steps, minutes, until_score) != (None, None, None):
            raise UsageError("a sweep resumes as it was planned; resume one of its run folders to change that run")
        return Run(sweeping.resume(Run(run), address, quiet, trust))
    folder = Run.open(run)
    with folder.hold():
        limits = limit_changes(steps=steps, minutes=minutes, until_score=until_score)
        settings = preflight.resumed_settings(folder, set or {}, limits, trust)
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
