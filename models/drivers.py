"""V, M and C put together: for many cars at once, and as the agent that `reverie.load` returns."""

from typing import Any

import gymnasium
import numpy as np
import torch

from reverie.environments import views
from reverie.experiment.world_settings import WorldSettings
from reverie.models import controller
from reverie.models.memory import Memory
from reverie.models.vision import Vision, draw_z
from reverie.models.weights import copy_arrays

NOISE_STEPS = 12  # the exploring noise forgets itself over about this many steps


class WorldModel:
    """All of an agent but C's parameters: what the candidates of a generation share."""

    def __init__(self, settings: WorldSettings, weights: dict[str, Any] | None = None, seed: int = 0) -> None:
        """Without `weights`, the networks are random."""
        self.settings = settings
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.vision = Vision(settings).requires_grad_(False)
            self.memory = Memory(settings).requires_grad_(False) if settings.controller.memory else None
        self.basis = controller.Basis(**weights["basis"]) if weights else controller.plain_basis(settings)
        if weights:
            copy_arrays(weights["vision"], self.vision.state_dict())
            if self.memory:
                copy_arrays(weights["memory"], self.memory.state_dict())


class Drivers:
    """Seats for cars that are driven together, with one pass of V and M for all of them."""

    def __init__(self, model: WorldModel, seats: int, noise: float = 0) -> None:
        self._model, self._settings, self._noise = model, model.settings, noise
        self._parameters = np.zeros((seats, self._settings.parameter_count), np.float32)
        self.state = np.zeros((2, seats, self._settings.memory.units), np.float32)  # h and c
        self._wander = np.zeros((seats, self._settings.action_count), np.float32)
        self._rngs = [np.random.default_rng(0)] * seats
        self._seated: list[int] = []  # the seats that `_controllers` was made for

    def begin(self, seat: int, parameters: np.ndarray, seed: int) -> None:
        self._parameters[seat], self._seated = parameters, []
        self.state[:, seat] = self._wander[seat] = 0
        self._rngs[seat] = np.random.default_rng([seed, 1])  # not the stream that lays the track out

    def _normal(self, seats: list[int], size: int) -> np.ndarray:
        return np.array([self._rngs[seat].standard_normal(size, np.float32) for seat in seats])

    @torch.inference_mode()
    def act(self, seats: list[int], pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a = C([z, h]), then h = M(z, a, h). Returns the actions, and the outputs of C's first layer."""
        model, settings = self._model, self._settings
        z, log_variance = model.vision.encode(torch.from_numpy(pictures))
        if settings.controller.sample_z:
            z = draw_z(z, log_variance, torch.from_numpy(self._normal(seats, z.shape[1])))
        h, c = torch.from_numpy(self.state[:, seats])
        features = torch.cat([z, h], dim=1) if model.memory else z
        if seats != self._seated:
            self._seated, parameters = list(seats), torch.from_numpy(self._parameters[seats])
            self._controllers = controller.Controllers(settings, model.basis, parameters)
        outputs, first_layer = (part[:, 0] for part in self._controllers(features[:, None]))
        if self._noise:
            kept = np.exp(-settings.environment.action_repeat / NOISE_STEPS)
            self._wander[seats] = kept * self._wander[seats] + np.sqrt(1 - kept**2) * self._normal(
                seats, settings.action_count
            )
            outputs = outputs + self._noise * torch.from_numpy(self._wander[seats])
        actions = controller.to_action(outputs, settings.spaces)
        if model.memory:
            self.state[:, seats] = torch.stack(model.memory.step(z, actions, (h, c))).numpy()
        return actions.numpy(), first_layer.numpy()


class WorldAgent:
    def __init__(self, settings: WorldSettings, weights: dict[str, Any], seed: int = 0) -> None:
        self.settings = settings
        self.model = WorldModel(settings, weights)
        self.parameters: np.ndarray = weights["controller"]
        self._drivers = Drivers(self.model, 1)
        self._rng = np.random.default_rng(seed)
        self.reset()

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """The unmodified game: for CarRacing, Gymnasium's own."""
        return views.make_unmodified(self.settings, render_mode)

    def reset(self, seed: int | None = None) -> None:
        """Call at the start of an episode: it clears M's state. `seed` matters where z is sampled."""
        self._drivers.begin(0, self.parameters, int(self._rng.integers(2**31)) if seed is None else seed)
        self._steps = 0

    def act(self, observation: np.ndarray) -> Any:
        """An action of the game. Call it with every frame: the agent repeats its own actions."""
        frame, shape = np.asarray(observation), views.frame_shape(self.settings)
        if frame.shape != shape or frame.dtype != np.uint8:
            raise ValueError(
                f"expected a uint8 frame of shape {shape}, as agent.make_env() gives, "
                f"not {frame.dtype} of shape {frame.shape}"
            )
        if self._steps % self.settings.environment.action_repeat == 0:
            self._action = self._drivers.act([0], views.picture(frame, self.settings)[None])[0][0]
        self._steps += 1
        return views.to_game(self._action.copy(), self.settings.spaces)

    def encode(self, frame: np.ndarray) -> torch.Tensor:
        """[1, latents]: the mean of z."""
        return self.model.vision.encode(torch.from_numpy(views.picture(frame, self.settings)[None]))[0]

    def memory_state(self) -> torch.Tensor:
        """M's h and c, as they will be at the next decision: [2, 1, units]."""
        return torch.tensor(self._drivers.state)

    def act_in_dream(self, observation: np.ndarray) -> Any:
        """C alone, on the [z, h] that `reverie/Dream-v0` gives."""
        parameters, features = (torch.tensor(x[None], dtype=torch.float32) for x in (self.parameters, observation))
        outputs, _ = controller.Controllers(self.settings, self.model.basis, parameters)(features[None])
        return views.to_game(controller.to_action(outputs, self.settings.spaces)[0, 0].numpy(), self.settings.spaces)
