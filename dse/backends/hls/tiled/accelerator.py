"""A tiled design at work on one model. An engine that extends the kernel subclasses this."""

import zlib
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, cast

from dse.backends.hls.tiled.registers import (
    UNUSED_MAP,
    Axis,
    Blocks,
    Map,
    Registers,
    axis_registers,
    map_registers,
)
from dse.compiler.operations import Operation, Step, lower
from dse.engines import Design, LayerMapping
from dse.engines.tiled import TiledDesign
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.candidates import fixed_tile
from dse.engines.tiled.job import Job, Mode, job_for
from dse.engines.tiled.schedule import compute_loop, may_slide, sliding_trips
from dse.engines.tiled.size import buffers
from dse.engines.tiled.tiling import Tiling, tiling
from dse.engines.tiled.transfers import block_words, constant_words
from dse.graph import Graph, Shape, Task
from dse.graph.executor.functions import Array
from dse.graph.memory import MemoryMap, allocate, find_buffers
from dse.hardware import Platform
from dse.predict.mapping import plan
from dse.schedule import Node, ceil_div

_EXTENSIONS = {"winograd": "dse.backends.hls.winograd:WinogradAccelerator"}
_ALIGNMENT_BYTES = 128  # The widest word, and a whole number of cache lines.


@dataclass(frozen=True, eq=False)
class Call:
    """One start of the kernel: an operation, and how it is tiled."""

    operation: Operation
    job: Job
    cut: Tiling[int]


class Placed(NamedTuple):
    """Where a tensor lies: in words of the shared memory, or in floats of the host's own."""

    shape: Shape
    on_host: bool
    address: int


class Accelerator:
    """Shared memory holds the maps, then each call's tables, constants and weights."""

    # Searched for templates in this order.
    packages: ClassVar[tuple[str, ...]] = ("dse.backends.hls.tiled",)
    structs: ClassVar[dict[str, type]] = {
        "Axis": Axis,
        "Map": Map,
        "Blocks": Blocks,
        "Job": Registers,
    }

    def __init__(self, graph: Graph, platform: Platform, design: Design) -> None:
        assert isinstance(design, TiledDesign)
        self.design, self.platform, self.graph = design, platform, design.prepare(graph)
        self.jobs = design.jobs(self.graph)
        self.buffers = {b.name: b for b in buffers(design, self.jobs) if b.banks * b.copies}
        self.lowered = lower(self.graph, design.lanes)
        planned = {each.task.layer.name: each for each in plan(design, self.graph, platform)}
        self.calls_of: dict[Step, list[Call]] = {step: [] for step in self.lowered.steps}
        self.schedules: dict[Step, Node] = {}
        for step in (step for step in self.lowered.steps if step.operations):
            mapped = planned[step.layer.name]
            cuts = zip(step.operations, self.cuts(mapped.task, mapped.mapping), strict=True)
            self.calls_of[step] = [Call(operation, *cut) for operation, cut in cuts]
            self.schedules[step] = mapped.work.fabric
        self.calls = [call for calls in self.calls_of.values() for call in calls]
        self.weights_address = ceil_div(self._memory.size_bytes, design.word_bytes)
        sizes = (sum(self._data_words(call)) for call in self.calls)
        *starts, self.memory_words = accumulate(sizes, initial=self.weights_address)
        self._starts = dict(zip(self.calls, starts, strict=True))

    def cuts(self, task: Task, mapping: LayerMapping) -> list[tuple[Job, Tiling[int]]]:
        """Return each call that a task takes, and how it is tiled."""
        job = job_for(task, self.design.lanes)
        assert job
        mapping = mapping or fixed_tile(job, self.design.tr, self.design.tc)
        return [(call, cast(Tiling[int], tiling(self.design, call, mapping))) for call in job.calls]

    @cached_property
    def tensors(self) -> dict[str, Placed]:
        graph, addresses = self.graph, self._memory.addresses
        # The layers inside a chain that the host runs have no buffer in the shared memory.
        inner = [{step.layer.name: 0} for step in self.lowered.steps if not step.operations]
        buffers = [buffer.first_channels for buffer in find_buffers(graph)]
        placed, floats = {}, 0
        for members in [*buffers, *(one for one in inner if addresses.keys().isdisjoint(one))]:
            start = floats
            for name, channel in members.items():
                shape = graph[name].output_shape
                if name in self.lowered.shared_tensors:
                    placed[name] = Placed(shape, False, addresses[name] // self.design.word_bytes)
                else:
                    placed[name] = Placed(shape, True, start + channel * shape.pixels)
                    floats = max(floats, placed[name].address + shape.size)
        return {layer.name: placed[layer.name] for layer in graph.layers if layer.name in placed}

    @cached_property
    def fingerprint(self) -> int:
        """Ties packed weights to the table that they were packed for."""
        table = [astuple(self.registers(call)) for call in self.calls]
        return zlib.crc32(repr([table, [*map(tuple, self.tensors.values())]]).encode())

    def template_values(self) -> dict[str, Any]:
        """Return what an extended kernel's templates need besides the tiled kernel's values."""
        return {}

    def stored_weights(self, call: Call, weights: Array) -> Array:
        """Return a layer's weights as the kernel's buffers hold them."""
        return weights

    def walk(self, call: Call) -> str:
        job, cut = call.job, call.cut
        if job.is_global or job.spreads:
            return "GLOBAL" if job.is_global else "SPREAD"
        trips = compute_loop(self.design, job, cut).trips
        slides = may_slide(job) and sliding_trips(self.design, job, cut) == trips
        return "SLIDE" if slides else "TAPS"

    def registers(self, call: Call) -> Registers:
        job, cut, walk = call.job, call.cut, self.walk(call)
        operation, lanes = call.operation, self.design.lanes
        source = self.tensors[operation.source].address
        source += operation.head.first_channel // lanes * job.source.pixels
        loaded = (cut.input_rows, cut.input_columns)
        return Registers(
            mode=job.mode.name,
            walk=walk,
            groups=job.groups,
            output_pieces=cut.outputs.pieces,
            input_pieces=_input_pieces(call),
            writes_output=int(1 in job.pools),
            writes_pooled=int(2 in job.pools),
            keeps_weights=int(cut.kept_steps > 0 and not cut.keeps_inputs),
            keeps_inputs=int(cut.kept_steps > 0 and cut.keeps_inputs),
            is_gated=int(job.is_gated),
            is_scaling=int(job.scales),
            has_residual=int(job.has_residual),
            residual=self.tensors[operation.operand].address if operation.operand else 0,
            first_unit=job.activation_units[0].name,
            second_unit=job.activation_units[1].name,
            tables=self._starts[call],
            rows=axis_registers(job, cut, 0, walk),
            columns=axis_registers(job, cut, 1, walk),
            input=map_registers(source, job.source, cut.inputs, loaded, loaded[0] * loaded[1]),
            output=self._stored(call, 1, operation.targets[0]),
            constants=self._constants(call),
            weights=self._blocks(call),
            pooled=self._stored(call, 2, operation.targets[-1]) if 2 in job.pools else UNUSED_MAP,
            gates=self._gates(call),
        )

    def _gates(self, call: Call) -> Map:
        if not (gate := call.operation.gate):
            return UNUSED_MAP
        base, whole = self.tensors[gate.vector].address, Shape(call.job.source.channels)
        return map_registers(base, whole, call.cut.inputs, (1, 1), 1)

    def _stored(self, call: Call, pool: int, name: str) -> Map:
        job, cut, whole = call.job, call.cut, call.job.stored(pool)
        first_plane = (call.operation.channels.start or 0) // self.design.lanes
        base = self.tensors[name].address + first_plane * whole.pixels
        accumulators = prod(cut.stored_patch(job, 1))
        return map_registers(base, whole, cut.outputs, cut.stored_patch(job, pool), accumulators)

    def _constants(self, call: Call) -> Map:
        words, (tables, _, _) = sum(constant_words(self.design)), self._data_words(call)
        whole = Shape(call.job.target.channels, 1, words)
        return map_registers(
            self._starts[call] + tables, whole, call.cut.outputs, (1, words), words
        )

    def _blocks(self, call: Call) -> Blocks:
        job, outputs = call.job, call.cut.outputs
        words = int(block_words(self.design, job, call.cut))
        *before, last_port = self._data_words(call)
        base = self._starts[call] + sum(before)
        if job.scales:
            base = self.tensors[str(call.operation.operand)].address
            last_port = job.target.channels - words
        input_slices = call.cut.inputs.slices if job.mode is Mode.MIX else 1
        return Blocks(
            base=base,
            piece_words=outputs.ports * words,
            last_port=last_port,
            words=words,
            taps=int(job.weight_taps),
            slice_words=int(input_slices * job.weight_taps),
        )

    def _data_words(self, call: Call) -> tuple[int, int, int]:
        """Return the size of a call's tables, of its constants and of its weights."""
        job, outputs, design = call.job, call.cut.outputs, self.design
        tables = job.activation_units.count(ActivationUnit.TABLE) * design.widths.table_points
        constants = job.groups * job.target.channels * sum(constant_words(design))
        blocks = job.groups * outputs.pieces * _input_pieces(call) * outputs.ports
        return (
            tables,
            constants,
            int(blocks * block_words(design, job, call.cut)) * (not job.scales),
        )

    @cached_property
    def _memory(self) -> MemoryMap:
        return allocate(self.graph, self.design.precision, self.design.lanes, _ALIGNMENT_BYTES)


def accelerator_for(graph: Graph, platform: Platform, design: Design) -> Accelerator:
    kind: type[Accelerator] = resolve_name(
        _EXTENSIONS.get(design.engine, f"{__name__}:Accelerator")
    )
    return kind(graph, platform, design)


def _input_pieces(call: Call) -> int:
    return int(call.cut.inputs.pieces) if call.job.mode is Mode.MIX else 1
