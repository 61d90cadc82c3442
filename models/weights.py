"""Weights as plain arrays, which travel between processes and into checkpoints."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

Weights = dict[str, np.ndarray]


def to_arrays(tensors: Mapping[str, Tensor]) -> Weights:
    return {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


@torch.no_grad()
def copy_arrays(arrays: Weights, into: Mapping[str, Tensor]) -> None:
    """In place, so that the tensors keep their device, their layout and their part in a CUDA graph."""
    if {name: array.shape for name, array in arrays.items()} != {name: tensor.shape for name, tensor in into.items()}:
        raise ValueError("the saved arrays do not have the shapes that the settings give")
    for name, tensor in into.items():
        tensor.copy_(torch.tensor(arrays[name]))
