"""The memory of each role of a DQN run, minute by minute once its replay is full."""

import argparse
import time

import numpy as np
import psutil
from harness import report
from live_run import live_run, own_megabytes

CAPACITY = 100_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="breakout")
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument(
        "--run", help="keep the run in this folder, or go on with the one that an earlier call left there"
    )
    options = parser.parse_args()
    changes = {"replay.capacity": CAPACITY, "validation.period_steps": CAPACITY // 2}
    shared_before = psutil.disk_usage("/dev/shm").used
    with live_run("dqn", options.game, "--steps=1e9", folder=options.run, changes=changes, may_resume=True) as live:
        first = live.wait_for(lambda status: status.state == "running" and status.steps > CAPACITY)
        first, readings = live.wait_for(lambda status: status.steps > first.steps + 5_000), []
        for _ in range(options.minutes + 1):
            time.sleep(60 * bool(readings))
            readings.append(live.totals(own_megabytes))
            readings[-1]["object store"] = (psutil.disk_usage("/dev/shm").used - shared_before) / 1e6
            readings[-1]["all"] = sum(readings[-1].values())
        last = live.status()
    curves = {role: [round(reading[role]) for reading in readings] for role in readings[-1]}
    rows = [
        {
            "role": role,
            "MB at the start": curve[0],
            "MB at the end": curve[-1],
            "most MB": max(curve),
            "trend, MB a minute": round(np.polyfit(range(len(curve)), curve, 1)[0], 2),
        }
        for role, curve in curves.items()
    ]
    report("memory_over_time", rows, steps=[first.steps, last.steps], restarts=last.restarts, megabytes=curves)


if __name__ == "__main__":
    main()
