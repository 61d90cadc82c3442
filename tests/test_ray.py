"""Runs on a cluster that the user has started."""

from pathlib import Path
from unittest import mock

import pytest
import ray
from faults import assert_each_step_is_there_once, extra_node, kill_tree, roles, wait_for_recovery
from helpers import LARGE_REPLAY, TINY, make_settings, metrics, start, tiny_command, wait_for_updates, wait_until
from ray._private import ray_constants

import reverie
from reverie.cluster import runtime
from reverie.cluster.placement import Placement, place


@pytest.fixture(scope="module")
def address():
    with runtime.embedded() as address, mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield address
        ray.shutdown()


def test_a_small_problem_is_learned_with_two_actors_and_two_shards(address, tmp_path):
    workers = {"worker_process_setup_hook": "toy_game.install", "env_vars": {"PYTHONPATH": str(Path(__file__).parent)}}
    changes = {"actors.count": 2, "replay.shards": 2, "replay.n_step": 1, "replay.samples_per_insert": 4}
    changes |= {"exploration.decay_steps": 1_000, "validation.games": 20}
    with ray.init(address, runtime_env=workers):
        run = reverie.train("dqn", "pong", set=TINY | changes, run=tmp_path, until_score=4.7, steps=30_000, quiet=True)
        wait_until(lambda: not ray.util.list_named_actors())
    assert run.status().reason == "validation reached a score of 4.7"
    assert sum(game["score"] for game in metrics(run, "game")[:10]) / 10 < 3
    assert metrics(run, "start")[0]["placement"]["actors"] == 2
    assert all(any(run.journal_path(shard).glob("*.journal")) for shard in range(2))


@pytest.mark.long
def test_a_run_waits_for_a_gpu_and_says_so(address, tmp_path):
    driver = start(*tiny_command(tmp_path, "--address", address, "--set=learner.device=cuda"))
    wait_until(lambda: (tmp_path / "run.json").exists() and "GPU" in reverie.Run(tmp_path).status().reason)
    assert reverie.Run(tmp_path).status().reason == "the learner waits for a node with a free GPU"
    driver.terminate()
    assert driver.wait(60) == 130


@pytest.mark.long
def test_a_node_that_joins_gets_the_learner_and_actors_and_may_then_be_killed(address, tmp_path):
    run = reverie.Run(tmp_path)
    driver = start(*tiny_command(tmp_path, "--address", address, "--set=actors.emulators=8", LARGE_REPLAY))
    wait_for_updates(driver, tmp_path, 1)
    with extra_node(address, cpus=4, gpus=1) as node:
        wait_until(lambda: len(metrics(run, "start")) == 2)
        assert [len(roles(node, role)) > 0 for role in ("LearnerRole", "ActorRole", "ShardRole")] == [True, True, False]
        before, after = metrics(run, "train")[-2:]
        assert after["updates"] >= before["updates"]  # the learner moved with all that it had
        kill_tree(node)
        wait_until(lambda: len(metrics(run, "start")) >= 3)
        wait_for_recovery(driver, run, 1)
    driver.terminate()
    assert driver.wait(60) == 130
    placements = [(line["placement"]["actors"], line["placement"]["learner_gpus"]) for line in metrics(run, "start")]
    assert placements == [(1, 0), (2, 1), (1, 0)]
    assert_each_step_is_there_once(run)


@pytest.mark.parametrize(
    ("cpus", "gpus", "cores", "changes", "expected"),
    [
        (1, 0, 1, {}, Placement(actors=1, actor_cpus=0, learner_gpus=0, learner_threads=1)),
        (2, 0, 2, {"actors.count": 8}, Placement(actors=8, actor_cpus=0, learner_gpus=0, learner_threads=1)),
        (8, 0, 8, {}, Placement(actors=2, actor_cpus=1, learner_gpus=0, learner_threads=5)),
        (64, 1, 4, {"actors.emulators": 128}, Placement(actors=32, actor_cpus=1, learner_gpus=1, learner_threads=2)),
        (8, 1, 8, {"learner.device": "cpu"}, Placement(actors=2, actor_cpus=1, learner_gpus=0, learner_threads=5)),
    ],
)
def test_no_role_reserves_a_cpu_that_it_could_wait_for_for_ever(cpus, gpus, cores, changes, expected):
    assert place(make_settings(**changes), cpus, gpus, cores) == expected
