"""A real training on a GPU, or else on the CPU, scored on fresh games. It needs no Ray."""

import argparse
import tempfile
import time

import car_score
import without_ray
from harness import report

import reverie
from reverie import preflight
from reverie.actors.evaluator import play
from reverie.experiment import machine, seeds
from reverie.learner.device import choose_device, device_name

ACTORS, GAMES = 4, 30


def pong(options):
    changes = {"seed": options.seed, "limits.steps": options.steps, "replay.shards": 1}
    settings, began = preflight.new_settings("dqn", "pong", "default", None, changes), time.monotonic()
    learner, games = without_ray.train_dqn(settings, ACTORS)
    row = {"steps": learner.limiter.inserted, "seconds": round(time.monotonic() - began), "path": learner.description}
    scores = play(settings, learner.dqn.policy_weights(), seeds.evaluation_seeds(0, GAMES))
    row[f"mean of {GAMES} fresh games"] = round(scores.mean, 1)
    return row, {"scores": scores.scores, "step and score of each training game": games}


def iterative(options):
    with tempfile.TemporaryDirectory() as folder, without_ray.world_models(machine.cores()):
        run = reverie.train(
            "world-model", "car-racing", preset="iterative", run=options.run or folder, seed=options.seed
        )
        return car_score.score(run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["pong", "iterative"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=300_000, help="of Pong")
    parser.add_argument("--run", help="where to keep the world model's run folder")
    options = parser.parse_args()
    device = choose_device("auto", deterministic=False)
    row, details = {"pong": pong, "iterative": iterative}[options.work](options)
    name = f"device_{options.work}_{device.type}_seed_{options.seed}"
    report(name, [{"seed": options.seed} | row], device=device_name(device), **details)


if __name__ == "__main__":
    main()
