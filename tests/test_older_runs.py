"""Run folders that version 0.1.0 wrote, at the smallest sizes, open whole and go on."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import reverie
from reverie.experiment import checkpoints, presets

RECORDED = Path(__file__).with_name("older_runs")


@pytest.fixture
def older(tmp_path):
    shutil.unpack_archive(RECORDED / "0.1.0.tar.xz", tmp_path, filter="data")
    return tmp_path


def test_their_agents_act_as_they_did(older):
    for name, expected in np.load(older / "outputs.npz").items():
        agent = reverie.load(older / name)
        observation, _ = agent.make_env().reset(seed=0)
        act = agent.q_values if name == "dqn" else agent.act
        np.testing.assert_allclose([act(observation) for _ in range(7)], expected, atol=1e-4)


def test_a_dqn_run_goes_on_with_its_replay(older, shared_ray):
    before = reverie.Run(older / "dqn").status()
    after = reverie.resume(older / "dqn", steps=before.steps + 100, address=shared_ray, quiet=True).status()
    assert after.replay["size"] == after.steps > before.steps
    assert after.updates > before.updates


def test_a_world_model_run_goes_on_with_its_search(older, shared_ray):
    run = reverie.resume(older / "world-model", set={"limits.generations": 3}, address=shared_ray, quiet=True)
    assert checkpoints.load(run.latest_path)["search"]["generations"] == 3
    assert presets.read(run.config_path).evolution.step == "rank"
