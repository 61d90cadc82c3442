"""Scores a world model's agent in the unmodified game, on every core."""

from typing import Any

import joblib
import numpy as np

from reverie.experiment import machine
from reverie.experiment.scores import Scores
from reverie.experiment.world_settings import WorldSettings


def _episode(settings: WorldSettings, weights: dict[str, Any], seed: int) -> tuple[float, int]:
    from reverie.models.drivers import WorldAgent  # so that PyTorch loads in the workers alone

    agent = WorldAgent(settings, weights)
    with agent.make_env() as env:
        frame, _ = env.reset(seed=seed)
        agent.reset(seed)
        score, steps, over = 0.0, 0, False
        while not over:
            frame, reward, terminated, truncated, _ = env.step(agent.act(frame))
            score, steps, over = score + float(reward), steps + 1, terminated or truncated
    return score, steps


def play(settings: WorldSettings, weights: dict[str, Any], seeds: np.ndarray) -> Scores:
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        pool = joblib.Parallel(min(machine.cores(), len(seeds)), max_nbytes=None)
        scores, steps = zip(
            *pool(joblib.delayed(_episode)(settings, weights, seed) for seed in seeds.tolist()), strict=True
        )
    return Scores(list(scores), sum(steps), settings.protocol.replace("reverie/CarRacing", "Gymnasium's CarRacing", 1))
