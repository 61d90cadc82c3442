"""Plays whole games for their raw score: exactly one game per seed, so that short games count no more than long."""

from collections import deque

import numpy as np

from reverie.environments import batches
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.scores import Scores
from reverie.models.q_network import QNetwork, epsilon_greedy
from reverie.models.weights import Weights

GAMES_AT_ONCE = 32


class _Game:
    """Has an emulator to itself, which runs on its own thread and is dropped when the game ends."""

    def __init__(self, settings: DQNSettings, number: int, seed: int) -> None:
        self.number = number
        self.emulator = batches.games(settings.game, settings.environment, np.array([seed]))
        self.rng = np.random.default_rng(seed)


def play(settings: DQNSettings, weights: Weights, seeds: np.ndarray) -> Scores:
    network = QNetwork.from_weights(settings.network, weights)
    scores, steps = [0.0] * len(seeds), 0
    waiting = deque(enumerate(seeds.tolist()))
    games: list[_Game] = []
    while games or waiting:
        while waiting and len(games) < GAMES_AT_ONCE:
            games.append(_Game(settings, *waiting.popleft()))
        q = network.predict(np.concatenate([game.emulator.stacks for game in games]))
        for game, values in zip(games, q, strict=True):
            game.emulator.send(epsilon_greedy(values[None], settings.validation.epsilon, game.rng))
        for game in games:
            scores[game.number] += float(game.emulator.receive().reward[0])
        steps += len(games)
        games = [game for game in games if not game.emulator.last[0]]
    return Scores(scores, steps, settings.evaluation_protocol)
