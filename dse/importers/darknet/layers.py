"""Turn each kind of section into layers."""

from collections.abc import Callable
from functools import partial

from dse.errors import InputError, suggest
from dse.graph import Layer, Op, Shape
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
    return network.builder.reorg(network.name("reorg"), network.last, stride, reverse)


def _crop(network: Network, section: Section) -> Layer:
    """Darknet crops the centre at inference."""
    channels, height, width = network.last.output_shape
    shape = Shape(channels, section.size("crop_height"), section.size("crop_width"))
    corner = ((height - shape.height) // 2, (width - shape.width) // 2)
    return network.builder.crop(network.name("crop"), network.last, shape, corner)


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
