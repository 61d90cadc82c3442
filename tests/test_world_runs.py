"""The World Models pipeline, at a tiny size, through real Ray."""

import json
import os
import signal

import numpy as np
import pytest
from helpers import TINY_WORLD, metrics, reverie_command, start, tiny_world_command, wait_until

import reverie
from reverie.experiment import checkpoints

STAGES = "collect", "vision", "encode", "memory", "evolve"


def test_each_round_has_each_stage_with_its_held_out_figures(world_run):
    assert [(line["round"], line["stage"]) for line in metrics(world_run, "stage")] == [
        (number, stage) for number in (0, 1) for stage in STAGES
    ][:-1]
    vision, memory = metrics(world_run, "vision")[-1], metrics(world_run, "memory")[-1]
    assert vision["held_out_error"] < vision["held_out_mean_picture_error"]
    assert memory["held_out_error_1"] < memory["held_out_no_change_error_1"]
    state = checkpoints.load(world_run.latest_path)
    assert state["held_out"] not in state["shards"]
    status = json.loads(reverie_command("status", world_run.path, "--json").stdout)
    assert (status["state"], status["generations"], status["updates"]) == ("finished", 3, 240)
    # Two rounds of 6 + 3 rollouts, five generations of 6 episodes, and two validations.
    assert status["real_episodes"] == 2 * 9 + 5 * 6 + 2 * 2


def test_eval_equals_the_loaded_agent_in_the_unmodified_game(world_run):
    result = json.loads(reverie_command("eval", world_run.path, "--episodes=2", "--seed=5", "--json").stdout)
    agent = reverie.load(world_run)
    env = agent.make_env()
    assert type(env.unwrapped).__module__ == "gymnasium.envs.box2d.car_racing"
    for seed, expected in zip((5, 6), result["scores"], strict=True):
        (frame, _), score, over = env.reset(seed=seed), 0, False
        agent.reset()
        while not over:
            frame, reward, _, over, _ = env.step(agent.act(frame))
            score += reward
        assert score == pytest.approx(expected)
    assert result["protocol"] == "Gymnasium's CarRacing-v3, 90 steps at most"


@pytest.mark.long
def test_a_run_that_is_killed_in_each_stage_resumes(shared_ray, tmp_path):
    """The driver is killed as soon as each stage's first checkpoint is there."""
    run = reverie.Run(tmp_path / "run")
    options = ["--set=rounds=1", "--set=collect.rollouts=45", "--set=checkpoint_seconds=0.001"]
    words = tiny_world_command(run.path, *options, "--set=limits.generations=12")
    for stage in STAGES:
        driver = start(*words, "--address", shared_ray)

        def has_reached(stage=stage, driver=driver):
            assert driver.poll() is None, driver.communicate()
            saved = checkpoints.load(run.latest_path) if run.latest_path.exists() else {}
            return saved.get("stage") == stage and (saved["done"] or stage in ("vision", "memory"))

        wait_until(has_reached, period=0.005)
        os.killpg(driver.pid, signal.SIGKILL)
        driver.communicate()
        assert run.status().state == "interrupted"
        words = ["resume", run.path]
    reverie.resume(run, address=shared_ray, quiet=True)
    assert run.status().reason == "reached 12 generations"
    assert len(checkpoints.load(run.latest_path)["shards"]) == 15
    assert metrics(run, "vision")[-1]["updates"] == metrics(run, "memory")[-1]["updates"] == 60


def test_resumed_evolution_equals_unbroken_evolution_on_another_runs_models(shared_ray, world_run, tmp_path):
    def train(name, generations):
        changes = TINY_WORLD | {"limits.generations": generations}
        options = {"start_from": world_run, "run": tmp_path / name, "address": shared_ray, "quiet": True}
        return reverie.train("world-model", "car-racing", set=changes, **options)

    unbroken, broken = train("unbroken", 4), train("broken", 2)
    reverie.resume(broken, set={"limits.generations": 4}, address=shared_ray, quiet=True)
    source, first, second = (checkpoints.load(run.latest_path) for run in (world_run, unbroken, broken))
    np.testing.assert_allclose(first["search"]["average"], second["search"]["average"], atol=1e-9)
    for part in ("vision", "memory"):
        np.testing.assert_equal(first["weights"][part], source["learner"][part]["weights"])
    assert unbroken.status().updates == 0
    assert unbroken.status().real_episodes == source["episodes_behind_shards"] + 4 * 6 + 2
