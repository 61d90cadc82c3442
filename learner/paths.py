"""The ways to run an update on a device, and the check that the fast one agrees with plain float32."""

import math
import time
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from reverie.learner.dqn import DQN, Prepared, Result, Transitions
from reverie.models.cuda_graphs import Replayed

# bfloat16 keeps 8 bits, so the checks allow its noise and catch a path that computes something else.
MAX_RELATIVE_ERROR = {"errors": 0.05, "gradient": 0.3, "weight change": 0.7}
MOST_UPDATES_BETWEEN_TIMINGS = 2_000


class UpdatePath(Protocol):
    name: str

    def stage(self, batch: Transitions) -> tuple:
        """The share of the work that a feeding thread can do beside the gradient step."""

    def update(self, staged: tuple) -> Result: ...


class Eager:
    def __init__(self, dqn: DQN) -> None:
        self.name = "bfloat16" if dqn.online.mixed_precision else "float32"
        self._dqn = dqn

    def stage(self, batch: Transitions) -> tuple:
        return self._dqn.prepare(Transitions(*(part.to(self._dqn.device, non_blocking=True) for part in batch)))

    def update(self, staged: tuple) -> Result:
        return self._dqn.update(Prepared(*staged))


class Retimed(Eager):
    """Times both precisions now and then: float32 skips zeros, so it gains on bfloat16 as the features grow sparse."""

    def __init__(self, dqn: DQN) -> None:
        super().__init__(dqn)
        self.name = "the faster of bfloat16 and float32"
        self._next_timing = 0

    def update(self, staged: tuple) -> Result:
        dqn = self._dqn
        if dqn.updates >= self._next_timing:
            self._next_timing = dqn.updates + min(max(dqn.updates, 100), MOST_UPDATES_BETWEEN_TIMINGS)
            seconds = {False: math.inf, True: math.inf}
            for on in (False, True) * 3:
                dqn.use_bfloat16(on)
                start = time.thread_time()
                dqn.backward(Prepared(*staged))
                seconds[on] = min(seconds[on], time.thread_time() - start)
            dqn.use_bfloat16(seconds[True] < 0.9 * seconds[False])
        return super().update(staged)


class Graphed:
    """The whole update as one CUDA graph, from bytes to new weights. Making it disturbs the weights."""

    def __init__(self, dqn: DQN, example: Transitions) -> None:
        self.name = f"{Eager(dqn).name}, CUDA graph"
        self._dqn, self._replayed = dqn, Replayed(self._run, dqn.device)
        while not self._replayed.captures:  # now, because other threads' use of the GPU would ruin a capture
            self._replayed(*example)

    def _run(self, *batch: Tensor) -> Result:
        result = self._dqn.backward(self._dqn.prepare(Transitions(*batch)))
        self._dqn.optimizer.step()
        return result

    def stage(self, batch: Transitions) -> tuple:
        return tuple(part if part.is_pinned() else part.pin_memory() for part in batch)

    def update(self, staged: tuple) -> Result:
        with self._dqn.weights_lock:
            result = Result(*self._replayed(*staged))
            self._dqn.count_update()
        return result


def example_batch(states: np.ndarray, batch_size: int, action_count: int) -> Transitions:
    """Real frames with made-up outcomes."""
    rng = np.random.default_rng(0)
    return Transitions(
        torch.from_numpy(states[rng.integers(len(states), size=(2, batch_size))]),
        torch.from_numpy(rng.integers(action_count, size=batch_size)),
        torch.from_numpy(rng.uniform(0.5, 1, batch_size).astype(np.float32)),
        torch.full((batch_size,), 0.5),
        torch.ones(batch_size),
    )


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _one_update(dqn: DQN, path: UpdatePath, example: Transitions) -> dict[str, Tensor]:
    parameters = list(dqn.online.parameters())
    before = torch.cat([parameter.detach().flatten() for parameter in parameters])
    errors = path.update(path.stage(example)).errors
    gradient = torch.cat([parameter.grad.flatten() for parameter in parameters if parameter.grad is not None])
    change = torch.cat([parameter.detach().flatten() for parameter in parameters]) - before
    return {"errors": errors, "gradient": gradient, "weight change": change}


def choose_path(dqn: DQN, example: Transitions, may_time: bool = True) -> tuple[UpdatePath, str]:
    """The fastest path that agrees with plain float32, and a message if one did not. Leaves the state as it was."""
    precision, on_cuda = dqn.settings.precision, dqn.device.type == "cuda"
    bfloat16 = precision == "bfloat16" or (precision == "auto" and has_bfloat16(dqn.device))
    dqn.use_bfloat16(False)
    if not (bfloat16 or on_cuda) or dqn.online.own is not None or dqn.settings.own_loss:
        return Eager(dqn), ""
    state = dqn.get_state()
    expected = _one_update(dqn, Eager(dqn), example)
    try:
        dqn.use_bfloat16(bfloat16)
        fast: UpdatePath = Graphed(dqn, example) if on_cuda else Eager(dqn)
        dqn.set_state(state)
        for name, got in _one_update(dqn, fast, example).items():
            difference = float((got - expected[name]).norm() / expected[name].norm().clamp(min=1e-30))
            if not difference <= MAX_RELATIVE_ERROR[name]:
                raise RuntimeError(f"with {fast.name}, its {name} differed from plain float32 by {difference:.0%}")
        return Retimed(dqn) if precision == "auto" and may_time and not on_cuda else fast, ""
    except RuntimeError as error:
        dqn.use_bfloat16(False)
        cause = str(error).partition("\n")[0]
        return Eager(dqn), f"The fast update failed its check ({cause}); the learner uses plain float32."
    finally:
        dqn.set_state(state)
