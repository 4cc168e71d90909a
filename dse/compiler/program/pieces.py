"""Where an operation's data lie in memory, and which part of them each of its pieces takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.compiler.program.packing import Integers, first_planes
from dse.engines.core.chains import first_input
from dse.engines.core.hardware import PART_TAPS
from dse.engines.core.tiling import Tiling
from dse.engines.tiled.blocks import Places


class View(NamedTuple):
    """A map, or a band of its rows, in the DRAM or the map memory. All are in bytes."""

    address: int = 0
    # From one plane to the next, and from one frame of a batch to the next.
    plane_stride: int = 0
    frame_stride: int = 0
    is_on_chip: bool = False


class Addresses(NamedTuple):
    """Where an operation's data lie. In the DRAM they count from the start of the image."""

    source: View
    target: View
    # The vector that scales, or a product's keys or values.
    operand: View
    residual: View
    weights: int
    channels: int
    tables: int
    # The first entry of the weight buffer, on a design that keeps its weights there.
    kept_entry: int = 0
    # The residual, if it is a constant map.
    constant: int = 0
    # Of the band, in the whole target.
    first_row: int = 0
    # Of the source, if they lie apart.
    parts: tuple[View, ...] = ()
    # Where a job that stores twice leaves its map before the pool.
    unpooled: View = View()


class AxisPlace(NamedTuple):
    """Where each piece lies along one axis."""

    output: Integers
    loaded: Integers
    # Of the first window, from the first input that is loaded. Before that lies padding.
    window: Integers
    # The accumulators that come before the piece's first output.
    skipped: Integers


class Pieces:
    """A piece is what one step loads and the next computes. A tile's pieces share its sums.

    Each attribute has an entry for each piece, in the order of the program.
    """

    def __init__(self, cut: Tiling) -> None:
        self.cut, job = cut, cut.job
        self.per_tile = int(cut.steps_per_tile)
        self.tile, self.part = np.divmod(np.arange(int(cut.tiles) * self.per_tile), self.per_tile)
        group, within = np.divmod(self.tile, int(cut.outputs.pieces * cut.rounds))
        strip, self.group = np.divmod(group, job.groups)
        if cut.keeps_inputs or job.norm:
            turn, self.output_piece = np.divmod(within, int(cut.outputs.pieces))
        else:
            self.output_piece, turn = np.divmod(within, int(cut.rounds))
        self.output_plane, self.first_output = self.group_starts(job.target_places)
        firsts = first_planes(cut.outputs, job.target.channels, cut.plane_shares)
        self.output_plane += firsts[self.output_piece]
        # The rest have a row of such entries for each array.
        arrays, patches = int(cut.arrays), int(cut.patches)
        array = np.arange(cut.design.tp)[:, None]
        self.is_working, patch = array < arrays, turn * arrays + array
        self.frame, patch = np.divmod(np.minimum(patch, cut.frames * patches - 1), patches)
        self.own_plane = patch * int(cut.outputs.planes) * job.is_global
        patch = np.broadcast_to(self.part, patch.shape) if job.is_global else patch
        indices = np.divmod(patch, int(cut.columns.pieces))
        if cut.resampled:
            strip = np.broadcast_to(strip, patch.shape)
            indices = (patch, strip) if job.resampled_axis else (strip, patch)
        self.y, self.x = (self._place(axis, index) for axis, index in enumerate(indices))

    def __len__(self) -> int:
        return len(self.tile)

    @property
    def weight_span(self) -> Integers:
        """Which of the operation's spans of packed weights each piece takes."""
        job = self.cut.job
        span = self.group * (not job.blocks) * int(self.cut.outputs.pieces) + self.output_piece
        return np.asarray(span if job.is_global else span * self.per_tile + self.part)

    def group_starts(self, places: Places) -> tuple[Integers, Integers]:
        """Return the plane and the pixel at which each piece's group starts."""
        return np.divmod(np.array(places.starts)[self.group], places.plane_pitch)

    def loads(self, may_stay: bool, address_bits: int) -> tuple[NDArray[np.bool_], Integers]:
        """Return which pieces load a buffer, and where in it each piece's data are."""
        sharing = int(self.cut.sharing_tiles) if may_stay else 1
        half = (self.tile // sharing * self.per_tile + self.part) % 2
        return self.tile % sharing == 0, half << address_bits - 1

    def _place(self, axis: int, index: Integers) -> AxisPlace:
        job, along = self.cut.job, (self.cut.rows, self.cut.columns)[axis]
        origin, output = index * int(along.piece), np.zeros_like(index)
        skipped = np.zeros_like(index)
        if not job.is_global:
            output = np.minimum(origin, job.target[1 + axis] - int(along.piece))
            origin = first_input(job, axis, output)
        if axis == 0 and along.parts > 1:
            origin = origin + PART_TAPS * self.part
        if job.spreads:
            skipped = (output + job.window.padding[axis]) % job.window.stride[axis]
        loaded = np.minimum(np.maximum(origin, 0), job.source[1 + axis] - int(along.loaded))
        return AxisPlace(output, loaded, origin - loaded, skipped)
