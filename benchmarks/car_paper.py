"""The `paper` preset with only its budgets cut: do its losses fall, and does its fitness rise?"""

import argparse
import statistics

from harness import metrics, report

import reverie

BUDGETS = {
    "collect.rollouts": 16,
    "vision.updates": 300,
    "memory.updates": 20,
    "evolution.least_tracks": 1,
    "evolution.most_tracks": 1,
    "limits.generations": 8,
    "validation.games": 8,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", help="the run folder, which is kept (default: under runs/)")
    run = reverie.train("world-model", "car-racing", preset="paper", set=BUDGETS, run=parser.parse_args().run)
    figures = {
        "V's held-out error": ("vision", "held_out_error"),
        "M's held-out loss": ("memory", "held_out_loss"),
        "the population's mean": ("generation", "mean"),
    }
    curves = {name: [round(line[key], 2) for line in metrics(run, event)] for name, (event, key) in figures.items()}
    rows = [
        {
            "figure": name,
            "first": curve[0],
            "last": curve[-1],
            "first half": round(statistics.fmean(curve[: (len(curve) + 1) // 2]), 2),
            "second half": round(statistics.fmean(curve[len(curve) // 2 :]), 2),
        }
        for name, curve in curves.items()
    ]
    report("car_paper", rows, budgets=BUDGETS, curves=curves)


if __name__ == "__main__":
    main()
