"""A batch of Atari emulators, stepped in ale-py's C++ and showing what Gymnasium's wrappers would show."""

from typing import NamedTuple

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode

from reverie.environments.games import find_game
from reverie.experiment.dqn_settings import SIDE, STACK, Protocol

HEIGHT = {"max": SIDE, "crop": 110}  # what each kind of screen is resized to
ROWS = {"max": slice(0, SIDE), "crop": slice(18, 18 + SIDE)}  # and the rows of that which are kept


class Outcome(NamedTuple):
    reward: np.ndarray  # [emulators] raw
    game_over: np.ndarray  # [emulators] by the game's rules; a time limit is not that
    life_lost: np.ndarray  # [emulators]


class Emulators:
    """A game's last frame is shown like any other, with `last` set. The action taken there only starts a new game."""

    def __init__(self, game: str, protocol: Protocol, seeds: np.ndarray, threads: int = 1) -> None:
        self._env = AtariVectorEnv(
            find_game(game).rom,
            len(seeds),
            num_threads=threads,
            max_num_frames_per_episode=protocol.max_frames,
            repeat_action_probability=protocol.sticky,
            full_action_space=False,
            autoreset_mode=AutoresetMode.NEXT_STEP,
            img_height=HEIGHT[protocol.screen],
            img_width=SIDE,
            grayscale=True,
            stack_num=1,
            frameskip=protocol.frame_skip,
            maxpool=protocol.screen == "max" and protocol.frame_skip > 1,
            noop_max=protocol.noop_max,
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self._rows = ROWS[protocol.screen]
        self.action_count = int(self._env.single_action_space.n)  # type: ignore[attr-defined]
        frames: np.ndarray
        frames, self.info = self._env.reset(seed=np.asarray(seeds))
        self.stacks = np.repeat(frames[:, :, self._rows], STACK, axis=1)  # [emulators, STACK, 84, 84]
        self.first = np.ones(len(seeds), bool)
        self.last = np.zeros(len(seeds), bool)

    def send(self, actions: np.ndarray) -> None:
        """Starts a step on the emulators' own threads."""
        self._env.send(actions)

    def receive(self) -> Outcome:
        lives = self.info["lives"]
        frames, reward, game_over, timed_out, self.info = self._env.recv()
        self.first, self.last = self.last, game_over | timed_out
        self.stacks = np.concatenate([self.stacks[:, 1:], frames[:, :, self._rows]], axis=1)
        if self.first.any():
            self.stacks[self.first] = self.stacks[self.first, -1:]
        return Outcome(reward, game_over, (self.info["lives"] < lives) & ~self.first)

    def step(self, actions: np.ndarray) -> Outcome:
        self.send(actions)
        return self.receive()
