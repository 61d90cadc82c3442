"""The processor time that each role of a DQN run takes, per step and per sample.

Two real runs differ in their samples per insert alone, which separates the two costs.
"""

import argparse
import time

import numpy as np
from harness import report
from live_run import live_run

RATIOS = 0.25, 16


def cores_used(game, preset, ratio, seconds):
    """Steps and samples per second, and each role's share of a core."""
    changes = {"replay.samples_per_insert": ratio, "replay.warmup": 2_000, "replay.capacity": 500_000}
    changes |= {"exploration.decay_steps": 1, "validation.games": 0, "actors.count": 1, "actors.emulators": 16}
    with live_run("dqn", game, "--preset", preset, changes=changes | {"learner.batch_size": 64}) as live:
        readings, status = [], live.wait_for(lambda status: status.updates > 20)
        for wait in (0, seconds):
            status = live.wait_for(lambda new, due=status.seconds + wait: new.seconds > due)
            readings.append((status, time.monotonic(), live.totals(lambda process: sum(process.cpu_times()[:2]))))
    (first, began, before), (last, ended, after) = readings
    work = np.array([last.steps - first.steps, 64 * (last.updates - first.updates)]) / (last.seconds - first.seconds)
    return work, {role: (after[role] - before[role]) / (ended - began) for role in after}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="breakout")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    works, cores = zip(*(cores_used(options.game, options.preset, r, options.seconds) for r in RATIOS), strict=True)
    rows = []
    for role in ("actor", "shard", "learner"):
        step, sample = 1e6 * np.linalg.solve(works, [each[role] for each in cores])
        rows.append({"role": role, "microseconds a step": round(step, 1), "microseconds a sample": round(sample, 1)})
    runs = [
        {"steps and samples per second": work.round().tolist(), "cores": {k: round(v, 3) for k, v in each.items()}}
        for work, each in zip(works, cores, strict=True)
    ]
    report(f"role_costs_{options.preset}", rows, runs=runs)


if __name__ == "__main__":
    main()
