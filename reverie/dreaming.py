"""`reverie.dream`, and the maker of `reverie/Dream-v0`. Neither starts Ray."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from reverie import playing
from reverie.experiment import presets
from reverie.experiment.errors import UsageError, unknown
from reverie.experiment.files import output_path
from reverie.experiment.run_folder import Run
from reverie.experiment.settings import Section, Seed
from reverie.experiment.world_settings import Temperature, WorldSettings

if TYPE_CHECKING:
    from reverie.models.dream_env import DreamEnv


class _Options(Section):
    temperature: Temperature | None
    seed: Seed = 0
    trust: bool


def _env(run: Run, options: _Options, checkpoint: str, needs_reward: bool, render_mode: str | None) -> "DreamEnv":
    settings = presets.read_trusted(run.config_path, options.trust)
    if not isinstance(settings, WorldSettings) or not settings.controller.memory:
        raise UsageError(f"{run.path} cannot dream: it has no M")
    if needs_reward and not settings.memory.world:
        raise UsageError(f"the M of {run.path} predicts no reward; the presets dream and iterative train one that does")
    weights = playing.saved_weights(run, settings, checkpoint)
    from reverie.models.dream_env import DreamEnv
    from reverie.models.drivers import WorldAgent

    return DreamEnv(WorldAgent(settings, weights), options.temperature or settings.dream.temperature, render_mode)


def make_dream_env(
    run: str | os.PathLike[str],
    temperature: float | None = None,
    checkpoint: str = "best",
    render_mode: str | None = None,
    trust: bool = False,
) -> "DreamEnv":
    if render_mode not in (None, "rgb_array"):
        raise unknown("render_mode", str(render_mode), ["rgb_array"])
    return _env(
        Run.open(run),
        presets.checked(_Options, {"temperature": temperature, "trust": trust}),
        checkpoint,
        True,
        render_mode,
    )


def dream(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    temperature: float | None = None,
    seed: int = 0,
    checkpoint: str = "best",
    trust: bool = False,
) -> Path:
    """Writes a video of the dream beside the real game, by default to dream.mp4 in the run folder. Returns its path."""
    from reverie.reporting import video

    folder, options = (
        Run.open(run),
        presets.checked(_Options, {"temperature": temperature, "seed": seed, "trust": trust}),
    )
    path = output_path(out, folder.path / "dream.mp4", *video.SUFFIXES)
    with _env(folder, options, checkpoint, False, None) as env:
        from reverie.reporting import dream_video

        video.write(path, dream_video.frames(env, options.seed), env.metadata["render_fps"])
    return path


def play_dream(run: str | os.PathLike[str], temperature: float | None, seed: int, checkpoint: str, trust: bool) -> None:
    """Opens a window in which the keyboard drives."""
    options = presets.checked(_Options, {"temperature": temperature, "seed": seed, "trust": trust})
    with _env(Run.open(run), options, checkpoint, False, None) as env:
        from reverie.reporting import dream_window

        dream_window.play(env, options.seed)
