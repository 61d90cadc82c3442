"""Wall time of `reverie train dqn pong --until-score 18`, and the agent's score in Gymnasium's own wrappers."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from harness import metrics, report

import reverie

GAMES = 30


def fresh_scores(run):
    """Game i has seed i. Training and validation draw their seeds from above 2^30."""
    torch.set_num_threads(1)
    agent = reverie.load(run)
    env = FrameStackObservation(AtariPreprocessing(gymnasium.make("ale_py:PongNoFrameskip-v4")), 4)
    scores = []
    for seed in range(GAMES):
        (observation, _), score, over = env.reset(seed=seed), 0.0, False
        agent.reset()
        while not over:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            score, over = score + reward, terminated or truncated
        scores.append(score)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    rows, details = [], {}
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as folder:
            command = ["train", "dqn", "pong", "--until-score", "18", "--seed", str(seed), "--run", folder]
            began = time.perf_counter()
            subprocess.run([sys.executable, "-m", "reverie", *command], check=True)
            seconds = time.perf_counter() - began
            run = reverie.Run.open(Path(folder))
            status, scores = run.status(), fresh_scores(run)
            curve = [[line["steps"], round(line["seconds"]), line["recent_score"]] for line in metrics(run, "train")]
        rows.append(
            {
                "seed": seed,
                "seconds": round(seconds),
                "steps": status.steps,
                "validation": status.best_score,
                f"{GAMES} fresh games": round(statistics.fmean(scores), 2),
            }
        )
        print(rows[-1], flush=True)
        details[f"seed {seed}"] = {"fresh scores": scores, "steps, seconds, training score": curve}
    report("pong", rows, **details)
    print(f"\nMedian: {statistics.median(row['seconds'] for row in rows)} s")


if __name__ == "__main__":
    main()
