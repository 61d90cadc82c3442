"""Adam and RMSProp, each in one pass over memory, with state that can be saved and put back in place."""

import math

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.optim.adam import adam

from reverie.experiment.dqn_settings import LearnerSettings


def _flat(tensor: Tensor) -> Tensor:
    """A view in memory order, which a parameter shares with its gradient and its state."""
    return tensor.detach().as_strided((tensor.numel(),), (1,))


def _zeros(name: str, parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{name}.{key}": torch.zeros_like(parameter) for key, parameter in parameters.items()}


def _gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters]


class Adam:
    def __init__(
        self, parameters: dict[str, Tensor], rate: float, square_decay: float = 0.999, epsilon: float = 1e-8
    ) -> None:
        self._parameters = list(parameters.values())
        self.rate: float | Tensor = rate
        self._square_decay, self._epsilon = square_decay, epsilon
        means, squares = _zeros("mean", parameters), _zeros("square", parameters)
        steps = {f"step.{key}": parameter.new_zeros(()) for key, parameter in parameters.items()}
        # Flat, because the fused step would copy each gradient that is not laid out row by row.
        self._weights, self._means, self._squares = (
            list(map(_flat, part.values())) for part in (parameters, means, squares)
        )
        self._steps = list(steps.values())
        self.state = means | squares | steps

    @torch.no_grad()
    def step(self) -> None:
        adam(
            self._weights,
            list(map(_flat, _gradients(self._parameters))),
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            capturable=self._parameters[0].is_cuda,
            amsgrad=False,
            beta1=0.9,
            beta2=self._square_decay,
            lr=self.rate,
            weight_decay=0,
            eps=self._epsilon,
            maximize=False,
        )


@njit(cache=True, nogil=True, fastmath={"contract", "arcp", "afn", "nsz"}, error_model="numpy")
def _rmsprop(
    weight: np.ndarray, gradient: np.ndarray, square: np.ndarray, mean: np.ndarray, numbers: np.ndarray
) -> None:
    """`RMSProp.plain_step` for one flat array. `mean` is empty when not centred."""
    rate, forget, epsilon = numbers[0], numbers[1], numbers[2]
    for i in range(len(weight)):
        variance = square[i] = square[i] + forget * (gradient[i] * gradient[i] - square[i])
        if len(mean):
            mean[i] += forget * (gradient[i] - mean[i])
            variance = max(variance - mean[i] * mean[i], np.float32(0))
        weight[i] -= rate * gradient[i] / math.sqrt(variance + epsilon)


class RMSProp:
    """With epsilon inside the square root, as the DQN papers' code has it. PyTorch's own puts it outside."""

    def __init__(self, parameters: dict[str, Tensor], settings: LearnerSettings) -> None:
        self._parameters = list(parameters.values())
        self._numbers = settings.learning_rate, 1 - settings.square_decay, settings.optimizer_epsilon
        squares = _zeros("square", parameters)
        means = _zeros("mean", parameters) if settings.optimizer == "centred_rmsprop" else {}
        self._squares, self._means = list(squares.values()), list(means.values())
        self.state = squares | means

    @torch.no_grad()
    def plain_step(self) -> None:
        rate, forget, epsilon = self._numbers
        gradients = _gradients(self._parameters)
        torch._foreach_lerp_(self._squares, torch._foreach_mul(gradients, gradients), forget)
        variances = tuple(self._squares)
        if self._means:
            torch._foreach_lerp_(self._means, gradients, forget)
            variances = torch._foreach_addcmul(variances, self._means, self._means, -1)
            torch._foreach_clamp_min_(variances, 0)
        roots = torch._foreach_sqrt(torch._foreach_add(variances, epsilon))
        torch._foreach_addcdiv_(self._parameters, gradients, roots, -rate)

    def step(self) -> None:
        if self._parameters[0].is_cuda:
            return self.plain_step()
        numbers = np.array(self._numbers, np.float32)
        for i, (parameter, gradient) in enumerate(zip(self._parameters, _gradients(self._parameters), strict=True)):
            mean = self._means[i] if self._means else torch.empty(0)
            _rmsprop(*(_flat(tensor).numpy() for tensor in (parameter, gradient, self._squares[i], mean)), numbers)


def make_optimizer(parameters: dict[str, Tensor], settings: LearnerSettings) -> Adam | RMSProp:
    if settings.optimizer == "adam":
        return Adam(parameters, settings.learning_rate, settings.square_decay, settings.optimizer_epsilon)
    return RMSProp(parameters, settings)
