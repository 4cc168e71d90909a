"""The layers that integer hardware would spoil, and so are left to the host's floats."""

from dse.graph import Graph, Layer, Op
from dse.graph.graph import remembered
from dse.graph.layer import WEIGHTED
from dse.graph.levels import Levels, changes_nothing, keeps_values, known_levels
from dse.graph.passes.marks import marked

# The roundings that a requantiser can do.
ROUNDINGS = ("half_up", "half_even", "half_away", "floor", "half_toward_zero")
# No table of straight lines follows a function that jumps.
_JUMPS = ("threshold", "sign", "floor", "ceil", "round", "trunc")
_ARITHMETIC = (Op.ADD, Op.MULTIPLY, Op.BATCH_NORM, Op.ACTIVATION, Op.CONCAT, Op.SLICE)
_HOST_ONLY = (Op.ELEMENTWISE, Op.NORMALIZE, Op.REDUCE, Op.MATMUL, Op.REARRANGE)


@remembered
def keep_in_floats(graph: Graph, has_integers: bool) -> Graph:
    """Mark `on_host` what has no table, what a quantised file does in floats, and decoding.

    Decoding is the arithmetic that follows a host layer at the end of a network. It mixes values
    of different meaning, such as boxes and scores, along any axis, so no one scale suits it.
    """
    levels = known_levels(graph)
    before_weights, before_quantizers = graph.upstream_of(*WEIGHTED), graph.upstream_of(Op.QUANTIZE)
    on_host: dict[str, bool] = {}
    floats = {layer.name for layer in graph.layers if levels and layer.op is Op.INPUT}
    floats -= levels.keys()
    for layer in graph.layers:
        name, reads_floats = layer.name, not floats.isdisjoint(layer.inputs)
        rounds_input = layer.op is Op.QUANTIZE and graph[layer.inputs[0]].op is Op.INPUT
        # The driver rounds an input only as it turns it into integers.
        is_free = changes_nothing(graph, layer) and (has_integers or not rounds_input)
        if layer.op in (Op.INPUT, *WEIGHTED) or is_free:
            floats |= {name} if reads_floats and layer.op not in WEIGHTED else set()
            continue
        if layer.op is Op.QUANTIZE:
            stays = reads_floats or not (has_integers and _suits_requantizer(graph, layer))
        elif levels:
            given = [levels[source] for source in layer.inputs if source in levels]
            is_last = not (name in levels or name in before_weights or name in before_quantizers)
            stays = reads_floats or bool(given and is_last) or _has_odd_operand(layer, levels)
        else:
            decodes = reads_floats and name not in before_weights and layer.op in _ARITHMETIC
            stays = decodes and layer.function != "sigmoid"
        on_host[name] = stays or _has_no_table(layer)
        is_host_only = layer.op in _HOST_ONLY and not keeps_values(layer)
        if (on_host[name] or reads_floats or is_host_only) and name not in levels:
            floats.add(name)
    return marked(graph, "on_host", on_host)


def _has_no_table(layer: Layer) -> bool:
    """Whether this is an activation that jumps, or is unbounded near zero."""
    if layer.op is not Op.ACTIVATION:
        return False
    has_pole = layer.function == "log" or (layer.function == "power" and layer.coefficients[0] < 0)
    return has_pole or layer.function in _JUMPS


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
    if not levels or layer.function not in ROUNDINGS:
        return False
    if not levels.is_per_channel:
        return True
    source, readers = graph[layer.inputs[0]], graph.readers[layer.name]
    while source.op is Op.BATCH_NORM or source.function == "relu":
        source = graph[source.inputs[0]]
    if len(readers) == 1 and readers[0].op is Op.DEQUANTIZE:
        readers = graph.readers[readers[0].name]
    return all(each.op in WEIGHTED for each in (source, *readers))
