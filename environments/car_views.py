"""CarRacing under a run's protocol, and the picture that V is shown of each frame."""

from typing import Any

import cv2
import gymnasium
import numpy as np

from reverie.experiment.world_settings import PictureSettings, Track

FRAME_SHAPE = (96, 96, 3)
PANEL_ROW = 84  # the gauges and the score are below this row
SCORE_COLUMNS = 12


def make_unmodified(track: Track, render_mode: str | None = None) -> gymnasium.Env:
    options: dict[str, Any] = {"domain_randomize": track.domain_randomize, "render_mode": render_mode}
    return gymnasium.make("CarRacing-v3", max_episode_steps=track.max_steps, **options)


def picture(frame: np.ndarray, settings: PictureSettings) -> np.ndarray:
    """[side, side, 3] uint8. The running score never reaches V: it would leak the reward into z."""
    kept = frame.copy() if settings.gauges else frame[:PANEL_ROW]
    kept[PANEL_ROW:, :SCORE_COLUMNS] = 0
    return cv2.resize(kept, (settings.side, settings.side), interpolation=cv2.INTER_LINEAR)
