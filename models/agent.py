"""A trained agent, as `reverie.load` returns it."""

import gymnasium
import numpy as np

from reverie.environments.wrapped import as_stack, make_env
from reverie.experiment.dqn_settings import SIDE, STACK, DQNSettings
from reverie.models.q_network import QNetwork, epsilon_greedy
from reverie.models.weights import Weights


class DQNAgent:
    def __init__(self, settings: DQNSettings, weights: Weights, seed: int = 0) -> None:
        self.settings = settings
        self.network = QNetwork.from_weights(settings.network, weights)
        self.epsilon = settings.validation.epsilon
        self._rng = np.random.default_rng(seed)

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """The game under the run's protocol, with raw rewards and whole games."""
        return make_env(self.settings.game, self.settings.environment, render_mode)

    def reset(self) -> None:
        """Call at the start of a game. This agent remembers nothing beyond the stack that it is shown."""

    def q_values(self, observation: np.ndarray) -> np.ndarray:
        """[actions], for one observation of `make_env`."""
        seen, size = np.array(observation), self.settings.network.vector_size
        if seen.shape != (size,) if size else (seen.shape, seen.dtype) != ((STACK, SIDE, SIDE), np.uint8):
            wanted = f"a vector of {size} numbers" if size else f"a uint8 stack of shape {(STACK, SIDE, SIDE)}"
            raise ValueError(f"expected {wanted}, as agent.make_env() gives, not {seen.dtype} of shape {seen.shape}")
        return self.network.predict(as_stack(seen)[None])[0]

    def act(self, observation: np.ndarray) -> int:
        return int(epsilon_greedy(self.q_values(observation)[None], self.epsilon, self._rng)[0])
