"""`reverie.sweep`: games, seeds and settings, each trial an ordinary run folder."""

import functools
import itertools
import json
import math
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reverie import preflight, training, viewing
from reverie.cluster import runtime
from reverie.experiment import machine, own_code, presets
from reverie.experiment.errors import RunFailedError, UsageError
from reverie.experiment.files import write_atomically
from reverie.experiment.run_folder import SWEEP_PLAN, Run, read_json
from reverie.experiment.settings import Count, Limits, Section, Settings
from reverie.reporting.progress import Progress
from reverie.reporting.text import columns, score

MOST_TRIALS = 1_000


class _Options(Section):
    parallel: Count


def _name(settings: Settings, variant: Mapping[str, Any]) -> str:
    words = [
        settings.folder_name,
        *(f"{key.rpartition('.')[2]}={value}" for key, value in variant.items()),
    ]
    return re.sub(r"[^\w.=+-]+", "_", "-".join(words))[:150] + f"-seed={settings.seed}"


def sweep(
    algorithm: str,
    games: str | Sequence[str],
    *,
    seeds: Sequence[int] = (0,),
    vary: Mapping[str, Sequence[Any]] | None = None,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    run: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    until_score: float | None = None,
    parallel: int = 1,
    address: str | None = None,
    quiet: bool = False,
) -> Path:
    """Trains each game with each seed and each combination of `vary`, which maps keys or "preset" to lists of values.

    The limits are each trial's. Returns the sweep's folder, which holds the run folders and report.html.
    """
    games, vary = [games] if isinstance(games, str) else games, vary or {}
    parallel = presets.checked(_Options, {"parallel": parallel}).parallel
    for key, values in {"games": games, "seeds": seeds, **vary}.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise UsageError(f"{key} takes a list of values, such as [1, 2], not {values!r}")
    if (count := math.prod(map(len, (games, seeds, *vary.values())))) > MOST_TRIALS:
        raise UsageError(f"that is {count:,} trials, and a sweep may have {MOST_TRIALS:,}")
    limits = training.limit_changes(steps=steps, minutes=minutes, until_score=until_score)
    trials: dict[str, Settings] = {}
    say_once = functools.cache(Progress(Limits(), quiet).say)
    for seed, game, values in itertools.product(seeds, games, itertools.product(*vary.values())):
        variant = dict(zip(vary, values, strict=True))
        changes = presets.flatten(presets.kind_of(algorithm), set or {}) | variant
        own_preset = str(changes.pop("preset")) if "preset" in variant else preset
        settings = preflight.new_settings(algorithm, game, own_preset, config, changes, limits | {"seed": seed})
        if parallel > 1 and settings.model_dump()["learner"]["threads"] == "auto":
            settings = presets.changed(settings, {"learner.threads": max(1, machine.cores() // parallel - 1)})
        if trials.setdefault(_name(settings, variant), settings) is not settings:
            raise UsageError(f"two trials are both {_name(settings, variant)}")
        preflight.check(settings, address, say_once)
        own_code.trust(settings.own_code)
    folder = Run.named("sweep") if run is None else Run(run)
    plan = {"parallel": parallel, "trials": {name: settings.model_dump() for name, settings in trials.items()}}
    path = folder.path / SWEEP_PLAN
    if not (path.is_file() and read_json(path) == plan):  # the same command again goes on with the sweep
        folder.take()
        write_atomically(path, json.dumps(plan, indent=1).encode())
    return resume(folder, address, quiet, False)


def _trial(folder: Path, trials: dict[str, Settings], name: str) -> str:
    run, settings = Run(folder / name), trials[name]
    try:
        if run.exists():
            training.resume(run, quiet=True, trust=True)
        else:
            shutil.rmtree(run, ignore_errors=True)  # it was killed before it had trained at all
            training.start(settings, run, None, Progress(settings.limits, quiet=True), time.monotonic())
    except (RunFailedError, UsageError) as error:
        return f"failed: {error}"
    return f"{run.status().reason}, best score {score(run.status().best_score)}"


def resume(folder: Run, address: str | None, quiet: bool, trust: bool) -> Path:
    path = folder.path / SWEEP_PLAN
    plan = read_json(path)
    try:
        trials = {name: presets.from_tree(tree, path) for name, tree in plan["trials"].items()}
        parallel, progress = (
            presets.checked(_Options, {"parallel": plan["parallel"]}).parallel,
            Progress(Limits(), quiet),
        )
    except KeyError, AttributeError, TypeError:
        raise UsageError(f"{path} is damaged: it does not list the trials") from None
    if any(not re.fullmatch(r"[\w.=+-]+-seed=\d+", name) for name in trials):
        raise UsageError(f"{path} is damaged: a trial's name is not that of a folder in the sweep")
    runs = {name: Run(folder.path / name) for name in trials}
    everything = [*trials.values(), *(presets.read(run.config_path) for run in runs.values() if run.exists())]
    code = sorted({name for settings in everything for name in settings.own_code})
    own_code.require_trust(code, folder.path, trust)

    def unfinished() -> list[str]:
        return [name for name, run in runs.items() if not run.exists() or run.status().state != "finished"]

    with folder.hold():
        if waiting := unfinished():
            if address is not None:
                runtime.check_address(address)
            progress.say(f"Sweeping in {folder.path}: {len(waiting)} of {len(trials)} trials to go")
            with runtime.connect(address, own_code.to_ship(code)):
                from reverie.cluster.tuning import run_trials

                run_trials(functools.partial(_trial, folder.path, trials), waiting, parallel, progress.say)
        if begun := [run for run in runs.values() if run.exists()]:
            from reverie.reporting import comparison
            from reverie.reporting.record import Record

            progress.say(columns(comparison.table(list(map(Record, begun))).rows))
            progress.say(f"Wrote {viewing.report(*begun, out=folder.path / 'report.html', trust=trust)}")
    if waiting := unfinished():
        raise RunFailedError(f"{len(waiting)} of {len(trials)} trials did not finish: {', '.join(waiting)}")
    return folder.path
