"""What a quantised file fixes: the values that each of its tensors can take."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dse.graph.graph import Graph, remembered
from dse.graph.layer import MOVE, Layer, Op


class Levels(NamedTuple):
    """Whole steps from `lowest` to `highest`. There is one step, or one for each channel."""

    steps: tuple[float, ...]
    lowest: int
    highest: int

    @property
    def is_per_channel(self) -> bool:
        return len(self.steps) > 1

    def holds(self, other: "Levels") -> bool:
        return (
            self.steps == other.steps
            and self.lowest <= other.lowest
            and other.highest <= self.highest
        )


def quantizer_levels(layer: Layer) -> Levels | None:
    """Return a quantiser's levels, unless they have no end, or vary other than by channel."""
    if not (layer.coefficients or layer.parameters):
        return None
    given = layer.coefficients or itemgetter("step", "low", "high")(layer.load_parameters())
    steps, *ends = np.broadcast_arrays(*given)
    lowest, highest = (np.unique(np.rint(end / steps)) for end in ends)
    is_by_channel = steps.shape in ((), (layer.output_shape.channels, 1, 1))
    if not is_by_channel or lowest.size + highest.size > 2 or np.isinf(ends).any():
        return None
    return Levels(tuple(steps.ravel().tolist()), int(lowest[0]), int(highest[0]))


@remembered
def known_levels(graph: Graph) -> dict[str, Levels]:
    """Return the levels of each tensor that a quantiser makes, or that only moves such values.

    An input that goes straight to a quantiser has its levels, since the driver rounds to them.
    """
    known: dict[str, Levels] = {}
    if not any(layer.op is Op.QUANTIZE for layer in graph.layers):
        return known
    for layer in graph.layers:
        given = {known.get(name) for name in layer.inputs}
        before = given.pop() if len(given) == 1 else None
        if layer.op is Op.INPUT:
            levels = _input_levels(graph, layer)
        elif layer.op is Op.QUANTIZE and not _is_mark(layer):
            levels = quantizer_levels(layer)
            levels = before if levels and before and levels.holds(before) else levels
        else:
            levels = before and _moved(layer, before)
        if levels:
            known[layer.name] = levels
    return known


def changes_nothing(graph: Graph, layer: Layer) -> bool:
    """Whether this is a conversion whose input has its values already."""
    if _is_mark(layer) or layer.op is not Op.QUANTIZE:
        return _is_mark(layer)
    levels = known_levels(graph)
    return layer.name in levels and levels[layer.name] == levels.get(layer.inputs[0])


def keeps_values(layer: Layer) -> bool:
    """Whether each output is one of the inputs, in the same channel."""
    return (
        layer.op in (Op.MAX_POOL, Op.GATHER)
        or _is_mark(layer)
        or (layer.op, layer.function) in ((Op.RESIZE, "nearest"), (Op.REARRANGE, "crop"))
        or (layer.op, layer.function) == (Op.RESAMPLE, "nearest")
        or (
            layer.function == "reshape"
            and (layer.input_shape == layer.output_shape or layer.in_place)
        )
    )


def _is_mark(layer: Layer) -> bool:
    """Whether this conversion only says how a processor would hold the values."""
    rounds = layer.coefficients or layer.function
    return layer.op is Op.DEQUANTIZE or (layer.op is Op.QUANTIZE and not rounds)


def _input_levels(graph: Graph, layer: Layer) -> Levels | None:
    first, *others = graph.readers[layer.name] or [layer]
    rounds_to_nearest = first.op is Op.QUANTIZE and first.function.startswith("half")
    is_private = not others and not graph.is_output(layer.name)
    return quantizer_levels(first) if rounds_to_nearest and is_private else None


def _moved(layer: Layer, levels: Levels) -> Levels | None:
    has_zero = levels.lowest <= 0 <= levels.highest
    if keeps_values(layer) or (layer.function == "relu" and has_zero):
        return levels
    if levels.is_per_channel and layer.op is Op.SLICE:
        kept = levels.steps[layer.first_channel :][: layer.output_shape.channels]
        return levels._replace(steps=kept)
    if layer.op is Op.BATCH_NORM and layer.coefficients == (-1, 0):
        return Levels(levels.steps, -levels.highest, -levels.lowest)
    rearranges = layer.op is Op.REARRANGE or layer.function == MOVE
    fills_with_zero = rearranges and has_zero and not any(layer.coefficients)
    moves = fills_with_zero or layer.op in (Op.CONCAT, Op.SLICE)
    return levels if moves and not levels.is_per_channel else None
