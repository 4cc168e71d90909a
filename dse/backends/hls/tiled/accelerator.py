"""A tiled design at work on one model. An engine that extends the kernel subclasses this."""

import zlib
from dataclasses import astuple
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any, ClassVar, cast

from dse.backends.hls.tiled.registers import (
    UNUSED_MAP,
    Axis,
    Blocks,
    Map,
    Registers,
    axis_registers,
    map_registers,
)
from dse.compiler.program import Call, Step, Tensor, place_tensors, task_calls
from dse.engines import Design, LayerMapping
from dse.engines.tiled import TiledDesign
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.candidates import fixed_tile
from dse.engines.tiled.job import Job, Mode, job_for
from dse.engines.tiled.schedule import compute_loop, may_slide, sliding_trips
from dse.engines.tiled.size import buffers
from dse.engines.tiled.tiling import Tiling, tiling
from dse.engines.tiled.transfers import BIAS_BITS, block_words, table_points
from dse.graph import Graph, Shape, Task
from dse.graph.memory import MemoryMap, allocate
from dse.hardware import Platform
from dse.predict.mapping import plan
from dse.schedule import ceil_div

_ALIGNMENT_BYTES = 128  # The widest word, and a whole number of cache lines.


class Accelerator:
    """Shared memory holds the maps, then each call's tables and weights."""

    # Searched for templates in this order. The first also runs `make weights`, by its `__main__`.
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
        self.steps: list[Step] = []
        for step in plan(design, self.graph, platform):
            task = step.task
            if step.work.runs_on == "fabric":
                calls = task_calls(self.graph, task, self.cuts(task, step.mapping), design.lanes)
                self.steps.append(Step(task.layer, calls[0].target, tuple(calls), step.work.fabric))
            elif step.work.runs_on == "host":
                self.steps += [Step(layer, layer.name) for layer in task.layers]
        self.calls = [call for step in self.steps for call in step.calls]
        self.weights_address = ceil_div(self._memory.size_bytes, design.word_bytes)
        sizes = (self._table_words(call) + self._weight_words(call) for call in self.calls)
        *starts, self.memory_words = accumulate(sizes, initial=self.weights_address)
        self._starts = dict(zip(self.calls, starts, strict=True))

    def cuts(self, task: Task, mapping: LayerMapping) -> list[tuple[Job, Tiling[int]]]:
        """Return each call that a task takes, and how it is tiled."""
        job = job_for(task, self.design.lanes)
        assert job
        mapping = mapping or fixed_tile(job, self.design.tr, self.design.tc)
        return [(call, cast(Tiling[int], tiling(self.design, call, mapping))) for call in job.calls]

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        addresses = self._memory.addresses.items()
        words = {name: address // self.design.word_bytes for name, address in addresses}
        return place_tensors(self.graph, self.steps, words)

    @cached_property
    def fingerprint(self) -> int:
        """Ties packed weights to the table that they were packed for."""
        table = [astuple(self.registers(call)) for call in self.calls]
        return zlib.crc32(repr([table, [*map(tuple, self.tensors.values())]]).encode())

    def template_values(self) -> dict[str, Any]:
        """Return what an extended kernel's templates need besides the tiled kernel's values."""
        return {}

    def walk(self, call: Call) -> str:
        job, cut = call.job, call.cut
        if job.is_global or job.spreads:
            return "GLOBAL" if job.is_global else "SPREAD"
        trips = compute_loop(self.design, job, cut).trips
        slides = may_slide(job) and sliding_trips(self.design, job, cut) == trips
        return "SLIDE" if slides else "TAPS"

    def registers(self, call: Call) -> Registers:
        job, cut, walk = call.job, call.cut, self.walk(call)
        source = self.tensors[call.source].address + call.source_plane * job.source.pixels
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
            has_residual=int(job.has_residual),
            residual=self.tensors[call.operand].address if call.operand else 0,
            first_unit=job.activation_units[0].name,
            second_unit=job.activation_units[1].name,
            tables=self._starts[call],
            rows=axis_registers(job, cut, 0, walk),
            columns=axis_registers(job, cut, 1, walk),
            input=map_registers(source, job.source, cut.inputs, loaded, loaded[0] * loaded[1]),
            output=self._stored(call, 1, call.targets[0]),
            weights=self._blocks(call),
            pooled=self._stored(call, 2, call.target) if 2 in job.pools else UNUSED_MAP,
            gates=self._gates(call),
        )

    def _gates(self, call: Call) -> Map:
        if not call.gate:
            return UNUSED_MAP
        base, whole = self.tensors[call.gate.vector].address, Shape(call.job.source.channels)
        return map_registers(base, whole, call.cut.inputs, (1, 1), 1)

    def _stored(self, call: Call, pool: int, name: str) -> Map:
        job, cut, whole = call.job, call.cut, call.job.stored(pool)
        base = self.tensors[name].address + call.target_plane * whole.pixels
        accumulators = prod(cut.stored_patch(job, 1))
        return map_registers(base, whole, cut.outputs, cut.stored_patch(job, pool), accumulators)

    def _blocks(self, call: Call) -> Blocks:
        job, outputs = call.job, call.cut.outputs
        words = int(block_words(self.design, job, call.cut))
        if job.scales:
            assert call.operand
            base, last_port = self.tensors[call.operand].address, job.target.channels - words
        else:
            base, last_port = self._starts[call] + self._table_words(call), self._weight_words(call)
        bias_words = outputs.planes_per_port * BIAS_BITS // self.design.precision.bits
        input_slices = call.cut.inputs.slices if job.mode is Mode.MIX else 1
        return Blocks(
            base=base,
            piece_words=outputs.ports * words,
            last_port=last_port,
            words=words,
            bias_words=0 if job.scales else bias_words,
            taps=int(job.weight_taps),
            slice_words=int(input_slices * job.weight_taps),
        )

    def _weight_words(self, call: Call) -> int:
        job, outputs = call.job, call.cut.outputs
        if job.scales or job.mode is Mode.MAX:
            return 0
        blocks = job.groups * outputs.pieces * _input_pieces(call) * outputs.ports
        return int(blocks * block_words(self.design, job, call.cut))

    def _table_words(self, call: Call) -> int:
        return call.job.activation_units.count(ActivationUnit.TABLE) * table_points(self.design)

    @cached_property
    def _memory(self) -> MemoryMap:
        return allocate(self.graph, self.design.precision, self.design.lanes, _ALIGNMENT_BYTES)


def _input_pieces(call: Call) -> int:
    return int(call.cut.inputs.pieces) if call.job.mode is Mode.MIX else 1
