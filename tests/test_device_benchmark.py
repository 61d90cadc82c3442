"""The GPU benchmark, on the CPU: that it runs, and that its check can fail. Nothing here depends on a time."""

import importlib
from pathlib import Path

import pytest
import torch

CPU = torch.device("cpu")


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return importlib.import_module("device_speed")


@pytest.mark.parametrize("name", ["dqn-default", "dqn-nature2015", "v-default", "m-iterative", "dreams-iterative"])
def test_each_case_runs_and_agrees_with_float32(benchmark, name):
    row = benchmark.measure(name, CPU, seconds=1e-3, rounds=1)
    assert float(row["difference from the CPU"]) <= benchmark.MOST_DIFFERENCE


def test_a_wrong_result_is_refused(benchmark, monkeypatch):
    monkeypatch.setattr("reverie.models.sparse.dense", lambda layer, x: -100 * layer(x) + 5)
    monkeypatch.setattr("reverie.learner.paths.has_bfloat16", lambda _: False)
    with pytest.raises(RuntimeError, match="differs from the CPU"):
        benchmark.measure("dqn-nature2015", CPU, seconds=1e-3, rounds=1)
