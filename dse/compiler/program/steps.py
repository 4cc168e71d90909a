"""Write out one operation's steps: every address, count and edge, ready for the units to use."""

from collections.abc import Mapping
from functools import reduce
from math import prod
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.compiler.arithmetic import SLOPE_BITS, OperationNumbers
from dse.compiler.formats import clamp_range
from dse.compiler.operations import Operation
from dse.compiler.program.descriptors import (
    BLOCK_LOOPS,
    COMPUTE_LOOPS,
    STORE_LOOPS,
    Rounding,
    compute_loops,
    step_dtype,
    step_layout,
)
from dse.compiler.program.packing import Integers, first_planes, input_zero
from dse.engines.core.schedule import stored_patch
from dse.engines.core.tiling import Axis, Tiling
from dse.graph import Shape

# An activation whose results reach beyond this has no bound of its own.
_UNBOUNDED = 1e12


class Addresses(NamedTuple):
    """Where an operation's data lie, in bytes from the start of the image."""

    source: int
    target: int
    # The residual, or the vector that scales.
    operand: int
    weights: int
    channels: int
    tables: int


class _Place(NamedTuple):
    """Where each piece lies along one axis."""

    output: Integers
    loaded: Integers
    # Of the first window, from the first input that is loaded. Before that lies padding.
    window: Integers
    # The accumulators that come before the piece's first output.
    skipped: Integers


class StepWriter:
    """Piece i is loaded in step i and computed in step i + 1. A store follows a tile's last."""

    def __init__(
        self, operation: Operation, numbers: OperationNumbers, cut: Tiling, addresses: Addresses
    ) -> None:
        self.operation, self.numbers, self.cut, self.addresses = operation, numbers, cut, addresses
        self.design, self.job = cut.design, cut.job
        self.layout, self.length = step_layout(cut.design), int(cut.steps_per_tile)
        piece = np.arange(int(cut.tiles) * self.length)
        self.steps: NDArray[np.void] = np.zeros(len(piece) + 2, step_dtype(self.layout))
        # Each of these has an entry for each piece.
        self.tile, self.part = np.divmod(piece, self.length)
        self.group, within = np.divmod(self.tile, int(cut.outputs.pieces * cut.patches))
        if cut.keeps_inputs:
            patch, self.output_piece = np.divmod(within, int(cut.outputs.pieces))
        else:
            self.output_piece, patch = np.divmod(within, int(cut.patches))
        indices = np.divmod(self.part if self.job.is_global else patch, int(cut.columns.pieces))
        self.y, self.x = (self._place(axis, index) for axis, index in enumerate(indices))
        planes = self.job.target.channels
        self.output_plane = (
            self.group * planes + first_planes(cut.outputs, planes)[self.output_piece]
        )

    def write(self) -> NDArray[np.void]:
        inputs, weights = self._load_inputs(), self._load_weights()
        self._compute(inputs, weights)
        self._load_constants()
        self._store()
        return self.steps

    def _place(self, axis: int, index: Integers) -> _Place:
        job, along = self.job, (self.cut.rows, self.cut.columns)[axis]
        stride, padding = job.window.stride[axis], job.window.padding[axis]
        origin, output = index * int(along.piece), np.zeros_like(index)
        skipped = np.zeros_like(index)
        if not job.is_global:
            output = np.minimum(origin, job.target[1 + axis] - int(along.piece))
            origin = output * stride - padding
        if job.spreads:
            origin, skipped = np.divmod(output + padding, stride)
            origin -= int(along.taps) - 1
        loaded = origin.clip(0, job.source[1 + axis] - int(along.loaded))
        return _Place(output, loaded, origin - loaded, skipped)

    def _turns(self, may_stay: bool, address_bits: Any) -> tuple[NDArray[np.bool_], Integers]:
        """Return which pieces load a buffer, and where in it each piece's data are."""
        sharing = int(self.cut.sharing_tiles) if may_stay else 1
        half = (self.tile // sharing * self.length + self.part) % 2
        return self.tile % sharing == 0, half << address_bits - 1

    def _load_inputs(self) -> Integers:
        cut, source, rows = self.cut, self.job.source, slice(-2)
        is_on, buffer = self._turns(bool(cut.keeps_inputs), self.design.input_address_bits)
        plane = self.output_plane
        if cut.mixes:
            plane = (
                self.group * source.channels + first_planes(cut.inputs, source.channels)[self.part]
            )
        fields = {
            "is_on": is_on,
            "buffer_address": buffer,
            "last_pixel": cut.input_pixels - 1,
            "last_plane": cut.inputs.planes - 1,
            "last_bank": cut.inputs.banks - 1,
        }
        corner = plane, self.y.loaded, self.x.loaded
        size = cut.inputs.planes, cut.rows.loaded, cut.columns.loaded
        block = self._block(self.addresses.source, source, corner, size)
        self._put("input", rows, fields | {"block": block})
        return buffer

    def _load_weights(self) -> Integers:
        cut, design = self.cut, self.design
        is_on, buffer = self._turns(not cut.keeps_inputs, design.weight_address_bits)
        span_bytes = int(cut.weight_words) * design.word_bytes
        span, ports = self.group * int(cut.outputs.pieces) + self.output_piece, design.weight_ports
        if cut.mixes:
            span = (span * self.length + self.part) * ports
        first = self.addresses.weights + span * span_bytes
        if self.job.scales:
            first = self.addresses.operand + self.output_plane * design.word_bytes
        fields = {
            "is_on": is_on,
            "is_diagonal": not cut.mixes,
            "is_wide": cut.is_transformed and design.transformed_words > 1,
            "address": {f"port{n}": first + n * span_bytes * cut.mixes for n in range(ports)},
            "words": cut.weight_words,
            "buffer_address": buffer,
            "zero": self.numbers.operand_zero if self.job.scales else 0,
        }
        self._put("weights", slice(-2), fields)
        return buffer

    def _compute(self, inputs: Integers, weights: Integers) -> None:
        cut, rows, columns = self.cut, self.cut.rows, self.cut.columns
        counts = dict(
            zip(
                COMPUTE_LOOPS,
                (
                    *(columns.taps, rows.taps, cut.summed_slices, columns.positions),
                    *(rows.positions, columns.phases, rows.phases, cut.outputs.slices),
                ),
                strict=True,
            )
        )
        counts = {loop: counts[loop] for loop in compute_loops(self.design)}
        down, across = (1, 1) if self.job.is_global else self.job.window.dilation
        y, x = {"tap_y": down, "row": rows.stride}, {"tap_x": across, "column": columns.stride}
        pitch = int(columns.loaded)
        reads = (
            _times(y, pitch)
            | x
            | {"input_slice" if cut.mixes else "output_slice": cut.input_pixels}
        )
        weight_strides, entries = {}, 1
        for loop in COMPUTE_LOOPS:
            if loop not in ("column", "row", *(("tap_x", "tap_y") * cut.has_one_weight)):
                weight_strides[loop], entries = entries, entries * int(counts[loop])
        accumulators = _times(_accumulator_strides(rows, "row", "y", cut), columns.accumulators)
        accumulators |= _accumulator_strides(columns, "column", "x", cut) | {
            "output_slice": rows.accumulators * columns.accumulators
        }
        fields = {
            "is_on": True,
            "is_first": self.part == 0,
            "is_max": self.job.mode == "max",
            "is_transformed": cut.is_transformed,
            "half": self.tile % 2,
            "zero": input_zero(self.numbers, cut),
            "last": _lasts(counts),
            "input": _walk(inputs + self.y.window * pitch + self.x.window, reads, counts),
            "weight": _walk(weights, weight_strides, counts),
            "sum": _walk(0, accumulators, counts),
            "y": _walk(self.y.window, y, counts),
            "x": _walk(self.x.window, x, counts),
            "rows": rows.loaded,
            "columns": columns.loaded,
        }
        self._put("compute", slice(1, -1), fields)
        sweeps = cut.summed_taps if self.design.is_float else 1
        self._put("trips.compute", slice(1, -1), cut.trips // sweeps)

    def _load_constants(self) -> None:
        """Tables come in the first step, and a tile's numbers as the array starts on it."""
        design, firsts = self.design, slice(None, None, self.length)
        tables = [activation.points.size for activation in self.numbers.activations]
        fields: dict[str, Any] = {"is_on": any(tables), "are_tables": True, "words": sum(tables)}
        self._put(
            "constants",
            slice(1),
            fields | {"address": self.addresses.tables, "first": not tables[0]},
        )
        record_bytes = design.channel_words * design.word_bytes
        fields = {
            "is_on": True,
            "address": self.addresses.channels + self.output_plane[firsts] * record_bytes,
            "words": self.cut.outputs.planes * design.channel_words,
            "first": self.tile[firsts] % 2 * design.tile_planes,
        }
        self._put("constants", slice(1, -1, self.length), fields)

    def _store(self) -> None:
        cut, job, numbers = self.cut, self.job, self.numbers
        pool, pitch, firsts = (
            job.pool,
            int(cut.columns.accumulators),
            slice(None, None, self.length),
        )
        rows, columns = stored_patch(cut)
        counts = dict(
            zip(STORE_LOOPS, (pool, pool, columns, rows, cut.outputs.planes), strict=True)
        )
        strides = {"pool_x": 1, "pool_y": pitch, "column": pool, "row": pool * pitch}
        corner = (
            self.output_plane[firsts],
            self.y.output[firsts] // pool,
            self.x.output[firsts] // pool,
        )
        size = cut.outputs.planes, rows, columns
        slope = numbers.activations[1].slope
        fields = {
            "is_on": True,
            "half": self.tile[firsts] % 2,
            "last": _lasts(counts),
            "sum": _walk((self.y.skipped * pitch + self.x.skipped)[firsts], strides, counts),
            "slice_words": cut.rows.accumulators * pitch,
            "last_bank": cut.outputs.banks - 1,
            "block": self._block(self.addresses.target, job.stored, corner, size),
            "first": self._activation(0),
            "has_residual": job.has_residual,
            "residual_address": (self.addresses.operand - self.addresses.target) * job.has_residual,
            "add": numbers.residual._asdict()
            | {"slope": 1 << SLOPE_BITS if slope is None else slope},
            "second": self._activation(1) if job.has_residual else {},
        }
        stores = slice(self.length + 1, None, self.length)
        self._put("store", stores, fields)
        self._put("trips.store", stores, prod(counts.values()))

    def _activation(self, index: int) -> dict[str, Any]:
        activation, stage = self.numbers.activations[index], self.operation.stages[index]
        if self.design.is_float:
            return {
                "slope": 1 if activation.slope is None else activation.slope,
                "low": activation.low,
                "high": activation.high,
                "table_gain": activation.table_gain,
                "has_table": activation.points.size > 0,
            }
        # A clamp in front of a table or an addition cuts off only what could not matter.
        is_final = not stage.tabled and index == self.job.has_residual
        counts_low, counts_high = (is_final and abs(end) > _UNBOUNDED for end in clamp_range(stage))
        return {
            "rounding": Rounding[activation.rounding.upper()],
            "zero": activation.zero,
            "low": activation.low,
            "high": activation.high,
            "counts_low": counts_low,
            "counts_high": counts_high,
            "has_table": activation.points.size > 0,
            "is_direct": activation.table_gain > 1,
        }

    def _block(
        self, address: int, whole: Shape, corner: tuple[Integers, ...], size: tuple[Any, ...]
    ) -> dict[str, Any]:
        """Whole rows join into one span, and so do whole planes."""
        planes, rows, words = map(int, size)
        if words == whole.width:
            rows, words = 1, rows * words
        if words == whole.pixels:
            planes, words = 1, planes * words
        counts = dict(zip(BLOCK_LOOPS, (rows, planes), strict=True))
        strides = _times({"row": whole.width, "plane": whole.pixels}, self.design.word_bytes)
        first = corner[0] * whole.pixels + corner[1] * whole.width + corner[2]
        start = address + first * self.design.word_bytes
        return {"words": words, "last": _lasts(counts), "address": _walk(start, strides, counts)}

    def _put(self, name: str, steps: slice, value: Any) -> None:
        if isinstance(value, dict):
            for member, inner in value.items():
                self._put(f"{name}.{member}", steps, inner)
            return
        field: Any = reduce(getitem, name.split("."), self.layout)  # type: ignore[arg-type]
        if field.is_float:
            self.steps[name][steps] = value
            return
        numbers = np.asarray(value).astype(np.int64)
        least = -(1 << field.bits - 1) * field.is_signed
        if field.wraps:
            numbers = numbers % (1 << field.bits)
        assert ((numbers - least) >> field.bits == 0).all(), f"{name} is too wide for the hardware"
        self.steps[name][steps] = numbers


def _accumulator_strides(axis: Axis, position: str, letter: str, cut: Tiling) -> dict[str, Any]:
    """A Winograd tile's outputs come in the place of its first taps."""
    return {position: axis.outputs, f"phase_{letter}": 1, f"tap_{letter}": cut.is_transformed}


def _walk(start: Any, strides: Mapping[str, Any], counts: Mapping[str, Any]) -> dict[str, Any]:
    """A loop that moves on must also undo all the moves of the loops inside it."""
    steps, moved = {"start": start}, 0
    for loop, count in counts.items():
        stride = int(strides.get(loop, 0))
        steps[loop], moved = stride - moved, moved + (int(count) - 1) * stride
    return steps


def _lasts(counts: Mapping[str, Any]) -> dict[str, Any]:
    return {loop: count - 1 for loop, count in counts.items()}


def _times(strides: Mapping[str, Any], factor: Any) -> dict[str, Any]:
    return {loop: stride * factor for loop, stride in strides.items()}
