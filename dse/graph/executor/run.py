"""Run a layer or a whole graph."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce

import numpy as np

from dse.files.errors import InputError
from dse.graph import Graph, Layer, Op, Parameters, Shape
from dse.graph.executor import products, windows
from dse.graph.executor.detection import detect
from dse.graph.executor.functions import BINARY, FORMATS, Array, activate, quantize
from dse.graph.executor.movement import rearrange
from dse.graph.executor.reductions import NORMALIZATIONS, REDUCTIONS, along_axis


def fit_shortcut(x: Array, shape: Shape) -> Array:
    """Return an addend that broadcasts to the shape, sampling and cutting it as Darknet does."""
    if all(size in (1, wanted) for size, wanted in zip(x.shape, shape, strict=True)):
        return x
    fitted = np.zeros(shape, x.dtype)
    skip, spread = max(x.shape[2] // shape.width, 1), max(shape.width // x.shape[2], 1)
    source, target = x[:, ::skip, ::skip], fitted[:, ::spread, ::spread]
    common = tuple(map(slice, np.minimum(source.shape, target.shape)))
    target[common] = source[common]
    return fitted


def _quantize(layer: Layer, x: Array, parameters: Parameters) -> Array:
    if layer.coefficients:
        return quantize(x, layer.function or "half_even", *layer.coefficients)
    if layer.function in FORMATS:
        return FORMATS[layer.function](x)
    return quantize(x, layer.function, *(parameters[name] for name in ("step", "low", "high")))


def _weighted(layer: Layer, x: Array, parameters: Parameters) -> Array:
    if layer.op is Op.CONV:
        y = windows.convolve(layer, x, parameters["weights"])
    elif layer.op is Op.CONV_TRANSPOSE:
        y = windows.convolve_transposed(layer, x, parameters["weights"])
    elif layer.op is Op.DENSE:
        y = windows.multiply(parameters["weights"], x.reshape(-1, layer.output_shape.pixels))
    else:
        y = x * parameters["scale"].reshape(-1, 1, 1)
    y = y.reshape(layer.output_shape)
    if "bias" in parameters:
        y += np.reshape(parameters["bias"], (-1, 1, 1))
    return y


def _compute(layer: Layer, inputs: list[Array], parameters: Parameters) -> Array:
    x, shape = inputs[0], layer.output_shape
    match layer.op:
        case Op.INPUT | Op.DEQUANTIZE:
            return x
        case Op.CONV | Op.CONV_TRANSPOSE | Op.DENSE | Op.BATCH_NORM:
            return _weighted(layer, x, parameters)
        case Op.MATMUL:
            return np.asarray(x @ inputs[1])
        case Op.SCORES:
            return products.scores(layer, *inputs)
        case Op.CONTEXT:
            return products.context(layer, *inputs)
        case Op.GATHER:
            return np.pad(x.reshape(len(x), -1), ((0, 0), (0, 1)))[:, list(layer.pixels)]
        case Op.ADD_CONSTANT:
            return np.asarray(x + parameters["constant"])
        case Op.MAX_POOL:
            return windows.max_pool(layer, x)
        case Op.AVG_POOL:
            return windows.average_pool(layer, x)
        case Op.RESIZE:
            return windows.resize(layer, x)
        case Op.ADD:
            return reduce(np.add, (fit_shortcut(addend, shape) for addend in inputs))
        case Op.RESAMPLE:
            return windows.resample(layer, x, parameters["weights"])
        case Op.MULTIPLY | Op.MULTIPLY_MAPS:
            return np.asarray(x * (inputs[1] if inputs[1:] else parameters["constant"]))
        case Op.ELEMENTWISE:
            other = inputs[1] if len(inputs) > 1 else parameters["constant"]
            return np.asarray(BINARY[layer.function](x, other))
        case Op.ACTIVATION:
            return activate(layer.function, x, layer.coefficients)
        case Op.NORMALIZE | Op.CHANNEL_NORM:
            return along_axis(NORMALIZATIONS, layer, x)
        case Op.REDUCE | Op.ARGMAX:
            return along_axis(REDUCTIONS, layer, x)
        case Op.CONCAT:
            return np.concatenate(inputs)
        case Op.SLICE:
            return x[layer.first_channel : layer.first_channel + shape.channels]
        case Op.REARRANGE:
            return rearrange(layer, inputs, parameters)
        case Op.QUANTIZE:
            return _quantize(layer, x, parameters)
        case Op.DETECT:
            return detect(layer, inputs, parameters)


# A model may divide by zero where it then picks another value.
@np.errstate(all="ignore")
def run_layer(layer: Layer, inputs: list[Array], parameters: Parameters) -> Array:
    """Return the layer's C x H x W output, in float64 if its first input is, else in float32.

    It may share memory with an input.
    """
    dtype = np.result_type(inputs[0], np.float32)
    try:
        y = _compute(layer, [np.asarray(x, dtype) for x in inputs], parameters)
    except KeyError as error:
        raise InputError(
            f"Layer '{layer.name}' ({layer.op}) cannot be computed: it has no {error}."
        ) from error
    return np.asarray(y, dtype).reshape(layer.output_shape)


def run_graph(
    graph: Graph,
    inputs: Array | Sequence[Array] | Mapping[str, Array],
    parameters: Mapping[str, Parameters] | None = None,
    keep: Collection[str] | None = None,
) -> dict[str, Array]:
    """Return the outputs of the layers in `keep`, by default all; others go after their last use.

    `parameters` replace the named layers' own, which are otherwise loaded a layer at a time.
    """
    if not isinstance(inputs, Mapping):
        names = [layer.name for layer in graph.layers if layer.op is Op.INPUT]
        inputs = dict(
            zip(names, [inputs] if isinstance(inputs, np.ndarray) else inputs, strict=True)
        )
    outputs: dict[str, Array] = {}
    for layer in graph.layers:
        operands = [outputs[name] for name in layer.inputs] or [inputs[layer.name]]
        values = (parameters or {}).get(layer.name) or layer.load_parameters()
        outputs[layer.name] = run_layer(layer, operands, values)
        for name in {layer.name, *layer.inputs}:
            is_last_use = (graph.readers[name] or [layer])[-1] is layer
            if is_last_use and keep is not None and name not in keep:
                del outputs[name]
    return outputs
