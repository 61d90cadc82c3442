"""PyTorch's thread count, which belongs to the thread that sets it."""

import torch


def use_threads(count: int) -> None:
    """For the calling thread. New threads start from the count that was set last, by any thread."""
    torch.get_num_threads()  # a thread's first call into PyTorch adopts that count, and would undo the next line
    torch.set_num_threads(count)
