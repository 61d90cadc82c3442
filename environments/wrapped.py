"""One game as a plain Gymnasium environment, in Gymnasium's own wrappers."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from ale_py.registration import rom_id_to_name
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TransformObservation

from reverie.environments.emulators import HEIGHT, ROWS
from reverie.environments.games import find_game
from reverie.experiment.dqn_settings import SIDE, STACK, Protocol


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


def make_env(game: str, protocol: Protocol, render_mode: str | None = None) -> gymnasium.Env:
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
        space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        env = TransformObservation(env, lambda frame: frame[ROWS["crop"]], space)
    return FrameStackObservation(env, STACK)
