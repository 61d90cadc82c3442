"""Trains DQN on each game for some minutes, and scores it on 30 fresh games at the 2013 paper's epsilon of 0.05."""

import argparse
import re
import tempfile

from harness import keep_curve, report

import reverie
from reverie.reporting import published

GAMES, EPSILON = 30, 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=published.ATARI_GAMES)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paper = dict(zip(published.ATARI_GAMES, published.ATARI["DQN 2013"].scores, strict=True))
    for game in options.games:
        with tempfile.TemporaryDirectory() as folder:
            run = reverie.train("dqn", game, run=folder, minutes=options.minutes, seed=options.seed)
            status, result = run.status(), reverie.evaluate(run, episodes=GAMES, epsilon=EPSILON)
            keep_curve(run)
        row = {"game": game, "seed": options.seed, "minutes": round(status.seconds / 60, 1), "steps": status.steps}
        row |= {f"mean of {GAMES} games": round(result.mean, 1), "standard deviation": round(result.std, 1)}
        name = re.sub(r"\W", "_", f"atari_{game}_{options.minutes}_minutes_seed_{options.seed}")
        report(name, [row | {"DQN 2013": paper.get(game, "")}], protocol=result.protocol, scores=result.scores)


if __name__ == "__main__":
    main()
