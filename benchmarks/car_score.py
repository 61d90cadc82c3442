"""Trains a world model from nothing for some minutes, and scores it on 100 fresh tracks of the unmodified game."""

import argparse
import statistics
import time

from harness import metrics, report

import reverie

TRACKS = 100


def train_and_score(run, **options):
    """A row for the table, and what lies behind it."""
    began = time.perf_counter()
    run = reverie.train("world-model", "car-racing", run=run, **options)
    minutes, result = (time.perf_counter() - began) / 60, reverie.evaluate(run, episodes=TRACKS)
    row = {
        "minutes": round(minutes, 1),
        "episodes": run.status().real_episodes,
        f"mean of {TRACKS} tracks": round(result.mean, 1),
        "standard deviation": round(result.std, 1),
        "median": round(statistics.median(result.scores), 1),
    }
    columns = "seconds", "mean", "dream_score"
    curve = [[round(line[name], 1) for name in columns if name in line] for line in metrics(run, "validation")]
    details = {"scores": [round(score, 1) for score in result.scores], "seconds, validation, dream score": curve}
    return row, details | {"M on held-out episodes": metrics(run, "memory")[-1:]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--run", help="the run folder, which is kept (default: under runs/)")
    options = parser.parse_args()
    row, details = train_and_score(options.run, preset=options.preset, minutes=options.minutes, seed=options.seed)
    name = f"car_{options.preset}_{options.minutes}_minutes_seed_{options.seed}"
    report(name, [{"preset": options.preset, "seed": options.seed} | row], **details)


if __name__ == "__main__":
    main()
