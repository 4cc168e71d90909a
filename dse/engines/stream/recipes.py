"""Layers as whole-number arithmetic on pixels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import TypeAlias

import numpy as np

from dse.engines.stream import values as v
from dse.engines.stream.values import Expression
from dse.graph import Layer, Op, Parameters, Shape
from dse.graph.executor import run_layer

_MAX_TABLE_ENTRIES = 2**14
_MAX_TABULATED_VALUES = 2**20
# These give results up to 1, which is scaled to the brightest pixel.
_UNIT_FUNCTIONS = {"sigmoid", "hard_sigmoid", "tanh", "softsign", "erf", "sin", "cos"}

_OF_PIXELS: dict[str, Callable[..., Expression]] = {
    "add": v.add,
    "subtract": v.subtract,
    "multiply": v.multiply,
    "max": v.greatest,
    "min": v.least,
    "greater": partial(v.compare, ">"),
    "less": partial(v.compare, "<"),
    "equal": partial(v.compare, "=="),
    "magnitude": lambda x, y: v.add(v.absolute(x), v.absolute(y)),
    "direction": v.direction,
}
_OF_CHANNELS: dict[str, Callable[..., Expression]] = {
    "sum": v.add,
    "mean": lambda *pixel: v.mean(pixel, v.constant(len(pixel))),
    "max": v.greatest,
    "min": v.least,
}

Pixel: TypeAlias = Sequence[Expression]

# With these, a mean of up to 7 x 7 8-bit pixels rounds as the exact fraction would.
_MAX_FRACTION_BITS = 20
_MAX_WEIGHT = 2**31
_MAX_WINDOW_SIDE = 63


@dataclass(frozen=True)
class Recipe:
    """A layer in whole numbers."""

    # A value for each channel, from `tap[row][column][channel]` or `in0[channel]`, `in1[channel]`.
    pixel: tuple[Expression, ...]
    # What a window sees outside the frame.
    fill: int = 0
    # The trained values, as rounded to the hardware's fractions.
    parameters: Parameters = field(default_factory=dict)
    # If the file has no trained values, the host gives these many: weights, biases and a shift.
    coefficients: int = 0
    # The whole number that stands for a result of 1.
    gain: int = 1
    is_rounded: bool = False


class Unsuited(Exception):  # noqa: N818
    """Says why a layer cannot be a stage, in words that follow its name."""


def recipe(layer: Layer, sources: dict[str, Pixel], pixel_bits: int) -> Recipe:
    """Return a layer's arithmetic, given the values that each of its sources can take."""
    if layer.op in (Op.CONV, Op.BATCH_NORM):
        return _weighted(layer, sources[layer.inputs[0]], pixel_bits)
    if layer.op in (Op.MAX_POOL, Op.AVG_POOL):
        return _pool(layer, sources[layer.inputs[0]])
    read = {
        name: [
            Expression(f"in{index}[{c}]", value.low, value.high) for c, value in enumerate(pixel)
        ]
        for index, (name, pixel) in enumerate(sources.items())
    }
    return _per_pixel(layer, [read[name] for name in layer.inputs], pixel_bits)


def _per_pixel(layer: Layer, inputs: Sequence[Pixel], pixel_bits: int) -> Recipe:
    channels, function = layer.output_shape.channels, layer.function or layer.op
    if any(shape[1:] != layer.output_shape[1:] for shape in layer.input_shapes):
        raise Unsuited("is not a stencil or a function of one pixel")
    match layer.op:
        case Op.CONCAT:
            return Recipe(tuple(value for pixel in inputs for value in pixel))
        case Op.SLICE:
            return Recipe(tuple(inputs[0][layer.first_channel :][:channels]))
        case Op.REDUCE if channels == 1 and function in _OF_CHANNELS:
            return Recipe((_OF_CHANNELS[function](*inputs[0]),), is_rounded=function == "mean")
        case Op.ADD | Op.MULTIPLY | Op.ELEMENTWISE if inputs[1:] and function in _OF_PIXELS:
            if any(len(pixel) not in (1, channels) for pixel in inputs):
                raise Unsuited("joins different numbers of channels")
            operands = ([pixel[c % len(pixel)] for pixel in inputs] for c in range(channels))
            return Recipe(tuple(_OF_PIXELS[function](*values) for values in operands))
        case Op.ACTIVATION | Op.ELEMENTWISE | Op.QUANTIZE | Op.DEQUANTIZE if not inputs[1:]:
            plain = [found for x in inputs[0] if (found := _without_table(layer, x))]
            if len(plain) == channels:
                return Recipe(tuple(plain), is_rounded=function == "sqrt")
            return _tabulated(layer, inputs[0], pixel_bits)
    raise Unsuited("is not a stencil or a function of one pixel that it can build")


def _without_table(layer: Layer, x: Expression) -> Expression | None:
    match layer.function if layer.op is Op.ACTIVATION else layer.op, layer.coefficients:
        case "linear" | "floor" | "ceil" | "round", _:
            return x
        case "leaky_relu", _ if x.low >= 0:
            return x
        case "relu", _:
            return v.clamp(x, 0, max(0, x.high))
        case ("clip", (low, high)) | (Op.QUANTIZE, (1, low, high)):
            ends = np.floor(np.clip((x.low, x.high), low, high) + 0.5)
            return v.clamp(x, *map(int, ends))
        case "abs", _:
            return v.absolute(x)
        case "sqrt", _:
            return v.square_root(x)
        case "power", (2,):
            return v.multiply(x, x)
        case "threshold", (level,):
            level = min(max(level, x.low - 1), x.high)
            return v.compare(">", x, v.constant(math.floor(level)))
    return None


def _tabulated(layer: Layer, pixel: Pixel, pixel_bits: int) -> Recipe:
    """Any other function of one value is a ROM, without the flat stretches at its ends."""
    low, high = min(x.low for x in pixel), max(x.high for x in pixel)
    parameters = layer.load_parameters()
    if high - low > _MAX_TABULATED_VALUES:
        raise Unsuited("has too many input values for a table")
    if any(np.shape(numbers)[-2:] not in ((), (1,), (1, 1)) for numbers in parameters.values()):
        raise Unsuited("has a constant that differs from pixel to pixel")
    shape = Shape(len(pixel), 1, high - low + 1)
    every = np.broadcast_to(np.arange(low, high + 1.0), shape)
    gain = 2**pixel_bits - 1 if layer.function in _UNIT_FUNCTIONS else 1
    with np.errstate(all="ignore"):
        exact = gain * run_layer(replace(layer, output_shape=shape), [every], parameters)[:, 0]
    if not (np.abs(exact) < 2**31).all():
        raise Unsuited("is undefined or huge for some pixels")
    rounded = np.floor(exact + 0.5).astype(int)
    looked_up = (_look_up(c, x, low, rounded[c].tolist()) for c, x in enumerate(pixel))
    return Recipe(tuple(looked_up), gain=gain, is_rounded=bool((rounded != exact).any()))


def _look_up(channel: int, x: Expression, low: int, results: list[int]) -> Expression:
    steps = np.flatnonzero(np.diff(results)).tolist() or [-1]
    first, last = max(0, steps[0]), steps[-1] + 1
    if last - first >= _MAX_TABLE_ENTRIES:
        raise Unsuited(f"needs a table of over {_MAX_TABLE_ENTRIES:,} entries")
    index = v.subtract(v.clamp(x, low + first, low + last), v.constant(low + first))
    table = tuple(results[first : last + 1])
    code = f"(wide_t)table{channel}[{index.code}]"
    return Expression(code, min(table), max(table), (index,), cycles=2, table=table)


def _weighted(layer: Layer, source: Pixel, pixel_bits: int) -> Recipe:
    """Weights in the file become shifts and adds. Without them, real multipliers are needed."""
    taps, channels = _taps(layer, source, 0), layer.output_shape.channels
    groups = layer.groups if layer.op is Op.CONV else channels
    reach = len(source) // groups
    firsts = (channel * groups // channels * reach for channel in range(channels))
    inputs = [[tap for window in taps[first : first + reach] for tap in window] for first in firsts]
    if layer.parameters:
        return _with_constants(layer.parameters(), inputs)
    return _with_coefficients(inputs, pixel_bits)


def _pool(layer: Layer, source: Pixel) -> Recipe:
    if layer.op is Op.MAX_POOL:
        fill = min(value.low for value in source)
        return Recipe(tuple(v.greatest(*taps) for taps in _taps(layer, source, fill)), fill)
    taps = layer.window.taps
    inside = Expression("taps_inside", 0, taps, adders=2)
    divisor = v.constant(taps) if layer.function == "count_padding" or taps == 1 else inside
    pixel = (v.mean(window, divisor) for window in _taps(layer, source, 0))
    return Recipe(tuple(pixel), is_rounded=True)


def _taps(layer: Layer, source: Pixel, fill: int) -> list[list[Expression]]:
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
        [Expression(f"in0[{c}]", x.low, x.high)]
        if is_single
        else [
            Expression(f"{at}[{c}]", min(x.low, fill), max(x.high, fill), adders=1) for at in places
        ]
        for c, x in enumerate(source)
    ]


def _with_constants(parameters: Parameters, inputs: Sequence[Pixel]) -> Recipe:
    exact = {"bias": np.zeros(len(inputs))} | {k: n.astype(float) for k, n in parameters.items()}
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
    """Each accumulator is requantised: shifted, offset and saturated to a pixel."""
    index, top = count(), 2 ** (bits - 1)

    def coefficient(low: int = -top, high: int = top - 1) -> Expression:
        return Expression(f"(wide_t)coefficients[{next(index)}]", low, high)

    accumulators = [v.add(*(v.multiply(coefficient(), tap) for tap in taps)) for taps in inputs]
    biases = [coefficient() for _ in inputs]
    shift = coefficient(0, 2 * bits - 1)
    pixel = (
        v.clamp(v.add(v.shift_right(summed, shift), bias), 0, 2 * top - 1)
        for summed, bias in zip(accumulators, biases, strict=True)
    )
    return Recipe(tuple(pixel), coefficients=next(index))
