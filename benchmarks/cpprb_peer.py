"""cpprb's side of replay_speed.py. It is a program of its own, because cpprb 11 does not build for Python 3.14.

It stores the transitions of an .npz file. Then, for each line of input, it draws batches and prints how many samples.
"""

import sys

import numpy as np
from cpprb import PrioritizedReplayBuffer

BATCHES = 100  # so that the pipe's time is a thousandth of the work's


def main():
    given, rng = dict(np.load(sys.argv[1])), np.random.default_rng(0)
    capacity, stack, batch = given["sizes"].tolist()
    alpha, beta = given["exponents"].tolist()
    stacks = np.lib.stride_tricks.sliding_window_view(given["frames"], stack, axis=1)
    columns = {"obs": {"shape": stacks.shape[2:], "dtype": np.ubyte}, "act": {"dtype": np.ubyte}, "rew": {}, "done": {}}
    # Each frame is stored once, as cpprb's guide for Atari has it. Its next states are then one step ahead.
    buffer = PrioritizedReplayBuffer(capacity, columns, alpha=alpha, next_of="obs", stack_compress="obs")
    for emulator, states in enumerate(stacks):
        steps = {name: given[name][emulator, stack - 1 : -1] for name in ("act", "rew", "done")}
        buffer.add(obs=states[:-1], next_obs=states[1:], **steps)
    for _ in sys.stdin:
        for _ in range(BATCHES):
            buffer.update_priorities(buffer.sample(batch, beta)["indexes"], rng.random(batch))
        print(BATCHES * batch, flush=True)


if __name__ == "__main__":
    main()
