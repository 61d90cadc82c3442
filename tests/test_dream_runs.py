"""The presets that evolve in dreams, at a tiny size through real Ray, and what can be made from their run folders."""

import json
import os
import signal

import av
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import TINY_WORLD, metrics, reverie_command, start, wait_until
from PIL import Image

import reverie
from reverie.experiment import checkpoints

TINY_DREAMS = {key: value for key, value in TINY_WORLD.items() if key != "limits.generations"} | {
    "rounds": 2,
    "vision.rounds": 1,
    "dream.decisions": 8,
    "dream.rollouts": 4,
    "dream.generations": 20,
    "dream.curiosity": 0.5,
    "checkpoint_seconds": 0.001,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory, shared_ray):
    """Its driver is killed in the middle of the first round's evolution, and it is resumed."""
    run = reverie.Run(tmp_path_factory.mktemp("iterative") / "run")
    changes = (f"--set={key}={value}" for key, value in TINY_DREAMS.items())
    driver = start(
        "train", "world-model", "car-racing", "--preset=iterative", "--run", run.path, "--address", shared_ray, *changes
    )

    def is_evolving():
        assert driver.poll() is None, driver.communicate()
        return run.latest_path.exists() and checkpoints.load(run.latest_path)["search"]

    wait_until(is_evolving, period=0.005)
    os.killpg(driver.pid, signal.SIGKILL)
    driver.communicate()
    saved = checkpoints.load(run.latest_path)
    assert (saved["round"], saved["stage"]) == (0, "evolve")
    done = reverie_command("resume", run.path, "--address", shared_ray)
    assert done.returncode == 0, done.stderr
    assert "in its dream" in done.stdout
    return run


def test_iterative_goes_on_from_the_middle_of_a_round(run):
    stages = [(line["round"], line["stage"], line["done"]) for line in metrics(run, "stage")]
    assert stages == [
        *[(0, "collect", 3), (0, "vision", 60), (0, "encode", 3), (0, "memory", 60), (0, "evolve", 20)],
        *[(0, "explore", 5), (1, "collect", 3), (1, "encode", 3), (1, "memory", 60)],
    ]
    assert [line["explorer"] for line in metrics(run, "collect")] == [False] * 5 + [True]
    assert run.status().reason == "finished its last round"


def test_real_games_only_supply_data_and_choose_the_checkpoint(run):
    status = json.loads(reverie_command("status", run.path, "--json").stdout)
    assert status["real_episodes"] == 2 * (6 + 3 + 2)
    assert status["dream_score"] == metrics(run, "validation")[-1]["dream_score"]
    assert [{"mean", "dream_score"} <= line.keys() for line in metrics(run, "validation")] == [True, True]


def test_a_finished_run_asks_for_more_rounds_and_refuses_fewer(run):
    assert "higher --set rounds=N" in reverie_command("resume", run.path).stdout
    with pytest.raises(reverie.UsageError, match="rounds"):
        reverie.resume(run, set={"rounds": 1})


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # about CarRacing's own action space
def test_the_dream_is_a_gymnasium_environment(run):
    env, agent = gymnasium.make("reverie/Dream-v0", run=run.path, render_mode="rgb_array"), reverie.load(run)
    check_env(env.unwrapped)
    (observation, _), rewards, over = env.reset(seed=0), [], False
    while not over:
        observation, reward, ended, cut_off, _ = env.step(agent.act_in_dream(observation))
        rewards, over = [*rewards, reward], ended or cut_off
    assert len(rewards) <= 30
    assert len(set(rewards)) == len(rewards)
    assert env.render().shape == (48, 48, 3)
    with pytest.raises(ValueError, match="not an action"):
        env.step(np.array([0, np.nan, 0]))


def test_the_video_works_with_and_without_a_reward_head(run, world_run, tmp_path):
    done = reverie_command("dream", run.path, "--temperature=0.5")
    assert done.stdout == f"Wrote {run.path / 'dream.mp4'}\n", done.stderr
    with av.open(run.path / "dream.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert len(frames) == 15
    dreamed, real = (half.mean(axis=(0, 1)) for half in np.hsplit(frames[0], 2))
    np.testing.assert_allclose(dreamed, real, atol=25)
    assert Image.open(reverie.dream(world_run, out=tmp_path / "new" / "dream.GIF")).n_frames == 15


def test_what_cannot_dream_says_why(world_run, finished_run):
    for arguments, cause in (
        ([finished_run.path], "has no M"),
        ([world_run.path, "--temperature=0"], "temperature cannot be '0'"),
        ([world_run.path, "--out=dream.avi"], ".mp4 or .gif"),
    ):
        done = reverie_command("dream", *arguments)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    with pytest.raises(reverie.UsageError, match="predicts no reward"):
        gymnasium.make("reverie/Dream-v0", run=world_run)
