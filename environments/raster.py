"""Polygons drawn straight into a small picture, each pixel weighted by the exact area that is covered.

Polygons gather in a layer, and `paint` lays the layer over the picture. An edge records only how coverage changes
from one row to the next, so the work follows the length of the outlines and not the area inside them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
Colour = tuple[float, float, float, float]  # red, green, blue and opacity. At opacity 0 the colour is added


class Canvas(NamedTuple):
    picture: np.ndarray  # [3, height, width] float32
    layer: np.ndarray  # [4, height + 1, width] float32: each pixel's Colour less that of the pixel above it
    box: np.ndarray  # the layer's top, bottom, left and right so far


def new_canvas(side: int) -> Canvas:
    planes = np.zeros((3, side, side), np.float32), np.zeros((4, side + 1, side), np.float32)
    return Canvas(*planes, np.array([side, 0, side, 0]))


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True, inline="always")
def _add(layer: np.ndarray, row: int, column: int, share: float, colour: Colour) -> None:
    for plane in range(4):
        layer[plane, np.uint64(row), np.uint64(column)] += share * colour[plane]


@compiled
def fill(canvas: Canvas, corners: np.ndarray, colour: Colour) -> None:
    """Adds a simple polygon to the layer. `corners` is [count, 2] x and y, in pixels from the top left."""
    layer, box = canvas.layer, canvas.box
    _, height, width = canvas.picture.shape
    area = 0.0
    for i in range(len(corners)):
        x, y = corners[i, 0], corners[i, 1]
        area += corners[i - 1, 0] * y - x * corners[i - 1, 1]
        box[0], box[1] = min(box[0], max(math.floor(y), 0)), max(box[1], min(math.floor(y) + 2, height))
        box[2], box[3] = min(box[2], max(math.floor(x), 0)), max(box[3], min(math.ceil(x), width))
    for i in range(len(corners)):
        x0, y0, x1, y1 = corners[i - 1, 0], corners[i - 1, 1], corners[i, 0], corners[i, 1]
        if x0 == x1:
            continue
        sign, slope = 1.0 if (x1 > x0) == (area > 0) else -1.0, (y1 - y0) / (x1 - x0)
        left, right = max(min(x0, x1), 0), min(max(x0, x1), width)
        for column in range(math.floor(left), math.ceil(right)):
            start, end = max(left, column), min(right, column + 1)
            y_start, y_end = y0 + slope * (start - x0), y0 + slope * (end - x0)
            top, bottom = min(y_start, y_end), max(y_start, y_end) + 1e-6
            per_row = sign * (end - start) / (bottom - top)
            if top < 0:
                _add(layer, 0, column, per_row * (min(bottom, 0) - top), colour)
            for row in range(max(math.floor(top), 0), min(math.ceil(bottom), height)):
                upper, lower = max(top, row), min(bottom, row + 1)
                share, depth = per_row * (lower - upper), (upper + lower) / 2 - row
                _add(layer, row, column, share * (1 - depth), colour)
                _add(layer, row + 1, column, share * depth, colour)


@compiled
def paint(canvas: Canvas) -> None:
    """Lays the layer over the picture and empties it. Where its polygons overlap, their colours are averaged."""
    picture, layer, box = canvas
    _, height, width = picture.shape
    top, bottom, left, right = box[0], box[1], np.uint64(box[2]), np.uint64(box[3])
    total = np.zeros((4, width), np.float32)
    scale, kept, one = np.empty(width, np.float32), np.empty(width, np.float32), np.float32(1)
    for row in range(top, bottom):
        for plane in range(4):
            for x in range(left, right):
                total[plane, x] += layer[plane, row, x]
                layer[plane, row, x] = 0
        for x in range(left, right):
            scale[x] = one / max(total[3, x], one)
            kept[x] = one - total[3, x] * scale[x]
        for plane in range(3):
            for x in range(left, right):
                picture[plane, row, x] = picture[plane, row, x] * kept[x] + total[plane, x] * scale[x]
    layer[:, bottom] = 0
    box[0], box[1], box[2], box[3] = height, 0, width, 0
