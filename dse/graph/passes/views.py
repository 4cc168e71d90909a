"""A tensor as a view of a map: the channel and the pixel from which each of its values comes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dse.graph import Layer, Shape
from dse.graph.executor.functions import Array

# In the place of a channel or a pixel: the value is zero.
ZERO = -1


class Grid(NamedTuple):
    """Each of these channels, at each of these pixels."""

    channels: Array
    pixels: Array


@dataclass(frozen=True, eq=False)
class View:
    """The arrays have the tensor's shape. They are broadcast where they can be, to stay small."""

    source: Layer
    channel: Array
    pixel: Array

    @staticmethod
    def at(source: Layer, channel: Array, pixel: Array) -> "View":
        return View(source, *np.broadcast_arrays(channel, pixel))

    @staticmethod
    def of(layer: Layer) -> "View":
        channels, height, width = layer.output_shape
        pixels = np.arange(height * width).reshape(height, width)
        return View.at(layer, np.arange(channels).reshape(-1, 1, 1), pixels)

    @property
    def is_identity(self) -> bool:
        shape = self.source.output_shape
        grid = self.channel.shape == shape and self.reshaped(shape.channels, -1).grid
        return bool(
            grid and counts_to(grid[0], shape.channels) and counts_to(grid[1], shape.pixels)
        )

    @property
    def grid(self) -> Grid | None:
        """Of a matrix in which each row is one channel, and each column one pixel."""
        channel, pixel = compact(self.channel), compact(self.pixel)
        if (channel == channel[:, :1]).all() and (pixel == pixel[:1]).all():
            return Grid(self.channel[:, 0], self.pixel[0])
        return None

    def moved(self, move: Callable[[Array], Array]) -> "View":
        return View(self.source, move(self.channel), move(self.pixel))

    def reshaped(self, *dims: int) -> "View":
        return self.moved(lambda places: places.reshape(dims))

    def transposed(self, *axes: int) -> "View":
        return self.moved(lambda places: places.transpose(axes))

    def expanded(self, shape: Shape) -> "View":
        return self.moved(lambda places: np.broadcast_to(places, shape))

    def taken(self, rows: Array) -> "View":
        """Index the first axis, without writing out what is broadcast."""

        def take(places: Array) -> Array:
            small = np.broadcast_to(compact(places), (len(places), *compact(places).shape[1:]))
            small = small[rows] if places.strides[0] else small[0]
            return np.broadcast_to(small, (*rows.shape, *places.shape[1:]))

        return self.moved(take)

    def lines(self, outer: int, axis: int, inner: int) -> "View":
        """Return the matrix whose columns are the lines along the middle axis."""
        return self.reshaped(outer, axis, inner).transposed(1, 0, 2).reshaped(axis, -1)

    def unlined(self, outer: int, inner: int, shape: Shape) -> "View":
        return self.reshaped(-1, outer, inner).transposed(1, 0, 2).reshaped(*shape)


def compact(places: Array) -> Array:
    """Undo broadcasting."""
    return places[tuple(slice(None if stride else 1) for stride in places.strides)]


def counts_to(places: Array, count: int) -> bool:
    return len(places) == count and bool((places == np.arange(count)).all())


def used(places: Array) -> Array:
    """Return the different places, in order."""
    return np.flatnonzero(np.bincount(compact(places).ravel()))


def ranked(places: Array, kept: Array) -> Array:
    """Return where each place is among those that are kept."""
    ranks = np.zeros(kept.max() + 1, int)
    ranks[kept] = np.arange(len(kept))
    return np.broadcast_to(ranks[compact(places)], places.shape)
