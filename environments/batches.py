"""A batch of games for DQN: Atari emulators, or environments of the user's own behind the same interface."""

import numpy as np

from reverie.environments.emulators import Emulators, Outcome
from reverie.experiment.dqn_settings import Protocol
from reverie.experiment.seeds import training_seeds


class OwnGames:
    def __init__(self, game: str, protocol: Protocol, seeds: np.ndarray) -> None:
        from reverie.environments.wrapped import as_stack, make_env  # an Atari actor has no use for OpenCV

        self._as_stack, self._envs = as_stack, [make_env(game, protocol) for _ in seeds]
        self.action_count = int(self._envs[0].action_space.n)  # type: ignore[attr-defined]
        firsts = (env.reset(seed=seed)[0] for env, seed in zip(self._envs, seeds.tolist(), strict=True))
        self.stacks = np.array([as_stack(observation) for observation in firsts])
        self.first, self.last = np.ones(len(seeds), bool), np.zeros(len(seeds), bool)

    def send(self, actions: np.ndarray) -> None:
        self._actions = actions

    def receive(self) -> Outcome:
        rows = [
            (env.reset()[0], 0.0, False, False) if was_last else env.step(action)[:4]
            for env, action, was_last in zip(self._envs, self._actions.tolist(), self.last, strict=True)
        ]
        observations, reward, game_over, timed_out = zip(*rows, strict=True)
        self.stacks = np.array([self._as_stack(observation) for observation in observations])
        self.first, self.last = self.last, np.logical_or(game_over, timed_out)
        return Outcome(np.array(reward, float), np.array(game_over, bool), np.zeros(len(rows), bool))

    def step(self, actions: np.ndarray) -> Outcome:
        self.send(actions)
        return self.receive()


def games(game: str, protocol: Protocol, seeds: np.ndarray) -> Emulators | OwnGames:
    return (OwnGames if protocol.screen == "own" else Emulators)(game, protocol, seeds)


def random_states(game: str, protocol: Protocol, rng: np.random.Generator, count: int) -> tuple[np.ndarray, int]:
    """Every eighth state of random play, as [count, STACK, height, width], and the number of actions."""
    one = games(game, protocol, training_seeds(rng, 1))
    states = np.empty((count, *one.stacks.shape[1:]), np.uint8)
    for state, actions in zip(states, rng.integers(one.action_count, size=(count, 8, 1)), strict=True):
        for action in actions:
            one.step(action)
        state[:] = one.stacks[0]
    return states, one.action_count
