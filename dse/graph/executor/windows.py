"""Layers that slide a window: convolutions, pools and resizing."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from dse.graph import Layer, Shape, Window
from dse.graph.executor.functions import Array
from dse.graph.layer import Resampling

# The coefficient of cubic resizing that ONNX, PyTorch and OpenCV default to.
USUAL_CUBIC = -0.75
# The most values that are copied out for one matrix product. More only spills the cache.
_PATCH_VALUES = 2**20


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


def _padded(layer: Layer, x: Array, fill: float = 0) -> Array:
    size = _padded_size(layer.window, layer.input_shape, layer.output_shape)
    if size == x.shape[1:]:
        return x
    padded = np.full((len(x), *size), fill, x.dtype)
    _interior(padded, layer.window, layer.input_shape)[:] = x
    return padded


def _patches(layer: Layer, x: Array, fill: float = 0) -> Array:
    """Return a view of each output's window: (channel, tap row, tap column, row, column)."""
    window, (_, height, width) = layer.window, layer.output_shape
    spans = sliding_window_view(_padded(layer, x, fill), (window.span(0), window.span(1)), (1, 2))
    steps = (slice(None, None, step) for step in (1, *window.stride, *window.dilation))
    return spans[tuple(steps)][:, :height, :width].transpose(0, 3, 4, 1, 2)


def _pooled(function: np.ufunc, layer: Layer, x: Array, fill: float = 0) -> Array:
    """Combine the values under each window, in as few NumPy calls as its size allows."""
    if layer.window.taps > layer.output_shape.pixels:
        return np.asarray(function.reduce(_patches(layer, x, fill), axis=(1, 2)))
    taps = _taps(_padded(layer, x, fill), layer.window, layer.output_shape)
    total = next(taps).copy()
    for tap in taps:
        function(total, tap, out=total)
    return total


def _tap_matrices(layer: Layer, weights: Array) -> Array:
    """Return the weights as (tap, group, outputs of the group, inputs of the group)."""
    grouped = weights.reshape(layer.groups, -1, weights.shape[1], layer.window.taps)
    return np.ascontiguousarray(np.moveaxis(grouped, -1, 0))


def _mix(matrices: Array, x: Array) -> Array:
    groups, _, inputs = matrices.shape
    mixed: Array = matrices @ x.reshape(groups, inputs, -1)
    return mixed.reshape(-1, *x.shape[1:])


def multiply(weights: Array, columns: Array) -> Array:
    """Return weights @ columns, without widening all of a large layer's weights at once."""
    if weights.dtype == np.result_type(weights, columns):
        return np.asarray(weights @ columns)
    parts = np.array_split(weights, 1 + weights.size // _PATCH_VALUES, axis=-2)
    return np.concatenate([part.astype(columns.dtype) @ columns for part in parts], axis=-2)


def convolved_bands(
    layer: Layer, x: Array, weights: Array, dtype: DTypeLike, patch_values: int = _PATCH_VALUES
) -> Iterator[tuple[slice, Array]]:
    """Yield some output rows at a time: the weights, as they lie, times those rows' patches."""
    channels, height, width = layer.output_shape
    matrices = weights.reshape(layer.groups, channels // layer.groups, -1)
    patches, depth = _patches(layer, x), matrices.shape[-1]
    count = max(max(patch_values, weights.size) // (layer.groups * depth * width), 1)
    if count < height:
        matrices = matrices.astype(dtype, copy=False)
    for rows in (slice(top, top + count) for top in range(0, height, count)):
        band = patches[..., rows, :]
        band = band if band.dtype == dtype else band.astype(dtype, order="C")
        columns = band.reshape(layer.groups, depth, -1)
        yield rows, multiply(matrices, columns).reshape(channels, -1, width)


def convolve(layer: Layer, x: Array, weights: Array) -> Array:
    y = np.empty(layer.output_shape, np.result_type(x, weights))
    for rows, band in convolved_bands(layer, x, weights, y.dtype):
        y[:, rows] = band
    return y


def convolve_transposed(layer: Layer, x: Array, weights: Array) -> Array:
    window, output = layer.window, layer.output_shape
    size = _padded_size(window, output, layer.input_shape)
    padded = np.zeros((output.channels, *size), np.result_type(x, weights))
    targets = _taps(padded, window, layer.input_shape)
    for matrices, target in zip(_tap_matrices(layer, weights), targets, strict=True):
        target += _mix(matrices, x)
    return _interior(padded, window, output)


def max_pool(layer: Layer, x: Array) -> Array:
    return _pooled(np.maximum, layer, x, -np.inf)


def average_pool(layer: Layer, x: Array) -> Array:
    total = _pooled(np.add, layer, x)
    if layer.function == "count_padding":
        return np.asarray(total / layer.window.taps)
    return np.asarray(total / _pooled(np.add, layer, np.ones_like(x[:1])))


def _cubic(distance: Array, a: float) -> Array:
    """Keys' kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance <= 1, near, far))


def resize_sampling(layer: Layer, axis: int) -> tuple[float, float]:
    """Return the step and the offset of a RESIZE along axis 1 or 2."""
    step = layer.input_shape[axis] / layer.output_shape[axis]
    offset = 0 if layer.function == "nearest" else (step - 1) / 2
    step, offset = layer.coefficients[2 * axis - 2 : 2 * axis] or (step, offset)
    return step, offset


def resize_taps(layer: Layer, axis: int) -> tuple[Array, Array]:
    """Return the inputs and their weights, each by tap and output."""
    inputs, (step, offset) = layer.input_shape[axis], resize_sampling(layer, axis)
    position = np.arange(layer.output_shape[axis]) * step + offset
    # The nudge keeps a position that is whole on paper from rounding down.
    below = np.floor(position + 1e-9).astype(int)
    if layer.function == "nearest":
        return below.clip(0, inputs - 1)[None], np.ones((1, len(below)))
    taps = below + np.reshape((0, 1) if layer.function == "linear" else (-1, 0, 1, 2), (-1, 1))
    distance = np.abs(position - taps)
    a, excludes_outside = layer.coefficients[4:] or (USUAL_CUBIC, 0)
    weights = 1 - distance if layer.function == "linear" else _cubic(distance, a)
    if excludes_outside:
        weights *= (taps >= 0) & (taps < inputs)
        weights /= weights.sum(axis=0)
    return taps.clip(0, inputs - 1), weights


def _weighted_taps(x: Array, axis: int, taps: Array, weights: Array) -> Array:
    weights = weights.astype(x.dtype).reshape(*taps.shape, *(1,) * (2 - axis))
    terms = (
        x.take(at, axis, mode="clip") * weight for at, weight in zip(taps, weights, strict=True)
    )
    return np.asarray(reduce(np.add, terms))


def resize(layer: Layer, x: Array) -> Array:
    """Output i of an axis samples the input at i * step + offset.

    The coefficients are (step, offset) of the rows and then of the columns. Without them the
    corners of the pixels align for "nearest", and their centres otherwise. "cubic" may add its
    kernel's coefficient, and 1 if taps outside the map count for nothing instead of as its edge.
    """
    rows = _weighted_taps(x, 1, *resize_taps(layer, 1))
    return _weighted_taps(rows, 2, *resize_taps(layer, 2))


def resample(layer: Layer, x: Array, weights: Array) -> Array:
    """A tap that lies outside the map has a weight of zero."""
    along = Resampling.of(layer)
    taps = along.first_inputs(np.arange(len(weights))) + np.arange(along.taps)[:, None]
    return _weighted_taps(x, 1 + along.axis, taps, weights.T)
