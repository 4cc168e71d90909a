"""The C++ statement with which the host computes a layer, and the constants that it reads."""

import math
from collections.abc import Iterable

import numpy as np

from dse.backends.text import identifier, render
from dse.graph import Layer, Op, Parameters
from dse.graph.executor import source_index
from dse.graph.executor.functions import ROUNDINGS, Array

_HEADERS = ("arrays", "detection", "layers", "reductions", "windows")


def host_layer_files() -> dict[str, str]:
    """Return the headers that the statements need. `host/layers.h` includes the others."""
    return {f"host/{name}.h": render(f"host/{name}.h", "dse.backends.board") for name in _HEADERS}


def host_statement(layer: Layer) -> str:
    """Return code that fills `out` from `in`, which holds the inputs and then the constants."""
    function, window = identifier(layer.function), layer.window
    arguments = "".join(f", {literal(number)}" for number in layer.coefficients)
    shape = braces((*window.kernel, *window.stride, *window.dilation, *window.padding))
    view = braces(layer.view or (1, layer.input_shape.channels, layer.input_shape.pixels))
    match layer.op:
        case Op.CONV | Op.CONV_TRANSPOSE:
            return f"{layer.op}(in[0], in[1], in[2], out, {shape}, {layer.groups})"
        case Op.MAX_POOL | Op.AVG_POOL:
            counts_padding = ", true" * (layer.function == "count_padding")
            return f"{layer.op}(in[0], out, {shape}{counts_padding})"
        case Op.RESIZE:
            return f"resize(in[0], out, {function.upper()}, {braces(layer.coefficients)})"
        case Op.MULTIPLY | Op.ELEMENTWISE:
            name = "multiply" if layer.op is Op.MULTIPLY else function
            return f"combine(in[0], in[1], out, binary::{name})"
        case Op.ACTIVATION:
            return f"each(in[0], out, [](double x) {{ return unary::{function}(x{arguments}); }})"
        case Op.QUANTIZE if layer.coefficients:
            rounded = f"quantize(x, rounding::{function if layer.function else 'half_even'}"
            return f"each(in[0], out, [](double x) {{ return {rounded}{arguments}); }})"
        case Op.QUANTIZE if layer.function in ROUNDINGS:
            return f"quantize(in, out, rounding::{function})"
        case Op.QUANTIZE if layer.function:
            return f"format::{function}(in[0], out)"
        case Op.NORMALIZE | Op.REDUCE:
            along = f"[](const Line &x) {{ return {layer.op}::{function}(x{arguments}); }}"
            return f"along_axis(in[0], out, {view}, {along})"
        case Op.QUANTIZE | Op.DEQUANTIZE | Op.SLICE:
            return f"slice(in[0], out, {layer.first_channel})"
        case Op.REARRANGE:
            return f"gather(in, out, {literal((*layer.coefficients, 0)[0])})"
        case Op.DETECT:
            return f"detect::{function}(in, out{arguments})"
    return f"{layer.op}(in, out)"


def host_constants(layer: Layer, parameters: Parameters) -> list[Array]:
    bias = np.broadcast_to(np.ravel(parameters.get("bias", 0.0)), layer.output_shape.channels)
    match layer.op:
        case Op.CONV | Op.CONV_TRANSPOSE | Op.DENSE:
            return [parameters["weights"].ravel(), bias]
        case Op.BATCH_NORM:
            return [np.broadcast_to(parameters["scale"].ravel(), bias.shape), bias]
        case Op.QUANTIZE if layer.function in ROUNDINGS and not layer.coefficients:
            return [parameters[name] for name in ("step", "low", "high")]
        case Op.REARRANGE:
            return [source_index(layer, parameters)]
        case Op.ELEMENTWISE if len(layer.inputs) == 1:
            return [np.asarray(parameters["constant"])]
        case Op.DETECT if "anchors" in parameters:
            return [parameters["anchors"]]
    return []


def literal(number: float) -> str:
    if math.isfinite(number):
        return repr(number if isinstance(number, int) else float(number))
    return "NAN" if math.isnan(number) else "-INFINITY" if number < 0 else "INFINITY"


def braces(numbers: Iterable[float]) -> str:
    return "{" + ", ".join(map(literal, numbers)) + "}"
