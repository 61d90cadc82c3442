"""One game as a plain Gymnasium environment, in Gymnasium's own wrappers."""

from typing import Any, SupportsFloat

import cv2
import gymnasium
import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.registration import rom_id_to_name
from gymnasium.wrappers import (
    AtariPreprocessing,
    FlattenObservation,
    FrameStackObservation,
    StickyAction,
    TimeLimit,
    TransformAction,
    TransformObservation,
)

from reverie.environments import own
from reverie.environments.emulators import HEIGHT, ROWS
from reverie.environments.games import find_game
from reverie.experiment.dqn_settings import SIDE, STACK, Protocol

_GREY_SPACE = gymnasium.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)


class RepeatAction(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Frame skip that shows the last frame alone. AtariPreprocessing's own skip always takes a maximum of two."""

    def __init__(self, env: gymnasium.Env, frames: int) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, frames=frames)
        super().__init__(env)
        self._frames = frames

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._frames):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def _grey(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(cv2.cvtColor(own.rgb(frame), cv2.COLOR_RGB2GRAY), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _own_env(game: str, protocol: Protocol, render_mode: str | None) -> gymnasium.Env:
    """Pixels come as an Atari game's do, anything else as a flat vector, and actions count from 0."""
    env: gymnasium.Env = TimeLimit(
        own.make(game, **({"render_mode": render_mode} if render_mode else {})), protocol.max_frames
    )
    actions: Any = env.action_space
    if actions.start:
        env = TransformAction(env, lambda action: action + actions.start, gymnasium.spaces.Discrete(actions.n))
    if protocol.sticky:
        env = StickyAction(env, min(protocol.sticky, 1 - 1e-9))
    if protocol.frame_skip > 1:
        env = RepeatAction(env, protocol.frame_skip)
    if not own.is_pixels(env.observation_space):
        return FlattenObservation(env)
    return FrameStackObservation(TransformObservation(env, _grey, _GREY_SPACE), STACK)


def make_env(game: str, protocol: Protocol, render_mode: str | None = None) -> gymnasium.Env:
    if protocol.screen == "own":
        return _own_env(game, protocol, render_mode)
    ALEInterface.setLoggerMode(LoggerMode.Error)  # or its banner goes to standard error
    env = gymnasium.make(
        f"ALE/{rom_id_to_name(find_game(game).rom)}-v5",
        frameskip=1,
        repeat_action_probability=protocol.sticky,
        max_num_frames_per_episode=protocol.max_frames,
        obs_type="grayscale",
        render_mode=render_mode,
    )
    if protocol.screen == "max":
        env = AtariPreprocessing(env, protocol.noop_max, protocol.frame_skip, SIDE)
    else:
        env = RepeatAction(AtariPreprocessing(env, protocol.noop_max, 1, (SIDE, HEIGHT["crop"])), protocol.frame_skip)
        env = TransformObservation(env, lambda frame: frame[ROWS["crop"]], _GREY_SPACE)
    return FrameStackObservation(env, STACK)


def as_stack(observation: np.ndarray) -> np.ndarray:
    """[STACK, height, width] bytes, from what `make_env` shows. A vector's bytes stand for each frame."""
    if observation.ndim > 1:
        return observation
    return np.tile(observation.astype(np.float32).view(np.uint8), (STACK, 1, 1))
