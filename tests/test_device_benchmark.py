"""The GPU benchmarks, on the CPU: that they run, and that their check can fail. Nothing here depends on a time."""

import importlib
from pathlib import Path

import pytest
import torch
from helpers import TINY, TINY_WORLD, make_settings

import reverie

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _benchmarks_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")


@pytest.fixture
def benchmark():
    return importlib.import_module("device_speed")


@pytest.fixture
def without_ray():
    return importlib.import_module("without_ray")


@pytest.mark.parametrize("name", ["dqn-default", "dqn-nature2015", "v-default", "m-iterative", "dreams-iterative"])
def test_each_case_runs_and_agrees_with_float32(benchmark, name):
    row = benchmark.measure(name, CPU, seconds=1e-3, rounds=1)
    assert float(row["difference from the CPU"]) <= benchmark.MOST_DIFFERENCE


def test_a_wrong_result_is_refused(benchmark, monkeypatch):
    monkeypatch.setattr("reverie.models.sparse.dense", lambda layer, x: -100 * layer(x) + 5)
    monkeypatch.setattr("reverie.learner.paths.has_bfloat16", lambda _: False)
    with pytest.raises(RuntimeError, match="differs from the CPU"):
        benchmark.measure("dqn-nature2015", CPU, seconds=1e-3, rounds=1)


def test_dqn_trains_without_ray(without_ray):
    learner, games = without_ray.train_dqn(make_settings(**TINY, **{"limits.steps": 800, "replay.shards": 1}), 1)
    assert learner.limiter.inserted >= 800
    assert learner.dqn.updates > 0
    assert games


def test_a_world_model_dreams_without_ray(without_ray, tmp_path):
    changes = TINY_WORLD | {"rounds": 1, "dream.decisions": 8, "dream.generations": 2}
    with without_ray.world_models(1):
        status = reverie.train("world-model", "car-racing", preset="iterative", run=tmp_path, set=changes).status()
    assert (status.state, status.generations, status.real_episodes) == ("finished", 2, 3 + 6 + 2)
