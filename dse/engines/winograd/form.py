"""Any convolution as a sum of small Winograd ones, in integers and without rounding."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import lcm
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dse.engines.winograd.transforms import Matrix, transform
from dse.graph import Window
from dse.schedule import ceil_div


class Taps(NamedTuple):
    """Some of a kernel's taps along one axis: `length` of them from `first`, `step` apart."""

    first: int
    length: int
    step: int

    @property
    def indices(self) -> slice:
        return slice(self.first, self.first + self.length * self.step, self.step)


class Part(NamedTuple):
    """Taps that lie a stride apart, and so make a convolution of stride 1."""

    rows: Taps
    columns: Taps


@dataclass(frozen=True)
class Form:
    """F(tile x tile, kernel x kernel), with the forms of smaller kernels that fit inside it."""

    tile: int
    kernel: int

    def __str__(self) -> str:
        return f"F({self.tile}x{self.tile},{self.kernel}x{self.kernel})"

    @property
    def side(self) -> int:
        """Of the largest input tile."""
        return self.tile + self.kernel - 1

    def parts(self, window: Window) -> tuple[Part, ...]:
        """Split a kernel by the phases of its stride, and each phase into parts that fit."""
        return _parts(self.kernel, window.kernel, window.stride)

    def positions(self, part: Part) -> tuple[int, int]:
        """Return the rows and columns of a part's transformed tile."""
        return self.tile + part.rows.length - 1, self.tile + part.columns.length - 1

    def multiplies(self, window: Window) -> int:
        """Return the multiplications for one output tile and one pair of channels."""
        return sum(rows * columns for rows, columns in map(self.positions, self.parts(window)))

    def saving(self, window: Window) -> float:
        """Return how many direct multiplications one of these replaces."""
        return window.taps * self.tile**2 / self.multiplies(window)

    @cached_property
    def scale(self) -> int:
        """The least factor that makes every output matrix whole."""
        matrices = (transform(self.tile, taps).outputs for taps in range(1, self.kernel + 1))
        return lcm(*(entry.denominator for matrix in matrices for entry in matrix.flat))

    def input_matrix(self, taps: int) -> Matrix:
        return transform(self.tile, taps).inputs

    def output_matrix(self, taps: int) -> Matrix:
        """Return the output matrix times `scale`."""
        return np.asarray(transform(self.tile, taps).outputs * self.scale // 1)

    @cached_property
    def input_growth_bits(self) -> int:
        """What the transform of both axes adds to an input's width, at worst."""
        gain = max(abs(self.input_matrix(taps + 1)).sum(1).max() for taps in range(self.kernel))
        return int(gain**2 - 1).bit_length()

    @cached_property
    def weight_gain(self) -> int:
        """The most by which the transform of both axes multiplies a weight."""
        matrices = (transform(self.tile, taps + 1).weights for taps in range(self.kernel))
        return int(max(abs(matrix).sum(1).max() for matrix in matrices) ** 2)

    def transformed(self, weights: NDArray[Any], part: Part) -> NDArray[Any]:
        """Return G g G^T for one part of kernels that lie along the last two axes."""
        left, right = (transform(self.tile, x.length).weights.astype(weights.dtype) for x in part)
        kernels = weights[..., part.rows.indices, part.columns.indices]
        # One product for all kernels is far quicker than two for each.
        flat = kernels.reshape(-1, part.rows.length * part.columns.length) @ np.kron(left, right).T
        return np.asarray(flat).reshape(*kernels.shape[:-2], len(left), len(right))

    def convolve(self, inputs: NDArray[Any], weights: NDArray[Any], window: Window) -> NDArray[Any]:
        """Convolve padded integers (in, rows, columns) with (out, in, rows, columns)."""
        size = [(inputs.shape[1 + a] - window.kernel[a]) // window.stride[a] + 1 for a in (0, 1)]
        tiles = [ceil_div(outputs, self.tile) for outputs in size]
        overhang = [(0, self.tile * stride) for stride in window.stride]
        inputs = np.pad(inputs, [(0, 0), *overhang]).astype(object)
        accumulators = sum(
            self._accumulate(inputs, weights, part, tiles) for part in self.parts(window)
        )
        outputs = np.swapaxes(accumulators, 2, 3).reshape(len(weights), tiles[0] * self.tile, -1)
        return np.asarray(outputs[:, : size[0], : size[1]])

    def _accumulate(
        self, inputs: NDArray[Any], weights: NDArray[Any], part: Part, tiles: list[int]
    ) -> NDArray[Any]:
        rows, columns = part
        phase = inputs[:, rows.first :: rows.step, columns.first :: columns.step]
        patches = sliding_window_view(phase, self.positions(part), (1, 2))
        patches = patches[:, :: self.tile, :: self.tile][:, : tiles[0], : tiles[1]]
        spread = _both_axes(
            self.input_matrix(rows.length), patches, self.input_matrix(columns.length)
        )
        products = np.einsum("oiuv,iyxuv->oyxuv", self.transformed(weights, part), spread)
        left, right = self.output_matrix(rows.length), self.output_matrix(columns.length)
        return np.asarray(_both_axes(left, products, right) // self.scale**2)


@cache
def _parts(most: int, kernel: tuple[int, int], stride: tuple[int, int]) -> tuple[Part, ...]:
    rows, columns = (
        [
            Taps(first, min(most, ceil_div(size - first, step)), step)
            for phase in range(step)
            for first in range(phase, size, most * step)
        ]
        for size, step in zip(kernel, stride, strict=True)
    )
    return tuple(Part(*pair) for pair in product(rows, columns))


def _both_axes(left: Matrix, tiles: NDArray[Any], right: Matrix) -> NDArray[Any]:
    return np.asarray(left.astype(tiles.dtype) @ tiles @ right.T.astype(tiles.dtype))


# Every design has a form, and its gains are slow to work out in fractions.
shared_form = cache(Form)
