"""Runs on a cluster that the user has started."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import ray
from helpers import TINY, make_settings, metrics, start, tiny_command, wait_for_updates, wait_until
from ray._private import ray_constants, state

import reverie
from reverie.cluster import runtime
from reverie.cluster.placement import Placement, place

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# `ray start` refuses to add a node to a cluster on loopback. The node ends with this process.
GPU_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
options = dict(num_cpus=0, num_gpus=1, object_store_memory=10**8, dashboard_agent_listen_port=0)
node = Node(RayParams(gcs_address=sys.argv[1], **options), head=False)
signal.pause()
"""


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


def test_the_learner_goes_to_the_node_with_the_gpu(address, tmp_path):
    node = subprocess.Popen([sys.executable, "-c", GPU_NODE, address], env=os.environ | LOOPBACK)
    try:
        with ray.init(address):
            wait_until(lambda: ray.cluster_resources().get("GPU"), 30)
            gpu_node = next(node["NodeID"] for node in ray.nodes() if "GPU" in node["Resources"])
            driver = start(*tiny_command(tmp_path, "--address", address))
            wait_for_updates(driver, tmp_path, 1)
            alive = [actor for actor in state.actors().values() if actor["State"] == "ALIVE"]
            nodes = {actor["Name"].rpartition("-")[0]: actor["Address"]["NodeID"] for actor in alive}
            assert nodes["learner"] == gpu_node != nodes["shard-0"]
            driver.terminate()
            assert driver.wait(60) == 130
            assert ray.cluster_resources()["GPU"] == 1  # the cluster is not the run's to end
    finally:
        node.terminate()
        node.wait()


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
