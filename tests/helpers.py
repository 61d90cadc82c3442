"""Settings and commands for the tests."""

import json
import subprocess
import sys
import time

import psutil

from reverie import Run, preflight

REVERIE = [sys.executable, "-m", "reverie"]
# A run that starts and learns at once, and whose games are over in 100 steps.
TINY = {
    "actors.emulators": 4,
    "environment.max_frames": 400,
    "learner.batch_size": 16,
    "network.dense": 32,
    "replay.capacity": 20_000,
    "replay.samples_per_insert": 2,
    "replay.warmup": 200,
    "validation.games": 2,
}
LARGE_REPLAY = "--set=replay.capacity=500000"  # so that nothing is evicted
TINY_WORLD = {
    "environment.max_steps": 90,
    "collect.rollouts": 6,
    "collect.shard_rollouts": 3,
    "vision.updates": 60,
    "vision.batch_size": 16,
    "memory.updates": 60,
    "memory.batch_size": 4,
    "evolution.population": 6,
    "evolution.early_generations": 2,
    "validation.games": 2,
    "limits.generations": 3,
}


def world_settings(preset="default", **changes):
    return preflight.new_settings("world-model", "car-racing", preset, None, changes)


def tiny_world_command(run, *more):
    changes = (f"--set={key}={value}" for key, value in TINY_WORLD.items())
    return ["train", "world-model", "car-racing", "--run", str(run), *changes, *more]


def make_settings(preset="default", game="pong", **changes):
    return preflight.new_settings("dqn", game, preset, None, changes)


def tiny_command(run, *more):
    return ["train", "dqn", "pong", "--run", str(run), *(f"--set={key}={value}" for key, value in TINY.items()), *more]


def reverie_command(*words, **options):
    return subprocess.run([*REVERIE, *map(str, words)], capture_output=True, text=True, timeout=300, **options)


def start(*words):
    """In a process group of its own, as a shell starts a command."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*REVERIE, *map(str, words)], text=True, start_new_session=True, **pipes)


def wait_until(condition, seconds=120, period=0.1):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(period)


def wait_for_updates(driver, path, updates):
    def reached():
        assert driver.poll() is None, driver.communicate()
        return (path / "run.json").exists() and Run(path).status().updates >= updates

    wait_until(reached)


def still_running(processes):
    alive = []
    for process in processes:
        try:
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process.cmdline())
        except psutil.NoSuchProcess:
            pass
    return alive


def metrics(run, event):
    return [line for line in map(json.loads, run.metrics_path.read_text().splitlines()) if line["event"] == event]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
