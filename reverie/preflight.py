"""Everything that can be found wrong with a run before Ray starts or a file is written."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from reverie.cluster.runtime import check_address
from reverie.environments.games import Game, find_game, squeezed
from reverie.experiment import checkpoints, machine, presets, redis_urls, world_state, yaml_text
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import RunFailedError, UsageError, unknown
from reverie.experiment.run_folder import Run
from reverie.experiment.settings import Settings
from reverie.experiment.world_settings import WorldSettings
from reverie.replay_server import lodging
from reverie.replay_server.journal import Journal

BYTES_PER_TRANSITION = 500  # what the busiest of the paper's games needs
CORES_PER_SHARD = 16
LEAST_VALIDATION_GAMES = 10
CAR_RACING = "car-racing"
_ALWAYS_RESUMABLE = ("checkpoint_seconds", "hung_seconds", "learner.device", "learner.threads")
RESUME_KEYS = {
    "dqn": (
        *_ALWAYS_RESUMABLE,
        "actors.count",
        "learner.learning_rate",
        "learner.precision",
        "replay.redis_urls",
        "validation.period_steps",
    ),
    "world-model": (
        *_ALWAYS_RESUMABLE,
        "dream.temperature",
        "evolution.workers",
        "evolution.least_tracks",
        "evolution.most_tracks",
        "memory.learning_rate",
        "rounds",
        "validation.period_generations",
        "vision.learning_rate",
    ),
}


def _find_game(algorithm: str, text: str) -> Game:
    if algorithm == "dqn":
        return find_game(text)
    if squeezed(text) in ("carracing", "carracingv3", "reveriecarracingv3"):
        return Game(CAR_RACING, "", {})
    if ":" not in text and text not in gymnasium.registry:
        raise unknown("game for a world model", text[:100], gymnasium.registry if "-v" in text else [CAR_RACING])
    return Game(text, "", {})


def _game_layers(algorithm: str, game: Game) -> tuple[dict[str, Any], dict[str, Any]]:
    """What suits the game, under the user's settings, and what it dictates over them."""
    neutral = {"network.vector_size" if algorithm == "dqn" else "spaces": None}
    if game.rom or game.name == CAR_RACING:
        return {}, neutral
    from reverie.environments import own

    suited, dictated = own.settings_for(algorithm, game.name)
    return suited, neutral | dictated


def _changes(kind: type[Settings], set: Mapping[str, Any], options: Mapping[str, Any] | None) -> dict[str, Any]:
    """The options that have a name of their own beat `set`."""
    return presets.flatten(kind, set) | {key: value for key, value in (options or {}).items() if value is not None}


def new_settings(
    algorithm: str,
    game: str,
    preset: str | None,
    config: str | os.PathLike[str] | None,
    set: Mapping[str, Any],
    options: Mapping[str, Any] | None = None,
) -> Settings:
    kind, found = presets.kind_of(algorithm), _find_game(algorithm, game)
    changes = _changes(kind, set, options)
    tree = yaml_text.read_mapping(Path(config)) if config is not None else {}
    if tree.get("algorithm", algorithm) != algorithm:
        raise UsageError(f"{config} has settings for {tree['algorithm']}, not for {algorithm}")
    file = presets.flatten(kind, tree)
    for key in ("algorithm", "game", "preset"):
        if key in changes:
            raise UsageError(f"{key} has its own place in the command, and cannot be changed with --set")
    preset = preset or str(file.get("preset", "default"))
    # An id's protocol beats a file written for another game, but not one written for that id.
    protocol = {} if file.get("game") == found.name and "environment.sticky" in file else found.protocol
    base, names = presets.preset_layer(algorithm, preset, found.rom), {"game": found.name, "preset": preset}
    suited, dictated = _game_layers(algorithm, found)
    settings = presets.build(kind, presets.merge(base, suited, file, protocol, changes, dictated, names))
    if found.rom and isinstance(settings, DQNSettings) and settings.environment.screen == "own":
        raise UsageError("environment.screen cannot be own for an Atari game")
    late: dict[str, Any] = {}
    if not any(value is not None for value in settings.limits.model_dump().values()):
        late |= {key: value for key, value in base.items() if key.startswith("limits.")}
    if isinstance(settings, DQNSettings) and settings.replay.shards == "auto":  # fixed here: each has its journal
        late["replay.shards"] = min(settings.actors.emulators, 1 + (machine.cores() - 1) // CORES_PER_SHARD)
    if isinstance(settings, WorldSettings) and settings.start.run:
        late["start.run"] = os.fspath(Run(settings.start.run))
        late["rounds"] = settings.rounds if "rounds" in file | changes or settings.in_dreams else 1
    return presets.changed(settings, late)


def resumed_settings(run: Run, set: Mapping[str, Any], options: Mapping[str, Any], trust: bool) -> Settings:
    settings = presets.read_trusted(run.config_path, trust)
    allowed, changes = RESUME_KEYS[settings.algorithm], _changes(type(settings), set, options)
    for key in changes:
        if not key.startswith("limits.") and key not in allowed:
            raise UsageError(f"{key} cannot change on resume; these can: {', '.join(sorted(allowed))}")
    return presets.changed(settings, changes)


def _check_redis(settings: DQNSettings, say: Callable[[str], None]) -> None:
    for url in redis_urls.in_use(settings.replay.redis_urls):
        from reverie.replay_server.redis_journal import is_persistent

        try:
            if not is_persistent(url, redis_urls.password()):
                say(f"Redis at {url} has appendonly off: if it stops while the run trains, the replay is lost.")
        except RunFailedError as error:
            raise UsageError(str(error)) from None


def check(settings: Settings, address: str | None, say: Callable[[str], None], has_checkpoint: bool = False) -> None:
    assert isinstance(settings, DQNSettings | WorldSettings)
    if settings.limits.until_score is not None and settings.validation.games < LEAST_VALIDATION_GAMES:
        raise UsageError(f"--until-score needs validation.games to be {LEAST_VALIDATION_GAMES} or more")
    if settings.deterministic and (settings.limits.minutes or settings.limits.until_score is not None):
        raise UsageError(
            "a deterministic run takes --steps: where --minutes or --until-score end it depends on the clock"
        )
    if isinstance(settings, DQNSettings):
        if settings.network.own or settings.learner.own_loss:
            from reverie.learner import own_check

            own_check.check(settings)
        each = max(BYTES_PER_TRANSITION, 4 * (settings.network.vector_size or 0))
        needed, memory = settings.replay.capacity * each, machine.memory_bytes()
        if needed > memory:
            raise UsageError(
                f"replay.capacity of {settings.replay.capacity:,} needs up to {needed / 1e9:,.1f} GB of memory, "
                f"and this machine has {memory / 1e9:,.1f} GB"
            )
        _check_redis(settings, say)
    elif not has_checkpoint:
        world_state.first_state(settings)
    if address is not None:
        check_address(address)
    elif settings.learner.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise UsageError("learner.device is cuda, but PyTorch finds no CUDA device on this machine")


def saved_checkpoints(
    run: Run, settings: Settings, say: Callable[[str], None]
) -> tuple[checkpoints.State | None, checkpoints.State | None]:
    """The latest and the best, once they and the journals or rollouts are whole and in the folder."""
    for message in filter(None, map(checkpoints.mend, (run.latest_path, run.best_path))):
        say(message)
    status = run.status()
    latest = checkpoints.load(run.latest_path) if status.steps or run.latest_path.exists() else None
    best = checkpoints.load(run.best_path) if status.best_score is not None or run.best_path.exists() else None
    if latest is not None:
        checkpoints.check_fits(latest, settings, run.config_path)
    if isinstance(settings, DQNSettings):
        lodging.move_home(run, settings.replay)
    if latest is None:
        return None, None
    if not isinstance(settings, DQNSettings):
        assert isinstance(settings, WorldSettings)
        if latest["round"] >= settings.rounds:
            raise UsageError(f"rounds cannot be {settings.rounds}: the run is in round {latest['round'] + 1}")
        world_state.WorldState.of(latest).check_files(run)
        return latest, best
    for shard, state in latest["shards"].items():
        path = run.journal_path(int(shard))
        steps = max((record.steps for record in Journal(path, settings.replay.shard_blocks).records()), default=0)
        if steps < state["steps"]:
            where = f"ends at step {steps:,} of {state['steps']:,}"
            if not steps:
                raise UsageError(f"the replay journal {path} is damaged: it {where}")
            say(f"The replay journal {path} was cut short, and {where}. The actors play the missing steps anew.")
    return latest, best
