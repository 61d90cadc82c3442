"""Everything that can be found wrong with a run before Ray starts or a file is written."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reverie.cluster.runtime import check_address
from reverie.environments.games import find_game
from reverie.experiment import checkpoints, machine, presets, yaml_text
from reverie.experiment.errors import UsageError, unknown
from reverie.experiment.run_folder import Run
from reverie.experiment.settings import Settings
from reverie.replay_server.journal import Journal

BYTES_PER_TRANSITION = 500  # what the busiest of the paper's games needs
CORES_PER_SHARD = 16
LEAST_VALIDATION_GAMES = 10
RESUME_KEYS = (
    "actors.count",
    "checkpoint_seconds",
    "learner.device",
    "learner.learning_rate",
    "learner.precision",
    "learner.threads",
    "validation.period_steps",
)


def new_settings(
    algorithm: str, game: str, preset: str | None, config: str | os.PathLike[str] | None, changes: Mapping[str, Any]
) -> Settings:
    if algorithm != "dqn":
        raise unknown("algorithm", algorithm, ["dqn"])
    found = find_game(game)
    file = presets.flatten(yaml_text.read_mapping(Path(config))) if config is not None else {}
    for key in ("algorithm", "game", "preset"):
        if key in changes:
            raise UsageError(f"{key} has its own place in the command, and cannot be changed with --set")
    preset = preset or str(file.get("preset", "default"))
    # An id's protocol beats a file written for another game, but not one written for that id.
    protocol = {} if file.get("game") == found.name and "environment.sticky" in file else found.protocol
    names = {"algorithm": algorithm, "game": found.name, "preset": preset}
    settings = presets.build(
        presets.merge(presets.preset_layer(preset, found.rom), file, protocol, dict(changes), names)
    )
    if not any(value is not None for value in settings.limits.model_dump().values()):
        settings = presets.changed(settings, {"limits.steps": presets.preset_layer(preset, "")["limits.steps"]})
    if settings.replay.shards == "auto":  # fixed here, because each shard has its journal
        shards = min(settings.actors.emulators, 1 + (machine.cores() - 1) // CORES_PER_SHARD)
        settings = presets.changed(settings, {"replay.shards": shards})
    return settings


def resumed_settings(run: Run, changes: Mapping[str, Any]) -> Settings:
    for key in changes:
        if not key.startswith("limits.") and key not in RESUME_KEYS:
            raise UsageError(f"{key} cannot change on resume; these can: {', '.join(RESUME_KEYS)}")
    return presets.changed(presets.read(run.config_path), changes)


def check(settings: Settings, address: str | None) -> None:
    if settings.limits.until_score is not None and settings.validation.games < LEAST_VALIDATION_GAMES:
        raise UsageError(f"--until-score needs validation.games to be {LEAST_VALIDATION_GAMES} or more")
    needed, memory = settings.replay.capacity * BYTES_PER_TRANSITION, machine.memory_bytes()
    if needed > memory:
        raise UsageError(
            f"replay.capacity of {settings.replay.capacity:,} needs up to {needed / 1e9:,.1f} GB of memory, "
            f"and this machine has {memory / 1e9:,.1f} GB"
        )
    if address is not None:
        check_address(address)
    elif settings.learner.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise UsageError("learner.device is cuda, but PyTorch finds no CUDA device on this machine")


def saved_checkpoints(run: Run, settings: Settings) -> tuple[checkpoints.State | None, checkpoints.State | None]:
    """The latest and the best, once they and the journals are known to be whole."""
    status = run.status()
    latest = checkpoints.load(run.latest_path) if status.steps or run.latest_path.exists() else None
    best = checkpoints.load(run.best_path) if status.best_score is not None or run.best_path.exists() else None
    if latest is None:
        return None, None
    checkpoints.check_fits(latest, settings, run.config_path)
    for shard, state in latest["shards"].items():
        path = run.journal_path(int(shard))
        steps = max((record.steps for record in Journal(path, settings.replay.shard_blocks).records()), default=0)
        if steps < state["steps"]:
            raise UsageError(f"the replay journal {path} is damaged: it ends at step {steps:,} of {state['steps']:,}")
    return latest, best
