"""Drives many cars together in the real game. When a car's episode ends, the next episode takes its seat."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reverie.environments.views import make_fast, picture, to_game
from reverie.experiment.scores import Scores
from reverie.experiment.world_settings import Track, WorldSettings
from reverie.models.drivers import Drivers, WorldModel

SEATS = 16  # more make V no faster, and leave the processor's cache


class Decision(NamedTuple):
    episode: int
    picture: np.ndarray
    first_layer: np.ndarray
    action: np.ndarray
    reward: float  # over the steps that the action was held for
    steps: int
    game_over: bool  # by the game's rules; a time limit or a stall is not that
    forfeit: float  # what a stalled car would go on to lose


@dataclass
class _Car:
    env: Any
    episode: int
    frame: np.ndarray
    steps: int = 0
    last_rewarded: int = 0
    done: bool = False

    def hold(self, action: Any, track: Track, stall_steps: int | None) -> tuple[float, int, bool, float]:
        """The end of a Decision."""
        before, total = self.steps, 0.0
        for left in range(min(track.action_repeat, track.max_steps - before), 0, -1):
            self.env.draws = left == 1
            self.frame, reward, game_over, cut_off, _ = self.env.step(action)
            self.steps, total = self.steps + 1, total + float(reward)
            if reward > 0:
                self.last_rewarded = self.steps
            if game_over or cut_off:
                break
        stalled = not game_over and stall_steps is not None and self.steps - self.last_rewarded >= stall_steps
        self.done = game_over or cut_off or stalled or self.steps == track.max_steps
        return total, self.steps - before, game_over, stalled * reward * (track.max_steps - self.steps)


class Fleet:
    def __init__(self, settings: WorldSettings) -> None:
        self._track = settings.environment
        self._envs = [make_fast(settings) for _ in range(SEATS)]

    def drive(
        self, model: WorldModel, parameters: np.ndarray, seeds: np.ndarray, stall_steps: int | None, noise: float = 0
    ) -> Iterator[Decision]:
        """Episode i has controller parameters[i] on the track of seeds[i]."""
        drivers, waiting = Drivers(model, SEATS, noise), deque(enumerate(seeds.tolist()))
        cars: dict[int, _Car] = {}
        while cars or waiting:
            for seat, env in enumerate(self._envs):
                if waiting and seat not in cars:
                    episode, seed = waiting.popleft()
                    env.draws = True
                    cars[seat] = _Car(env, episode, env.reset(seed=seed)[0])
                    drivers.begin(seat, parameters[episode], seed)
            pictures = np.array([picture(car.frame, model.settings) for car in cars.values()])
            actions, first_layers = drivers.act(list(cars), pictures)
            for car, seen, first_layer, action in zip(cars.values(), pictures, first_layers, actions, strict=True):
                held = car.hold(to_game(action, model.settings.spaces), self._track, stall_steps)
                yield Decision(car.episode, seen, first_layer, action, *held)
            cars = {seat: car for seat, car in cars.items() if not car.done}

    def score(self, model: WorldModel, parameters: np.ndarray, seeds: np.ndarray, stall_steps: int | None) -> Scores:
        scores, steps = [0.0] * len(seeds), 0
        for decision in self.drive(model, parameters, seeds, stall_steps):
            scores[decision.episode] += decision.reward + decision.forfeit
            steps += decision.steps
        return Scores(scores, steps, model.settings.evaluation_protocol)
