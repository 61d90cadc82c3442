"""How threads share the cores."""

import os

import torch


def use_threads(count: int) -> None:
    """For the calling thread. New threads start from the count that was set last, by any thread."""
    torch.get_num_threads()  # a thread's first call into PyTorch adopts that count, and would undo the next line
    torch.set_num_threads(count)


def give_way() -> None:
    """Lowers the priority of the calling thread and of those that it starts (outside Linux, of its process).

    Work that feeds the gradient step comes in bursts. At equal priority each burst holds the step up, and the step
    then runs alone beside an idle core.
    """
    os.nice(4)
