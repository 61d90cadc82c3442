"""A dream in a window, driven with the keyboard."""

import os
from typing import Any

import numpy as np
import pygame

from reverie.environments import views
from reverie.experiment.errors import UsageError
from reverie.experiment.world_settings import Spaces
from reverie.models.dream_env import DreamEnv

SIDE = 576
TEMPERATURE_FACTOR = {pygame.K_EQUALS: 1.15, pygame.K_PLUS: 1.15, pygame.K_MINUS: 1 / 1.15}
HELP = "arrows or 1-9: act   space: hand over to the agent   + -: temperature   R: new dream   Esc: quit"


def action_of(held: set[int], spaces: Spaces | None) -> Any:
    """The arrows drive a car, or move the first two axes of a Box. The digits pick the second choice and on."""
    across = (pygame.K_RIGHT in held) - (pygame.K_LEFT in held)
    up, down = pygame.K_UP in held, pygame.K_DOWN in held
    if spaces is None:
        return np.array([across, up, 0.8 * down], np.float32)
    if spaces.choices:
        return spaces.first_choice + max(
            (i for i in range(min(10, spaces.choices)) if pygame.K_0 + i in held), default=0
        )
    return views.to_game(np.pad([across, up - down], (0, len(spaces.low)))[: len(spaces.low)], spaces)


def play(env: DreamEnv, seed: int) -> None:
    pygame.display.init()
    try:
        if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
            raise UsageError("--play needs a display; without --play the dream is written as a video")
        _loop(env, seed, pygame.display.set_mode((SIDE, SIDE)))
    finally:
        pygame.display.quit()


def _loop(env: DreamEnv, seed: int, window: pygame.Surface) -> None:
    (observation, _), clock = env.reset(seed=seed), pygame.time.Clock()
    held: set[int] = set()
    agent_drives, score = False, 0.0
    print(HELP)
    while True:
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                return
            if event.type == pygame.KEYUP:
                held.discard(event.key)
            elif event.type == pygame.KEYDOWN:
                held.add(event.key)
                agent_drives ^= event.key == pygame.K_SPACE
                env.temperature = min(max(env.temperature * TEMPERATURE_FACTOR.get(event.key, 1), 0.01), 100)
                if event.key == pygame.K_r:
                    (observation, _), score = env.reset(), 0.0
        action = env.agent.act_in_dream(observation) if agent_drives else action_of(held, env.agent.settings.spaces)
        observation, reward, *_ = env.step(action)
        score += reward
        picture = pygame.surfarray.make_surface(env.picture().swapaxes(0, 1))
        window.blit(pygame.transform.smoothscale(picture, window.get_size()), (0, 0))
        driver = "the agent drives" if agent_drives else "you drive"
        pygame.display.set_caption(f"T = {env.temperature:.2f}, {driver}" + f", reward {score:.0f}" * bool(score))
        pygame.display.flip()
        clock.tick(env.metadata["render_fps"])
