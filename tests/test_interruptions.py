"""Real runs that are stopped, killed or diverge."""

import os
import signal

import numpy as np
import psutil
import pytest
from faults import journalled
from helpers import (
    metrics,
    reverie_command,
    start,
    still_running,
    tiny_command,
    wait_for_updates,
    wait_until,
)

import reverie
from reverie.experiment import checkpoints


def test_a_run_survives_ctrl_c_sigterm_and_sigkill(tmp_path):
    run = reverie.Run(tmp_path / "run")
    options = ["--set=replay.shards=2", "--set=replay.capacity=200000", "--set=exploration.decay_steps=100000"]
    words, updates, records = tiny_command(run.path, *options), 0, [[], []]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        driver = start(*words)
        wait_for_updates(driver, run.path, updates + 20)
        assert run.status().state == "running"
        started = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, number)
        _, errors = driver.communicate(timeout=60)
        status = run.status()
        assert status.state == "interrupted"
        if number == signal.SIGKILL:
            wait_until(lambda: not still_running(started), 60)  # noqa: B023 (called at once)
        else:
            assert (driver.returncode, len(errors.splitlines())) == (130, 1), errors
            assert not still_running(started)
            saved = checkpoints.load(run.latest_path)
            assert (saved["steps"], saved["learner"]["updates"]) == (status.steps, status.updates)
        earlier, records = records, journalled(run)
        assert all(new[: len(old)] == old for old, new in zip(earlier, records, strict=True))
        assert sum(shard[-1].steps for shard in records) >= status.steps  # all that was acknowledged
        words, updates = ["resume", run.path], status.updates

    steps, lines_before = sum(shard[-1].steps for shard in records), len(metrics(run, "train"))
    reverie.resume(run, steps=steps + 200, quiet=True)
    first, *_, last = metrics(run, "train")[lines_before:]
    assert first["steps"] == first["replay_size"] == steps
    assert first["updates"] == saved["learner"]["updates"]
    assert first["mean_max_q"] in [line["mean_max_q"] for line in metrics(run, "train")[1:lines_before]]
    assert last["epsilon"] == pytest.approx(1 - 0.99 * (last["steps"] - 200) / 100_000, abs=0.001)
    assert last["updates"] == (last["steps"] - 200) * 2 // 16
    # Adam counts its own steps, so these agree only if its state came back each time.
    assert checkpoints.load(run.latest_path)["learner"]["optimizer"]["step.head.bias"] == last["updates"]


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(finished_run, shared_ray):
    good = checkpoints.load(finished_run.latest_path)["learner"]
    done = reverie_command(
        "resume", finished_run.path, "--steps=9000", "--address", shared_ray, "--set=learner.learning_rate=1e30"
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "not finite" in done.stderr
    assert (finished_run.status().state, finished_run.status().reason in done.stderr) == ("failed", True)
    np.testing.assert_equal(checkpoints.load(finished_run.latest_path)["learner"], good)
