"""C: a linear map from [z, h] to an action, or the ablation's one hidden layer. Each car has its own parameters."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.experiment.world_settings import Spaces, WorldSettings

VARIANCE_FLOOR = 0.02  # so that a component which hardly varies is not blown up to unit size


class Basis(NamedTuple):
    """The coordinates that C's weights are given in. The map is affine, so a linear C stays linear in [z, h]."""

    centre: np.ndarray  # [features]
    axes: np.ndarray  # [features, inputs]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) @ self.axes


def plain_basis(settings: WorldSettings) -> Basis:
    count, inputs = settings.feature_count, settings.layer_shapes[0][0] - 1
    return Basis(np.zeros(count, np.float32), np.eye(count, inputs, dtype=np.float32))


def principal_basis(features: np.ndarray, components: int) -> Basis:
    """Uncorrelated inputs of equal size give CMA-ES from its first generation what it would take thousands to learn."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features, rowvar=False, bias=True)))
    whitening = (axes / np.sqrt(variances.clip(0) + VARIANCE_FLOOR))[:, ::-1][:, :components]
    return Basis(features.mean(axis=0), whitening.astype(np.float32))


def layers[Array: (np.ndarray, Tensor)](settings: WorldSettings, parameters: Array) -> list[Array]:
    """Views of [cars, parameters], each [cars, inputs + 1, outputs]."""
    ends = np.cumsum([0, *(rows * columns for rows, columns in settings.layer_shapes)]).tolist()
    return [parameters[:, ends[i] : ends[i + 1]].reshape(-1, *shape) for i, shape in enumerate(settings.layer_shapes)]


class Controllers:
    """Several Cs, with the basis multiplied into their first layers. Each acts on a batch of its own."""

    def __init__(self, settings: WorldSettings, basis: Iterable[np.ndarray | Tensor], parameters: Tensor) -> None:
        """`basis` is a Basis, or its parts as tensors."""
        first, *rest = layers(settings, parameters)
        centre, axes = (torch.asarray(part, copy=True).to(first) for part in basis)
        weight = axes @ first[:, :-1]
        bias = first[:, -1:] - centre[None] @ weight
        self._first, self._rest = (weight, bias), [(layer[:, :-1], layer[:, -1:]) for layer in rest]

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """W [z, h] + b, from [controllers, batch, features]. Returns the last layer's outputs, and the first's."""
        outputs = first_layer = self._first[1].baddbmm(features, self._first[0])
        for weight, bias in self._rest:
            outputs = bias.baddbmm(outputs.tanh(), weight)
        return outputs, first_layer


def to_action(outputs: Tensor, spaces: Spaces | None = None) -> Tensor:
    """In CarRacing, steering is tanh, gas (tanh + 1) / 2 and brake tanh clipped at 0. A choice is one-hot."""
    if spaces and spaces.choices:
        return (torch.arange(spaces.choices, device=outputs.device) == outputs.argmax(dim=-1, keepdim=True)).to(outputs)
    if spaces:
        return outputs.tanh()
    steering, gas, brake = outputs.tanh().unbind(-1)
    return torch.stack([steering, (gas + 1) / 2, brake.relu()], dim=-1)


def refit(settings: WorldSettings, parameters: np.ndarray, inputs: np.ndarray, first_layer: np.ndarray) -> np.ndarray:
    """The parameters whose first layer comes closest to giving these outputs from these inputs.

    It carries a controller over to a new V, M and basis.
    """
    refitted = parameters.copy()
    with_ones = np.column_stack([inputs, np.ones(len(inputs))])
    layers(settings, refitted[None])[0][0] = np.linalg.lstsq(with_ones, first_layer, rcond=1e-2)[0]
    return refitted
