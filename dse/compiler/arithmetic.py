"""The kernel's two kinds of number. Both are held in float64, which is exact for every sum."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dse.graph import Layer, Op, Precision, Shape
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array

# Extra high bits of a value on its way through the store.
SPARE_BITS = 8
_SLOPE_BITS = 16
_FLAT = 1e-8  # of a function's greatest value, between two points of the grid
_FLOAT_MAX = float(np.finfo(np.float32).max)


def apply_stage(stage: Iterable[Layer], x: Array) -> Array:
    """Apply functions of one value. Of a cancelled quantiser, only the clamp is left."""
    for layer in stage:
        if layer.op is Op.QUANTIZE and layer.in_place:
            x = x.clip(*layer.coefficients[1:] or (None, _FLOAT_MAX))
        else:
            x = run_layer(replace(layer, output_shape=Shape(x.size)), [x], {}).ravel()
    return x


def clamp_range(stage: Iterable[Layer]) -> tuple[float, float]:
    """Return the least and greatest results of functions that never fall."""
    low, high = apply_stage(stage, np.array([-_FLOAT_MAX, _FLOAT_MAX])).tolist()
    return low, high


def useful_reach(stage: list[Layer], peak: float) -> float:
    """Return how far from zero a table must go: to the peak, or to where its function is flat."""
    grid = np.linspace(-peak, peak, 1025)
    values = np.nan_to_num(apply_stage(stage, grid))
    (steep,) = np.nonzero(np.abs(np.diff(values)) > _FLAT * np.abs(values).max())
    return float(max(-grid[steep[0]], grid[steep[-1] + 1])) if steep.size else peak


class Float:
    """fp32. Nothing is scaled, and the reference rounds only what reaches memory."""

    value_type = wide_type = np.dtype("<f4")

    def fraction_bits(self, peak: float, bits: int | None = None) -> int:
        return 0

    def encode(self, x: Array, fraction_bits: int, bits: int | None = None) -> Array:
        return np.array(np.nan_to_num(x).clip(-_FLOAT_MAX, _FLOAT_MAX), np.float32).astype(float)

    def rescale(self, x: Array, shift: int) -> Array:
        return x

    def slope(self, slope: float) -> float:
        return slope

    def leak(self, x: Array, slope: float) -> Array:
        return x * slope

    def table_inputs(self, peak: float, fraction_bits: int, points: int) -> Array:
        return np.linspace(-2, 2, points) * (peak or 1)

    def look_up(self, x: Array, inputs: Array, points: Array) -> Array:
        line = (np.searchsorted(inputs, x) - 1).clip(0, len(points) - 2)
        return np.asarray(
            points[line] + (np.diff(points) / np.diff(inputs))[line] * (x - inputs[line])
        )


@dataclass(frozen=True)
class Fixed:
    """Integers that stand for value * 2^fraction_bits. Halves round up, and all saturates."""

    bits: int
    wide_type = np.dtype("<i4")

    @property
    def value_type(self) -> np.dtype[np.signedinteger]:
        return np.dtype(f"<i{self.bits // 8}")

    def fraction_bits(self, peak: float, bits: int | None = None) -> int:
        """Return the most that leave room for the peak."""
        largest = 2 ** ((bits or self.bits) - 1) - 1
        return min(math.floor(math.log2(largest / (peak or 1))), 100)

    def encode(self, x: Array, fraction_bits: int, bits: int | None = None) -> Array:
        limit = 2 ** ((bits or self.bits) - 1)
        scaled = np.nan_to_num(np.asarray(x, float) * 2.0**fraction_bits)
        return np.asarray(np.floor(scaled + 0.5).clip(-limit, limit - 1))

    def rescale(self, x: Array, shift: int) -> Array:
        return self.encode(x, -shift, self.bits + SPARE_BITS)

    def slope(self, slope: float) -> float:
        return round(math.ldexp(slope, _SLOPE_BITS))

    def leak(self, x: Array, slope: float) -> Array:
        return self.rescale(x * slope, _SLOPE_BITS)

    def table_inputs(self, peak: float, fraction_bits: int, points: int) -> Array:
        return np.linspace(-1, 1, points) * 2.0 ** (self.bits - 1 - fraction_bits)

    def look_up(self, x: Array, inputs: Array, points: Array) -> Array:
        grid = self.table_inputs(0, 0, len(points))
        return np.asarray(np.floor(np.interp(self.encode(x, 0), grid, points) + 0.5))


def arithmetic(precision: Precision) -> Fixed | Float:
    return Float() if precision is Precision.FP32 else Fixed(precision.bits)
