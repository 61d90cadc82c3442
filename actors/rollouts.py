"""Drives a shard of rollouts for V and M to learn from."""

import numpy as np

from reverie.evolution.fleet import Fleet
from reverie.experiment import seeds
from reverie.experiment.rollouts import Shard, pack_picture
from reverie.experiment.scores import Scores
from reverie.experiment.world_settings import WorldSettings
from reverie.models.drivers import WorldModel

RANDOM_WEIGHT_SIZE = 0.3  # the most: each random controller has its own size, so that some drive straight


def collect(
    settings: WorldSettings,
    fleet: Fleet,
    driver: tuple[WorldModel, np.ndarray] | None,
    count: int,
    rng: np.random.Generator,
) -> tuple[Shard, Scores]:
    """Without a driver, V and M are random for the shard and C for each rollout."""
    if driver:
        model, parameters = driver[0], np.tile(driver[1], (count, 1))
    else:
        model = WorldModel(settings, seed=int(rng.integers(2**31)))
        parameters = rng.normal(size=(count, settings.parameter_count)) * rng.uniform(0, RANDOM_WEIGHT_SIZE, (count, 1))
    tracks, collecting = seeds.training_seeds(rng, count), settings.collect
    episodes: list[list[tuple]] = [[] for _ in range(count)]
    scores, steps = [0.0] * count, 0
    for made in fleet.drive(model, parameters, tracks, collecting.stall_steps, collecting.noise):
        row = pack_picture(made.picture), made.action, made.reward, made.game_over, made.first_layer
        episodes[made.episode].append(row)
        scores[made.episode] += made.reward
        steps += made.steps
    packed, action, reward, game_over, first_layer = zip(*(row for rows in episodes for row in rows), strict=True)
    shard = {
        "pictures": np.frombuffer(b"".join(packed), np.uint8),
        "picture_bytes": np.array([len(picture) for picture in packed]),
        "action": np.array(action),
        "reward": np.array(reward, np.float32),
        "game_over": np.array(game_over),
        "first_layer": np.array(first_layer, np.float32),
        "lengths": np.array([len(rows) for rows in episodes]),
    }
    return shard, Scores(scores, steps, settings.evaluation_protocol)
