"""One dream, as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box

from reverie.environments import views
from reverie.models.dream import Dream, Noise
from reverie.models.drivers import WorldAgent

OPENING_STEPS = 50  # while CarRacing's camera zooms in


class DreamEnv(gymnasium.Env):
    """An observation is [z, h] and a step is one decision. Without a reward head there are no rewards and no ends."""

    def __init__(self, agent: WorldAgent, temperature: float, render_mode: str | None = None) -> None:
        settings = agent.settings
        self.agent, self.temperature, self.render_mode = agent, temperature, render_mode
        self.real = views.make_fast(settings)
        fps = (self.real.metadata.get("render_fps") or 30) / settings.environment.action_repeat
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps}
        self.action_space = self.real.action_space
        largest = float(np.finfo(np.float32).max) / 2
        self.observation_space = Box(-largest, largest, (settings.feature_count,), np.float32)

    @torch.inference_mode()
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        """The agent drives the opening of a real track, and the dream begins where that ends."""
        super().reset(seed=seed)
        agent, track = self.agent, self.agent.settings.environment
        seed = int(self.np_random.integers(2**30)) if seed is None else seed
        frame, _ = self.real.reset(seed=seed)
        agent.reset(seed)
        opening = min(-(-OPENING_STEPS // track.action_repeat), track.decisions // 2) * (not agent.settings.spaces)
        for _ in range(opening * track.action_repeat):
            frame = self.real.step(agent.act(frame))[0]
        assert agent.model.memory
        self._dream = Dream(agent.model.memory, self.temperature, agent.encode(frame), *agent.memory_state())
        self._decisions_left = track.decisions - opening
        return self._dream.features[0].numpy(), {"real_frame": frame}

    @torch.inference_mode()
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        dream, memory, space = self._dream, self.agent.model.memory, self.action_space
        assert memory
        if isinstance(space, Box) and np.shape(action) == space.shape:
            action = np.clip(action, space.low, space.high).astype(space.dtype)
        if not space.contains(action):
            raise ValueError(f"{action!r} is not an action of {space}")
        dream.temperature = self.temperature
        seen = torch.tensor(views.from_game(action, self.agent.settings.spaces)[None], dtype=torch.float32)
        dream.step(seen, Noise.draw(self.np_random, *dream.z.shape))
        self._decisions_left -= 1
        reward, ended, info = 0.0, False, {}
        if self.agent.settings.memory.world:
            outcome = memory.outcome(dream.h[0])
            reward, ended = float(outcome.reward), self.np_random.random() < float(outcome.end_logit.sigmoid())
            info = {"next_action": views.to_game(outcome.next_action.numpy(), self.agent.settings.spaces)}
        return dream.features[0].numpy(), reward, ended, self._decisions_left <= 0, info

    @torch.inference_mode()
    def picture(self) -> np.ndarray:
        """What V makes of the dream's z: [side, side, 3] uint8."""
        return self.agent.model.vision.pictures(self._dream.z)[0]

    def render(self) -> Any:
        return self.picture() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self.real.close()
