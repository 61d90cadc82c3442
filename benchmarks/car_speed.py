"""Steps per second on one core: of one CarRacing environment, and of scoring a generation.

A run's agent supplies the actions, so that every environment draws the road and not empty grass. Resets are timed too.
"""

import argparse
import os
import statistics
import time

import gymnasium
import numpy as np
from harness import in_fresh_process, report

import reverie

TRACKS = (0, 1)
CANDIDATES = 16
GENERATION_STEPS = 300  # per episode


def _on_one_core():
    import torch

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)


def _actions(agent, env, seed):
    (frame, _), over = env.reset(seed=seed), False
    agent.reset()
    while not over:
        yield (action := agent.act(frame))
        frame, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated


def _rate(play, seconds=5):
    """`play` returns the steps that it took."""
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        steps += play()
    return steps / (time.perf_counter() - began)


def environment(name, run):
    _on_one_core()
    agent, ours = reverie.load(run), gymnasium.make("reverie/CarRacing-v3")
    laps = {seed: list(_actions(agent, ours, seed)) for seed in TRACKS}
    if name == "EnvPool":
        import envpool

        # It lays out other tracks, so these actions leave its road; grass is the least work to draw.
        env = envpool.make_gymnasium("CarRacing-v3", num_envs=1, num_threads=1)
        laps = {seed: [action[None] for action in actions] for seed, actions in laps.items()}
    else:
        env = ours if name == "Reverie" else gymnasium.make("CarRacing-v3")

    def play():
        for seed, actions in laps.items():
            env.reset() if name == "EnvPool" else env.reset(seed=seed)
            for action in actions:
                env.step(action)
        return sum(map(len, laps.values()))

    return _rate(play)


def generation(name, run):
    """No car is stopped early, so both take the same steps. Both ask the networks only once per action repeat."""
    from reverie.evolution.fleet import Fleet
    from reverie.experiment import presets

    _on_one_core()
    agent = reverie.load(run)
    noise = np.random.default_rng(0).normal(0, 0.01, (CANDIDATES, agent.parameters.size))
    population = agent.parameters + noise
    if name == "Reverie":
        fleet = Fleet(presets.changed(agent.settings, {"environment.max_steps": GENERATION_STEPS}))
        fleet.score(agent.model, population[:1], np.zeros(1, int), None)  # loads the compiled renderer
        return _rate(lambda: fleet.score(agent.model, population, np.zeros(CANDIDATES, int), None).steps)
    env = gymnasium.make("CarRacing-v3", max_episode_steps=GENERATION_STEPS)
    return _rate(lambda: sum(len(list(_actions(agent, env, 0))) for agent.parameters in population))


CONTENDERS = [
    (environment, "Reverie"),
    (environment, "EnvPool"),
    (environment, "Gymnasium"),
    (generation, "Reverie"),
    (generation, "a plain loop over Gymnasium"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a trained world-model run")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [[in_fresh_process(*contender, options.run) for contender in CONTENDERS] for _ in range(options.rounds)]
    rows, ours = [], {}
    for (work, name), rates in zip(CONTENDERS, zip(*rounds, strict=True), strict=True):
        rate = statistics.median(rates)
        rows.append(
            {
                "work": work.__name__,
                "by": name,
                "steps/s": round(rate),
                "each round": ", ".join(f"{rate:.0f}" for rate in rates),
                "Reverie's ratio": round(ours.setdefault(work, rate) / rate, 1),
            }
        )
    report("car_speed", rows)


if __name__ == "__main__":
    main()
