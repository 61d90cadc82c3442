"""Runs the benchmarks behind docs/benchmarks.md, one after another, and prints their tables."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import RESULTS, show

# A group's later commands use the runs that its earlier ones leave in {runs}.
GROUPS = {
    "dqn": ["dqn_throughput.py --seconds 20", "pong.py", "pong.py --seeds 0 --kill-every 60", "role_costs.py"],
    "replay": ["replay_memory.py", "replay_speed.py", "journal_cost.py", "memory_over_time.py"],
    "car": [
        "car_score.py --minutes 30 --seed 0 --run {runs}/car-0",
        "car_score.py --minutes 30 --seed 1 --run {runs}/car-1",
        "car_speed.py {runs}/car-0 --rounds 2",
        "car_fidelity.py {runs}/car-0",
        "car_ablations.py {runs}/car-1",
        "car_paper.py --run {runs}/paper",
    ],
    "dreams": [
        "car_score.py --preset iterative --minutes 90 --seed 0 --run {runs}/iterative-0",
        "car_score.py --preset iterative --minutes 90 --seed 1 --run {runs}/iterative-1",
        "car_score.py --preset dream --minutes 60 --seed 0 --run {runs}/dream",
        "dream_choices.py temperature {runs}/iterative-0",
        "dream_choices.py curiosity",
        "dream_choices.py curiosity {runs}/iterative-0",
        "dream_speed.py {runs}/iterative-0",
    ],
    "atari": ["atari.py"],
    "device": ["device_speed.py", "device_training.py pong"],
}


def run(commands):
    with tempfile.TemporaryDirectory() as runs:
        for script, *words in map(str.split, commands):
            words = [word.format(runs=runs) for word in words]
            subprocess.run([sys.executable, Path(__file__).with_name(script), *words], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--show", action="store_true", help="run nothing, and print the tables of the last results")
    options = parser.parse_args()
    if not options.show:
        run(line for group in options.only for line in GROUPS[group])
    for path in sorted(RESULTS.glob("*.json")):
        show(path.stem)


if __name__ == "__main__":
    main()
