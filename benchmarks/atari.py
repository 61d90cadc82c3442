"""Trains DQN on each game for some minutes, and scores it on 30 fresh games at the 2013 paper's epsilon of 0.05."""

import argparse
import re
import tempfile
import time

from harness import metrics, report

import reverie
from reverie.experiment import presets
from reverie.reporting import published

GAMES, EPSILON, CURVE_POINTS = 30, 0.05, 60


def measure(game, folder, **options):
    began = time.perf_counter()
    run = reverie.train("dqn", game, run=folder, **options)
    minutes, result = (time.perf_counter() - began) / 60, reverie.evaluate(run, episodes=GAMES, epsilon=EPSILON)
    row = {"game": game, "seed": options["seed"], "minutes": round(minutes, 1), "steps": run.status().steps}
    row |= {f"mean of {GAMES} games": round(result.mean, 1), "standard deviation": round(result.std, 1)}
    if game in published.ATARI_GAMES:
        row["DQN 2013"] = published.ATARI["DQN 2013"].scores[published.ATARI_GAMES.index(game)]
    lines = [line for line in metrics(run, "train") if line["recent_score"] is not None]
    columns = "steps", "seconds", "recent_score", "mean_max_q"
    curve = [[round(line[name], 2) for name in columns] for line in lines[:: 1 + len(lines) // CURVE_POINTS]]
    return row, {"protocol": result.protocol, "scores": result.scores, ", ".join(columns): curve}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=published.ATARI_GAMES)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    options["set"] = dict(map(presets.parse_assignment, options["set"]))
    for game in options.pop("games"):
        with tempfile.TemporaryDirectory() as folder:
            row, details = measure(game, folder, **options)
        name = re.sub(r"\W", "_", f"atari_{options['preset']}_{game}_seed_{options['seed']}")
        report(name, [row], changes=options["set"], **details)


if __name__ == "__main__":
    main()
