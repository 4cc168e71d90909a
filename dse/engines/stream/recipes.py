"""Layers as whole-number arithmetic on pixels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dse.engines.stream import values as v
from dse.engines.stream.stage import Recipe
from dse.engines.stream.stencils import Pixel, Unsuited, pool, weighted
from dse.engines.stream.values import Value
from dse.graph import Layer, Op, Shape
from dse.graph.executor import run_layer

_MAX_TABLE_ENTRIES = 2**14
_MAX_TABULATED_VALUES = 2**20
# Their results lie within 1, which in an image is white.
_UNIT_FUNCTIONS = {"sigmoid", "hard_sigmoid", "tanh", "softsign", "erf", "sin", "cos"}

_OF_PIXELS: dict[str, Callable[..., Value]] = {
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
_OF_CHANNELS: dict[str, Callable[..., Value]] = {
    "sum": v.add,
    "mean": lambda *pixel: v.mean(pixel, v.constant(len(pixel))),
    "max": v.greatest,
    "min": v.least,
}


def recipe(layer: Layer, sources: dict[str, Pixel], pixel_bits: int) -> Recipe:
    """Return a layer's arithmetic, given the values that each of its sources can take."""
    if layer.op in (Op.CONV, Op.BATCH_NORM):
        return weighted(layer, sources[layer.inputs[0]], pixel_bits)
    if layer.op in (Op.MAX_POOL, Op.AVG_POOL):
        return pool(layer, sources[layer.inputs[0]])
    read = {
        name: [Value(f"in{index}[{c}]", value.low, value.high) for c, value in enumerate(pixel)]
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


def _without_table(layer: Layer, x: Value) -> Value | None:
    match layer.function if layer.op is Op.ACTIVATION else "", layer.coefficients:
        case "linear" | "floor" | "ceil" | "round", _:
            return x
        case "leaky_relu", _ if x.low >= 0:
            return x
        case "relu", _:
            return v.clamp(x, 0, max(0, x.high))
        case "clip", (low, high):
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
    parameters = (layer.parameters or dict)()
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


def _look_up(channel: int, x: Value, low: int, results: list[int]) -> Value:
    steps = np.flatnonzero(np.diff(results)).tolist() or [-1]
    first, last = max(0, steps[0]), steps[-1] + 1
    if last - first >= _MAX_TABLE_ENTRIES:
        raise Unsuited(f"needs a table of over {_MAX_TABLE_ENTRIES:,} entries")
    index = v.subtract(v.clamp(x, low + first, low + last), v.constant(low + first))
    table = tuple(results[first : last + 1])
    code = f"(wide_t)table{channel}[{index.code}]"
    return Value(code, min(table), max(table), (index,), cycles=2, table=table)
