"""The C++ statement with which the host computes a layer, and the constants that it reads."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from dse.backends.text import identifier, render
from dse.engines.host_terms import as_computed, is_copy, is_shortcut
from dse.graph import Layer, Op, Parameters
from dse.graph.executor import source_index
from dse.graph.executor.functions import ROUNDINGS, Array
from dse.graph.layer import Head

_HEADERS = (
    *("arrays", "decoder", "detection", "layers", "planes", "pointwise", "quads", "reductions"),
    *("suppression", "windows"),
)


def host_layer_files() -> dict[str, str]:
    """Return the headers that the statements and the driver need."""
    return {f"host/{name}.h": render(f"host/{name}.h", "dse.backends.board") for name in _HEADERS}


def host_statement(layer: Layer) -> str:
    """Return code that fills `out` from `in`, which holds the inputs and then the constants."""
    layer = as_computed(layer)
    function, window = identifier(layer.function), layer.window
    arguments = "".join(f", {literal(number)}" for number in layer.coefficients)
    shape = braces((*window.kernel, *window.stride, *window.dilation, *window.padding))
    view = braces(layer.view or (1, layer.input_shape.channels, layer.input_shape.pixels))
    if is_copy(layer):
        return f"slice(in[0], out, {layer.first_channel})"
    match layer.op:
        case Op.CONV | Op.CONV_TRANSPOSE:
            return f"{layer.op}(in[0], in[1], in[2], out, {shape}, {layer.groups})"
        case Op.MAX_POOL | Op.AVG_POOL:
            counts_padding = ", true" * (layer.function == "count_padding")
            return f"{layer.op}(in[0], out, {shape}{counts_padding})"
        case Op.RESIZE:
            return f"resize<{function.upper()}>(in[0], out, {braces(layer.coefficients)})"
        case Op.MULTIPLY | Op.ELEMENTWISE:
            name = "multiply" if layer.op is Op.MULTIPLY else function
            return f"combine<binary::{name}>(in[0], in[1], out)"
        case Op.ACTIVATION:
            return f"each(in[0], out, [](Quad x) {{ return unary::{function}(x{arguments}); }})"
        case Op.QUANTIZE if layer.coefficients:
            rounded = function if layer.function else "half_even"
            return f"quantize<rounding::{rounded}>(in[0], out{arguments})"
        case Op.QUANTIZE if layer.function in ROUNDINGS:
            return f"quantize<rounding::{function}>(in, out)"
        case Op.QUANTIZE if layer.function:
            return f"format::{function}(in[0], out)"
        case Op.NORMALIZE | Op.REDUCE:
            along = f"[](Lines &x) {{ {layer.op}::{function}(x{arguments}); }}"
            return f"along_axis(in[0], out, {view}, {along})"
        case Op.ADD if is_shortcut(layer):
            return "shortcut(in, out)"
        case Op.REARRANGE:
            fill = literal((*layer.coefficients, 0)[0])
            has_fill = source_index(layer, layer.load_parameters()).min() < 0
            return f"gather(in, out, {fill}, {str(has_fill).lower()})"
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
        case Op.REARRANGE if not is_copy(layer):
            # The kernel reads these bits as integers.
            return [source_index(layer, parameters).astype("<i4").view("<f4")]
        case Op.ELEMENTWISE if len(layer.inputs) == 1:
            return [np.asarray(parameters["constant"])]
        case Op.DETECT if "anchors" in parameters:
            return [parameters["anchors"]]
    return []


def head_initializer(head: Head, tensors: Mapping[str, int]) -> str:
    """Return the C++ `Head`, without its anchors. `tensors` numbers the maps."""
    fields = head._asdict() | {key: tensors[getattr(head, key)] for key in ("boxes", "scores")}
    fields |= {key: f"Head::{identifier(fields[key]).upper()}" for key in ("coding", "scoring")}
    return "{" + ", ".join(map(str, fields.values())) + ", nullptr}"


def literal(number: float) -> str:
    if math.isfinite(number):
        return repr(number if isinstance(number, int) else float(number))
    return "NAN" if math.isnan(number) else "-INFINITY" if number < 0 else "INFINITY"


def braces(numbers: Iterable[float]) -> str:
    return "{" + ", ".join(map(literal, numbers)) + "}"
