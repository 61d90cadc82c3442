"""reverie/CarRacing-v3 beside Gymnasium's, on the same seeds and actions.

A run's agent drives from Gymnasium's frames, so that the episodes go round the track. It then drives the same tracks
from our frames. Every fifth episode has random actions instead, which leave the road, and random colours.
"""

import argparse
import json

import gymnasium
import joblib
import numpy as np
from harness import report

import reverie
from reverie.experiment import machine

PARTS = {"frame": np.s_[:], "car": np.s_[66:78, 45:51], "gauges": np.s_[84:]}


def episode(run, seed):
    is_random, rng = seed % 5 == 4, np.random.default_rng(seed)
    ours, theirs = (gymnasium.make(f"{space}CarRacing-v3", domain_randomize=is_random) for space in ("reverie/", ""))
    agent, frames = reverie.load(run), [env.reset(seed=seed)[0] for env in (ours, theirs)]
    errors, scores, over = [], [0.0, 0.0], False
    while not over:
        difference = abs(frames[0].astype(np.int16) - frames[1])
        errors.append([difference[part].mean() for part in PARTS.values()])
        action = np.float32(rng.random(3) * [2, 1, 0.2] - [1, 0, 0]) if is_random else agent.act(frames[1])
        steps = [env.step(action) for env in (ours, theirs)]
        if steps[0][1:] != steps[1][1:]:
            raise AssertionError(f"seed {seed}: the rewards or the endings differ at step {len(errors)}")
        frames, over = [step[0] for step in steps], any(steps[0][2:4])
        scores[0] += steps[0][1]
    agent.reset()
    frame, over = ours.reset(seed=seed)[0], is_random
    while not over:
        frame, reward, terminated, truncated, _ = ours.step(agent.act(frame))
        scores[1], over = scores[1] + reward, terminated or truncated
    return np.array(errors), None if is_random else scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a trained world-model run")
    parser.add_argument("--episodes", type=int, default=50)
    options = parser.parse_args()
    results = joblib.Parallel(machine.cores())(joblib.delayed(episode)(options.run, i) for i in range(options.episodes))
    errors = np.concatenate([errors for errors, _ in results])
    rows = [
        {"part": part, "mean error of 255": round(column.mean(), 2), "worst frame": round(column.max(), 2)}
        for part, column in zip(PARTS, errors.T, strict=True)
    ]
    scores = np.array([scores for _, scores in results if scores])
    gaps = scores[:, 1] - scores[:, 0]
    agent = {
        "tracks": len(scores),
        "Gymnasium": round(scores[:, 0].mean(), 1),
        "Reverie": round(scores[:, 1].mean(), 1),
        "standard error of the difference": round(gaps.std(ddof=1) / len(gaps) ** 0.5, 1),
    }
    report("car_fidelity", rows, episodes=options.episodes, steps=len(errors), agent=agent)
    print(
        f"\nRewards and endings were identical over {len(errors):,} steps.\nThe agent's mean score: {json.dumps(agent)}"
    )


if __name__ == "__main__":
    main()
