"""The numbers of one operation, and what the store makes of an accumulator with them.

Every back end computes these functions bit for bit. docs/quantisation.md gives the reasons.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dse.engines.tiled.activations import Widths
from dse.graph.executor.functions import Array

SLOPE_BITS = 16
# Of a value plus its residual.
SUM_BITS = 24
# An int16 table has a point for each 2^7 values.
LINE_BITS = 7
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Format:
    """Integers from `low` to `high` that stand for (integer - zero) * scale."""

    # One for each channel, each a float32.
    scale: Array
    zero: int
    low: int
    high: int

    def encode(self, real: Array) -> Array:
        """Round as ONNX's QuantizeLinear does: divide in float32, and take ties to even."""
        steps = np.nan_to_num(real.astype(np.float32) / self._along(real).astype(np.float32))
        return np.asarray((np.rint(steps) + self.zero).clip(self.low, self.high), np.int32)

    def decode(self, integers: Array) -> Array:
        real = np.subtract(integers, self.zero, dtype=float)
        real *= self._along(integers)
        return np.asarray(real)

    def of_channels(self, channels: slice) -> "Format":
        return Format(self.scale[channels], self.zero, self.low, self.high)

    def _along(self, values: Array) -> Array:
        return self.scale.reshape(-1, 1, 1) if values.ndim == 3 else self.scale[:1]


@dataclass(frozen=True, eq=False)
class Activation:
    """One stage of the store: a slope below zero, the zero point, a clamp, and then any table."""

    low: float
    high: float
    zero: int = 0
    rounding: str = "half_up"
    # In units of 2^-SLOPE_BITS, or itself in floats. Integers take the first stage's slope in
    # their negative multipliers.
    slope: float | None = None
    points: Array = field(default_factory=lambda: np.zeros(0))
    # What a value is multiplied by to find its place in the table. In int16 it is 1, or
    # 2^LINE_BITS where a file's levels are so few that each can have a point.
    table_gain: float = 1


class Residual(NamedTuple):
    """sum = round((value * main_multiplier + residual * multiplier + offset) / 2^shift)."""

    main_multiplier: int = 0
    multiplier: int = 0
    offset: int = 0
    shift: int = 0
    # In a product, (residual - zero) takes the place of main_multiplier.
    is_product: bool = False
    zero: int = 0


class NormNumbers(NamedTuple):
    """Of the norm unit, which `dse.compiler.norms` defines."""

    function: str
    zero: int
    # A softmax's, from a difference to a logarithm; or a mean's, the reciprocal of the count.
    gain: int
    # Added to a sum of squares, and then to the logarithm of the divisor.
    epsilon: int
    offset: int


@dataclass(frozen=True, eq=False)
class OperationNumbers:
    """All that an operation needs besides its shapes. In floats, nothing is scaled."""

    # In the layer's own order, or one for each channel if it has none.
    weights: Array
    # These four have an entry for each output channel.
    biases: Array
    shifts: Array
    multipliers: Array
    negative_multipliers: Array
    activations: tuple[Activation, Activation]
    # The array takes (input - source_zero).
    source_zero: int = 0
    # Of a vector that scales: the least integer, or 0.
    operand_zero: int = 0
    residual: Residual = Residual()  # noqa: RUF009
    # The residual, where it is a constant map.
    constant: Array | None = None
    # Whether that map saturates some scores on purpose.
    has_mask: bool = False
    norm: NormNumbers | None = None

    @cached_property
    def weight_length(self) -> float:
        """The largest Euclidean norm of one output channel's weights."""
        rows = self.weights.reshape(len(self.weights), -1)
        return float(np.sqrt(np.einsum("ow,ow->o", rows, rows, dtype=np.float32).max()))


@dataclass(frozen=True)
class IntegerArithmetic:
    """The arithmetic of int8 and int16. Arrays are int64."""

    widths: Widths

    def requantize(
        self, accumulators: Array, numbers: OperationNumbers, channels: slice = _ALL
    ) -> Array:
        """Return the first stage's results, from the C x H x W accumulators of some channels."""
        widths, first = self.widths, numbers.activations[0]
        biases, shifts, positive, negative = (
            column[channels, None, None]
            for column in (
                numbers.biases,
                numbers.shifts,
                numbers.multipliers,
                numbers.negative_multipliers,
            )
        )
        x = accumulators.astype(np.int64)
        x <<= widths.bias_fraction
        x += biases
        x >>= np.maximum(shifts, 0)
        if shifts.min() < 0:
            # What would not survive a shift to the left saturates first, so that int64 holds it.
            left = np.maximum(-shifts, 0)
            reach = (1 << widths.shifted - 1 >> left) + 1
            x = x.clip(-reach, reach) << left
        x = saturate(x, widths.shifted)
        x *= positive if np.array_equal(positive, negative) else np.where(x < 0, negative, positive)
        if first.rounding == "half_even":
            # ONNX's runtimes hold this product in float32, which makes ties of its near ties.
            x = x.astype(np.float32).astype(np.int64)
        point = widths.multiplier + widths.guard
        return self._activate(round_shift(x, point, first.rounding), first)

    def add(self, x: Array, residual: Array, numbers: OperationNumbers) -> Array:
        """Return the second stage's results."""
        add, second, residual = numbers.residual, numbers.activations[1], residual.astype(np.int64)
        factor = residual - add.zero if add.is_product else add.main_multiplier
        x = x * factor + residual * add.multiplier + add.offset
        x = saturate(round_shift(x, add.shift, second.rounding), SUM_BITS)
        if second.slope is not None:
            x = np.where(x < 0, round_shift(x * int(second.slope), SLOPE_BITS), x)
        return self._activate(x, second)

    def _activate(self, x: Array, activation: Activation) -> Array:
        x = (x + activation.zero).clip(int(activation.low), int(activation.high))
        if not activation.points.size:
            return x
        points = activation.points.astype(np.int64)
        position = x * int(activation.table_gain) + (1 << self.widths.value - 1)
        if self.widths.value == 8:
            return np.asarray(points[position])
        line, place = np.divmod(position, 1 << LINE_BITS)
        return np.asarray(points[line] + round_shift(np.diff(points)[line] * place, LINE_BITS))


class FloatArithmetic:
    """The arithmetic of fp32. Arrays are float64, since only what reaches memory is rounded."""

    def requantize(
        self, accumulators: Array, numbers: OperationNumbers, channels: slice = _ALL
    ) -> Array:
        biased = accumulators + numbers.biases[channels, None, None]
        return self._activate(biased, numbers.activations[0])

    def add(self, x: Array, residual: Array, numbers: OperationNumbers) -> Array:
        x = x * residual if numbers.residual.is_product else x + residual
        return self._activate(x, numbers.activations[1])

    def _activate(self, x: Array, activation: Activation) -> Array:
        """Zero lies at a table's middle point. Past either end, its last line carries on."""
        if activation.slope is not None:
            x = np.where(x < 0, x * activation.slope, x)
        x, points = x.clip(activation.low, activation.high), activation.points
        if not points.size:
            return x
        position = x * activation.table_gain + len(points) // 2
        line = position.clip(0, len(points) - 2).astype(int)
        return np.asarray(points[line] + np.diff(points)[line] * (position - line))


def round_shift(x: Array, shift: int, rounding: str = "half_up") -> Array:
    """Return x / 2^shift, rounded."""
    if rounding == "floor" or not shift:
        return x >> shift
    half = 1 << shift - 1
    if rounding == "half_even":
        return np.asarray((x + (half - 1) + (x >> shift & 1)) >> shift)
    if rounding != "half_up":
        x = x - (x < 0 if rounding == "half_away" else x > 0)
    return np.asarray((x + half) >> shift)


def saturate(x: Array, bits: int) -> Array:
    return x.clip(-(1 << bits - 1), (1 << bits - 1) - 1)
