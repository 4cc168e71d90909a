"""Choose the scale of each channel and the zero point of each tensor.

A file's own levels come first. Other ranges come from the samples. A layer that only moves values
keeps their scales, so the parts of a concatenation share a zero point and nothing else.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from dse.compiler.arithmetic import Format
from dse.compiler.operations import Lowered, Operation
from dse.compiler.statistics import LEAST_COUNT, FloatModel
from dse.engines.tiled.activations import StoreStage
from dse.graph import Graph, Layer, Op, Shape
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array
from dse.graph.graph import remembered
from dse.graph.layer import MOVE, PRODUCTS, WEIGHTED
from dse.graph.levels import Levels, keeps_values, known_levels

Range: TypeAlias = tuple[float, float]

# Room above the samples' range, by bits. int8 has none to spare, except where a clipped value
# would go straight to the user.
_HEADROOM = {8: 1.0, 16: 4.0, 32: 2.0}
_OUTPUT_HEADROOM = {8: 1.5, 16: 4.0}
# A norm magnifies the rounding of a quiet token, and bounds what follows it whatever the input.
_NORMED_HEADROOM = 1.5
# A channel is taken to be able to reach this many times its RMS before the activation.
_REACH_SIGMAS = 3
# Room above a channel's own range.
_CHANNEL_MARGIN = 3
# Scores and gates keep the whole range of their function, whatever the samples reach.
_SQUASHES = ("sigmoid", "hard_sigmoid")
_SQUASH_REACH = 40
_SMALLEST_SCALE = 1e-20
# For a tensor that was zero on every sample.
_IDLE_SCALE = 2**-8
# Stands for infinity.
FAR = 1e30
# A score that lies this far below another counts for under a ten-millionth of it.
_HIDDEN_NATS = 16
_GRID_POINTS = 2**14 + 1


@dataclass(eq=False)
class _Part:
    """Channels that one step writes, and whose values no earlier step made."""

    span: Range
    # The share of the span that each channel is given.
    shares: Array
    pixels: int
    zero: int = 0


# Each channel of a tensor, as a part and a place in it.
_Channels: TypeAlias = list[tuple[_Part, int]]


def choose_formats(lowered: Lowered, model: FloatModel, bits: int) -> dict[str, Format]:
    """Return the format of each tensor that the accelerator shares with the host."""
    graph, shared = lowered.graph, lowered.shared_tensors
    formats = {
        name: found
        for name, levels in known_levels(graph).items()
        if (found := levels_format(levels, graph[name].output_shape.channels, bits))
    }
    channels = _trace_channels(lowered, model, bits, formats.keys())
    parts = {name: {part for part, _ in channels[name]} for name in shared - formats.keys()}
    operands = [each for each in lowered.operations if each.operand in parts]
    uniform = (name for each in lowered.operations for name in _with_one_scale(each))
    for group in _joined(parts[name] for name in uniform if name in parts):
        span = min(part.span[0] for part in group), max(part.span[1] for part in group)
        for part in group:
            part.span, part.shares = span, np.ones_like(part.shares)
    vectors = {part for each in operands if each.job.scales for part in parts[str(each.operand)]}
    # Keys and values are weights, which have no zero point.
    signed = {part for each in operands if each.job.product for part in parts[str(each.operand)]}
    # A softmax takes the least integer for minus infinity, so no score may saturate to that.
    softmaxes = (each for each in lowered.operations if each.job.norm == "softmax")
    scores = {part for each in softmaxes for part in parts[each.source]}
    for part in scores:
        part.span = part.span[0] - np.ptp(part.span) / 2 ** (bits - 2), part.span[1]
    for each in lowered.operations:  # But an infinite bias is meant to.
        if any(np.isinf(model.parameters[x.name].get("bias", 0)).any() for x in each.layers):
            scores -= parts.get(each.target, set())
    scales = {}
    for group in _joined(parts.values()):
        zero = _shared_zero(group, bits, is_vector=not vectors.isdisjoint(group))
        zero *= signed.isdisjoint(group)
        for part in group:
            part.zero, scales[part] = zero, part.shares * _scale(part.span, zero, bits)
    # A power of two holds whole numbers exactly, so the host's thresholds see their ties.
    read = {name for step in lowered.steps if not step.operations for name in step.reads}
    for part in {
        part
        for name in read & parts.keys()
        for part in parts[name]
        if bits > 8 and not _is_normed(graph)
    }:
        scales[part] = 2 ** np.ceil(np.log2(scales[part]))
    least, most = integer_range(bits)
    for name in parts:
        scale = np.array([scales[part][place] for part, place in channels[name]], np.float32)
        low = least + (not scores.isdisjoint(parts[name]))
        formats[name] = Format(scale.astype(float), channels[name][0][0].zero, low, most)
    return {layer.name: formats[layer.name] for layer in graph.layers if layer.name in shared}


def _with_one_scale(operation: Operation) -> list[str]:
    """A residual has one multiplier for all of its channels. Norms and products sum over theirs."""
    job = operation.job
    is_uniform = job.product is Op.SCORES or (job.has_residual and not operation.constant_add)
    # Depth to space deals several channels into one.
    is_mixed = job.norm or job.product or (job.spreads and operation.head.function == MOVE)
    return [operation.source] * bool(is_mixed) + [str(operation.operand)] * is_uniform


def masked_constant(operation: Operation, model: FloatModel) -> Array:
    """Return the constant map, with minus infinity wherever it hides a key from a softmax."""
    add = operation.constant_add
    assert add
    constant, seen = model.parameters[add.name]["constant"], model.statistics[add.inputs[0]]
    readers = [reader.function for reader in model.graph.readers[add.name]]
    if readers != ["softmax"] or operation.job.multiplies_residual:
        return np.asarray(constant.clip(-FAR, FAR))
    return np.where(constant < seen.low.min() - seen.high.max() - _HIDDEN_NATS, -np.inf, constant)


def levels_format(levels: Levels, channels: int, bits: int) -> Format | None:
    """Return the format that holds a file's levels, if they are few enough."""
    least, most = integer_range(bits)
    zero = 0 if least <= levels.lowest and levels.highest <= most else least - levels.lowest
    if levels.highest + zero > most:
        return None
    scale = np.broadcast_to(np.array(levels.steps, np.float32), channels).astype(float)
    return Format(scale, zero, levels.lowest + zero, levels.highest + zero)


def range_format(span: Range, channels: int, bits: int, zero_bits: int = 0) -> Format:
    """Return a format with one scale that covers a range. Its zero is a multiple of 2^zero_bits."""
    zero = _best_zero(span, bits - zero_bits) << zero_bits
    return Format(np.full(channels, _scale(span, zero, bits)), zero, *integer_range(bits))


def integer_range(bits: int) -> tuple[int, int]:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def sampled_range(model: FloatModel, name: str, bits: int) -> Range:
    seen = model.statistics[name]
    headroom = _headroom(model, bits)
    return min(seen.low.min(), 0) * headroom, max(seen.high.max(), 0) * headroom


def _headroom(model: FloatModel, bits: int, is_inner_map: bool = True) -> float:
    usual = (_HEADROOM if is_inner_map else _OUTPUT_HEADROOM)[bits]
    return min(usual, _NORMED_HEADROOM) if is_inner_map and _is_normed(model.graph) else usual


@remembered
def _is_normed(graph: Graph) -> bool:
    """Whether it has attention, or a layer norm."""
    has_products = any(layer.op in (Op.MATMUL, *PRODUCTS) for layer in graph.layers)
    return has_products or any(layer.function in ("layer", "rms") for layer in graph.layers)


def table_range(model: FloatModel, tabled: tuple[Layer, ...], bits: int) -> Range:
    """Return the inputs that a table covers: those seen, less any over which it is flat."""
    span = sampled_range(model, tabled[0].inputs[0], bits)
    whole = (-_SQUASH_REACH, _SQUASH_REACH) if tabled[0].function in _SQUASHES else span
    return without_flat_ends(tabled, whole, bits)


def without_flat_ends(tabled: tuple[Layer, ...], span: Range, bits: int) -> Range:
    """Return the part of a range beyond which a table's function no longer changes."""
    grid = np.linspace(*span, _GRID_POINTS)
    values = apply_functions(tabled, grid)
    (from_left,), (from_right,) = (
        np.nonzero(np.abs(values - end) > np.ptp(values) / 2 ** (bits + 2))
        for end in values[[0, -1]]
    )
    if not (from_left.size and from_right.size):
        return span
    low, high = min(grid[from_left[0] - 1], 0), max(grid[from_right[-1] + 1], 0)
    is_grid_coarse = high - low < np.ptp(span) / 64
    return without_flat_ends(tabled, (low, high), bits) if is_grid_coarse else (low, high)


def apply_functions(layers: Iterable[Layer], x: Array) -> Array:
    """Apply functions of one value to a vector. Outside its domain a function gives 0."""
    for layer in layers:
        with np.errstate(all="ignore"):
            x = run_layer(replace(layer, output_shape=Shape(x.size)), [x], {}).ravel()
    return np.asarray(np.nan_to_num(x).clip(-FAR, FAR))


def clamp_range(stage: StoreStage) -> Range:
    """Return the least and greatest results of the functions before a stage's table."""
    # A quantiser with a step for each channel has its bounds in the format.
    plain = (layer for layer in stage.direct if layer.op is Op.ACTIVATION or layer.coefficients)
    low, high = apply_functions(plain, np.array([-FAR, FAR]))
    return low, high


def _trace_channels(
    lowered: Lowered, model: FloatModel, bits: int, given: Collection[str]
) -> dict[str, _Channels]:
    """Follow each channel back, through the layers that only move it, to the step that made it."""
    writers = {step.target: step for step in lowered.steps}
    feeding = lowered.graph.upstream_of(*WEIGHTED, *PRODUCTS)
    channels: dict[str, _Channels] = {}
    for layer in lowered.graph.layers:
        name = layer.name
        if name in given or (layer.fused_into and name not in writers):
            continue
        if layer.inputs and all(source in channels for source in layer.inputs):
            moved = _moved(layer, [each for source in layer.inputs for each in channels[source]])
            if moved:
                channels[name] = moved
                continue
        if name in writers and writers[name].operations:
            operations = writers[name].operations
            parts = [_written_part(each, model, bits, name in feeding) for each in operations]
        else:
            parts = [_host_part(layer, model, bits)]
        channels[name] = [(part, place) for part in parts for place in range(len(part.shares))]
    return channels


def _moved(layer: Layer, given: _Channels) -> _Channels:
    is_between = (layer.op, layer.function) == (Op.RESAMPLE, "linear")
    if keeps_values(layer) or is_between or layer.op in (Op.CONCAT, Op.SLICE):
        return given[layer.first_channel :][: layer.output_shape.channels]
    if layer.function == MOVE and layer.parameters:
        return [given[at] for at in layer.parameters()["channels"]]
    if layer.function == "shuffle" and not layer.parameters:
        return [given[at] for at in np.arange(len(given)).reshape(layer.groups, -1).T.flat]
    return []


def _host_part(layer: Layer, model: FloatModel, bits: int) -> _Part:
    """The channels of an input may be unlike measurements, so each gets a range near its own."""
    seen, span = model.statistics[layer.name], sampled_range(model, layer.name, bits)
    shares = np.ones(len(seen.low))
    if layer.op is Op.INPUT and seen.count >= LEAST_COUNT:
        used = _used_shares(seen.low, seen.high, span)
        shares = np.where(
            used > 0, np.minimum(1, _headroom(model, bits) * _CHANNEL_MARGIN * used), 1
        )
    return _Part(span, shares, layer.output_shape.pixels)


def _written_part(operation: Operation, model: FloatModel, bits: int, is_hidden: bool) -> _Part:
    name, stage = operation.target, operation.stages[operation.job.has_residual]
    seen, pixels = model.statistics[name], model.graph[name].output_shape.pixels
    low, high = seen.low[operation.channels], seen.high[operation.channels]
    if operation.head.op is Op.ARGMAX:
        return _Part((0, 2**bits - 1), np.ones(1), pixels)
    if (add := operation.constant_add) and np.isinf(
        masked := masked_constant(operation, model)
    ).any():
        scores = model.statistics[add.inputs[0]]
        low, high = scores.low + masked.min(initial=0, where=masked > -np.inf), scores.high
    if stage.tabled:
        return _Part(_tabled_span(model, stage.tabled, bits), np.ones(len(low)), pixels)
    least, most = clamp_range(stage)
    if operation.job.norm == "softmax" and not operation.layers[1:]:
        most = 1
    headroom = _headroom(model, bits, is_hidden and pixels > 1)
    span = min(max(headroom * low.min(), least), 0), max(min(headroom * high.max(), most), 0)
    before = model.statistics[stage.direct[0].inputs[0] if stage.direct else name]
    is_free = not (operation.job.has_residual or known_levels(model.graph)) and least <= 0 <= most
    has_gains = operation.head.op in (*WEIGHTED, Op.BATCH_NORM, Op.CONTEXT, Op.CHANNEL_NORM)
    if not (is_free and has_gains) or before.count < LEAST_COUNT:
        return _Part(span, np.ones(len(low)), pixels)
    # A ReLU that was silent on every sample may not stay so; its input shows how large it could be.
    reach = _REACH_SIGMAS * np.sqrt(before.mean_square[operation.channels])
    used = _used_shares(low, np.maximum(high, reach), span) * headroom
    # The next layer's weights take up the other root, which shares the error between the two.
    shares = np.minimum(_CHANNEL_MARGIN * used, np.sqrt(used) if is_hidden else 1)
    return _Part(span, np.where(used > 0, shares.clip(max=1), 1), pixels)


def _tabled_span(model: FloatModel, tabled: tuple[Layer, ...], bits: int) -> Range:
    """Return the range of a table's results. A steep function must not multiply the headroom."""
    values = apply_functions(tabled, np.linspace(*table_range(model, tabled, bits), _GRID_POINTS))
    if tabled[0].function not in _SQUASHES:
        reach = _headroom(model, bits) * model.statistics[tabled[-1].name].peak.max() or np.inf
        values = values.clip(-reach, reach)
    return min(values.min(), 0), max(values.max(), 0)


def _used_shares(low: Array, high: Array, span: Range) -> Array:
    return np.asarray(np.maximum(low / (span[0] or -np.inf), high / (span[1] or np.inf)))


def _joined(sets: Iterable[set[_Part]]) -> list[set[_Part]]:
    """Merge the sets that have a part in common."""
    groups: dict[_Part, set[_Part]] = {}
    for members in sets:
        largest = max((groups.get(part, set()) for part in members), key=len)
        for part in members - largest:
            others = groups.get(part, {part})
            largest |= others
            groups |= dict.fromkeys(others, largest)
    return list({id(group): group for group in groups.values()}.values())


def _shared_zero(parts: set[_Part], bits: int, is_vector: bool) -> int:
    """Of the zero points that suit some part best, take the one that costs all of them least."""

    def lost_bits(zero: int) -> float:
        return math.fsum(
            part.pixels * len(part.shares) * math.log2(_scale(part.span, zero, bits))
            for part in parts
        )

    own = {_best_zero(part.span, bits) for part in parts}
    return min(sorted({0, integer_range(bits)[0]} if is_vector else own | {0}), key=lost_bits)


def _best_zero(span: Range, bits: int) -> int:
    (low, high), (least, most) = span, integer_range(bits)
    zero = round(least - low / ((high - low) or 1) * (most - least))
    return int(np.clip(zero, least + (low < 0), most - (high > 0)))


def _scale(span: Range, zero: int, bits: int) -> float:
    """Return the least scale that covers the span; none does if a side has no integers left."""
    sides = zip(span, (end - zero for end in integer_range(bits)), strict=True)
    needed = (end / steps if steps else math.inf for end, steps in sides if end)
    return float(max(_SMALLEST_SCALE, max(needed, default=_IDLE_SCALE)))
