"""What the training of V and of M share: Adam on one network, in short spells, with a check for divergence."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reverie.experiment.errors import RunFailedError
from reverie.learner.optimizers import Adam
from reverie.models.cuda_graphs import Replayed
from reverie.models.weights import copy_arrays, to_arrays

Batch = tuple[Tensor, ...]


class Trainer:
    def __init__(self, name: str, network: nn.Module, learning_rate: float, loss: Callable[..., Tensor]) -> None:
        """`name` is the network's group of settings. `loss` takes the parts of a batch."""
        self._name, self._network, self._learning_rate, self._loss = name, network, learning_rate, loss
        trained: dict[str, Tensor] = {
            key: parameter for key, parameter in network.named_parameters() if parameter.requires_grad
        }
        self._optimizer = Adam(trained, learning_rate)
        self._replayed_step = Replayed(self._step, next(network.parameters()).device)

    def _diverged(self, what: str) -> RunFailedError:
        return RunFailedError(f"the {self._name} {what} is not finite; try a lower {self._name}.learning_rate")

    def _step(self, rate: Tensor, *batch: Tensor) -> tuple[Tensor]:
        self._network.zero_grad()
        loss = self._loss(*batch)
        loss.backward()
        self._optimizer.rate = rate
        self._optimizer.step()
        return (loss.detach(),)

    def train(self, batches: Iterable[Batch], seconds: float, rate: Callable[[int], float]) -> tuple[int, float]:
        """Takes a step on each batch until the time is up. Returns how many, and their mean loss."""
        deadline = time.monotonic() + seconds
        seen: list[Tensor] = []
        for batch in batches:
            seen += self._replayed_step(torch.tensor(self._learning_rate * rate(len(seen))), *batch)
            if time.monotonic() > deadline:
                break
        mean = float(torch.stack(seen).mean())
        if not math.isfinite(mean):
            raise self._diverged("loss")
        return len(seen), mean

    def get_state(self) -> dict[str, Any]:
        """Refuses a state that has diverged, so that it never replaces a good checkpoint."""
        state = {"weights": to_arrays(self._network.state_dict()), "optimizer": to_arrays(self._optimizer.state)}
        if not all(np.isfinite(array).all() for part in state.values() for array in part.values()):
            raise self._diverged("state")
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        copy_arrays(state["weights"], self._network.state_dict())
        copy_arrays(state["optimizer"], self._optimizer.state)
