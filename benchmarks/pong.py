"""Wall time of `reverie train dqn pong --until-score 18`, and the agent's score in Gymnasium's own wrappers."""

import argparse
import itertools
import statistics
import time

import gymnasium
import psutil
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from harness import metrics, report
from live_run import live_run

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


def kill_in_turn(live, seconds):
    """Until the run ends. Returns the roles that it killed."""
    killed = []
    for role in itertools.cycle(("actor", "shard", "learner", "evaluator")):
        try:
            live.driver.wait(seconds)
            return killed
        except psutil.TimeoutExpired:
            for process in live.processes()[role][:1]:
                process.kill()
                killed.append(role)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--kill-every", type=float, metavar="SECONDS", help="send SIGKILL to each role in turn")
    parser.add_argument("--runs", metavar="FOLDER", help="keep the runs there")
    options, rows, details = parser.parse_args(), [], {}
    for seed in options.seeds:
        folder, began = options.runs and f"{options.runs}/pong-{seed}", time.perf_counter()
        with live_run("dqn", "pong", "--until-score=18", "--seed", seed, folder=folder) as live:
            killed = kill_in_turn(live, options.kill_every)
            seconds, run = time.perf_counter() - began, live.run
            if live.driver.returncode:
                raise RuntimeError(f"seed {seed} ended with exit status {live.driver.returncode}")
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
            | ({"kills": len(killed), "restarts": status.restarts} if killed else {})
        )
        print(rows[-1], flush=True)
        details[f"seed {seed}"] = {"fresh scores": scores, "steps, seconds, training score": curve}
    report("pong_with_kills" if options.kill_every else "pong", rows, **details)
    print(f"\nMedian: {statistics.median(row['seconds'] for row in rows)} s")


if __name__ == "__main__":
    main()
