"""A world model's game under a run's protocol, and the picture that V is shown of each frame."""

from typing import Any

import cv2
import gymnasium
import numpy as np

from reverie.environments import own
from reverie.experiment.world_settings import Spaces, WorldSettings

FRAME_SHAPE = (96, 96, 3)
PANEL_ROW = 84  # the gauges and the score are below this row
SCORE_COLUMNS = 12


def make_unmodified(settings: WorldSettings, render_mode: str | None = None) -> gymnasium.Env:
    options: dict[str, Any] = {"max_episode_steps": settings.environment.max_steps}
    options |= {"render_mode": render_mode} if render_mode else {}
    if settings.spaces:
        return own.make(settings.game, **options)
    return gymnasium.make("CarRacing-v3", domain_randomize=settings.environment.domain_randomize, **options)


def make_fast(settings: WorldSettings) -> Any:
    """The same game for training. The caller keeps to the time limit."""
    if settings.spaces:
        return make_unmodified(settings)
    from reverie.environments.car_racing import CarRacing

    return CarRacing(domain_randomize=settings.environment.domain_randomize)


def frame_shape(settings: WorldSettings) -> tuple[int, ...]:
    return tuple(settings.spaces.frame) if settings.spaces else FRAME_SHAPE


def kept(frame: np.ndarray, settings: WorldSettings) -> np.ndarray:
    """The part that V may see. CarRacing's running score would leak the reward into z."""
    if settings.spaces:
        return own.rgb(frame)
    part = frame.copy() if settings.picture.gauges else frame[:PANEL_ROW]
    part[PANEL_ROW:, :SCORE_COLUMNS] = 0
    return part


def picture(frame: np.ndarray, settings: WorldSettings) -> np.ndarray:
    """[side, side, 3] uint8"""
    return cv2.resize(kept(frame, settings), (settings.picture.side,) * 2, interpolation=cv2.INTER_LINEAR)


def to_game(action: np.ndarray, spaces: Spaces | None) -> Any:
    """From C's action, which outside CarRacing is one-hot or runs from -1 to 1."""
    if spaces is None:
        return action
    if spaces.choices:
        return int(action.argmax()) + spaces.first_choice
    return (spaces.low + (action + 1) / 2 * np.subtract(spaces.high, spaces.low)).astype(np.float32)


def from_game(action: Any, spaces: Spaces | None) -> np.ndarray:
    if spaces is None:
        return action
    if spaces.choices:
        return np.eye(spaces.choices)[action - spaces.first_choice]
    return 2 * (action - spaces.low) / np.subtract(spaces.high, spaces.low).clip(1e-12) - 1
