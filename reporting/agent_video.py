"""An agent at play, beside its Q-values or beside what its V makes of the game."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch

from reverie.models.agent import DQNAgent
from reverie.models.drivers import WorldAgent
from reverie.reporting.video import PANEL, side_by_side

ATARI_FRAMES_PER_SECOND = 60
MOST_BARS = 18
CHOSEN, OTHER = (230, 159, 0), (86, 180, 233)


class Moment(NamedTuple):
    frame: np.ndarray | None  # None where the environment cannot draw itself
    q_values: np.ndarray
    action: int
    score: float


def moments(agent: DQNAgent, seed: int) -> Iterator[Moment]:
    with agent.make_env() as env:
        can_draw = "rgb_array" in env.metadata.get("render_modes", ())
    with agent.make_env("rgb_array" if can_draw else None) as env:
        (observation, _), score, is_over = env.reset(seed=seed), 0.0, False
        agent.reset()
        while not is_over:
            action = agent.act(observation)
            frame = np.array(env.render()) if env.render_mode else None
            yield Moment(frame, agent.q_values(observation), action, score)
            observation, reward, terminated, truncated, _ = env.step(action)
            score, is_over = score + float(reward), terminated or truncated


def _bars(moment: Moment, names: list[str], reach: float) -> np.ndarray:
    """Each action's Q-value. The bars show how far it is below the best, since the values themselves lie close."""
    q, picture = moment.q_values, np.zeros((PANEL, PANEL, 3), np.uint8)
    shown = np.sort(np.argsort(-q)[:MOST_BARS])
    height = min(30, PANEL // len(shown))
    for row, action in enumerate(shown):
        length, bottom = 2 + round(108 * (1 - (q.max() - q[action]) / reach)), (row + 1) * height - 3
        colour = CHOSEN if action == moment.action else OTHER
        cv2.rectangle(picture, (172, bottom - height + 5), (172 + length, bottom), colour, cv2.FILLED)
        for left, text in ((6, names[action].lower()), (122, f"{q[action]:.2f}")):
            cv2.putText(
                picture, text, (left, bottom - height // 2 + 7), cv2.FONT_HERSHEY_SIMPLEX, 0.42, colour, 1, cv2.LINE_AA
            )
    return picture


def _dqn_frames(agent: DQNAgent, seed: int) -> Iterator[np.ndarray]:
    with agent.make_env() as env:
        numbered = [f"action {i}" for i in range(agent.network.action_count)]
        names, reach = getattr(env.unwrapped, "get_action_meanings", lambda: numbered)(), 1e-6
    for moment in moments(agent, seed):
        reach = max(0.99 * reach, float(np.ptp(moment.q_values)), 1e-6)
        game = [] if moment.frame is None else [(f"Score {moment.score:,.0f}", moment.frame)]
        yield side_by_side(*game, ("Q-values", _bars(moment, names, reach)))


def _world_frames(agent: WorldAgent, seed: int) -> Iterator[np.ndarray]:
    with agent.make_env() as env:
        (frame, _), score, is_over, steps = env.reset(seed=seed), 0.0, False, 0
        agent.reset(seed)
        while not is_over:
            if steps % agent.settings.environment.action_repeat == 0:
                with torch.inference_mode():
                    seen = agent.model.vision.pictures(agent.encode(frame))[0]
                yield side_by_side((f"Score {score:,.0f}", frame), ("What V sees", seen))
            frame, reward, terminated, truncated, _ = env.step(agent.act(frame))
            score, is_over, steps = score + float(reward), terminated or truncated, steps + 1


def frames(agent: DQNAgent | WorldAgent, seed: int) -> Iterator[np.ndarray]:
    """One for each decision of a game."""
    return _dqn_frames(agent, seed) if isinstance(agent, DQNAgent) else _world_frames(agent, seed)


def per_second(agent: DQNAgent | WorldAgent) -> float:
    """Decisions, at the game's own pace."""
    with agent.make_env() as env:
        pace = env.metadata.get("render_fps") or 30
    if isinstance(agent, WorldAgent):
        return pace / agent.settings.environment.action_repeat
    protocol = agent.settings.environment
    return (pace if protocol.screen == "own" else ATARI_FRAMES_PER_SECOND) / protocol.frame_skip
