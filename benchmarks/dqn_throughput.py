"""Steps per second on the same work: Pong, the 2015 network, one update of 32 per 4 steps, epsilon 0.1, every core.

Each contender runs in a fresh process and is timed after its warm-up. Rounds alternate the contenders, so that a
machine whose speed drifts treats them alike.
"""

import argparse
import functools
import statistics
import tempfile
import time

import gymnasium
from harness import in_fresh_process, metrics, report

import reverie
from reverie.experiment import machine

WARMUP_STEPS = 1_000
CAPACITY = 50_000
EPSILON = 0.1
STEPS_PER_UPDATE = 4
GAME = "ale_py:PongNoFrameskip-v4"


def ours(seconds, precision, **changes):
    changes |= {
        "replay": {"warmup": WARMUP_STEPS, "capacity": CAPACITY},
        "exploration": {"epsilon": EPSILON, "decay_steps": 1},
        "learner.precision": precision,
        "learner.device": "cpu",
        "validation.games": 0,
    }
    with tempfile.TemporaryDirectory() as folder:
        options = {"preset": "nature2015", "set": changes, "minutes": (seconds + 35) / 60, "quiet": True}
        run = reverie.train("dqn", "pong", run=folder, **options)
        first, *_, last = (line for line in metrics(run, "train") if line["updates"])
        return [last[key] - first[key] for key in ("steps", "updates", "seconds")]


def _timed(advance, seconds):
    """`advance` trains a little, and returns the totals of steps and updates."""
    while (first := advance())[1] < 20:
        pass
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        last = advance()
    return last[0] - first[0], last[1] - first[1], time.perf_counter() - began


def stable_baselines3(seconds):
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(machine.cores())
    model = DQN(
        "CnnPolicy",
        VecFrameStack(make_atari_env(GAME, seed=0), 4),
        buffer_size=CAPACITY,
        learning_starts=WARMUP_STEPS,
        batch_size=32,
        train_freq=STEPS_PER_UPDATE,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        device="cpu",
    )

    def advance():
        model.learn(400, reset_num_timesteps=False)
        return model.num_timesteps, model._n_updates

    return _timed(advance, seconds)


def rllib(seconds):
    """Sampling and learning share one process, which is RLlib's fastest layout on a few cores."""
    from reverie.cluster import runtime

    with runtime.connect(None):
        import torch
        from ray import tune
        from ray.rllib.algorithms.dqn import DQNConfig
        from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
        from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack

        tune.register_env("pong", lambda _: wrap_atari_for_new_api_stack(gymnasium.make(GAME), dim=84, framestack=4))
        convs = [[32, 8, 4, "valid"], [64, 4, 2, "valid"], [64, 3, 1, "valid"]]
        algorithm = (
            DQNConfig()
            .environment("pong", clip_rewards=True)
            .env_runners(num_env_runners=0, rollout_fragment_length=STEPS_PER_UPDATE)
            .training(
                train_batch_size_per_learner=32,
                replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": CAPACITY},
                num_steps_sampled_before_learning_starts=WARMUP_STEPS,
                target_network_update_freq=10_000,
                epsilon=EPSILON,
                double_q=False,
                dueling=False,
            )
            .rl_module(model_config=DefaultModelConfig(conv_filters=convs, head_fcnet_hiddens=[512]))
            .reporting(min_sample_timesteps_per_iteration=200)
            .build_algo()
        )
        torch.set_num_threads(machine.cores())

        def advance():
            result = algorithm.train()
            samples = result.get("learners", {}).get("default_policy", {}).get("num_module_steps_trained_lifetime", 0)
            return result["num_env_steps_sampled_lifetime"], samples / 32

        return _timed(advance, seconds)


CONTENDERS = {
    "Reverie, default": functools.partial(ours, precision="auto"),
    "Reverie, float32": functools.partial(ours, precision="float32"),
    "Stable-Baselines3": stable_baselines3,
    "RLlib": rllib,
}


def steps_per_second(name, seconds):
    steps, updates, seconds = in_fresh_process(CONTENDERS[name], seconds)
    if abs(steps / updates / STEPS_PER_UPDATE - 1) > 0.1:
        raise RuntimeError(f"{name} did other work: {updates} updates in {steps} steps")
    print(f"{name}: {updates * STEPS_PER_UPDATE / seconds:.1f} steps/s", flush=True)
    return updates * STEPS_PER_UPDATE / seconds  # steps arrive in chunks, so updates are the finer clock


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="timed per contender and round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [{name: steps_per_second(name, options.seconds) for name in CONTENDERS} for _ in range(options.rounds)]
    medians = {name: statistics.median(rates[name] for rates in rounds) for name in CONTENDERS}
    rows = [
        {
            "trainer": name,
            "steps/s": round(rate),
            "each round": ", ".join(f"{rates[name]:.0f}" for rates in rounds),
            "x Stable-Baselines3": round(rate / medians["Stable-Baselines3"], 2),
            "x RLlib": round(rate / medians["RLlib"], 2),
        }
        for name, rate in medians.items()
    ]
    report("dqn_throughput", rows)


if __name__ == "__main__":
    main()
