"""The time and memory of every command and public function, on a small input and on one about ten times as large."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import psutil
from harness import metrics, rate, report
from live_run import LiveRun, live_run, own_megabytes

import reverie

GAME = "ms_pacman"  # no default was chosen on it
WINDOW_SECONDS = 20
BRIEF_WORLD = "rounds=1 vision.updates=600 memory.updates=600 limits.generations=3 validation.games=8"


def row(work, size, figure, unit="s", megabytes=""):
    found = {"work": work, "size": size, "figure": float(f"{figure:.3g}"), "unit": unit, "most MB": megabytes}
    print(found, flush=True)
    return found


def command(work, size, *words):
    began, most = time.perf_counter(), 0
    live = LiveRun("", psutil.Popen([sys.executable, "-m", "reverie", *map(str, words)], stdout=subprocess.DEVNULL))
    while live.driver.poll() is None:
        most = max(most, megabytes(live))
        time.sleep(min(0.5, 0.02 + (time.perf_counter() - began) / 50))
    if live.driver.returncode:
        raise RuntimeError(f"{work} ended with exit status {live.driver.returncode}")
    return row(work, size, time.perf_counter() - began, megabytes=most)


def megabytes(live):
    return round(sum(live.totals(own_megabytes).values()))


def training_rate(live, size):
    first = live.wait_for(lambda status: status.updates > 200)
    last = live.wait_for(lambda status: status.seconds > first.seconds + WINDOW_SECONDS)
    return row(
        "train dqn", size, (last.steps - first.steps) / (last.seconds - first.seconds), "steps/s", megabytes(live)
    )


def shards(_):
    for count in (1, 2, 4, 8):
        began = time.perf_counter()
        with live_run("dqn", GAME, changes={"replay.shards": count}) as live:
            live.wait_for(lambda status: status.steps)
            yield row("train dqn, to its first steps", f"{count} shards", time.perf_counter() - began)
            yield training_rate(live, f"{count} shards")


def replays(scratch):
    for capacity in (100_000, 1_000_000):
        folder, size = scratch / f"replay-{capacity}", f"a full replay of {capacity:,}"
        changes = {"replay.capacity": capacity, "replay.warmup": capacity, "actors.count": 2, "validation.games": 0}
        with live_run("dqn", GAME, folder=folder, changes=changes) as live:
            yield training_rate(live, size)
            began = time.perf_counter()
        yield row("stopping, with a checkpoint", size, time.perf_counter() - began)
        began, steps = time.perf_counter(), live.run.status().steps
        with live_run(folder=folder, may_resume=True) as live:
            live.wait_for(lambda status, steps=steps: status.steps > steps)
            yield row("resume, to its first steps", size, time.perf_counter() - began, megabytes=megabytes(live))


def worlds(scratch):
    for rollouts, population in ((256, 32), (2_560, 320)):
        run, size = reverie.Run(scratch / f"world-{rollouts}"), f"{rollouts:,} rollouts"
        changes = [*BRIEF_WORLD.split(), f"collect.rollouts={rollouts}", f"evolution.population={population}"]
        words = "train", "world-model", "car-racing", f"--run={run.path}", *(f"--set={one}" for one in changes)
        yield command("train world-model, briefly", size, *words)
        yield from (row(f"its {line['stage']} stage", size, line["stage_seconds"]) for line in metrics(run, "stage"))
        first, *_, last = metrics(run, "generation")
        speed = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
        yield row("its evolution", f"a population of {population}", speed, "steps/s")


def with_longer_metrics(run, times, folder):
    longer, status = reverie.Run(shutil.copytree(run.path, folder, ignore=lambda *_: ["replay"])), run.status()
    lines = list(map(json.loads, run.metrics_path.read_text().splitlines()))
    with longer.metrics_path.open("w") as file:
        for i in range(times):
            for line in lines:
                later = {"steps": line["steps"] + i * status.steps, "seconds": line["seconds"] + i * status.seconds}
                print(json.dumps(line | later), file=file)
    return longer.path, f"{times * len(lines):,} lines of metrics"


def commands(scratch, dqn, world):
    yield command("--help", "", "--help")
    yield command("presets", "", "presets", "nature2015")
    for kind, run, games in (("DQN", dqn, (3, 30)), ("world model", world, (2, 20))):
        for times in (1, 10):
            folder, size = with_longer_metrics(run, times, scratch / f"{kind}-{times}")
            yield from (command(f"{name}, {kind}", size, name, folder) for name in ("status", "report"))
        for count in games:
            yield command(f"eval, {kind}", f"{count} games", "eval", run.path, f"--episodes={count}")
        for count in (30, 300):
            words = "watch", run.path, f"--frames={count}", f"--out={scratch}/a.mp4"
            yield command(f"watch, {kind}", f"{count} decisions", *words)
        yield command(f"export, {kind}", "onnx", "export", run.path, "--format=onnx", f"--out={scratch}/a.onnx")
    yield command("export, DQN", "rllib", "export", dqn.path, "--format=rllib", f"--out={scratch}/rllib")
    yield command("dream", "an episode", "dream", world.path, f"--out={scratch}/a.mp4")
    for count in (1, 4):
        words = "sweep", "dqn", GAME, "--steps=4000", "--set=validation.games=0", f"--run={scratch}/sweep-{count}"
        yield command("sweep", f"{count} trials of 4,000 steps", *words, "--seeds", *range(count))


def call(work, size, function):
    return row(work, size, 1000 / rate(lambda: [function()] and 1, 1), "ms")


def stepping(env):
    action, _ = env.action_space.sample(), env.reset(seed=0)
    return lambda: any(env.step(action)[2:4]) and env.reset()


def functions(_, dqn, world):
    for kind, run in (("DQN", dqn), ("world model", world)):
        yield call("Run.status", kind, run.status)
        yield call("reverie.load", kind, lambda run=run: reverie.load(run))
        agent = reverie.load(run)
        env = agent.make_env()
        observation, _ = env.reset(seed=0)
        yield call("agent.act", kind, lambda agent=agent, observation=observation: agent.act(observation))
        yield call("a step of agent.make_env()", kind, stepping(env))
    yield call("a step of reverie/Dream-v0", "", stepping(gymnasium.make("reverie/Dream-v0", run=world.path)))


def main():
    trainings = {part.__name__: part for part in (shards, replays, worlds)}
    uses = {part.__name__: part for part in (commands, functions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs=2, metavar="RUN", type=reverie.Run.open, help="a DQN run, and a world model's")
    parser.add_argument("--only", nargs="+", choices=trainings | uses, default=[*trainings, *uses])
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            rows = uses[name](Path(scratch), *options.runs) if name in uses else trainings[name](Path(scratch))
            report(f"speed_pass_{name}", list(rows))


if __name__ == "__main__":
    main()
