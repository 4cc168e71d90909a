"""Turn each kind of section into layers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dse.files.errors import InputError, suggest
from dse.graph import Layer, Op, Parameters, Shape
from dse.importers.darknet import windows
from dse.importers.darknet.network import Network, divided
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
    name = network.name(section.kind)
    product = network.builder.combine(name, Op.MULTIPLY, features, network.last)
    return network.activate(section, product)


def _upsample(network: Network, section: Section) -> Layer:
    channels, height, width = network.last.output_shape
    stride, scale = section.size("stride", 2), section.real("scale", 1.0)
    shape = Shape(channels, height * stride, width * stride)
    layer = network.add("upsample", Op.RESIZE, network.last, shape, function="nearest")
    return layer if scale == 1 else network.builder.scale(network.name("scale"), layer, scale)


def _reorg(network: Network, section: Section) -> Layer:
    stride, reverse = section.size("stride", 1), bool(section.integer("reverse", 0))
    shape = network.last.output_shape
    is_scrambled = section.kind != "reorg3d" and not reverse and shape.channels % stride**2 == 0
    loader = partial(_first_reorg_order, shape, stride) if is_scrambled else None
    name = network.name("reorg")
    return network.builder.reorg(name, network.last, stride, reverse, parameters=loader)


def _first_reorg_order(shape: Shape, stride: int) -> Parameters:
    """YOLOv2's reorg reads its input as if it had fewer channels of larger maps."""
    index = np.arange(shape.size).reshape(-1, shape.height, stride, shape.width, stride)
    return {"index": index.transpose(2, 4, 0, 1, 3).ravel()}


def _crop(network: Network, section: Section) -> Layer:
    height, width = section.size("crop_height"), section.size("crop_width")
    return network.builder.crop(network.name("crop"), network.last, height, width)


def _softmax(network: Network, section: Section) -> Layer:
    groups = section.size("groups", 1)
    view = (groups, divided(network.last.output_shape.size, groups, "groups"), 1)
    return network.add("softmax", Op.NORMALIZE, network.last, function="softmax", view=view)


def _local_response(network: Network, section: Section) -> Layer:
    """Darknet's alpha scales the sum of squares, and ours their mean."""
    size, alpha = section.size("size", 5), section.real("alpha", 1e-4)
    terms = (size, alpha * size, section.real("beta", 0.75), section.real("kappa", 1.0))
    return network.add("lrn", Op.NORMALIZE, network.last, function="lrn", coefficients=terms)


def _detect(box_values: int, network: Network, section: Section) -> Layer:
    kind, classes = section.kind, section.size("classes", 20)
    values = section.size("coords", box_values) + 1 + classes
    if "mask" in section.options and kind != "region":
        anchors = len(section.integers("mask"))
    else:
        anchors = section.size("num", max(network.last.output_shape.channels // values, 1))
    head = (anchors, classes, section.real("scale_x_y", 1.0))
    return network.builder.detect(network.name(kind), network.last, kind, values, head)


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
    "softmax soft": _softmax,
    "normalization lrn": _local_response,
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
