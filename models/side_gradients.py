"""Weight gradients on a second thread. The backward pass needs only each layer's input gradient to go on.

For batches as small as DQN's, this uses a second core far better than splitting each operation over two.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

from reverie.models.threads import use_threads

Work = Callable[[], Sequence[Tensor]]


def _start_helper() -> None:
    use_threads(1)
    torch.set_grad_enabled(False)
    torch.set_flush_denormal(True)


class _Pass(threading.local):
    jobs: list[tuple[Sequence[Tensor], Work, Future]] | None = None


_HELPER = ThreadPoolExecutor(1, "weight-gradients", _start_helper)
_PASS = _Pass()


@contextmanager
def allowed() -> Iterator[None]:
    """Put it round one `backward()` that uses each layer once. It does nothing where PyTorch has several threads."""
    jobs = _PASS.jobs = [] if torch.get_num_threads() == 1 else None
    try:
        yield
    finally:
        _PASS.jobs = None
    with torch.no_grad():
        for parameters, work, future in reversed(jobs or []):
            # Where the other core is busy, the helper may not have got to it.
            for parameter, gradient in zip(parameters, work() if future.cancel() else future.result(), strict=True):
                parameter.grad = gradient


def gradients(parameters: Sequence[Tensor], work: Work) -> Sequence[Tensor | None]:
    """What a backward function returns for these parameters: their gradients, or None if they are set later."""
    if _PASS.jobs is None:
        return work()
    _PASS.jobs.append((parameters, work, _HELPER.submit(work)))
    return [None] * len(parameters)
