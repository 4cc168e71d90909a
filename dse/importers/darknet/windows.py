"""Sections with weights or a sliding window. Sizes and defaults follow Darknet's parser.c."""

from functools import partial

import numpy as np

from dse.files.errors import InputError
from dse.graph import Layer, Op, Parameters, Shape, Window
from dse.importers.darknet.network import Network, divided
from dse.importers.darknet.sections import Section
from dse.importers.darknet.weights import ConvArrays, StoredArray


def convolutional(network: Network, section: Section) -> Layer:
    source, size = network.last, section.size("size", 1)
    filters, groups = section.size("filters"), section.size("groups", 1)
    padding = _padding(section, size)
    dilation = section.size("dilation", 1) if size > 1 else 1
    stride = (1, 1) if section.integer("antialiasing", 0) else _strides(section)
    # Darknet dilates the padding with the kernel, so dilation leaves the size alone.
    window = Window((size, size), stride, (dilation, dilation), (padding * dilation,) * 2)
    shape = Window(window.kernel, stride).swept(source.output_shape, (2 * padding,) * 2)
    shape = shape._replace(channels=filters)
    kernel_shape = (filters, source.output_shape.channels // groups, size, size)
    bias, statistics, kernel = _conv_arrays(network, section, kernel_shape)
    if is_binary := bool(section.integer("xnor", 0)):
        if groups > 1 or dilation > 1 or len({*stride}) > 1 or section.integer("antialiasing", 0):
            network.refuse(section, "xnor", "Darknet computes it only for plain convolutions")
        source = network.add("bits", Op.ACTIVATION, source, function="threshold", coefficients=(0,))
    loader = network.weights.kernel(kernel, None if statistics else bias, is_binary)
    layer = network.builder.convolve(
        network.name("conv"), Op.CONV, source, shape, groups, window=window, parameters=loader
    )
    layer = _normalize(network, layer, bias, statistics)
    activation = section.text("activation", "logistic")
    # Darknet drops the activation of a layer whose output it expects to be binarised next.
    if section.integer("bin_output", 0) and is_binary:
        activation = activation if len(network.results) in network.reread else "linear"
    if activation != "linear":
        layer = network.activate(section, layer, "logistic")
    return _blur(network, section, layer)


def deconvolutional(network: Network, section: Section) -> Layer:
    channels, *sizes = network.last.output_shape
    filters, size = section.size("filters"), section.size("size", 1)
    stride, padding = section.size("stride", 1), _padding(section, size)
    window = Window((size, size), (stride, stride), padding=(padding, padding))
    shape = Shape(filters, *(window.span(0, extent) - 2 * padding for extent in sizes))
    bias, statistics = network.weights.take(filters), _statistics(network, section, filters)
    kernel = network.weights.take(channels, filters, size, size, axes=(1, 0, 2, 3))
    loader = network.weights.kernel(kernel, None if statistics else bias)
    layer = network.add(
        "deconv", Op.CONV_TRANSPOSE, network.last, shape, window=window, parameters=loader
    )
    return network.activate(section, _normalize(network, layer, bias, statistics), "logistic")


def connected(network: Network, section: Section) -> Layer:
    outputs = section.size("output")
    bias = network.weights.take(outputs)
    inputs, is_flipped = network.last.output_shape.size, network.weights.flips_dense_layers
    kernel = network.weights.take(outputs, inputs, is_flipped=is_flipped)
    statistics = _statistics(network, section, outputs)
    loader = network.weights.kernel(kernel, None if statistics else bias)
    layer = network.add("connected", Op.DENSE, network.last, Shape(outputs), parameters=loader)
    return network.activate(section, _normalize(network, layer, bias, statistics), "logistic")


def batchnorm(network: Network, section: Section) -> Layer:
    channels = network.last.output_shape.channels
    bias, statistics = network.weights.take(channels), network.weights.take(3, channels)
    return _normalize(network, network.last, bias, statistics)


def pool(op: Op, network: Network, section: Section) -> Layer:
    source = network.last
    is_max = op is Op.MAX_POOL
    if is_max and section.integer("maxpool_depth", 0):
        shape = source.output_shape._replace(channels=section.size("out_channels", 1))
        depth = divided(source.output_shape.channels, shape.channels, "out_channels")
        view = (1, depth, shape.size)
        return network.add("maxpool", Op.REDUCE, source, shape, function="max", view=view)
    size = section.size("size", section.size("stride", 1))
    both_sides = _pixels(section, size - 1)
    is_blurred = is_max and section.integer("antialiasing", 0)
    stride = (1, 1) if is_blurred else _strides(section)
    window = Window((size, size), stride, padding=(both_sides // 2,) * 2)
    shape = window.swept(source.output_shape, (both_sides,) * 2)
    layer = network.add(op.value, op, source, shape, window=window)
    return _blur(network, section, layer) if is_blurred else layer


def _strides(section: Section) -> tuple[int, int]:
    stride = section.size("stride", 1)
    return section.size("stride_y", stride), section.size("stride_x", stride)


def _padding(section: Section, size: int) -> int:
    pixels = _pixels(section, 0)
    return size // 2 if section.integer("pad", 0) else pixels


def _pixels(section: Section, default: int) -> int:
    if (pixels := section.integer("padding", default)) < 0:
        raise InputError(f"'padding' cannot be {pixels}. Give 0 or more.")
    return pixels


def _conv_arrays(network: Network, section: Section, shape: tuple[int, ...]) -> ConvArrays:
    """Take a convolution's bias, statistics and kernel, or borrow those of `share_index`."""
    is_flipped = bool(section.integer("flipped", 0))
    is_normalized = section.integer("batch_normalize", 0) | section.integer("cbn", 0)
    if "share_index" in section.options:
        arrays = network.conv_arrays.get(network.indices(section, "share_index")[0])
        if arrays is None or arrays[2].shape != shape:
            raise InputError("'share_index' names no convolution of this size. Correct it.")
    else:
        bias = network.weights.take(shape[0])
        statistics = network.weights.take(3, shape[0]) if is_normalized else None
        arrays = bias, statistics, network.weights.take(*shape, is_flipped=is_flipped)
    network.conv_arrays[len(network.results)] = arrays
    return arrays


def _statistics(network: Network, section: Section, channels: int) -> StoredArray | None:
    return network.weights.take(3, channels) if section.integer("batch_normalize", 0) else None


def _normalize(
    network: Network, source: Layer, bias: StoredArray, statistics: StoredArray | None
) -> Layer:
    if not statistics:
        return source
    loader = network.weights.batch_norm(bias, statistics)
    return network.add("bn", Op.BATCH_NORM, source, parameters=loader)


def _blur(network: Network, section: Section, source: Layer) -> Layer:
    """With antialiasing, a fixed low-pass filter takes the section's stride."""
    if not (mode := section.integer("antialiasing", 0)):
        return source
    taps, padding = ((1, 1), 0) if mode == 2 else ((1, 2, 1), 1)
    channels = source.output_shape.channels
    window = Window((len(taps),) * 2, _strides(section), padding=(padding, padding))
    shape = window.swept(source.output_shape, (2 * padding,) * 2)
    loader = partial(_blur_kernel, taps, channels)
    return network.add(
        "blur", Op.CONV, source, shape, window=window, groups=channels, parameters=loader
    )


def _blur_kernel(taps: tuple[int, ...], channels: int) -> Parameters:
    kernel = np.outer(taps, taps).astype("f4") / sum(taps) ** 2
    return {"weights": np.tile(kernel, (channels, 1, 1, 1)), "bias": np.zeros(channels, "f4")}
