"""Where a World Models run stands, as its latest checkpoint keeps it, and how a run starts from another's."""

import shutil
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reverie.experiment import checkpoints, presets
from reverie.experiment.errors import UsageError
from reverie.experiment.run_folder import Run
from reverie.experiment.world_schedule import MADE_BY, STAGES, reused, stages
from reverie.experiment.world_settings import WorldSettings


@dataclass
class WorldState:
    round: int = 0
    stage: str = STAGES[0]
    done: int = 0  # the stage's shards, updates or generations
    stage_seconds: float = 0
    stage_steps: int = 0
    shards: list[str] = field(default_factory=list)  # to train on, from every round
    newest_shards: list[str] = field(default_factory=list)  # those of them that C drove in the last collection
    held_out: str = ""  # the last collection's held-out shard
    episodes_behind_shards: int = 0  # the run's real episodes when that collection ended
    learner: dict[str, Any] = field(default_factory=dict)  # V and M, with their optimisers
    weights: dict[str, Any] | None = None  # a whole agent, which keeps its own V and M while the learner's move on
    encoded: list[str] = field(default_factory=list)  # the shards whose latents are those of the learner's V
    explorer: np.ndarray | None = None  # a second controller for `weights`, which seeks what M does not know
    is_validated: bool = False  # `weights`, as they are now
    held_out_figures: dict[str, float] = field(default_factory=dict)  # the stage's latest
    search: dict[str, Any] | None = None

    @classmethod
    def of(cls, checkpoint: checkpoints.State) -> WorldState:
        return cls(**{key: value for key, value in checkpoint.items() if key != "settings"})

    def check_files(self, run: Run) -> None:
        for shard in filter(None, (self.held_out, *self.shards)):
            if not run.rollouts_path(shard).is_file():
                raise UsageError(f"the rollouts {run.rollouts_path(shard)} are missing")


def first_state(settings: WorldSettings) -> WorldState:
    """Refuses a `start.run` that does not have what is asked of it, or made it with other settings."""
    state = WorldState(stage=stages(settings, 0)[0])
    if not settings.start.run:
        return state
    source = Run.open(settings.start.run)
    theirs = presets.read(source.config_path)
    if not isinstance(theirs, WorldSettings):
        raise UsageError(f"{source.path} is not a world-model run")
    if theirs.game != settings.game:
        raise UsageError(f"{source.path} was trained on {theirs.game}")
    reached = WorldState.of(checkpoints.load(source.latest_path))
    for part in reused(settings):
        if STAGES.index(reached.stage) <= STAGES.index(MADE_BY[part]):
            raise UsageError(f"{source.path} has not finished its {MADE_BY[part]} stage")
        for key, value in theirs.shape_of(part).items():
            if settings.shape_of(part)[key] != value:
                raise UsageError(f"cannot reuse the {part} of {source.path}: its {key} is {value}, unlike this run's")
    reached.check_files(source)
    for name in ("shards", "newest_shards", "held_out", "episodes_behind_shards"):
        setattr(state, name, getattr(reached, name))
    state.learner = {part: reached.learner[part] for part in reused(settings)[1:]}
    return state


def copy_rollouts(state: WorldState, source: Run, run: Run) -> None:
    """Under new names, which this run's own rounds cannot take."""
    names = {old: f"inherited-{i:05}" for i, old in enumerate((state.held_out, *state.shards))}
    for old, new in names.items():
        run.rollouts_path(new).parent.mkdir(exist_ok=True)
        shutil.copyfile(source.rollouts_path(old), run.rollouts_path(new))
    state.held_out = names[state.held_out]
    state.shards, state.newest_shards = ([names[old] for old in part] for part in (state.shards, state.newest_shards))
