"""Layers that weigh or pool a window, as whole-number arithmetic on its taps."""

from collections.abc import Sequence
from itertools import count
from typing import TypeAlias

import numpy as np

from dse.engines.stream import values as v
from dse.engines.stream.stage import Recipe
from dse.engines.stream.values import Value
from dse.graph import Layer, Op, Parameters

Pixel: TypeAlias = Sequence[Value]

# With these, a mean of up to 7 x 7 8-bit pixels rounds as the exact fraction would.
_MAX_FRACTION_BITS = 20
_MAX_WEIGHT = 2**31
_MAX_WINDOW_SIDE = 63


class Unsuited(Exception):  # noqa: N818
    """Says why a layer cannot be a stage, in words that follow its name."""


def weighted(layer: Layer, source: Pixel, pixel_bits: int) -> Recipe:
    """Weights in the file become shifts and adds. Without them, real multipliers are needed."""
    taps, channels = _taps(layer, source, 0), layer.output_shape.channels
    groups = layer.groups if layer.op is Op.CONV else channels
    reach = len(source) // groups
    firsts = (channel * groups // channels * reach for channel in range(channels))
    inputs = [[tap for window in taps[first : first + reach] for tap in window] for first in firsts]
    if layer.parameters:
        return _with_constants(layer.parameters(), inputs)
    return _with_coefficients(inputs, pixel_bits)


def pool(layer: Layer, source: Pixel) -> Recipe:
    if layer.op is Op.MAX_POOL:
        fill = min(value.low for value in source)
        return Recipe(tuple(v.greatest(*taps) for taps in _taps(layer, source, fill)), fill)
    taps = layer.window.taps
    inside = Value("taps_inside", 0, taps, adders=2)
    divisor = v.constant(taps) if layer.function == "count_padding" or taps == 1 else inside
    pixel = (v.mean(window, divisor) for window in _taps(layer, source, 0))
    return Recipe(tuple(pixel), is_rounded=True)


def _taps(layer: Layer, source: Pixel, fill: int) -> list[list[Value]]:
    """Return each channel's window, row by row. A multiplexer fills a tap outside the frame."""
    window = layer.window
    if window.stride != (1, 1):
        raise Unsuited("has a stride")
    for axis in (0, 1):
        grows = layer.output_shape[axis + 1] > layer.input_shape[axis + 1]
        if grows or not 0 <= window.padding[axis] < window.span(axis):
            raise Unsuited("pads beyond its window")
        if window.span(axis) > _MAX_WINDOW_SIDE:
            raise Unsuited(f"has a window over {_MAX_WINDOW_SIDE} pixels across")
    is_single = window.taps == 1
    places = [f"tap[{row}][{column}]" for row, column in np.ndindex(window.kernel)]
    return [
        [Value(f"in0[{c}]", x.low, x.high)]
        if is_single
        else [Value(f"{at}[{c}]", min(x.low, fill), max(x.high, fill), adders=1) for at in places]
        for c, x in enumerate(source)
    ]


def _with_constants(parameters: Parameters, inputs: Sequence[Pixel]) -> Recipe:
    exact = {"bias": np.zeros(len(inputs))} | {k: np.float64(n) for k, n in parameters.items()}
    numbers = np.concatenate([np.ravel(array) for array in exact.values()])
    if not (np.abs(numbers) < _MAX_WEIGHT).all():
        raise Unsuited("has a weight that is undefined or huge")
    whole = (bits for bits in range(_MAX_FRACTION_BITS) if not (numbers * 2**bits % 1).any())
    bits = next(whole, _MAX_FRACTION_BITS)
    scaled = {key: np.rint(array * 2**bits).astype(int) for key, array in exact.items()}
    kernels = scaled["weights" if "weights" in scaled else "scale"].reshape(len(inputs), -1)
    pixel = []
    for taps, kernel, bias in zip(inputs, kernels.tolist(), scaled["bias"].tolist(), strict=True):
        offset = [(1, v.constant(bias))] if bias else []
        summed = v.weighted_sum([*zip(kernel, taps, strict=True), *offset])
        pixel.append(v.shift_right(summed, v.constant(bits)))
    rounded = {key: array / 2**bits for key, array in scaled.items()}
    return Recipe(tuple(pixel), parameters=rounded, is_rounded=bits > 0)


def _with_coefficients(inputs: Sequence[Pixel], bits: int) -> Recipe:
    """The sum is shifted, offset and saturated to a pixel."""
    index, top = count(), 2 ** (bits - 1)

    def coefficient(low: int = -top, high: int = top - 1) -> Value:
        return Value(f"(wide_t)coefficients[{next(index)}]", low, high)

    sums = [v.add(*(v.multiply(coefficient(), tap) for tap in taps)) for taps in inputs]
    biases = [coefficient() for _ in inputs]
    shift = coefficient(0, 2 * bits - 1)
    pixel = (
        v.clamp(v.add(v.shift_right(summed, shift), bias), 0, 2 * top - 1)
        for summed, bias in zip(sums, biases, strict=True)
    )
    return Recipe(tuple(pixel), coefficients=next(index))
