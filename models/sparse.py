"""Float32 layers for the CPU that skip the zeros which a ReLU leaves. They give what PyTorch's own layers give.

Within a few hundred updates, nine in ten of a Q-network's last convolutional features are zero for any one state.
Those add nothing to the dense layer, and no gradient passes through them. Where few are zero, PyTorch does the work.
"""

import functools
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from reverie.models import side_gradients

# On one thread, these loops and PyTorch's take about as long at this share of non-zero values.
BREAK_EVEN_DENSITY = 0.3
_compiled = njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"})


def _is_sparse(non_zero: int, size: int) -> bool:
    return non_zero * torch.get_num_threads() < BREAK_EVEN_DENSITY * size


def _channels_last(tensor: Tensor) -> np.ndarray:
    """[a, channels, height, width] as [a, height, width * channels]; a view if it is channels last in memory."""
    return tensor.detach().permute(0, 2, 3, 1).contiguous().flatten(2).numpy()


@_compiled
def _count_non_zero(values: np.ndarray) -> int:
    count = 0
    for i in range(len(values)):
        count += values[i] != 0
    return count


@_compiled
def _non_zero_places(values: np.ndarray, places: np.ndarray) -> int:
    """Fills `places` from its start, with no branch to mispredict. Returns how many there are."""
    count = 0
    for i in range(len(values)):
        places[count] = i
        count += values[i] != 0
    return count


@_compiled
def _dense_forward(x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None:
    """y += x @ weight."""
    rows = np.empty(len(x), np.uint32)
    for feature in range(len(weight)):
        for n in range(_non_zero_places(x[:, feature], rows)):
            row = rows[n]
            value = x[row, feature]
            for unit in range(weight.shape[1]):
                y[row, unit] += value * weight[feature, unit]


@_compiled
def _dense_backward(x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray, dweight: np.ndarray) -> None:
    """dweight = x.T @ dy, and dx = dy @ weight.T where x is not zero."""
    rows = np.empty(len(x), np.uint32)
    for feature in range(len(weight)):
        dweight[feature] = 0
        for n in range(_non_zero_places(x[:, feature], rows)):
            row = rows[n]
            value, total = x[row, feature], np.float32(0)
            for unit in range(weight.shape[1]):
                total += dy[row, unit] * weight[feature, unit]
                dweight[feature, unit] += value * dy[row, unit]
            dx[row, feature] = total


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight, bias)
        context.is_sparse = _is_sparse(_count_non_zero(x.detach().numpy().ravel()), x.numel())
        if not context.is_sparse:
            return nn.functional.linear(x, weight, bias)
        y = bias.repeat(len(x), 1)
        _dense_forward(x.detach().numpy(), weight.detach().numpy().T, y.numpy())
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias = context.saved_tensors
        if not context.is_sparse:
            of_parameters = side_gradients.gradients((weight, bias), lambda: ((x.T @ dy).T, dy.sum(0)))
            return dy @ weight, *of_parameters
        dx, dweight = torch.zeros_like(x), torch.empty_like(weight)
        inputs = x.detach().numpy(), weight.detach().numpy().T, dy.contiguous().numpy()
        _dense_backward(*inputs, dx.numpy(), dweight.numpy().T)
        return dx, dweight, dy.sum(0)


def dense(layer: nn.Linear, x: Tensor) -> Tensor:
    """layer(x), where x comes from a ReLU and each input's weights lie together in memory."""
    return _Dense.apply(x, layer.weight, layer.bias)


@_compiled
def _relu_backward(y: np.ndarray, dy: np.ndarray, dz: np.ndarray) -> None:
    for i in range(len(y)):
        dz[i] = dy[i] if y[i] > 0 else 0


@_compiled
def _conv_backward(
    x: np.ndarray,
    weight: np.ndarray,
    stride: int,
    dz: np.ndarray,
    dx: np.ndarray,
    dweight: np.ndarray,
    dbias: np.ndarray,
) -> None:
    """Adds to the three gradients. `dx` is empty where the input needs none."""
    filters, kernel, span = weight.shape  # a window is `kernel` runs of `span` numbers
    weights, dweights = weight.reshape(filters, -1), dweight.reshape(filters, -1)
    window, dwindow = np.empty(kernel * span, np.float32), np.zeros(kernel * span, np.float32)
    dz_at = dz.reshape(len(dz), dz.shape[1], -1, filters)
    active = np.empty(filters, np.uint32)
    for sample, row, column in np.ndindex(dz_at.shape[:3]):
        count = _non_zero_places(dz_at[sample, row, column], active)
        if not count:
            continue
        # Unsigned indices need no check for wrapping round, which lets the loops use vector instructions.
        left = np.uint64(column * stride * (span // kernel))
        for i in range(kernel):
            for j in range(np.uint64(span)):
                window[np.uint64(i * span) + j] = x[sample, row * stride + i, left + j]
        for n in range(count):
            f = active[n]
            slope = dz_at[sample, row, column, f]
            dbias[f] += slope
            for j in range(len(window)):
                dweights[f, j] += slope * window[j]
            for j in range(len(window) if len(dx) else 0):
                dwindow[j] += slope * weights[f, j]
        for i in range(kernel if len(dx) else 0):
            for j in range(np.uint64(span)):
                dx[sample, row * stride + i, left + j] += dwindow[np.uint64(i * span) + j]
                dwindow[np.uint64(i * span) + j] = 0


class _ConvReLU(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
        y = nn.functional.conv2d(x, weight, bias, stride).relu_()
        context.save_for_backward(x, weight, bias, y)
        context.stride = stride
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias, y), stride, needs_dx = context.saved_tensors, context.stride, context.needs_input_grad[0]
        dz = torch.empty_like(y, memory_format=torch.channels_last)
        slopes = _channels_last(dz)
        _relu_backward(_channels_last(y).ravel(), _channels_last(dy).ravel(), slopes.ravel())
        # Without dx, PyTorch's work is halved and ours is not.
        if not _is_sparse(_count_non_zero(slopes.ravel()) * (1 if needs_dx else 2), slopes.size):
            shape = [len(weight)], [stride] * 2, [0, 0], [1, 1], False, [0, 0], 1
            plain = functools.partial(torch.ops.aten.convolution_backward, dz, x, weight, *shape)
            if not needs_dx:
                return *plain([False, True, True]), None
            of_parameters = side_gradients.gradients((weight, bias), lambda: plain([False, True, True])[1:])
            return plain([True, False, False])[0], *of_parameters, None
        dx, dweight = (
            torch.zeros_like(t, memory_format=torch.channels_last) for t in (x if needs_dx else x[:0], weight)
        )
        dbias = torch.zeros(len(weight))
        arrays = _channels_last(dx), _channels_last(dweight), dbias.numpy()
        _conv_backward(_channels_last(x), _channels_last(weight), stride, slopes, *arrays)
        return dx if needs_dx else None, dweight, dbias, None


def conv_relu(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """relu(layer(x)), for a square kernel with no padding."""
    if layer.weight.requires_grad and torch.is_grad_enabled():
        return _ConvReLU.apply(x, layer.weight, layer.bias, layer.stride[0])
    return layer(x).relu_()
