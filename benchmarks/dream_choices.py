"""What the temperature and curiosity do to the dream score and to the real one.

These figures choose defaults, so they come from validation tracks, and never from those of `reverie eval`.
"""

import argparse
import tempfile
from contextlib import nullcontext

import without_ray
from harness import metrics, report

import reverie
from reverie.learner.device import choose_device, device_name

TEMPERATURES = 0.25, 0.5, 1, 1.5, 2.5
CURIOSITIES = 0, 10


def validations(seed, changes, **options):
    with tempfile.TemporaryDirectory() as folder:
        run = reverie.train(
            "world-model", "car-racing", preset="iterative", run=folder, seed=seed, set=changes, **options
        )
        return metrics(run, "validation"), run.status()


def figures(line):
    real = f"{line['mean']:.0f} ± {line['mean'] - line['lower_bound']:.0f}"
    return {"dream score": round(line["dream_score"]), "real score": real}


def temperatures(run, seeds):
    """Each controller evolves from zero inside the same M."""
    for temperature in TEMPERATURES:
        for seed in seeds:
            changes = {"rounds": 1, "dream.temperature": temperature, "dream.generations": 150, "validation.games": 100}
            lines, _ = validations(seed, changes, start_from=run)
            yield {"temperature": temperature, "seed": seed} | figures(lines[-1])


def curiosities(seeds):
    """Short runs from nothing, with the same rollouts, updates and generations of C."""
    for seed in seeds:
        for curiosity in CURIOSITIES:
            changes = {"rounds": 4, "dream.curiosity": curiosity, "validation.games": 48}
            lines, status = validations(seed, changes)
            row = {"curiosity": curiosity, "seed": seed, "episodes": status.real_episodes}
            earlier = ", ".join(f"{line['mean']:.0f}" for line in lines[:-1])
            yield row | {"minutes": round(status.seconds / 60, 1), "earlier rounds": earlier} | figures(lines[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("choice", choices=["temperature", "curiosity"])
    parser.add_argument("--run", help="for the temperature: a finished run of the iterative preset")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100])
    parser.add_argument("--without-ray", type=int, metavar="WORKERS", help="use this many plain processes")
    options = parser.parse_args()
    rows = temperatures(options.run, options.seeds) if options.choice == "temperature" else curiosities(options.seeds)
    with without_ray.world_models(options.without_ray) if options.without_ray else nullcontext():
        report(f"dream_{options.choice}", list(rows), device=device_name(choose_device("auto", deterministic=False)))


if __name__ == "__main__":
    main()
