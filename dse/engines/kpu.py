"""The Kendryte K210's fixed-function accelerator, with a core for the layers it cannot take.

Limits are those of Kendryte's K210 data sheet and of nncase 0.2 (docs/FAQ_EN.md).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from pydantic import Field, field_validator

from dse.engines.design import Design, LayerMapping, Space
from dse.engines.host import host_work
from dse.graph import Graph, Layer, Op, Precision, Shape, Task, Window
from dse.graph.graph import marked
from dse.graph.memory import find_buffers
from dse.graph.passes import apply_passes
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources
from dse.schedule import Loop, Node, Overlap, Repeat, Serial, Transfer, Work, ceil_div

# The K210 data sheet: feature maps have a memory of their own, and weights stay in the general one.
_MAP_MEMORY_BYTES = 2 * 2**20
_GENERAL_MEMORY_BYTES = 6 * 2**20
_MAX_WEIGHT_BYTES = int(5.9 * 2**20)

# Each cycle, a 3x3 window for each pixel of one line of memory: the rated 576 MACs.
LINE_PIXELS = 64
WINDOW_TAPS = 9
MIN_SIDE = 4
_MAX_CHANNELS = 1024
_MAX_CHANNELS_PER_LINE = 4
# ALIENTEK's DNK210 guide, chapter 39.
_WEIGHT_BUFFER_BYTES = 72 * 1024
_MAX_WEIGHT_LOADS = 64
_WEIGHT_WORD_BYTES = 8

# Kernels and strides. A stride of 2 is a pooling mode, which discards three results in four.
_CONVOLUTIONS = {((k, k), (s, s)) for k in (1, 3) for s in (1, 2)}
_POOLS = {((k, k), (s, s)) for k, s in ((2, 1), (2, 2), (4, 4))}

_ON_BYTES = (Op.CONCAT, Op.SLICE, Op.REARRANGE, Op.MAX_POOL)
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)

_INVERSES = {Op.QUANTIZE: Op.DEQUANTIZE, Op.DEQUANTIZE: Op.QUANTIZE}
_MOVES = (Op.CONCAT, Op.SLICE, Op.REARRANGE)


class Split(NamedTuple):
    """The KPU's part of a task, and a core's. `conv` is None if the KPU has none."""

    conv: Layer | None
    # The map that the KPU leaves, and the layers that a core then runs.
    result: Shape
    on_core: list[Layer]


class KpuDesign(Design):
    """Maps are always 8 bits wide; `precision` is that of the weights."""

    engine: str = "kpu"
    precision: Precision = Precision.INT8
    max_height: int = Field(default=240, ge=MIN_SIDE, le=4096)
    max_width: int = Field(default=320, ge=MIN_SIDE, le=4096)
    # The rows' worth of cycles that each pass over a map spends starting and draining.
    # Fitted to the 64x64 row of Sipeed's convolution sweep.
    fill_rows: float = Field(default=5.5, ge=0, le=64)

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is Precision.FP32:
            raise ValueError("The KPU has no floats. Use int8 or int16")
        return precision

    @property
    def summary(self) -> str:
        return f"KPU of {self.multipliers} multipliers"

    @property
    def multipliers(self) -> int:
        return LINE_PIXELS * WINDOW_TAPS

    @classmethod
    def suits(cls, chip: Chip) -> bool:
        return chip.vendor == "kendryte"

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        return [Space()]

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return Resources()

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        return "KPU, then a core" if self._split(task).on_core else "KPU"

    def prepare(self, graph: Graph) -> Graph:
        """A core converts between bytes and floats, so a conversion is free only in a pair."""
        if "quantize_pairs" in self.passes:
            graph = marked(graph, "in_place", dict.fromkeys(_free_conversions(graph), True))
        return apply_passes(graph, set(self.passes) - {"quantize_pairs"})

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        conv, _, on_core = self._split(task)
        rest = _core_work(on_core, platform) if on_core else Work("host")
        if not conv:
            return rest
        host_ms = rest.host_ms + platform.host.call_us / 1000
        return replace(rest, runs_on="fabric", fabric=self.schedule(conv), host_ms=host_ms)

    def working_bytes(self, graph: Graph) -> int:
        """The general memory's share: the maps that the KPU is not using, and a core's floats."""
        changes = [0] * (len(graph.tasks) + 1)
        for buffer in find_buffers(graph):
            changes[buffer.first_task] += buffer.shape.size
            changes[buffer.last_task + 1] -= buffer.shape.size
        return max(
            live_bytes + self._extra_bytes(task)
            for task, live_bytes in zip(graph.tasks, accumulate(changes), strict=False)
        )

    def shortfalls(self, graph: Graph) -> list[str]:
        maps_bytes, name = max((self._maps_bytes(task), task.layer.name) for task in graph.tasks)
        weight_bytes = sum(map(self.weight_bytes, graph.layers))
        needs = [(maps_bytes, f"KPU memory for the maps of '{name}'", _MAP_MEMORY_BYTES)]
        if weight_bytes > _MAX_WEIGHT_BYTES:
            needs.append((weight_bytes, f"{self.precision} weights", _MAX_WEIGHT_BYTES))
        else:
            general_bytes = weight_bytes + self.working_bytes(graph)
            needs.append((general_bytes, "memory for weights and maps", _GENERAL_MEMORY_BYTES))
        return [
            f"needs {needed / 2**10:,.0f} KiB of {what}, more than the {available / 2**10:,.0f} "
            "available"
            for needed, what, available in needs
            if needed > available
        ]

    def _split(self, task: Task) -> Split:
        head, *fused = [task.layer, *(layer for layer in task.fused if not layer.in_place)]
        if head.in_place or not (conv := self.as_convolution(head)):
            return Split(None, task.output_shape, [] if head.in_place else [head, *fused])
        stages = list(takewhile(_is_output_stage, fused))
        result, on_core = [head, *stages][-1].output_shape, fused[len(stages) :]
        # The KPU always pads evenly and to its smallest map, so a core cuts out what was asked for.
        is_padded_evenly = conv.window.padding == (conv.window.kernel[0] // 2,) * 2
        if not (is_padded_evenly and conv.output_shape == head.output_shape):
            on_core.insert(0, _plain_layer(Op.REARRANGE, result))
        return Split(conv, result, on_core)

    def as_convolution(self, layer: Layer) -> Layer | None:
        """Return the convolution by which the KPU does a layer, or None if it cannot."""
        if layer.op is Op.DENSE:
            conv = _dense_as_convolution(layer)
        elif layer.op is Op.CONV:
            conv = layer
        elif _is_output_stage(layer):
            # A convolution that changes nothing feeds the stages behind it.
            conv = replace(layer, op=Op.CONV, window=Window(), groups=layer.input_shape.channels)
        else:
            return None
        return conv if self._is_within_limits(conv) else None

    def schedule(self, conv: Layer) -> Node:
        """The first load of weights must arrive; the others stream in beside the arithmetic."""
        channels, height, width = conv.input_shape
        planes = conv.output_shape.channels * (channels // conv.groups)
        compute = Loop("compute", planes * _lines_per_row(width) * (height + self.fill_rows))
        loads = self._weight_loads(conv)
        words = ceil_div(self.weight_bytes(conv), loads * _WEIGHT_WORD_BYTES)
        load = Transfer("weights", "read", words, _WEIGHT_WORD_BYTES)
        return Serial(load, Overlap(Repeat(loads - 1, load), compute))

    def weight_bytes(self, layer: Layer) -> int:
        return layer.weights * self.precision.bytes

    def _weight_loads(self, conv: Layer) -> int:
        return ceil_div(self.weight_bytes(conv), _WEIGHT_BUFFER_BYTES)

    def _is_within_limits(self, conv: Layer) -> bool:
        source, target, window = conv.input_shape, conv.output_shape, conv.window
        return (
            (window.kernel, window.stride) in _CONVOLUTIONS
            and window.dilation == (1, 1)
            and all(2 * pad < window.kernel[0] for pad in window.padding)
            and (conv.groups == 1 or conv.is_depthwise)
            and source.height <= self.max_height
            and source.width <= self.max_width
            and min(target.height, target.width) >= MIN_SIDE
            and max(source.channels, target.channels) <= _MAX_CHANNELS
            and self._weight_loads(conv) <= _MAX_WEIGHT_LOADS
        )

    def _maps_bytes(self, task: Task) -> int:
        conv, result, _ = self._split(task)
        return _map_bytes(conv.input_shape) + _map_bytes(result) if conv else 0

    def _extra_bytes(self, task: Task) -> int:
        conv, result, on_core = self._split(task)
        in_kpu = task.layer.input_shape.size + (0 if on_core else result.size) if conv else 0
        return (_scratch_bytes(on_core) if on_core else 0) - in_kpu


def _is_output_stage(layer: Layer) -> bool:
    """Whether the KPU can do this to a convolution's results on their way out."""
    if layer.op in (Op.MAX_POOL, Op.AVG_POOL):
        is_large = min(layer.output_shape[1:]) >= MIN_SIDE
        return is_large and (layer.window.kernel, layer.window.stride) in _POOLS
    return layer.op is Op.BATCH_NORM or (layer.op is Op.ACTIVATION and layer.function != "prelu")


def _map_bytes(shape: Shape) -> int:
    """Return the KPU memory that a map takes, in whole lines."""
    lines = ceil_div(shape.channels * _lines_per_row(shape.width), 1) * shape.height
    return int(lines * LINE_PIXELS)


def _lines_per_row(width: int) -> float:
    """Narrow maps put two or four channels side by side in a line."""
    shares = (1 / _MAX_CHANNELS_PER_LINE, 1 / 2, ceil_div(width, LINE_PIXELS))
    return float(next(share for share in shares if width <= share * LINE_PIXELS))


def _dense_as_convolution(layer: Layer) -> Layer:
    """A matrix product is a 1x1 convolution, padded to the smallest map."""
    outputs, *sides = layer.output_shape
    sides = [max(MIN_SIDE, side) for side in sides]
    source = Shape(layer.weights // outputs, *sides)
    return replace(layer, op=Op.CONV, input_shapes=(source,), output_shape=Shape(outputs, *sides))


def _core_work(layers: Sequence[Layer], platform: Platform) -> Work:
    """Return a chain's cost on a core, which moves maps as bytes and computes in floats."""
    chain = [replace(each, op=Op.REARRANGE) if each.fast_upscale else each for each in layers]
    read, written = _float_maps(layers)
    if any(map(_computes_in_floats, layers)):
        chain += [_plain_layer(Op.DEQUANTIZE, shape) for shape in read]
        chain += [_plain_layer(Op.QUANTIZE, shape) for shape in written]
    work = host_work(Task(chain[0], tuple(chain[1:])), platform, Precision.INT8)
    return replace(
        work,
        host_read_bytes=work.host_read_bytes + _float_bytes(read),
        host_write_bytes=work.host_write_bytes + _float_bytes(written),
    )


def _scratch_bytes(layers: Sequence[Layer]) -> int:
    """Return the memory that a chain needs for floats, beside its maps of bytes."""
    return sum(map(_float_bytes, _float_maps(layers)))


def _plain_layer(op: Op, shape: Shape) -> Layer:
    """Return a layer that the file does not have, but the core must run."""
    return Layer("", op, (), (shape,), shape)


def _float_maps(layers: Sequence[Layer]) -> tuple[Sequence[Shape], Sequence[Shape]]:
    """Return the maps that a chain reads as floats, and those that it writes as floats."""
    first, last = layers[0], layers[-1]
    computes = any(map(_computes_in_floats, layers))
    return (
        first.input_shapes if computes or first.op is Op.QUANTIZE else (),
        (last.output_shape,) if computes or last.op is Op.DEQUANTIZE else (),
    )


def _computes_in_floats(layer: Layer) -> bool:
    return not (layer.fast_upscale or layer.op in _ON_BYTES + _CONVERSIONS)


def _float_bytes(shapes: Sequence[Shape]) -> int:
    return Precision.FP32.bytes * sum(shape.size for shape in shapes)


def _free_conversions(graph: Graph) -> Iterator[str]:
    """Yield those that their inverse undoes across any moves, and a file's own requantising."""
    users: dict[str, set[Op | None]] = defaultdict(set, {name: {None} for name in graph.outputs})
    for layer in reversed(graph.layers):
        for name in layer.inputs:
            users[name] |= users[layer.name] if layer.op in _MOVES else {layer.op}
    # The conversion that all of a tensor's values are waiting for.
    awaited: dict[str, Op | None] = {}
    for layer in graph.layers:
        waits = {awaited.get(name) for name in layer.inputs}
        is_pending = layer.op in _INVERSES and users[layer.name] == {_INVERSES[layer.op]}
        if waits == {layer.op} or is_pending or (layer.op is Op.QUANTIZE and layer.coefficients):
            yield layer.name
        if waits != {layer.op} and is_pending:
            awaited[layer.name] = _INVERSES[layer.op]
        elif layer.op in _MOVES and len(waits) == 1:
            awaited[layer.name] = waits.pop()
