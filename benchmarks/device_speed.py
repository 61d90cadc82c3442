"""DQN's updates, V's and M's training and dreams on a GPU, or else on the CPU. It needs no Ray and no emulator.

Each stands beside plain eager PyTorch on the same device, and its result is checked against float32 on the CPU.
"""

import argparse
import functools

import numpy as np
import plain_torch
import torch
from harness import medians, report

from reverie.evolution.dreams import Dreams
from reverie.experiment import presets
from reverie.experiment.dqn_settings import STACK
from reverie.experiment.scores import Aim
from reverie.learner.device import choose_device, device_name
from reverie.learner.dqn import DQN
from reverie.learner.memory import MemoryLearner
from reverie.learner.paths import Eager, choose_path, example_batch
from reverie.learner.vision import VisionLearner
from reverie.models.cuda_graphs import PLAIN_CALLS
from reverie.models.drivers import WorldModel
from reverie.models.q_network import QNetwork

CPU, ACTIONS = torch.device("cpu"), 6
MOST_DIFFERENCE = 0.05  # bfloat16 keeps 8 bits


def seeded(make, *arguments):
    torch.manual_seed(0)
    return make(*arguments)


# Each case returns: how many things a call does, our call, the plain call, our result, and the CPU's result.


def dqn(settings, device):
    shape = 64, STACK, *settings.network.frame_shape
    frames = np.random.default_rng(0).integers(32, size=shape, dtype=np.uint8)
    example = example_batch(frames, settings.learner.batch_size, ACTIONS)
    ours, reference = (DQN(seeded(QNetwork, settings.network, ACTIONS).to(d), settings.learner) for d in (device, CPU))
    for network in (reference.online, reference.target):
        network.skips_zeros = False
    path, message = choose_path(ours, example)
    if message:
        raise RuntimeError(message)
    # The second update's errors depend on the first one's step.
    results = [[way.update(way.stage(example)).errors for _ in range(2)][1] for way in (path, Eager(reference))]
    plain = plain_torch.dqn_update(settings, example, ACTIONS, device)
    return len(example.action), lambda: path.update(path.stage(example)), plain, *results


def _training(settings, device, kind, rate, batch):
    def steps(learner, count):
        return learner.trainer.train([batch] * count, 60, lambda _: 1)[1]

    ours, plain, reference = (seeded(kind, settings, d) for d in (device, device, CPU))
    results = [[steps(learner, 1) for _ in range(PLAIN_CALLS + 2)] for learner in (ours, reference)]
    plain_step = plain_torch.training_step(plain.network, lambda: plain.loss(*(x.to(device) for x in batch)), rate)
    return lambda: steps(ours, 10), lambda: [plain_step() for _ in range(10)], *results


def vision(settings, device):
    v, side = settings.vision, settings.picture.side
    batch = torch.randint(256, (v.batch_size, side, side, 3), dtype=torch.uint8), torch.randn(v.batch_size, v.latents)
    return 10 * v.batch_size, *_training(settings, device, VisionLearner, v.learning_rate, batch)


def memory(settings, device):
    m = settings.memory
    shape = m.batch_size, m.sequence_steps
    mean, log_variance, noise = torch.randn(3, *shape, settings.vision.latents)
    batch = torch.tensor(1.0), mean, log_variance, noise, torch.randn(*shape, 3), torch.ones(shape, dtype=torch.bool)
    batch += (torch.rand(*shape, 2),) * m.world
    return 10 * m.batch_size * m.sequence_steps, *_training(settings, device, MemoryLearner, m.learning_rate, batch)


def dreams(settings, device):
    model, rng, count = WorldModel(settings), np.random.default_rng(0), settings.evolution.population
    sizes = settings.vision.latents, settings.memory.units, settings.memory.units
    starts = {name: rng.standard_normal((256, size), np.float32) / 2 for name, size in zip("zhc", sizes, strict=True)}
    episodes = rng.normal(0, 0.1, (count, settings.parameter_count)), np.zeros(count, int), Aim()
    ours, reference = (Dreams(model, starts, d) for d in (device, CPU))
    plain_memory, first_states = WorldModel(settings).memory.to(device), ours.track(0)[0]
    for _ in range(PLAIN_CALLS * (device != CPU)):  # so that the result which is checked is the graph's
        ours.score(*episodes)
    return (
        count * settings.dream.rollouts * settings.dream.decisions,
        lambda: ours.score(*episodes),
        lambda: plain_torch.dream(model, plain_memory, episodes[0], first_states),
        *(one.score(*episodes).scores for one in (ours, reference)),
    )


CASES = {
    "dqn-default": (dqn, "dqn", "default", "samples"),
    "dqn-nature2015": (dqn, "dqn", "nature2015", "samples"),
    "dqn-apex": (dqn, "dqn", "apex", "samples"),
    "v-default": (vision, "world-model", "default", "pictures"),
    "v-paper": (vision, "world-model", "paper", "pictures"),
    "m-iterative": (memory, "world-model", "iterative", "decisions"),
    "dreams-iterative": (dreams, "world-model", "iterative", "decisions"),
}


def measure(name, device, seconds, rounds=5):
    case, algorithm, preset, unit = CASES[name]
    settings = presets.build(presets.kind_of(algorithm), presets.preset_layer(algorithm, preset) | {"game": ""})
    count, *calls, got, expected = case(settings, device)
    got, expected = (torch.as_tensor(result).cpu() for result in (got, expected))
    if not (difference := float((got - expected).norm() / expected.norm())) <= MOST_DIFFERENCE:
        raise RuntimeError(f"{name} differs from the CPU's float32 by {difference:.1%}")

    def finished(call, repeats=20 if device != CPU and algorithm == "dqn" else 1):
        for _ in range(repeats):
            call()
        torch.get_device_module(device).synchronize()
        return repeats * count

    ours, plain = medians([functools.partial(finished, call) for call in calls], seconds, rounds)
    rates = {"per second": ours, "plain PyTorch": plain, "ratio": round(ours / plain, 2)}
    return {"work": name, "unit": unit} | rates | {"difference from the CPU": f"{difference:.1e}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    device = choose_device(options.device, deterministic=False)
    rows = [measure(name, device, options.seconds) for name in options.only]
    report(f"device_speed_{device.type}", rows, device=device_name(device))


if __name__ == "__main__":
    main()
