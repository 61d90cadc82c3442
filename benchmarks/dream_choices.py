"""What the temperature and curiosity do to the dream score and to the real one.

These figures choose defaults, so they come from validation tracks, and never from those of `reverie eval`. Budgets are
counts and nothing is timed, so runs go side by side. It needs no Ray, and uses a GPU where there is one.
"""

import argparse
import functools
import tempfile
from itertools import product

import without_ray
from harness import fresh_processes, metrics, report

import reverie
from reverie.experiment import machine
from reverie.learner.device import choose_device, device_name

VALUES = {"temperature": (0.25, 0.5, 1, 1.5, 2.5), "curiosity": (0, 10)}
BUDGETS = {
    "temperature": {"rounds": 1, "dream.generations": 150},
    "curiosity": {"rounds": 3, "vision.rounds": 1},
    "curiosity_from_nothing": {"rounds": 4},
}
TRACKS = 100


def table(options):
    return options.choice if options.run else "curiosity_from_nothing"


def trial(options, workers, value, seed):
    changes = BUDGETS[table(options)] | {f"dream.{options.choice}": value, "validation.games": TRACKS}
    with tempfile.TemporaryDirectory() as folder, without_ray.world_models(workers):
        run = reverie.train(
            "world-model", "car-racing", preset="iterative", run=folder, seed=seed, set=changes, start_from=options.run
        )
        lines = metrics(run, "validation")
    last = lines[-1]
    row = {options.choice: value, "seed": seed, "dream score": round(last["dream_score"])}
    row["real score"] = f"{last['mean']:.0f} ± {last['mean'] - last['lower_bound']:.0f}"
    earlier = ", ".join(f"{line['mean']:.0f}" for line in lines[:-1])
    return row | ({"earlier rounds": earlier} if earlier else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = parser.add_subparsers(dest="choice", required=True)
    temperature = choices.add_parser("temperature", help="controllers that evolve from zero inside the same M")
    temperature.add_argument("run", help="a finished run of the iterative preset")
    curiosity = choices.add_parser("curiosity", help="a few rounds with it, and a few without")
    curiosity.add_argument("run", nargs="?", help="a run of the iterative preset to go on from (default: from nothing)")
    for choice in choices.choices.values():
        choice.add_argument("--seeds", type=int, nargs="+", default=[100])
    options = parser.parse_args()
    trials = list(product(VALUES[options.choice], options.seeds))
    together = min(len(trials), machine.cores())
    with fresh_processes(together) as pool:
        work = functools.partial(trial, options, machine.cores() // together)
        rows = list(pool.map(work, *zip(*trials, strict=True)))
    report(f"dream_{table(options)}", rows, device=device_name(choose_device("auto", deterministic=False)))


if __name__ == "__main__":
    main()
