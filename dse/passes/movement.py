"""Passes that spare values a trip through memory."""

from dse.graph import Graph, Layer, Op
from dse.passes.layout import Layout, is_aligned
from dse.passes.marks import marked

_INVERSES = {Op.QUANTIZE: Op.DEQUANTIZE, Op.DEQUANTIZE: Op.QUANTIZE}


def cancel_quantize_pairs(graph: Graph, channel_multiple: int = 1) -> Graph:
    """The accelerator keeps one number format, so a conversion and its inverse do nothing."""
    cancelled: dict[str, bool] = {}
    for layer in graph.layers:
        readers = graph.readers[layer.name]
        is_undone = {reader.op for reader in readers} == {_INVERSES.get(layer.op)}
        if is_undone and layer.name not in cancelled and layer.name not in graph.outputs:
            cancelled |= {member.name: True for member in (layer, *readers)}
    return marked(graph, "in_place", cancelled)


def concatenate_in_place(graph: Graph, channel_multiple: int = 1) -> Graph:
    """Let producers write straight into a concatenation, and readers read a slice where it is."""
    layout, placed = Layout(graph), {}
    for layer in graph.layers:
        is_view = layer.in_place and not layer.fused_into
        if is_view or (_could_be_view(layer) and is_aligned(layer, channel_multiple)):
            placed[layer.name] = layout.put_in_place(layer)
    return marked(graph, "in_place", placed)


def mark_fast_upscales(graph: Graph, channel_multiple: int = 1) -> Graph:
    repeats = {layer.name: True for layer in graph.layers if _only_repeats_values(layer)}
    return marked(graph, "fast_upscale", repeats)


def _could_be_view(layer: Layer) -> bool:
    if layer.op is Op.REARRANGE:
        return layer.function == "reshape" and layer.input_shape == layer.output_shape
    return layer.op in (Op.CONCAT, Op.SLICE)


def _only_repeats_values(layer: Layer) -> bool:
    return (
        layer.op is Op.RESIZE
        and layer.function == "nearest"
        and layer.output_shape.height % layer.input_shape.height == 0
        and layer.output_shape.width % layer.input_shape.width == 0
    )
