"""Recognise what a layer does from where each of its values comes from."""

from itertools import accumulate
from operator import mul
from typing import NamedTuple, TypeAlias

import numpy as np

from dse.graph import Layer, Shape
from dse.graph.executor import source_index
from dse.graph.executor.functions import Array
from dse.graph.executor.movement import StridedIndex
from dse.graph.graph import remembered
from dse.graph.passes.views import ZERO, counts_to

# Costing a model must not take gigabytes, so no larger index is written out.
_MOST_INDEXED = 2**26
# Space to depth by 4, and depth to space by 16. Beyond those, nearly every product is with zero.
_MOST_OFFSET, _MOST_PHASES = 3, 256


class Picks(NamedTuple):
    """Each output channel is an input channel, taken from an offset with a stride."""

    channels: Array
    # A row and a column for each channel.
    offsets: Array
    stride: tuple[int, int]
    sides: tuple[int, ...]

    @classmethod
    def of(cls, channels: Array, shape: Shape) -> "Picks":
        return cls(channels, np.zeros((len(channels), 2), int), (1, 1), shape[1:])

    def keeps_pixels(self, source: Shape) -> bool:
        return self.sides == source[1:]

    def taken(self, places: Array) -> "Picks":
        channels = np.where(places == ZERO, ZERO, self.channels[places])
        return self._replace(channels=channels, offsets=self.offsets[places])


class Spread(NamedTuple):
    """Each input pixel becomes a block of pixels."""

    # By output channel, and by row and column in the block.
    channels: Array


class Lines(NamedTuple):
    """Each output row is an input row, and each column a column."""

    rows: Array
    columns: Array


Pattern: TypeAlias = Picks | Spread | Lines


class _Index(NamedTuple):
    """Where each value of a map comes from, if all channels take their pixels alike."""

    # The positions in the source of one channel's values.
    plane: Array
    # How much further on each channel's lie, and whether it has only zeros.
    shifts: Array
    is_zero: Array


def find_pattern(index: Array, source: Shape) -> Pattern | None:
    """`index` has the position in the source of each value of a map."""
    peaks = index.max((1, 2))
    plane, shifts = index[peaks.argmax()], peaks - peaks.max()
    is_zero = (peaks == ZERO)[:, None, None] | (plane == ZERO)
    if (
        peaks.max() == ZERO
        or (index != np.where(is_zero, ZERO, plane + shifts[:, None, None])).any()
    ):
        return None
    return _pattern(_Index(plane, shifts, peaks == ZERO), source)


@remembered
def rearranged(layer: Layer) -> tuple[Pattern, Shape] | None:
    """Return a REARRANGE layer's pattern, and the shape in which that sees the input."""
    load, seen, shape = layer.parameters, layer.input_shape, layer.output_shape
    is_known = load or layer.function in ("shuffle", "reorg", "pad")
    if not is_known or layer.inputs[1:] or any(layer.coefficients):
        return None
    pattern: Pattern | None = None
    if layer.function == "shuffle" and not load:
        pattern = Picks.of(np.arange(shape.channels).reshape(layer.groups, -1).T.ravel(), shape)
    elif isinstance(load, StridedIndex):
        pattern = _strided_pattern(load, seen)
    elif shape.size <= _MOST_INDEXED:
        index, block = source_index(layer, (load or dict)()), seen.height // shape.height
        pattern = find_pattern(index, seen)
        if not pattern and layer.function == "reorg" and block and not seen.channels % block**2:
            # Darknet's reads its input as if it had fewer channels of larger maps.
            seen = Shape(seen.channels // block**2, seen.height * block, seen.width * block)
            pattern = find_pattern(index.reshape(layer.input_shape), seen)
    return (pattern, seen) if pattern else None


def _strided_pattern(index: StridedIndex, source: Shape) -> Pattern | None:
    """One channel shows the rest, unless some run ends partway through a channel."""
    (channels, *sides), pixels = index.shape, index.shape.pixels
    spans = accumulate((size for size, _ in reversed(index.runs)), mul)
    if pixels > _MOST_INDEXED or any(span % pixels and pixels % span for span in spans):
        return None
    plane, firsts = index.at(np.arange(pixels)), index.at(np.arange(channels) * pixels)
    shifts = firsts - firsts[0]
    return _pattern(_Index(plane.reshape(sides), shifts, np.zeros(channels, bool)), source)


def _pattern(index: _Index, source: Shape) -> Pattern | None:
    return _picks(index, source) or _spread(index, source) or _lines(index, source)


def _picks(index: _Index, source: Shape) -> Picks | None:
    plane, (height, width) = index.plane, index.plane.shape
    down = int(plane[1, 0] - plane[0, 0]) // source.width if height > 1 else 1
    across = int(plane[0, 1] - plane[0, 0]) if width > 1 else 1
    channels, pixels = np.divmod((plane[0, 0] + index.shifts) * ~index.is_zero, source.pixels)
    offsets = np.column_stack(np.divmod(pixels, source.width))
    ends = offsets.max(0) + np.multiply((down, across), (height - 1, width - 1))
    if min(down, across) < 1 or offsets.max() > _MOST_OFFSET or (ends >= source[1:]).any():
        return None
    grid = np.arange(height)[:, None] * down * source.width + np.arange(width) * across
    if not _follows(plane, plane[0, 0], grid):
        return None
    return Picks(np.where(index.is_zero, ZERO, channels), offsets, (down, across), (height, width))


def _spread(index: _Index, source: Shape) -> Spread | None:
    block, rests = np.divmod(index.plane.shape, source[1:])
    if rests.any() or not 1 < block.prod() <= _MOST_PHASES:
        return None
    blocks = index.plane.reshape(source.height, block[0], source.width, block[1])
    firsts, grid = blocks[0, :, 0], np.arange(source.pixels).reshape(-1, 1, source.width, 1)
    channels, pixels = np.divmod(firsts + index.shifts[:, None, None], source.pixels)
    is_zero = index.is_zero[:, None, None] | (firsts == ZERO)
    if pixels[~is_zero].any() or not _follows(blocks, firsts[:, None], grid):
        return None
    return Spread(np.where(is_zero, ZERO, channels))


def _lines(index: _Index, source: Shape) -> Lines | None:
    planes = index.plane.max() + index.shifts
    if index.is_zero.any() or not counts_to(planes // source.pixels, source.channels):
        return None
    plane = np.where(index.plane == ZERO, ZERO, index.plane + index.shifts[0])
    rows = (plane // source.width).max(1)
    columns = np.where(plane == ZERO, ZERO, plane % source.width).max(0)
    is_zero = (rows[:, None] == ZERO) | (columns == ZERO)
    is_grid = np.array_equal(plane, np.where(is_zero, ZERO, rows[:, None] * source.width + columns))
    return Lines(rows, columns) if is_grid and not (index.shifts % source.pixels).any() else None


def _follows(index: Array, firsts: Array, steps: Array) -> bool:
    return np.array_equal(index, firsts + steps * (firsts != ZERO))
