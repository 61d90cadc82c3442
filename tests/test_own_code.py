"""The examples, from a folder outside the checkout, on a Ray that was started without them."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from exported import assert_onnx_acts_the_same
from helpers import metrics, reverie_command

import reverie
from reverie.environments import batches, views
from reverie.experiment import own_code
from reverie.experiment.world_settings import Spaces


@pytest.fixture
def work(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent.parent / "examples", tmp_path / "work")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    gymnasium.registry.pop("Catch-v0", None)
    for name in ("my_game", "my_idea"):
        sys.modules.pop(name, None)


def test_cartpole_is_solved_with_a_network_and_a_loss_of_ones_own(work, shared_ray, monkeypatch):
    own = "--set=network.own=my_idea:Network", "--set=learner.loss=my_idea:log_cosh"
    limits = "--until-score=475", "--steps=300000", "--set=validation.period_steps=5000"
    done = reverie_command("train", "dqn", "CartPole-v1", *own, *limits, "--run=run", "--address", shared_ray)
    assert "validation reached a score of 475" in done.stdout, done.stderr
    assert reverie.evaluate("run", episodes=10).mean > 400
    assert_onnx_acts_the_same("run", work / "agent.onnx")

    # To another user it is somebody else's run.
    monkeypatch.setenv("XDG_CONFIG_HOME", str(work / "another user"))
    with (work / "my_idea.py").open("a") as code:
        code.write("open('imported', 'w').close()\n")
    for words in (["eval"], ["resume"], ["watch"], ["export", "--format=onnx", "--out=b.onnx"]):
        refusal = reverie_command(*words, "run")
        assert (refusal.returncode, "--trust" in refusal.stderr) == (2, True)
    assert [reverie_command(name, "run").returncode for name in ("status", "report")] == [0, 0]
    assert not (work / "imported").exists()
    assert json.loads(reverie_command("eval", "run", "--trust", "--episodes=1", "--json").stdout)["scores"]
    assert (work / "imported").exists()


@pytest.mark.long
def test_a_world_model_learns_an_environment_of_ones_own(work, shared_ray):
    changes = {"collect.rollouts": 128, "collect.shard_rollouts": 64, "vision.updates": 200, "vision.batch_size": 32}
    changes |= {"vision.latents": 8, "memory.units": 32, "memory.head_units": 32, "memory.updates": 200}
    changes |= {"dream.decisions": 8, "dream.generations": 3, "validation.games": 4}
    options = {"preset": "dream", "set": changes, "address": shared_ray, "quiet": True}
    run = reverie.train("world-model", "my_game:Catch-v0", **options)
    vision, memory = metrics(run, "vision")[-1], metrics(run, "memory")[-1]
    assert vision["held_out_error"] < vision["held_out_mean_picture_error"]
    assert memory["held_out_error_1"] < memory["held_out_no_change_error_1"]
    assert set(reverie.evaluate(run, episodes=2).scores) <= {-1, 1}
    assert_onnx_acts_the_same(run, work / "agent.onnx")
    assert reverie.dream(run).stat().st_size > 1_000


def test_own_code_is_trusted_for_the_command_where_that_cannot_be_written_down(work, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(work / "my_game.py"))
    with pytest.raises(reverie.UsageError, match="--trust"):
        own_code.require_trust(["my_idea:Network"], work, False)
    own_code.trust(["my_idea:Network"])
    own_code.require_trust(["my_idea:Network"], work, False)


def test_dqn_sees_own_pixels_as_it_sees_an_atari_game(work):
    settings = reverie.preflight.new_settings("dqn", "my_game:Catch-v0", None, None, {})
    games, rewards = batches.games(settings.game, settings.environment, np.array([1, 2])), []
    for _ in range(8):
        rewards.append(games.step(np.array([0, 2])).reward)
        assert games.stacks.shape == (2, 4, 84, 84)
    assert np.abs(rewards).tolist() == [[0, 0]] * 6 + [[1, 1], [0, 0]]
    assert games.first.all()
    assert (games.stacks == games.stacks[:, :1]).all()


def test_a_box_of_actions_is_mapped_to_its_bounds_and_back():
    spaces, action = Spaces(frame=[8, 8], low=[0, -4], high=[10, 4]), np.array([-1, 0.5])
    np.testing.assert_allclose(views.to_game(action, spaces), [0, 2])
    np.testing.assert_allclose(views.from_game(np.array([0, 2]), spaces), action)
