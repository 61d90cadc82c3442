"""Trains a world model from nothing for some minutes, and scores it on 100 fresh tracks of the unmodified game."""

import argparse
import statistics

from harness import keep_curve, metrics, report

import reverie
from reverie.experiment import presets

TRACKS = 100


def score(run):
    """A row for the table, and what lies behind it."""
    status, result = run.status(), reverie.evaluate(run, episodes=TRACKS)
    row = {
        "minutes": round(status.seconds / 60, 1),
        "episodes": status.real_episodes,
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
    parser.add_argument("--resume", action="store_true", help="go on with --run, under its own preset and seed")
    options = parser.parse_args()
    if options.resume:
        run = reverie.resume(options.run, minutes=options.minutes)
    else:
        chosen = {name: getattr(options, name) for name in ("run", "preset", "minutes", "seed")}
        run = reverie.train("world-model", "car-racing", **chosen)
    keep_curve(run)
    row, details = score(run)
    settings = presets.read(run.config_path)
    name = f"car_{settings.preset}_{options.minutes}_minutes_seed_{settings.seed}"
    report(name, [{"preset": settings.preset, "seed": settings.seed} | row], **details)


if __name__ == "__main__":
    main()
