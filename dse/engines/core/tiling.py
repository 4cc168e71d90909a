"""How the core cuts a job into steps. The schedule counts them, and the compiler writes them out.

Every step of a job is the same size: a piece that would hang over an edge moves inwards. In a step
each array works on a patch of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from math import gcd
from typing import Any, NamedTuple

from dse.engines.core.hardware import NORM_PIXELS, PART_TAPS, CoreHardware
from dse.engines.design import LayerMapping, Stacking
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.job import Job, Mode
from dse.graph import Op, Shape, Window
from dse.graph.graph import remembered
from dse.schedule import (
    Condition,
    Number,
    anywhere,
    ceil_div,
    floor_div,
    largest,
    maximum,
    minimum,
    remainder,
    times,
    total,
    where,
)

_SIZES = [f"{side}_{size}" for side in ("source", "target") for size in Shape._fields]


class Axis(NamedTuple):
    """The rows or the columns of a tile."""

    # What a piece covers: outputs before any pool, or a global pool's inputs.
    piece: Number
    pieces: Number
    # The array moves its window to `positions` places, `stride` inputs apart, and reads `taps`.
    positions: Number
    stride: Number
    taps: Number
    # It makes `outputs` at each: a Winograd tile's at once, or an upscale's phases in turn.
    outputs: Number
    phases: int
    loaded: Number
    # Of a kernel that Winograd takes three taps at a time. Those down it each take a step.
    parts: Number = 1

    @property
    def accumulators(self) -> Number:
        return times(self.outputs, self.positions)


class Channels(NamedTuple):
    """A map's planes, in pieces that each take `slices` rounds of the array's banks."""

    planes: Number
    pieces: Number
    slices: Number
    banks: Number


@dataclass
class Tiling:
    design: CoreHardware
    job: Job
    is_transformed: Condition
    rows: Axis
    columns: Axis
    inputs: Channels
    outputs: Channels
    # Taps of a kernel's row that the array takes at once.
    folded_taps: Number = 1
    # The arrays that each take `outputs.planes` of a global pool's planes.
    plane_shares: int = 1

    @property
    def mixes(self) -> bool:
        return self.job.mode is Mode.MIX

    @property
    def summed_slices(self) -> Number:
        return self.inputs.slices if self.mixes else self.columns.parts

    @cached_property
    def patches(self) -> Number:
        """Of one frame, or of one of its strips."""
        if (axis := self.job.resampled_axis) is not None:
            return (self.columns, self.rows)[axis].pieces
        return self.plane_shares if self.job.is_global else self.rows.pieces * self.columns.pieces

    @property
    def resampled(self) -> Axis | None:
        """Each of its pieces is a strip of the map, with weights of its own."""
        axis = self.job.resampled_axis
        return None if axis is None else (self.rows, self.columns)[axis]

    @property
    def frames(self) -> int:
        return frames_together(self.design, self.job)

    @cached_property
    def rounds(self) -> Number:
        """The turns that the arrays take to cover the patches of a batch."""
        patches, arrays = times(self.frames, self.patches), self.design.tp
        return patches if arrays == 1 else ceil_div(patches, arrays)

    @cached_property
    def arrays(self) -> Number:
        """Those at work. Any that the last round has no patch for repeat the last patch."""
        return 1 if self.design.tp == 1 else ceil_div(self.frames * self.patches, self.rounds)

    @property
    def tile_planes(self) -> Number:
        """Those whose constants the stores need at once."""
        return times(self.plane_shares, self.outputs.planes)

    @cached_property
    def tiles(self) -> Number:
        groups = self.resampled.pieces if self.resampled else self.job.groups
        return times(groups, self.outputs.pieces) * self.rounds

    @property
    def steps_per_tile(self) -> Number:
        if self.job.is_global:
            return self.rows.pieces * self.columns.pieces
        return self.weighted_steps

    @property
    def weighted_steps(self) -> Number:
        """Those of a tile that have weights of their own."""
        return self.inputs.pieces if self.mixes else self.rows.parts

    def pieces_on_chip(self, count: Number) -> Number:
        """Return how many of a tile's first pieces are there, of a source whose parts lie apart."""
        staging, each = self.job.staging, self.inputs.planes
        parts = pairwise(accumulate(staging.source_planes, initial=0))
        return total(
            minimum(count, end // each) - minimum(count, start // each)
            for start, end in compress(parts, staging.sources_on_chip)
        )

    @property
    def unpooled(self) -> "Tiling":
        """The same tiles with only their first store, of a job that stores them twice."""
        staging = self.job.staging
        staging = staging._replace(stores_twice=False, target_on_chip=staging.unpooled_on_chip)
        return replace(self, job=replace(self.job, pool=1, staging=staging))

    @cached_property
    def passes(self) -> Number:
        """The array's sweeps over a tile in one step."""
        phases = self.rows.phases * self.columns.phases
        return times(phases, self.outputs.slices) * self.summed_slices

    @cached_property
    def trips(self) -> Number:
        rows, columns = self.rows, self.columns
        return self.passes * (rows.positions * rows.taps * (columns.positions * columns.taps))

    @property
    def summed_taps(self) -> Number:
        """The trips of one step that add to the same accumulator, in a direct layer."""
        return self.summed_slices * self.rows.taps * self.columns.taps

    @property
    def has_one_weight(self) -> bool:
        """Whether all taps share it."""
        return self.job.is_global or self.job.mode is Mode.MAX

    @cached_property
    def weight_entries(self) -> Number:
        if self.resampled:
            return self.resampled.accumulators * self.resampled.taps
        return self.passes * (1 if self.has_one_weight else self.rows.taps * self.columns.taps)

    @cached_property
    def weight_words(self) -> Number:
        """On each port."""
        design = self.design
        if self.job.scales:
            return self.outputs.planes
        entry = self.outputs.banks * (design.tn // design.weight_ports if self.mixes else 1)
        return self.weight_entries * times(self._words_per_weight, entry)

    @property
    def _words_per_weight(self) -> Number:
        words = self.design.transformed_words
        return 1 if words == 1 else where(self.is_transformed, words, 1)

    @property
    def operand_block(self) -> tuple[Number, Number, Number]:
        """A step's keys or values: the planes that fill its entries, those read, and their keys."""
        inputs, outputs, design = self.inputs, self.outputs, self.design
        if self.job.product is Op.SCORES:
            return inputs.slices * inputs.banks, inputs.planes, outputs.planes * design.lanes
        return outputs.planes, outputs.planes, inputs.slices * design.tn

    @property
    def loaded_planes(self) -> Number:
        """The norm unit makes one plane of all that an argmax reads."""
        return self.job.norm_planes if self.job.norm == "argmax" else self.inputs.planes

    @cached_property
    def input_pixels(self) -> Number:
        return self.rows.loaded * self.columns.loaded

    @cached_property
    def keeps_inputs(self) -> Condition:
        """Whether a patch stays while its output pieces go by. If not, the weights stay instead."""
        if not self.mixes:
            return False
        inputs = self.inputs.planes * (self.outputs.pieces - 1) * (self.input_pixels * self.rounds)
        if self.design.keeps_weights:
            return inputs > 0
        # Words from the map memory cost the DRAM nothing, so there only each loader's time counts.
        if not all(self.job.staging.sources_on_chip or [False]):
            inputs = inputs * (self.arrays / self.design.weight_ports)
        return inputs > self.weight_words * self.outputs.pieces * (self.rounds - 1)

    @cached_property
    def sharing_tiles(self) -> Number:
        """Neighbouring tiles that find what stays. Each of its loads needs a half to itself."""
        tiles = where(self.keeps_inputs, self.outputs.pieces, self.rounds)
        if self.job.norm:  # A patch's pieces follow one another, while its measures last.
            return where(self.outputs.pieces == 1, tiles, 1)
        return where(self.steps_per_tile <= 2, tiles, 1)

    @property
    def needs(self) -> tuple[Number, Number, Number]:
        """Entries in each half of the input, weight and accumulator buffers."""
        accumulators = self.outputs.slices * (self.rows.accumulators * self.columns.accumulators)
        inputs = total([self.inputs.slices * self.input_pixels, self.folded_taps - 1])
        return inputs, self.weight_entries, accumulators

    @property
    def fits(self) -> Condition:
        design, (inputs, weights, accumulators) = self.design, self.needs
        has_weights = weights <= design.weight_depth
        if design.keeps_weights:
            has_weights = self.weight_spans * weights <= kept_entries(design, self.job)
        if self.job.norm:
            has_weights &= self.input_pixels <= NORM_PIXELS
        return (
            (inputs <= design.input_depth) & has_weights & (accumulators <= design.tr * design.tc)
        )

    @property
    def weight_spans(self) -> Number:
        """The different loads of weights."""
        return self.job.groups * self.outputs.pieces * self.weighted_steps


def frames_together(design: CoreHardware, job: Job) -> int:
    """Weights that a layer computes belong to one frame, so such a job takes the frames in turn."""
    return design.batch if job.has_stored_weights else 1


def repeats(design: CoreHardware, job: Job) -> int:
    """Return how often a batch runs the job's steps."""
    return job.staging.bands * design.batch // frames_together(design, job)


def kept_entries(design: CoreHardware, job: Job) -> Number:
    """Return the room that a design which keeps its weights gives to a job's."""
    least = fixed_tile(job, 1, 1)
    cuts = [tiling(design, job, least | {"winograd": method}) for method in (0, 1)]
    return maximum(*(cut.weight_spans * cut.weight_entries for cut in cuts))


def tiling(design: CoreHardware, job: Job, mapping: LayerMapping) -> Tiling:
    is_transformed = mapping["winograd"] > 0 if design.may_transform(job) else False
    tile = where(is_transformed, design.form.tile, 1) if design.form else 1
    if job.blocks:  # One mapping serves blocks of several shapes.
        sides = zip(("rows", "columns"), job.swept[1:], strict=True)
        mapping = {**mapping, **{key: minimum(mapping[key], size) for key, size in sides}}
    rows, columns = _axis(job, 0, mapping["rows"], tile), _axis(job, 1, mapping["columns"], tile)
    banks = design.output_banks
    if job.mode is not Mode.MIX:
        banks = minimum(banks, design.input_banks)
    slices = minimum(mapping["output_slices"], design.tile_planes // banks)
    if job.is_global and design.shares_planes and design.batch == 1:
        planes = job.target.channels
        shares = minimum(design.tp, planes)
        most = minimum(banks * slices, minimum(design.tile_planes, planes) // shares)
        share = _channels(ceil_div(planes, shares), banks, most)
        return Tiling(design, job, is_transformed, rows, columns, share, share, 1, shares)
    inputs = outputs = _channels(job.target.channels, banks, banks * slices)
    if job.mode is Mode.MIX:
        most = design.input_banks * mapping["input_slices"]
        if parts := job.staging.source_planes:
            most = _largest_divisor(gcd(*parts), most)
        inputs = _channels(job.source.channels, design.input_banks, most)
    if not design.may_fold(job):
        return Tiling(design, job, is_transformed, rows, columns, inputs, outputs)
    folded = where(is_transformed, 1, design.folded_taps)
    columns = columns._replace(taps=ceil_div(columns.taps, folded))
    return Tiling(design, job, is_transformed, rows, columns, inputs, outputs, folded)


@remembered
def unrolled(job: Job) -> Job:
    """A layer with no window may see its map as one long row, which divides more evenly."""
    has_window = job.window != Window() or job.pool > 1 or job.source[1:] != job.target[1:]
    if has_window or job.is_global or job.spreads or job.blocks or job.resampled_axis is not None:
        return job
    source, target = (Shape(shape.channels, 1, shape.pixels) for shape in (job.source, job.target))
    return replace(job, source=source, target=target)


@remembered
def stacking(job: Job) -> Stacking | None:
    """A window over a whole map is cut and scheduled by the same rules whatever the map's size."""
    is_special = job.blocks or job.parts or job.norm or job.product or job.staging.source_planes
    if is_special or job.resampled_axis is not None:
        return None
    # The key leaves out all that costs nothing.
    window = job.window if job.spreads else replace(job.window, padding=(0, 0))
    key = replace(
        job,
        source=Shape(0),
        target=Shape(0),
        window=Window() if job.is_global else window,
        activation_units=tuple(x for x in job.activation_units if x is ActivationUnit.TABLE),
        staging=job.staging._replace(source_rows=0, target_rows=0, follows=False),
    )
    return Stacking(repr(key), dict(zip(_SIZES, (*job.source, *job.target), strict=True)))


def resized(job: Job, mapping: LayerMapping) -> Job:
    """Return a stack's jobs as one, with an entry for each candidate in its maps' sizes."""
    if _SIZES[0] not in mapping:
        return job
    sizes: list[Any] = [mapping[key] for key in _SIZES]
    return replace(job, source=Shape(*sizes[:3]), target=Shape(*sizes[3:]))


def _channels(planes: int, banks: Number, most_planes: Number) -> Channels:
    pieces = ceil_div(planes, most_planes)
    each = ceil_div(planes, pieces)
    return Channels(each, pieces, ceil_div(each, banks), banks)


def _largest_divisor(number: int, limit: Number) -> Number:
    divisors = [n for n in range(1, number + 1) if number % n == 0]
    return largest(where(limit >= n, n, 1) for n in divisors)


def _axis(job: Job, axis: int, piece: Number, tile: Number) -> Axis:
    window, size, source = job.window, job.swept[1 + axis], job.source[1 + axis]
    pieces, kernel, stride = ceil_div(size, piece), window.kernel[axis], window.stride[axis]
    if job.is_global:
        return Axis(piece, pieces, 1, 1, piece, 1, 1, piece)
    if job.spreads:
        # A piece that starts between two inputs' phases reaches one input further.
        is_even = remainder(piece, stride) + size % stride + window.padding[axis] % stride == 0
        positions = ceil_div(piece + where(is_even, 0, stride - 1), stride)
        taps = ceil_div(kernel, stride)
        loaded = minimum(source, positions + taps - 1)
        return Axis(piece, pieces, positions, 1, taps, stride, stride, loaded)
    positions = ceil_div(piece, tile)
    span, read = window.span(axis, times(tile, positions)), tile + (kernel - 1)
    parts: Number = 1
    if kernel > PART_TAPS and anywhere(tile > 1):
        parts = where(tile > 1, ceil_div(kernel, PART_TAPS), 1)
        read = where(tile > 1, PART_TAPS + tile - 1, kernel)
        # A step loads only the rows of its own parts.
        span = span - (kernel - PART_TAPS) * (tile > 1) * (axis == 0)
    # A window that all but covers the map takes all of it, so that its rows join into long bursts.
    loaded = where(span > source - stride, source, span)
    return Axis(piece, pieces, positions, times(stride, tile), read, tile, 1, loaded, parts)


def fixed_tile(job: Job, rows: Number, columns: Number) -> dict[str, Number]:
    """Return the direct mapping with tiles of this size, or the nearest that the map allows."""
    pool = job.pool
    height, width = (
        times(pool, maximum(1, floor_div(minimum(side, size), pool)))
        for side, size in zip((rows, columns), job.swept[1:], strict=True)
    )
    return {"rows": height, "columns": width, "input_slices": 1, "output_slices": 1, "winograd": 0}
