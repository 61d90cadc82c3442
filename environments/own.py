"""Any Gymnasium environment: which spaces are supported, and the settings that follow from them."""

from typing import Any

import cv2
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from reverie.experiment import own_code
from reverie.experiment.dqn_settings import MOST_ACTIONS, MOST_VECTOR_SIZE
from reverie.experiment.errors import UsageError

PIXELS = "uint8 pixels of shape (height, width), (height, width, 1) or (height, width, 3)"
SUPPORTED = {
    "dqn": f"up to {MOST_ACTIONS} Discrete actions, with {PIXELS} or a vector of up to {MOST_VECTOR_SIZE:,} numbers",
    "world-model": f"{PIXELS}, with up to {MOST_ACTIONS} Discrete actions or a bounded Box of one axis",
}


def make(game: str, **options: Any) -> gymnasium.Env:
    if ":" in game:
        own_code.import_module(game)
    try:
        return gymnasium.make(game, **options)
    except Exception as error:
        raise UsageError(f"cannot make {game}: {type(error).__name__}: {error}") from error


def is_pixels(space: Space) -> bool:
    is_bytes = isinstance(space, Box) and space.dtype == np.uint8
    return is_bytes and len(space.shape or ()) > 1 and (space.shape or ())[2:] in ((), (1,), (3,))


def rgb(frame: np.ndarray) -> np.ndarray:
    return frame if frame.shape[2:] == (3,) else cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB)


def _vector_size(space: Space) -> int | None:
    if not space.is_np_flattenable or (isinstance(space, Box) and len(space.shape) > 2):
        return None
    size = gymnasium.spaces.flatdim(space)
    return size if size <= MOST_VECTOR_SIZE else None


def settings_for(algorithm: str, game: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that suit the environment better than a preset's, and those that it dictates."""
    with make(game) as env:
        sees, does, limit = env.observation_space, env.action_space, env.spec and env.spec.max_episode_steps
    choices = int(does.n) if isinstance(does, Discrete) and int(does.n) <= MOST_ACTIONS else 0
    if algorithm == "dqn" and choices and (is_pixels(sees) or _vector_size(sees)):
        dictated: dict[str, Any] = {"environment.screen": "own", "environment.noop_max": 0}
        dictated |= {} if is_pixels(sees) else {"network.vector_size": _vector_size(sees), "network.pool": 1}
        return {"environment.frame_skip": 1, "replay.clip_rewards": False}, dictated
    is_bounded = isinstance(does, Box) and len(does.shape) == 1 and does.is_bounded() and does.shape[0] <= MOST_ACTIONS
    if algorithm == "world-model" and is_pixels(sees) and (choices or is_bounded):
        spaces: dict[str, Any] = {"frame": list(sees.shape or ())}
        if isinstance(does, Box):
            spaces |= {"low": does.low.tolist(), "high": does.high.tolist()}
        elif isinstance(does, Discrete):
            spaces |= {"choices": choices, "first_choice": int(does.start)}
        # These are right for CarRacing, where a pause in the rewards or an early end is always a crash.
        suited: dict[str, Any] = {"collect.stall_steps": None, "evolution.stall_steps": None}
        suited |= {"dream.end_penalty": 0, "dream.enough": None, "dream.curiosity": 0}
        suited |= {"environment.action_repeat": 1, "environment.max_steps": min(limit or 1_000, 100_000)}
        return suited, {"spaces": spaces, "picture.gauges": False, "environment.domain_randomize": False}
    shown = (" ".join(str(space).split())[:80] for space in (sees, does))
    raise UsageError("{} shows {} and takes {}. {} supports {}".format(game, *shown, algorithm, SUPPORTED[algorithm]))
