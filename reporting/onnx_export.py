"""An agent as one ONNX graph, from the observation as the game gives it to the action."""

import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from reverie.environments import views
from reverie.experiment.dqn_settings import SIDE, STACK
from reverie.models import controller
from reverie.models.agent import DQNAgent
from reverie.models.drivers import WorldAgent
from reverie.models.pixels import Vectors
from reverie.models.q_network import QNetwork
from reverie.models.vision import draw_z


class GreedyQ(nn.Module):
    """[batch, ...] observations to the best action and the Q-values, in PyTorch's own operations."""

    def __init__(self, network: QNetwork, pool: int) -> None:
        super().__init__()
        self.network, self._pool = network, pool
        network.skips_zeros = False

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        first = self.network.pixels
        if isinstance(first, Vectors):
            q = self.network.values(first.standardised(observation.float()))
        else:
            q = self.network.values(
                first.plain((nn.functional.avg_pool2d(observation.float(), self._pool) + 0.5).floor())
            )
        return q.argmax(dim=1), q


def _taps(source: int, target: int) -> tuple[Tensor, Tensor]:
    """The two pixels behind each one of OpenCV's linear resize, and their weights in 2048ths: each [2, target]."""
    place = ((np.arange(target) + 0.5) * (source / target) - 0.5).astype(np.float32)
    before = np.floor(place)
    weights = np.round(2048 * np.array([1 - (place - before), place - before]))
    return torch.tensor(np.clip([before, before + 1], 0, source - 1)).long(), torch.tensor(weights).float()


class WorldStep(nn.Module):
    """One step of the game. The state is h, c, the action that is held, and the steps left to hold it."""

    def __init__(self, agent: WorldAgent) -> None:
        super().__init__()
        settings = self._settings = agent.settings
        self.vision, self.memory = agent.model.vision, agent.model.memory
        self._controller = controller.Controllers(
            settings, agent.model.basis, torch.tensor(agent.parameters[None]).float()
        )
        self._mask = torch.tensor(views.kept(np.ones(views.frame_shape(settings), np.uint8), settings)).float()
        self._rows, self._columns = (_taps(size, settings.picture.side) for size in self._mask.shape[:2])
        self.sizes = [settings.memory.units * bool(self.memory)] * 2 + [settings.action_count, 1]

    def _picture(self, frame: Tensor) -> Tensor:
        """`views.picture`, with OpenCV's own rounding."""
        kept = frame.float().reshape(*frame.shape[:2], -1)[: len(self._mask)] * self._mask
        across = ((kept[:, self._columns[0]] * self._columns[1][..., None]).sum(dim=1) / 16).floor()
        down = (across[self._rows[0]].double() * self._rows[1][..., None, None] / 2**16).floor().float().sum(dim=0)
        return ((down + 2) / 4).floor()

    def forward(self, frame: Tensor, state: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        settings, spaces, units = self._settings, self._settings.spaces, self.sizes[0]
        z, log_variance = self.vision.encode(self._picture(frame)[None])
        z = z if noise is None else draw_z(z, log_variance, noise)
        h, c = state[None, :units], state[None, units : 2 * units]
        action = controller.to_action(
            self._controller((torch.cat([z, h], dim=1) if self.memory else z)[None])[0][0], spaces
        )
        remembered = self.memory.step(z, action, (h, c)) if self.memory else ()
        decided = torch.cat(
            [*remembered, action, torch.full((1, 1), float(settings.environment.action_repeat))], dim=1
        )[0]
        state = torch.where(state[-1] > 0, state, decided)
        action, state = state[2 * units : -1], torch.cat([state[:-1], state[-1:] - 1])
        if spaces and spaces.choices:
            return action.argmax() + spaces.first_choice, state
        if spaces:
            low, high = torch.tensor(spaces.low), torch.tensor(spaces.high)
            return low + (action + 1) / 2 * (high - low), state
        return action, state


def graph(agent: DQNAgent | WorldAgent) -> bytes:
    module: nn.Module
    if isinstance(agent, DQNAgent):
        size, module = agent.settings.network.vector_size, GreedyQ(agent.network, agent.settings.network.pool)
        inputs = {"observation": torch.zeros(2, size) if size else torch.zeros(2, STACK, SIDE, SIDE, dtype=torch.uint8)}
        outputs, axes = ["action", "q_values"], ({0: "batch"},)
    else:
        module = step = WorldStep(agent)
        inputs = {
            "frame": torch.zeros(views.frame_shape(agent.settings), dtype=torch.uint8),
            "state": torch.zeros(sum(step.sizes)),
        }
        inputs |= {"noise": torch.zeros(agent.settings.vision.latents)} if agent.settings.controller.sample_z else {}
        outputs, axes = ["action", "next_state"], None
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # PyTorch's own deprecations
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=axes,
            verbose=False,
        )
    assert program
    program.model.metadata_props["protocol"] = agent.settings.protocol
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths in them
    return program.model_proto.SerializeToString()
