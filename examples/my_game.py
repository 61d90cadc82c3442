"""An environment of your own, with pixels. From this folder:

reverie train dqn my_game:Catch-v0 --until-score 0.9
reverie train world-model my_game:Catch-v0 --minutes 3
"""

import gymnasium
import numpy as np

CELLS, CELL_PIXELS = 8, 6


class Catch(gymnasium.Env):
    """A ball falls, and a bat moves left, stays or moves right. A catch scores 1, and a miss -1."""

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 255, (CELLS * CELL_PIXELS,) * 2 + (3,), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3, start=-1)

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012 (Gymnasium reads it from the class)

    def render(self):
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[self.row, self.column], cells[-1, self.bat] = (255, 200, 0), (0, 120, 255)
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.bat = 0, self.np_random.integers(CELLS), CELLS // 2
        return self.render(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.row, self.bat = self.row + 1, np.clip(self.bat + action, 0, CELLS - 1)
        landed = self.row == CELLS - 1
        return self.render(), landed * (1.0 if self.bat == self.column else -1.0), landed, False, {}


gymnasium.register("Catch-v0", Catch, max_episode_steps=CELLS)
