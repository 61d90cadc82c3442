"""The DQN update. Every preset runs this one rule; the settings choose among its variants."""

import copy
import functools
import threading
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from reverie.experiment import own_code
from reverie.experiment.dqn_settings import LearnerSettings
from reverie.experiment.errors import RunFailedError
from reverie.learner.optimizers import make_optimizer
from reverie.models import side_gradients
from reverie.models.q_network import QNetwork
from reverie.models.weights import Weights, copy_arrays, to_arrays


class Transitions(NamedTuple):
    stacks: Tensor  # [2, batch, STACK, side, side] uint8: the states, then the states to bootstrap from
    action: Tensor  # [batch]
    reward: Tensor  # [batch]
    discount: Tensor  # [batch]
    weight: Tensor  # [batch]


class Prepared(NamedTuple):
    """Transitions with all the work done that needs no online network, so that another thread can do it."""

    state: Tensor  # as the convolutions see it
    next_state: Tensor
    next_target_q: Tensor | None  # [batch, actions]; None without a target network
    action: Tensor
    reward: Tensor
    discount: Tensor
    weight: Tensor


class Result(NamedTuple):
    loss: Tensor  # []
    errors: Tensor  # [batch]


def td_target(batch: Prepared, next_value: Tensor) -> Tensor:
    """y = r + discount * V(s'). The discount is gamma^n, or 0 where the game ended."""
    return batch.reward + batch.discount * next_value  # [batch]


def pick(q: Tensor, action: Tensor) -> Tensor:
    return q.gather(1, action[:, None])[:, 0]  # [batch]


_own_loss = functools.cache(own_code.load)


def losses(q: Tensor, y: Tensor, kind: str) -> Tensor:
    if ":" in kind:
        return _own_loss(kind)(q, y)
    return nn.functional.huber_loss(q, y, reduction="none") if kind == "huber" else (y - q).square() / 2  # [batch]


def not_finite(what: str, updates: int) -> RunFailedError:
    return RunFailedError(f"{what} is not finite by update {updates:,}; try a lower learner.learning_rate")


class DQN:
    def __init__(self, network: QNetwork, settings: LearnerSettings) -> None:
        self.settings = settings
        self.online = network
        self.target = copy.deepcopy(network).requires_grad_(False).eval() if settings.target_period_updates else None
        self.policy = self.target if self.target and settings.policy == "target" else network
        self.optimizer = make_optimizer({k: p for k, p in network.named_parameters() if p.requires_grad}, settings)
        self.updates = 0
        self.device = network.device
        self.weights_lock = threading.RLock()  # held while any weight changes, and by threads that copy them
        self._target_lock = threading.Lock()  # held while the target network changes or runs

    def use_bfloat16(self, on: bool) -> None:
        for network in filter(None, (self.online, self.target)):
            network.mixed_precision = on

    @torch.no_grad()
    def prepare(self, batch: Transitions) -> Prepared:
        state, next_state = (self.online.pixels(stacks) for stacks in batch.stacks)
        with self._target_lock:
            next_target_q = self.target.values(next_state) if self.target else None
        return Prepared(state, next_state, next_target_q, *batch[1:])

    @torch.no_grad()
    def next_value(self, batch: Prepared) -> Tensor:
        """V(s') = max Q(s', a'), by the target network if there is one. Double DQN lets the online one pick a'."""
        q = self.online.values(batch.next_state) if batch.next_target_q is None else batch.next_target_q
        chooser = self.online.values(batch.next_state) if self.settings.double else q
        return pick(q, chooser.argmax(dim=1))

    def backward(self, batch: Prepared) -> Result:
        y = td_target(batch, self.next_value(batch))
        q = pick(self.online.values(batch.state), batch.action)
        loss = (batch.weight * losses(q, y, self.settings.loss)).mean()
        self.online.zero_grad()
        with side_gradients.allowed():
            loss.backward()
        if self.settings.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.online.parameters(), self.settings.max_gradient_norm)
        return Result(loss.detach(), y - q.detach())

    def update(self, batch: Prepared) -> Result:
        result = self.backward(batch)
        with self.weights_lock:
            self.optimizer.step()
            self.count_update()
        return result

    @torch.no_grad()
    def count_update(self) -> None:
        """Counts an update, and moves the target network when that is due."""
        self.updates += 1
        if self.target and self.updates % self.settings.target_period_updates == 0:
            with self._target_lock:
                for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
                    target.lerp_(online, self.settings.target_rate)
                if self.target.own is not None:  # it may keep running statistics
                    for kept, running in zip(self.target.buffers(), self.online.buffers(), strict=True):
                        kept.copy_(running)

    def policy_weights(self) -> Weights:
        with self.weights_lock:
            return to_arrays(self.policy.state_dict())

    def _tensors(self) -> dict[str, dict[str, Tensor]]:
        target = self.target.state_dict() if self.target else {}
        return {"online": self.online.state_dict(), "target": target, "optimizer": self.optimizer.state}

    def get_state(self) -> dict[str, Any]:
        with self.weights_lock:
            return {"updates": self.updates} | {name: to_arrays(part) for name, part in self._tensors().items()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        for name, part in self._tensors().items():
            copy_arrays(state[name], part)
