"""The paper's ablations: each controller evolves from zero, for the same time, on one run's rollouts and V."""

import argparse
import tempfile

from car_score import score
from harness import report

import reverie

ABLATIONS = {
    "v-only": {"preset": "v-only"},
    "v-hidden": {"preset": "v-hidden"},
    "untrained-m": {"reuse": "vision", "set": {"memory.updates": 0}},
    "v-and-m": {},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a trained world-model run of the default preset")
    parser.add_argument("--only", nargs="+", choices=ABLATIONS, default=list(ABLATIONS))
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            chosen = {"run": folder, "start_from": options.run, "minutes": options.minutes} | ABLATIONS[name]
            row, details = score(reverie.train("world-model", "car-racing", **chosen))
        report(f"car_ablation_{name}", [{"controller": name} | row], **details)


if __name__ == "__main__":
    main()
