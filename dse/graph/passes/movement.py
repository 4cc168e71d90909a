"""Passes that spare values a trip through memory."""

from collections import defaultdict

from dse.graph import Graph, Layer, Op
from dse.graph.passes.layout import JoinedTensors, is_aligned
from dse.graph.passes.marks import marked

_INVERSES = {Op.QUANTIZE: Op.DEQUANTIZE, Op.DEQUANTIZE: Op.QUANTIZE}
_MOVERS = (Op.CONCAT, Op.SLICE, Op.REARRANGE)


def cancel_quantize_pairs(graph: Graph, channel_multiple: int = 1) -> Graph:
    """The accelerator keeps one number format, so a conversion and its inverse do nothing.

    Layers that only move values may stand between the two.
    """
    consumers = _final_consumers(graph)
    cancelled: dict[str, bool] = {}
    # The conversion that all of a tensor's values are waiting for.
    awaited: dict[str, Op | None] = {}
    for layer in graph.layers:
        waits = {awaited.get(name) for name in layer.inputs}
        if waits == {layer.op}:
            cancelled[layer.name] = True
        elif layer.op in _INVERSES and consumers[layer.name] == {_INVERSES[layer.op]}:
            cancelled[layer.name], awaited[layer.name] = True, _INVERSES[layer.op]
        elif layer.op in _MOVERS and len(waits) == 1:
            awaited[layer.name] = waits.pop()
    return marked(graph, "in_place", cancelled)


def concatenate_in_place(graph: Graph, channel_multiple: int = 1) -> Graph:
    """Let producers write straight into a concatenation, and readers read a slice where it is."""
    layout, placed = JoinedTensors(graph), {}
    for layer in graph.layers:
        is_view = layer.in_place and not layer.fused_into
        if is_view or (_could_be_view(layer) and is_aligned(layer, channel_multiple)):
            placed[layer.name] = layout.put_in_place(layer)
    return marked(graph, "in_place", placed)


def mark_fast_upscales(graph: Graph, channel_multiple: int = 1) -> Graph:
    repeats = {layer.name: True for layer in graph.layers if _only_repeats_values(layer)}
    return marked(graph, "fast_upscale", repeats)


def _final_consumers(graph: Graph) -> dict[str, set[Op | None]]:
    """Return the operators that use each tensor's values, however moved; None is the caller."""
    consumers: dict[str, set[Op | None]] = defaultdict(
        set, {name: {None} for name in graph.outputs}
    )
    for layer in reversed(graph.layers):
        for name in layer.inputs:
            consumers[name] |= consumers[layer.name] if layer.op in _MOVERS else {layer.op}
    return consumers


def _could_be_view(layer: Layer) -> bool:
    if layer.op is Op.REARRANGE:
        return layer.function == "reshape" and layer.input_shape == layer.output_shape
    return layer.op in (Op.CONCAT, Op.SLICE)


def _only_repeats_values(layer: Layer) -> bool:
    return (
        layer.op is Op.RESIZE
        and layer.function == "nearest"
        and not layer.coefficients  # they shift the sampling grid
        and layer.output_shape.height % layer.input_shape.height == 0
        and layer.output_shape.width % layer.input_shape.width == 0
    )
