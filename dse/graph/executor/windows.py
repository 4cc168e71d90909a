"""Layers that slide a window: convolutions, pools and resizing."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from dse.graph import Layer, Shape, Window
from dse.graph.executor.functions import Array


def _padded_size(window: Window, image: Shape, swept: Shape) -> tuple[int, int]:
    top, left = window.padding
    return (
        max(top + image.height, window.span(0, swept.height)),
        max(left + image.width, window.span(1, swept.width)),
    )


def _taps(padded: Array, window: Window, swept: Shape) -> Iterator[Array]:
    """Yield for each tap, row by row, a view of the values that it meets."""
    for row, column in np.ndindex(window.kernel):
        start = padded[:, row * window.dilation[0] :, column * window.dilation[1] :]
        yield start[:, :: window.stride[0], :: window.stride[1]][:, : swept.height, : swept.width]


def _interior(padded: Array, window: Window, image: Shape) -> Array:
    top, left = window.padding
    return padded[:, top : top + image.height, left : left + image.width]


def _input_taps(layer: Layer, x: Array, fill: float = 0) -> Iterator[Array]:
    size = _padded_size(layer.window, layer.input_shape, layer.output_shape)
    padded = np.full((len(x), *size), fill, x.dtype)
    _interior(padded, layer.window, layer.input_shape)[:] = x
    return _taps(padded, layer.window, layer.output_shape)


def _tap_matrices(layer: Layer, weights: Array) -> Array:
    """Return the weights as (tap, group, outputs of the group, inputs of the group)."""
    grouped = weights.reshape(layer.groups, -1, weights.shape[1], layer.window.taps)
    return np.ascontiguousarray(np.moveaxis(grouped, -1, 0))


def _mix(matrices: Array, x: Array) -> Array:
    groups, _, inputs = matrices.shape
    mixed: Array = matrices @ x.reshape(groups, inputs, -1)
    return mixed.reshape(-1, *x.shape[1:])


def convolve(layer: Layer, x: Array, weights: Array) -> Array:
    return reduce(np.add, map(_mix, _tap_matrices(layer, weights), _input_taps(layer, x)))


def convolve_transposed(layer: Layer, x: Array, weights: Array) -> Array:
    window, output = layer.window, layer.output_shape
    size = _padded_size(window, output, layer.input_shape)
    padded = np.zeros((output.channels, *size), np.result_type(x, weights))
    targets = _taps(padded, window, layer.input_shape)
    for matrices, target in zip(_tap_matrices(layer, weights), targets, strict=True):
        target += _mix(matrices, x)
    return _interior(padded, window, output)


def max_pool(layer: Layer, x: Array) -> Array:
    return reduce(np.maximum, _input_taps(layer, x, -np.inf))


def average_pool(layer: Layer, x: Array) -> Array:
    total: Array = reduce(np.add, _input_taps(layer, x))
    if layer.function == "count_padding":
        return np.asarray(total / layer.window.taps)
    return np.asarray(total / reduce(np.add, _input_taps(layer, np.ones_like(x[:1]))))


def _cubic(distance: Array, a: float = -0.75) -> Array:
    """Keys' kernel, with the coefficient that ONNX, PyTorch and OpenCV default to."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance <= 1, near, far))


def _resize_axis(layer: Layer, x: Array, axis: int) -> Array:
    inputs, outputs = layer.input_shape[axis], layer.output_shape[axis]
    step = inputs / outputs
    offset = 0 if layer.function == "nearest" else (step - 1) / 2
    step, offset = layer.coefficients[2 * axis - 2 : 2 * axis] or (step, offset)
    position = np.arange(outputs) * step + offset
    # The nudge keeps a position that is whole on paper from rounding down.
    below = np.floor(position + 1e-9).astype(int)
    if layer.function == "nearest":
        return x.take(below, axis, mode="clip")
    total = np.zeros(())
    for tap in (0, 1) if layer.function == "linear" else (-1, 0, 1, 2):
        distance = np.abs(position - below - tap).reshape((-1, 1) if axis == 1 else -1)
        weight = 1 - distance if layer.function == "linear" else _cubic(distance)
        total = total + x.take(below + tap, axis, mode="clip") * weight
    return total


def resize(layer: Layer, x: Array) -> Array:
    """Output i of an axis samples the input at i * step + offset.

    The coefficients are (step, offset) of the rows and then of the columns. Without them the
    corners of the pixels align for "nearest", and their centres otherwise.
    """
    rows = _resize_axis(layer, x, 1)
    return _resize_axis(layer, rows, 2)
