"""The layers that integer hardware would spoil, and so are left to the host's floats."""

from enum import IntEnum

from dse.graph import Graph, Layer, Op
from dse.graph.graph import marked, remembered
from dse.graph.layer import HOST_ONLY, PRODUCTS, WEIGHTED
from dse.graph.levels import Levels, changes_nothing, keeps_values, known_levels


class Rounding(IntEnum):
    """The roundings that the store's requantiser has, by their numbers in a step."""

    HALF_UP = 0
    HALF_EVEN = 1
    HALF_AWAY = 2
    FLOOR = 3
    HALF_TOWARD_ZERO = 4


STORE_ROUNDINGS = tuple(each.name.lower() for each in Rounding)
# No table of straight lines follows a function that jumps, repeats or spans many decades.
_UNTABLED = (
    *("threshold", "sign", "floor", "ceil", "round", "trunc", "stair"),
    *("sin", "cos", "log", "exp"),
)
_ARITHMETIC = (Op.ADD, Op.MULTIPLY, Op.BATCH_NORM, Op.ACTIVATION, Op.CONCAT, Op.SLICE)


@remembered
def keep_in_floats(graph: Graph, has_integers: bool) -> Graph:
    """Mark `on_host` what has no table, what a quantised file does in floats, and decoding."""
    levels = known_levels(graph)
    before_weights, before_quantizers = (
        graph.upstream_of(*WEIGHTED, *PRODUCTS),
        graph.upstream_of(Op.QUANTIZE),
    )
    masks = _softmax_sums(graph)
    on_host: dict[str, bool] = {}
    # The tensors that come from the host's floats, with no weighted layer or quantiser between.
    floats = {layer.name for layer in graph.layers if levels and layer.op is Op.INPUT}
    floats -= levels.keys()
    for layer in graph.layers:
        name, reads_floats = layer.name, not floats.isdisjoint(layer.inputs)
        if layer.op in (Op.INPUT, *WEIGHTED, *PRODUCTS, Op.CHANNEL_NORM):
            continue
        if _is_free(graph, layer, has_integers):
            floats |= {name} if reads_floats else set()
            continue
        if layer.op is Op.QUANTIZE:
            stays = reads_floats or not (has_integers and _suits_requantizer(graph, layer))
        elif levels:
            is_last = not (name in levels or name in before_weights or name in before_quantizers)
            leaves_levels = is_last and not levels.keys().isdisjoint(layer.inputs)
            stays = reads_floats or leaves_levels or _has_odd_operand(layer, levels)
        else:
            stays = reads_floats and (name in masks or _decodes(layer, before_weights))
        on_host[name] = layer.on_host or stays or _has_no_table(layer)
        is_host_only = layer.op in (*HOST_ONLY, Op.ARGMAX) and not keeps_values(layer)
        if (on_host[name] or reads_floats or is_host_only) and name not in levels:
            floats.add(name)
    return marked(graph, "on_host", on_host)


def _is_free(graph: Graph, layer: Layer, has_integers: bool) -> bool:
    """The driver rounds an input only as it turns it into integers."""
    rounds_input = layer.op is Op.QUANTIZE and graph[layer.inputs[0]].op is Op.INPUT
    return changes_nothing(graph, layer) and (has_integers or not rounds_input)


def _decodes(layer: Layer, before_weights: set[str]) -> bool:
    """Arithmetic at a network's end mixes boxes and scores along any axis, so no scale suits it."""
    is_arithmetic = layer.op in _ARITHMETIC and layer.function != "sigmoid"
    return is_arithmetic and layer.name not in before_weights


def _softmax_sums(graph: Graph) -> set[str]:
    """Return the sums that a softmax reads. A mask adds numbers that dwarf the scores there."""
    read = (x.inputs[0] for x in graph.layers if x.function in ("softmax", "log_softmax"))
    return {name for name in read if graph[name].op is Op.ADD}


def _has_no_table(layer: Layer) -> bool:
    if layer.op is not Op.ACTIVATION:
        return False
    return layer.function in _UNTABLED or (layer.function == "power" and layer.coefficients[0] < 0)


def _has_odd_operand(layer: Layer, levels: dict[str, Levels]) -> bool:
    """A residual has one step. A vector that scales a map is a signed or an unsigned byte."""
    operands = zip(layer.inputs, layer.input_shapes, strict=True)
    given = [(levels[name], shape) for name, shape in operands if name in levels]
    if layer.op is Op.ADD:
        return any(each.is_per_channel for each, _ in given)
    vectors = (each for each, shape in given if layer.is_gate and shape.pixels == 1)
    return any(each.lowest and not -128 <= each.lowest <= each.highest < 128 for each in vectors)


def _suits_requantizer(graph: Graph, layer: Layer) -> bool:
    """Only the multiplier differs by channel, so nothing else may meet steps that do."""
    levels = known_levels(graph).get(layer.name)
    if not levels or layer.function not in STORE_ROUNDINGS:
        return False
    if not levels.is_per_channel:
        return True
    source, readers = graph[layer.inputs[0]], graph.readers[layer.name]
    while source.op is Op.BATCH_NORM or source.function == "relu":
        source = graph[source.inputs[0]]
    if len(readers) == 1 and readers[0].op is Op.DEQUANTIZE:
        readers = graph.readers[readers[0].name]
    return all(each.op in WEIGHTED for each in (source, *readers))
