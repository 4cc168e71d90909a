"""Fill in each unit's descriptor for an operation: every address, count and edge, ready to use."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from dse.compiler.arithmetic import SLOPE_BITS, OperationNumbers
from dse.compiler.formats import clamp_range
from dse.compiler.operations import Operation
from dse.compiler.program.descriptors import BLOCK_LOOPS, COMPUTE_LOOPS, STORE_LOOPS, compute_loops
from dse.compiler.program.packing import Integers, first_planes, input_zero
from dse.compiler.program.pieces import Addresses, Pieces, View
from dse.compiler.program.table import Fields
from dse.compiler.program.tokens import norm_fields, operand_fields
from dse.engines.core.hardware import PART_TAPS
from dse.engines.core.schedule import joined_spans, stored_patch
from dse.engines.core.tiling import Axis, Tiling
from dse.engines.tiled.blocks import Places
from dse.graph import Op
from dse.graph.passes.floats import Rounding

# An activation whose results reach beyond this has no bound of its own.
_UNBOUNDED = 1e12


class Units:
    """Each method returns descriptors by their names in a step, for each piece or each tile."""

    def __init__(
        self, operation: Operation, numbers: OperationNumbers, cut: Tiling, addresses: Addresses
    ) -> None:
        self.operation, self.numbers, self.cut, self.addresses = operation, numbers, cut, addresses
        self.design, self.job = cut.design, cut.job
        self.pieces = pieces = Pieces(cut)
        self._loads_inputs, self._input_buffer = pieces.loads(
            bool(cut.keeps_inputs), self.design.input_address_bits
        )
        self._loads_weights, self._weight_buffer = pieces.loads(
            not cut.keeps_inputs, self.design.weight_address_bits
        )
        if self.design.keeps_weights:
            self._loads_weights[:] = False
            entries = pieces.weight_span * int(cut.weight_entries)
            self._weight_buffer = addresses.kept_entry + entries

    def inputs(self) -> Fields:
        cut, pieces = self.cut, self.pieces
        plane, pixel = pieces.group_starts(self.job.source_places)
        firsts = first_planes(cut.inputs, self.job.source.channels, cut.plane_shares)
        plane += firsts[pieces.part if cut.mixes else pieces.output_piece]
        fields: Fields = {
            "is_on": self._loads_inputs & pieces.is_working,
            "block": self._source(plane, pixel, cut.loaded_planes),
            "buffer_address": self._input_buffer,
            "last_pixel": cut.input_pixels - 1,
            "last_plane": cut.inputs.planes - 1,
            "last_bank": cut.inputs.banks - 1,
            "is_on_chip": self._source_view.is_on_chip,
            "is_folded": cut.folded_taps > 1,
        }
        if self.numbers.norm:
            fields["norm"] = norm_fields(cut, self.numbers.norm, 0)
        return {"input": fields}

    def measuring(self, steps_left: int) -> Fields:
        """The norm unit reads all of a patch's planes, this many steps before it scales them."""
        assert self.numbers.norm
        fields = {
            "is_on": self.pieces.is_working,
            "is_on_chip": self.addresses.source.is_on_chip,
            "block": self._source(0, 0, self.job.norm_planes),
            "norm": norm_fields(self.cut, self.numbers.norm, steps_left),
        }
        return {"input": fields}

    def weights(self) -> Fields:
        cut, design, pieces = self.cut, self.design, self.pieces
        load = {"is_on": self._loads_weights, "buffer_address": self._weight_buffer}
        if self.job.product:
            return {"operand": load | operand_fields(pieces, self.addresses.operand.address)}
        span_bytes, ports = int(cut.weight_words) * design.word_bytes, design.weight_ports
        first = pieces.weight_span * (ports if cut.mixes else 1) * span_bytes
        first += self.addresses.weights
        if cut.resampled:
            place = pieces.x if self.job.resampled_axis else pieces.y
            output = (place.output - place.skipped)[0]
            output += self.addresses.first_row * (place is pieces.y)
            output_bytes = int(cut.resampled.taps * cut.outputs.banks) * design.word_bytes
            first = self.addresses.weights + output * output_bytes
        if self.job.scales:
            first = self.addresses.operand.address + pieces.output_plane * design.word_bytes
        fields = {
            "is_diagonal": not cut.mixes,
            "is_wide": cut.is_transformed and design.transformed_words > 1,
            "address": {f"port{n}": first + n * span_bytes * cut.mixes for n in range(ports)},
            "words": 0 if design.keeps_weights else cut.weight_words,
            "zero": self.numbers.operand_zero if self.job.scales else 0,
        }
        return {"weights": load | fields}

    def compute(self) -> Fields:
        cut, pieces, rows, columns = self.cut, self.pieces, self.cut.rows, self.cut.columns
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
        y = {"tap_y": down, "row": rows.stride}
        x = {"tap_x": across * cut.folded_taps, "column": columns.stride}
        if columns.parts > 1:
            x["input_slice"] = PART_TAPS
        # A folded entry lies where its last tap's pixel would.
        inputs = self._input_buffer + int(cut.folded_taps) - 1
        pitch = int(columns.loaded)
        reads = (
            _times(y, pitch)
            | x
            | {"input_slice" if cut.mixes else "output_slice": cut.input_pixels}
        )
        weight_strides, entries = {}, 1
        for loop in _weight_loops(cut):
            weight_strides[loop], entries = entries, entries * int(counts[loop])
        if self.job.product is Op.SCORES:  # Keys arrive plane by plane.
            weight_strides = {"output_slice": 1, "input_slice": int(cut.outputs.slices)}
        accumulators = _times(_accumulator_strides(rows, "row", "y", cut), columns.accumulators)
        accumulators |= _accumulator_strides(columns, "column", "x", cut) | {
            "output_slice": rows.accumulators * columns.accumulators
        }
        fields = {
            "is_on": True,
            "is_first": pieces.part == 0,
            "is_max": self.job.mode == "max",
            "is_transformed": cut.is_transformed,
            "half": pieces.tile % 2,
            "zero": input_zero(self.numbers, cut),
            "last": _lasts(counts),
            "input": _walk(inputs + pieces.y.window * pitch + pieces.x.window, reads, counts),
            "weight": _walk(self._weight_buffer, weight_strides, counts),
            "accumulator": _walk(0, accumulators, counts),
            "y": _walk(pieces.y.window, y, counts),
            "x": _walk(pieces.x.window, x, counts),
            "rows": rows.loaded * (not any(each.are_zeros for each in self.job.blocks)),
            "columns": columns.loaded,
            "is_folded": cut.folded_taps > 1,
        }
        if self.design.paired and self.design.is_rtl:
            fields |= {"has_new_weights": self._loads_weights, "last_entry": cut.weight_entries - 1}
        sweeps = cut.summed_taps if self.design.is_float else 1
        return {"compute": fields} | self._trips(compute=cut.trips // sweeps)

    def tables(self) -> Fields:
        first, second = (activation.points.size for activation in self.numbers.activations)
        fields = {
            "is_on": first + second > 0,
            "are_tables": True,
            "address": self.addresses.tables,
            "words": first + second,
            "first": not first,
        }
        return {"constants": fields}

    def channels(self) -> Fields:
        """Each tile's biases, shifts and multipliers."""
        design, pieces, firsts = self.design, self.pieces, slice(None, None, self.pieces.per_tile)
        record_bytes = design.channel_words * design.word_bytes
        fields = {
            "is_on": True,
            "address": self.addresses.channels + pieces.output_plane[firsts] * record_bytes,
            "words": self.cut.tile_planes * design.channel_words,
            "first": pieces.tile[firsts] % 2 * design.tile_planes,
        }
        return {"constants": fields}

    def store(self) -> Fields:
        cut, job, numbers, pieces = self.cut, self.job, self.numbers, self.pieces
        pool, pitch = job.pool, int(cut.columns.accumulators)
        firsts = slice(None, None, pieces.per_tile)
        rows, columns = stored_patch(cut)
        counts = dict(
            zip(STORE_LOOPS, (pool, pool, columns, rows, cut.outputs.planes), strict=True)
        )
        strides = {"pool_x": 1, "pool_y": pitch, "column": pool, "row": pool * pitch}
        corner = (
            pieces.frame[:, firsts],
            pieces.output_plane[firsts] + pieces.own_plane[:, firsts],
            pieces.y.output[:, firsts] // pool,
            pieces.first_output[firsts] + pieces.x.output[:, firsts] // pool,
        )
        size = cut.outputs.planes, rows, columns
        slope = numbers.activations[1].slope
        fields = {
            "is_on": pieces.is_working,
            "half": pieces.tile[firsts] % 2,
            "last": _lasts(counts),
            "accumulator": _walk(
                (pieces.y.skipped * pitch + pieces.x.skipped)[:, firsts], strides, counts
            ),
            "slice_words": cut.rows.accumulators * pitch,
            "last_bank": cut.outputs.banks - 1,
            "block": self._block(self.addresses.target, job.target_places, corner, size),
            "first": self._activation(0),
            "has_residual": job.has_residual,
            "is_on_chip": self.addresses.target.is_on_chip,
            "residual_is_on_chip": self.addresses.residual.is_on_chip,
            "add": numbers.residual._asdict()
            | {"slope": 1 << SLOPE_BITS if slope is None else slope},
        }
        if job.has_residual:
            residual = self._block(self.addresses.residual, job.target_places, corner, size)
            fields |= {"residual": residual["address"], "second": self._activation(1)}
        if self.design.shares_planes:
            fields["first_record"] = pieces.own_plane[:, firsts]
        return {"store": fields} | self._trips(store=prod(counts.values()))

    def _trips(self, **trips: Any) -> Fields:
        return {} if self.design.is_rtl else {"trips": trips}

    def _activation(self, index: int) -> Fields:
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
            "counts_low": counts_low and not self.numbers.has_mask,
            "counts_high": counts_high,
            "has_table": activation.points.size > 0,
            "is_direct": activation.table_gain > 1,
        }

    def _source(self, plane: Any, pixel: Any, planes: Any) -> Fields:
        pieces = self.pieces
        corner = pieces.frame, plane + pieces.own_plane, pieces.y.loaded, pixel + pieces.x.loaded
        size = planes, self.cut.rows.loaded, self.cut.columns.loaded
        return self._block(self._source_view, self.job.source_places, corner, size)

    @cached_property
    def _source_view(self) -> View:
        """Parts that lie apart give each piece its own view: as if the whole map lay around it."""
        if not (planes := self.job.staging.source_planes):
            return self.addresses.source
        views = [
            view._replace(address=view.address - first * view.plane_stride)
            for view, first in zip(self.addresses.parts, accumulate((0, *planes)), strict=False)
        ]
        by_plane = np.repeat(np.array(views), planes, axis=0)
        return View(*by_plane[self.pieces.part * int(self.cut.inputs.planes)].T)

    def _block(
        self, view: View, places: Places, corner: tuple[Integers, ...], size: tuple[Any, ...]
    ) -> Fields:
        """`corner` is a frame, plane, row and column, and `size` counts the last three."""
        (planes, rows, words), word_bytes = map(int, size), self.design.word_bytes
        joins_rows, joins_planes = joined_spans(self.cut, places[1:], rows, words)
        if joins_rows:
            rows, words = 1, rows * words
        if joins_planes:
            planes, words = 1, planes * words
        counts = dict(zip(BLOCK_LOOPS, (rows, planes), strict=True))
        strides = {"row": places.row_pitch * word_bytes, "plane": view.plane_stride}
        frame, plane, y, x = corner
        start = view.address + frame * view.frame_stride + plane * view.plane_stride
        start = start + (y * places.row_pitch + x) * word_bytes
        return {"words": words, "last": _lasts(counts), "address": _walk(start, strides, counts)}


def _weight_loops(cut: Tiling) -> list[str]:
    """Return the loops that move on to other weights, in the order in which those lie."""
    if cut.job.resampled_axis is not None:
        return [["tap_y", "phase_y", "row"], ["tap_x", "phase_x", "column"]][cut.job.resampled_axis]
    shared = "column", "row", *(("tap_x", "tap_y") * cut.has_one_weight)
    return [loop for loop in COMPUTE_LOOPS if loop not in shared]


def _accumulator_strides(axis: Axis, position: str, letter: str, cut: Tiling) -> Fields:
    """A Winograd tile's outputs come in the place of its first taps."""
    return {position: axis.outputs, f"phase_{letter}": 1, f"tap_{letter}": cut.is_transformed}


def _walk(start: Any, strides: Mapping[str, Any], counts: Mapping[str, Any]) -> Fields:
    """A loop that moves on must also undo all the moves of the loops inside it."""
    steps, moved = {"start": start}, 0
    for loop, count in counts.items():
        stride = strides.get(loop, 0)
        steps[loop], moved = stride - moved, moved + (int(count) - 1) * stride
    return steps


def _lasts(counts: Mapping[str, Any]) -> Fields:
    return {loop: count - 1 for loop, count in counts.items()}


def _times(strides: Mapping[str, Any], factor: Any) -> Fields:
    return {loop: stride * factor for loop, stride in strides.items()}
