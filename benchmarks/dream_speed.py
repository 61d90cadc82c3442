"""A worker's dream steps per second beside M's bare forward rate, and a pool of two workers beside one."""

import argparse

import numpy as np
import torch
from harness import medians, rate, report

import reverie
from reverie.cluster import runtime
from reverie.evolution.dreams import Dreams
from reverie.evolution.search import Search
from reverie.experiment import checkpoints, presets
from reverie.experiment.scores import Aim
from reverie.learner.world import WorldLearner
from reverie.models.drivers import WorldModel


def one_worker(settings, weights, candidates, seconds):
    model = WorldModel(settings, weights)
    dreams, batch = Dreams(model, weights["starts"], torch.device("cpu")), candidates * settings.dream.rollouts
    parameters = weights["controller"] + np.random.default_rng(0).normal(
        0, 0.05, (candidates, settings.parameter_count)
    )
    z, h, c = (torch.tensor(weights["starts"][name][:batch]) for name in "zhc")
    action = torch.rand(batch, 3)

    @torch.inference_mode()
    def forward():
        next_h, _ = model.memory.step(z, action, (h, c))
        model.memory.predict(next_h, z), model.memory.outcome(next_h)
        return batch

    dreamed, bare = medians(
        [lambda: dreams.score(parameters, np.zeros(candidates, int), Aim()).steps, forward], seconds
    )
    return {"work": f"a batch of {batch:,} dreams", "steps/s": dreamed, "beside": "M alone", "its steps/s": bare}


def pools(settings, weights, seconds):
    from reverie.cluster.crew import Crew
    from reverie.cluster.pool import Pool

    def generations(workers):
        crew, rng = Crew(lambda *_: None, 60), np.random.default_rng(0)
        pool = Pool(crew, presets.changed(settings, {"evolution.workers": workers}), lambda *_: None, print)
        pool.set_model(weights)
        search = Search(settings.evolution, weights["controller"])

        def work():
            heats = []

            def fitness(*episodes):
                heats.append(pool.dream(*episodes, Aim()))
                return np.array(heats[-1].scores)

            search.generation(fitness, rng)
            return sum(heat.steps for heat in heats)

        rate(work, 10)  # until each worker has loaded
        return work

    two, one = medians([generations(2), generations(1)], seconds)
    return {"work": "whole generations on two workers", "steps/s": two, "beside": "one worker", "its steps/s": one}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a finished run of the dream or iterative preset")
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    run = reverie.Run.open(options.run)
    settings, state, learner = presets.read(run.config_path), checkpoints.load(run.latest_path), WorldLearner()
    learner.start(settings, 1, state["learner"])
    latents = [checkpoints.load(run.latents_path(name)) for name in state["newest_shards"]]
    weights = state["weights"] | {"starts": learner.starts(latents, np.random.default_rng(0))}
    population = settings.evolution.population
    rows = [
        one_worker(settings, weights, count, options.seconds)
        for count in (population // 4, population // 2, population)
    ]
    with runtime.connect(None):
        rows.append(pools(settings, weights, options.seconds))
    report("dream_speed", [row | {"ratio": round(row["steps/s"] / row["its steps/s"], 2)} for row in rows])


if __name__ == "__main__":
    main()
