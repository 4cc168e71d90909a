"""Turn each kind of section into layers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dse.files.errors import InputError, suggest
from dse.graph import Layer, Op, Parameters, Shape
from dse.importers.darknet import windows
from dse.importers.darknet.keys import TRAINING_SECTIONS, check_unread_keys
from dse.importers.darknet.network import Network, divided
from dse.importers.darknet.sections import Section
from dse.importers.darknet.weights import Loader, StoredArray

_WEIGHTINGS = ("none", "per_feature", "per_layer", "per_channel")
_NORMALIZATIONS = ("none", "relu", "avg_relu", "softmax")


def convert(network: Network, section: Section) -> Layer:
    """Add a section's layers and return the last."""
    if section.kind in UNSUPPORTED:
        raise InputError(f"dse cannot cost {UNSUPPORTED[section.kind]} layers. Remove the section.")
    if section.kind not in CONVERTERS:
        raise InputError(f"unknown section. {suggest(section.kind, CONVERTERS)}")
    layer = CONVERTERS[section.kind](network, section)
    check_unread_keys(section, network.weights.is_present)
    return layer


def _route(network: Network, section: Section) -> Layer:
    parts = network.sources(section, "layers")
    groups, index = section.size("groups", 1), section.integer("group_id", 0)
    if groups > 1:
        name = network.name("split")
        parts = [network.builder.split(name, part, groups, index) for part in parts]
    return network.builder.concat(network.name("route"), parts) if parts[1:] else parts[0]


def _shortcut(network: Network, section: Section) -> Layer:
    shape = network.last.output_shape
    weighting = section.choice("weights_type", _WEIGHTINGS, "none")
    normalization = section.choice("weights_normalization", _NORMALIZATIONS, "none")
    others = network.sources(section, "from")
    terms = [network.last, *(_addend(network, other, weighting != "none") for other in others)]
    if weighting != "none":
        rows = network.weights.take(len(terms), shape.channels if weighting == "per_channel" else 1)
        for index, term in enumerate(terms):
            loader = network.weights.loader(_factors, rows, normalization, index, shape.channels)
            terms[index] = network.add("weigh", Op.BATCH_NORM, term, parameters=loader)
    total, *others = terms
    for other in others:
        total = network.builder.add(network.name("shortcut"), Op.ADD, [total, other])
    return network.activate(section, total)


def _addend(network: Network, source: Layer, is_weighted: bool) -> Layer:
    """Return what a shortcut adds of an earlier layer. Darknet never broadcasts it.

    Where the maps differ in size, pjreddie's Darknet samples one, as ADD does. AlexeyAB's adds
    the values in the order in which they lie in memory.
    """
    given, shape = source.output_shape, network.last.output_shape
    is_flat = network.weights.is_alexeyab and given[1:] != shape[1:]
    would_broadcast = all(size in (1, full) for size, full in zip(given, shape, strict=True))
    if given == shape or not (is_flat or is_weighted or would_broadcast):
        return source
    loader = partial(_addend_order, given, shape, is_flat or is_weighted)
    return network.add("fit", Op.REARRANGE, source, shape, function="gather", parameters=loader)


def _addend_order(given: Shape, shape: Shape, is_flat: bool) -> Parameters:
    index = np.full(shape, -1)
    if is_flat or given.pixels > 1:
        index.flat[: min(given.size, shape.size)] = np.arange(min(given.size, shape.size))
    else:
        index[: given.channels, 0, 0] = np.arange(given.channels)
    return {"index": index}


def _factors(rows: StoredArray, normalization: str, term: int, channels: int) -> Parameters:
    """The constants are those of fuse_conv_batchnorm in AlexeyAB's network.c."""
    factors = rows.load()
    if normalization != "none":
        is_softmax = normalization == "softmax"
        factors = np.exp(factors - factors.max(0)) if is_softmax else factors.clip(1e-3)
        factors /= factors.sum(0) + 1e-4
    return {"scale": np.resize(factors[term], channels), "bias": np.zeros(channels, "f4")}


def _scale(network: Network, section: Section) -> Layer:
    features = network.sources(section, "from")[0]
    section.integer("scale_wh", 0)  # The factors' shape already tells which way they spread.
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
    """[reorg] is true to its name only in reverse, and [reorg3d] only forwards."""
    stride, reverse = section.size("stride", 1), bool(section.integer("reverse", 0))
    channels, height, width = seen = network.last.output_shape
    if reverse:
        seen = Shape(channels // stride**2, height * stride, width * stride)
    loader = None
    if (section.kind == "reorg3d") == reverse:
        if seen.channels % stride**2:
            network.refuse(section, "stride", f"its square must divide {seen.channels} channels")
        else:
            loader = partial(_scrambled_order, seen, stride, reverse)
    name = network.name("reorg")
    return network.builder.reorg(name, network.last, stride, reverse, parameters=loader)


def _scrambled_order(shape: Shape, stride: int, reverse: bool) -> Parameters:
    """YOLOv2's reorg reads its input as if it had fewer channels of larger maps."""
    index = np.arange(shape.size).reshape(-1, shape.height, stride, shape.width, stride)
    order = index.transpose(2, 4, 0, 1, 3).ravel()
    return {"index": np.argsort(order) if reverse else order}


def _crop(network: Network, section: Section) -> Layer:
    height, width = section.size("crop_height"), section.size("crop_width")
    layer = network.builder.crop(network.name("crop"), network.last, height, width)
    if section.integer("noadjust", 0):
        return layer
    return network.builder.scale(network.name("adjust"), layer, 2, -1)


def _softmax(network: Network, section: Section) -> Layer:
    source, groups = network.last, section.size("groups", 1)
    if not (temperature := section.real("temperature", 1.0)):
        raise InputError("'temperature' cannot be 0. Give another number.")
    if temperature != 1:
        source = network.builder.scale(network.name("temperature"), source, 1 / temperature)
    view = (groups, divided(source.output_shape.size, groups, "groups"), 1)
    return network.add("softmax", Op.NORMALIZE, source, function="softmax", view=view)


def _local_response(network: Network, section: Section) -> Layer:
    """Darknet's alpha scales the sum of squares, and ours their mean.

    Its running sum never takes in channel size / 2, so every sum lacks that channel's square.
    """
    size, alpha = section.size("size", 5), section.real("alpha", 1e-4)
    terms = (size, alpha * size, section.real("beta", 0.75), section.real("kappa", 1.0), size // 2)
    return network.add("lrn", Op.NORMALIZE, network.last, function="lrn", coefficients=terms)


def _detect(box_values: int, network: Network, section: Section) -> Layer:
    kind, classes = section.kind, section.size("classes", 20)
    is_region, source = kind == "region", network.last
    values = (section.size("coords", 4) if is_region else box_values) + 1 + classes
    mask: Sequence[int] = range(section.size("num", max(source.output_shape.channels // values, 1)))
    if "mask" in section.options and not is_region:
        mask = section.integers("mask")
    if is_region and values != 5 + classes:
        network.refuse(section, "coords", "a box has 4")
    if is_region and not section.integer("softmax", 0):
        network.refuse(section, "softmax", "the forks of Darknet differ unless it is 1")
    function = "scaled_yolo" if kind == "yolo" and section.integer("new_coords", 0) else kind
    head = (len(mask), classes, 1.0 if is_region else section.real("scale_x_y", 1.0))
    loader = _box_geometry(network, section, mask)
    return network.builder.detect(network.name(kind), source, function, values, head, loader)


def _box_geometry(network: Network, section: Section, mask: Sequence[int]) -> Loader:
    """Return the head's anchors in the input's pixels, and how Darknet would fit a picture."""
    numbers = section.reals("anchors") if "anchors" in section.options else []
    if not (network.weights.is_present and all(0 <= at < len(numbers) // 2 for at in mask)):
        return None
    sizes = np.array([numbers[2 * index : 2 * index + 2] for index in mask])
    if section.kind == "region":  # Its anchors count cells.
        sizes *= np.divide(network.input.output_shape, network.last.output_shape)[[2, 1]]
    is_letterboxed = network.net.integer("letter_box", 0) or not network.weights.is_alexeyab
    return partial(dict, anchor_sizes=sizes, letterbox=np.array(float(is_letterboxed)))


def _detect_v1(network: Network, section: Section) -> Layer:
    if section.integer("softmax", 0):
        network.refuse(section, "softmax", "dse passes YOLOv1's outputs on as they are")
    return _plain(Op.DETECT, "detection", network, section)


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
    "detection": _detect_v1,
    TRAINING_SECTIONS: _skip,
}
CONVERTERS = {kind: function for kinds, function in _CONVERTERS.items() for kind in kinds.split()}

UNSUPPORTED = {
    **dict.fromkeys(("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"), "recurrent"),
    **dict.fromkeys(("implicit", "implicit_add", "implicit_mul"), "implicit-knowledge"),
    "local": "locally connected",
    "iseg": "instance-embedding",
}
