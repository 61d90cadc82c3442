import numpy as np
import pytest
from helpers import TINY, TINY_WORLD

import reverie
from reverie.experiment import checkpoints

DQN = TINY | {
    "actors.count": 2,
    "replay.shards": 2,
    "validation.games": 0,
    "exploration.decay_steps": 200,
    "limits.steps": 1500,
}
WORLD_MODEL = TINY_WORLD | {"rounds": 1, "validation.games": 0}


@pytest.mark.parametrize(
    ("algorithm", "game", "changes"),
    [("dqn", "pong", DQN), pytest.param("world-model", "car-racing", WORLD_MODEL, marks=pytest.mark.long)],
)
def test_two_runs_end_with_identical_weights(algorithm, game, changes, shared_ray, tmp_path):
    options = {"set": changes, "deterministic": True, "address": shared_ray, "quiet": True}
    runs = [reverie.train(algorithm, game, run=tmp_path / name, **options) for name in "ab"]
    first, second = (checkpoints.load(run.latest_path) for run in runs)
    assert runs[0].status().updates > 100
    np.testing.assert_equal(*([state["learner"], state.get("weights")] for state in (first, second)))
