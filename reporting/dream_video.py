"""The controller in its dream, beside the same controller in the real game, from one start."""

from collections.abc import Iterator

import numpy as np

from reverie.models.dream_env import DreamEnv
from reverie.reporting.video import side_by_side


def frames(env: DreamEnv, seed: int) -> Iterator[np.ndarray]:
    """One for each decision, until the time limit or the real game's end. The dream goes on past an end of its own."""
    agent = env.agent
    observation, info = env.reset(seed=seed)
    frame, dreamed, earned = info["real_frame"], 0.0, 0.0
    is_over = False
    while not is_over:
        caption = f"Dream at T = {env.temperature:g}" + f", reward {dreamed:.0f}" * agent.settings.memory.world
        yield side_by_side((caption, env.picture()), (f"Real game, reward {earned:.0f}", frame))
        observation, reward, _, is_over, _ = env.step(agent.act_in_dream(observation))
        dreamed += reward
        for _ in range(agent.settings.environment.action_repeat):
            frame, reward, game_over, cut_off, _ = env.real.step(agent.act(frame))
            earned += reward
            if game_over or cut_off:
                return
