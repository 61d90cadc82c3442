"""Sampling in proportion to weights. The tree is a float64 array of 2 * leaves entries, with the total at [1]."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def set_weight(tree: np.ndarray, leaf: int, weight: float) -> None:
    """Each parent is summed afresh from its children, so rounding errors do not build up."""
    node = leaf + len(tree) // 2
    if tree[node] == weight:
        return
    tree[node] = weight
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@njit(cache=True, nogil=True)
def find(tree: np.ndarray, fraction: float) -> int:
    """The leaf that lies `fraction` of the way through the total. Never one of weight zero."""
    leaves = len(tree) // 2
    remaining = fraction * tree[1]
    node = 1
    while node < leaves:
        node *= 2
        if remaining >= tree[node] and tree[node + 1] > 0:
            remaining -= tree[node]
            node += 1
    return node - leaves
