"""C: a linear map from [z, h] to an action, or the ablation's one hidden layer. Each car has its own parameters."""

from typing import NamedTuple

import numpy as np

from reverie.experiment.world_settings import WorldSettings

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


def layers(settings: WorldSettings, parameters: np.ndarray) -> list[np.ndarray]:
    """Views of [cars, parameters], each [cars, inputs + 1, outputs]."""
    shapes = settings.layer_shapes
    parts = np.split(parameters, np.cumsum([rows * columns for rows, columns in shapes])[:-1], axis=1)
    return [part.reshape(len(parameters), *shape) for part, shape in zip(parts, shapes, strict=True)]


def affine(layer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """W x + b, for each car."""
    return (x[:, None] @ layer[:, :-1])[:, 0] + layer[:, -1]


def to_action(outputs: np.ndarray) -> np.ndarray:
    """Steering is tanh, gas (tanh + 1) / 2, and brake tanh clipped at 0."""
    steering, gas, brake = np.tanh(outputs).T
    return np.stack([steering, (gas + 1) / 2, brake.clip(0)], axis=1).astype(np.float32)


def refit(settings: WorldSettings, parameters: np.ndarray, inputs: np.ndarray, first_layer: np.ndarray) -> np.ndarray:
    """The parameters whose first layer comes closest to giving these outputs from these inputs.

    It carries a controller over to a new V, M and basis.
    """
    refitted = parameters.copy()
    with_ones = np.column_stack([inputs, np.ones(len(inputs))])
    layers(settings, refitted[None])[0][0] = np.linalg.lstsq(with_ones, first_layer, rcond=1e-2)[0]
    return refitted
