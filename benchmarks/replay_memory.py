"""Bytes per transition on the paper's seven games: as `reverie status` reports them, and as the shard's process grows.

Each game is a real run through Ray, with random play and so few updates that the emulators set the pace.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import report

import reverie

GAMES = ["beam_rider", "breakout", "enduro", "pong", "qbert", "seaquest", "space_invaders"]


def _shard(driver):
    for process in psutil.Process(driver.pid).children(recursive=True):
        if process.name().startswith("ray::ShardRole"):
            return process
    raise RuntimeError("the run has no shard")


def measure(game, pool, transitions):
    changes = ["replay.shards=1", "replay.samples_per_insert=0.1", "replay.priority_exponent=0", "validation.games=0"]
    changes += ["exploration.epsilon=1", "actors.count=2", f"network.pool={pool}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "reverie", "train", "dqn", game, "--run", folder]
        driver = subprocess.Popen(command + [f"--set={change}" for change in changes], stdout=subprocess.DEVNULL)
        run, readings = reverie.Run(folder), []
        try:
            while not readings or readings[-1][0] < transitions:
                time.sleep(0.02)
                if driver.poll() is not None:
                    raise RuntimeError(f"the run on {game} ended early")
                # From the first updates on, when the shard has loaded its compiled loops.
                status = run.status() if (run.path / "run.json").exists() else None
                if status and status.updates and (not readings or status.replay["size"] > readings[-1][0]):
                    readings.append((status.replay["size"], status.replay["bytes"], _shard(driver).memory_info().rss))
        finally:
            driver.terminate()
            driver.wait()
        journal_bytes = sum(path.stat().st_size for path in Path(folder).glob("replay/*/*"))
        journal_bytes /= run.status().replay["size"]
    size, reported, resident = (last - first for first, last in zip(readings[0], readings[-1], strict=True))
    return {
        "game": game,
        "frames": f"{84 // pool}x{84 // pool}",
        "transitions": readings[-1][0],
        "reported, bytes each": round(readings[-1][1] / readings[-1][0]),
        "resident, bytes each": round(resident / size),
        "resident / reported": round(resident / reported, 2),
        "journal, bytes each": round(journal_bytes),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=GAMES)
    parser.add_argument("--transitions", type=int, default=200_000)
    options = parser.parse_args()
    rows = []
    # Full-sized frames take the most bytes. The default's small ones show any overhead most clearly.
    for game, pool in [*((game, 1) for game in options.games), ("pong", 2)]:
        rows.append(measure(game, pool, options.transitions))
        print(rows[-1], flush=True)
    report("replay_memory", rows)


if __name__ == "__main__":
    main()
