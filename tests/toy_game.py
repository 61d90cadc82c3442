"""A small game in the emulator's place. Ray's workers call `install` as they start."""

import gymnasium
import numpy as np

ROUNDS, ROUND_STEPS = 5, 4


class Cues:
    """Each round shows one of three cues. Naming it lights a lamp, and a lit lamp pays three steps later.

    Random play scores 5/3 of 5. With one-step returns, only bootstrapping links the reward to the action.
    """

    single_action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, rom, count, **_):
        self._time, self._lit = np.zeros(count, int), np.zeros(count, bool)

    def _show(self):
        frames = np.zeros((len(self._time), 1, 84, 84), np.uint8)
        self._cue = self._rng.integers(3, size=len(frames))
        for frame, phase, cue, lit in zip(frames, self._time % ROUND_STEPS, self._cue, self._lit, strict=True):
            column = lit if phase else cue
            frame[0, 20 * phase : 20 * phase + 20, 28 * column : 28 * column + 28] = 200
        return frames, {"lives": np.zeros(len(frames))}

    def reset(self, seed):
        self._rng = np.random.default_rng(seed)
        return self._show()

    def send(self, actions):
        self._lit = np.where(self._time % ROUND_STEPS == 0, actions == self._cue, self._lit)

    def recv(self):
        reward = self._lit & (self._time % ROUND_STEPS == ROUND_STEPS - 1)
        self._time = (self._time + 1) % (ROUNDS * ROUND_STEPS + 1)
        frames, info = self._show()
        return frames, reward.astype(float), self._time == ROUNDS * ROUND_STEPS, np.zeros(len(frames), bool), info


def install():
    from reverie.environments import emulators

    emulators.AtariVectorEnv = Cues
