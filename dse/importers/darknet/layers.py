"""Turn each kind of section into layers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dse.errors import InputError, suggest
from dse.graph import Layer, Op, Parameters, Shape, Window
from dse.importers.darknet import windows
from dse.importers.darknet.network import Network
from dse.importers.darknet.sections import Section


def convert(network: Network, section: Section) -> Layer:
    """Add a section's layers and return the last."""
    if section.kind in UNSUPPORTED:
        raise InputError(f"dse cannot cost {UNSUPPORTED[section.kind]} layers. Remove the section.")
    if section.kind not in CONVERTERS:
        raise InputError(f"unknown section. {suggest(section.kind, CONVERTERS)}")
    layer = CONVERTERS[section.kind](network, section)
    section.check_spelling()
    return layer


def _route(network: Network, section: Section) -> Layer:
    parts = network.sources(section, "layers")
    groups, index = section.size("groups", 1), section.integer("group_id", 0)
    if groups > 1:
        name = network.name("split")
        parts = [network.builder.split(name, part, groups, index) for part in parts]
    return network.builder.concat(network.name("route"), parts) if parts[1:] else parts[0]


def _shortcut(network: Network, section: Section) -> Layer:
    terms = [network.last, *network.sources(section, "from")]
    if (weighting := section.text("weights_type", "none")) != "none":
        # Trained factors scale the terms. They are costed, but their values are not loaded.
        channels = network.last.output_shape.channels if weighting == "per_channel" else 1
        network.weights.take(len(terms), channels)
        terms = [network.add("weigh", Op.BATCH_NORM, term) for term in terms]
    total, *others = terms
    for other in others:
        total = network.builder.add(network.name("shortcut"), Op.ADD, [total, other])
    return network.activate(section, total)


def _scale(network: Network, section: Section) -> Layer:
    features = network.sources(section, "from")[0]
    product = network.builder.multiply(network.name(section.kind), features, network.last)
    return network.activate(section, product)


def _upsample(network: Network, section: Section) -> Layer:
    channels, height, width = network.last.output_shape
    stride, scale = section.size("stride", 2), section.real("scale", 1.0)
    shape = Shape(channels, height * stride, width * stride)
    layer = network.add("upsample", Op.RESIZE, network.last, shape, function="nearest")
    if scale == 1:
        return layer
    loader = partial(_uniform_scale, scale, channels)
    return network.add("scale", Op.BATCH_NORM, layer, parameters=loader)


def _uniform_scale(scale: float, channels: int) -> Parameters:
    return {"scale": np.full(channels, scale, "f4"), "bias": np.zeros(channels, "f4")}


def _reorg(network: Network, section: Section) -> Layer:
    source, stride = network.last.output_shape, section.size("stride", 1)
    channels, height, width = source
    if section.integer("reverse", 0):
        shape = Shape(channels // stride**2, height * stride, width * stride)
    else:
        shape = Shape(channels * stride**2, height // stride, width // stride)
    if shape.size != source.size:
        raise InputError(f"stride {stride} does not divide the input, {source}. Change either.")
    return network.add("reorg", Op.REARRANGE, network.last, shape, function="reorg")


def _crop(network: Network, section: Section) -> Layer:
    source = network.last.output_shape
    shape = Shape(source.channels, section.size("crop_height"), section.size("crop_width"))
    if shape.height > source.height or shape.width > source.width:
        raise InputError(f"cannot cut {shape} out of {source}. Crop less, or enlarge the input.")
    # Darknet crops the centre at inference.
    corner = (-((source.height - shape.height) // 2), -((source.width - shape.width) // 2))
    window = Window(padding=corner)
    return network.add("crop", Op.REARRANGE, network.last, shape, function="crop", window=window)


def _detect(box_values: int, network: Network, section: Section) -> Layer:
    has_mask = section.text("mask", "") and section.kind != "region"
    anchors = len(section.integers("mask")) if has_mask else section.size("num", 1)
    classes = section.integer("classes", 20)
    needed = anchors * (section.size("coords", box_values) + 1 + classes)
    if (channels := network.last.output_shape.channels) != needed:
        raise InputError(
            f"{anchors} anchors of {classes} classes need {needed} channels, but the layer before "
            f"gives {channels}. Set its filters={needed}, or correct classes."
        )
    coefficients = (anchors, classes, section.real("scale_x_y", 1.0))
    kind = section.kind
    return network.add(kind, Op.DETECT, network.last, function=kind, coefficients=coefficients)


def _plain(op: Op, function: str, network: Network, section: Section) -> Layer:
    return network.add(function, op, network.last, function=function)


def _skip(network: Network, section: Section) -> Layer:
    """These sections act only in training."""
    return network.last


_CONVERTERS: dict[str, Callable[[Network, Section], Layer]] = {
    "convolutional conv": windows.convolutional,
    "deconvolutional deconv": windows.deconvolutional,
    "connected conn": windows.connected,
    "batchnorm": windows.batchnorm,
    "maxpool max": partial(windows.pool, Op.MAX_POOL),
    "local_avgpool local_avg": partial(windows.pool, Op.AVG_POOL),
    "avgpool avg": lambda net, _: net.builder.global_pool(
        net.name("avgpool"), Op.AVG_POOL, net.last
    ),
    "route": _route,
    "shortcut": _shortcut,
    "scale_channels sam": _scale,
    "upsample": _upsample,
    "reorg reorg3d reorg_old": _reorg,
    "crop": _crop,
    "activation": lambda net, section: net.activate(section, net.last),
    "logistic": partial(_plain, Op.ACTIVATION, "sigmoid"),
    "softmax soft": partial(_plain, Op.NORMALIZE, "softmax"),
    "normalization lrn": partial(_plain, Op.NORMALIZE, "lrn"),
    "l2norm": partial(_plain, Op.NORMALIZE, "l2"),
    "yolo region": partial(_detect, 4),
    "gaussian_yolo": partial(_detect, 8),
    "detection": partial(_plain, Op.DETECT, "detection"),
    "dropout cost contrastive empty silence": _skip,
}
CONVERTERS = {kind: function for kinds, function in _CONVERTERS.items() for kind in kinds.split()}

UNSUPPORTED = {
    **dict.fromkeys(("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"), "recurrent"),
    **dict.fromkeys(("implicit", "implicit_add", "implicit_mul"), "implicit-knowledge"),
    "local": "locally connected",
    "iseg": "instance-embedding",
}
