"""Round one layer's weights to whole numbers, with a unit for each output channel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dse.compiler.formats import integer_range
from dse.compiler.operations import Operation
from dse.compiler.statistics import chunks
from dse.engines.tiled.hardware import TiledHardware
from dse.graph import Op
from dse.graph.executor.functions import Array

# How many are tried for a resampling's weights, besides a power of two.
_DENOMINATORS = 64


class WholeWeights(NamedTuple):
    weights: Array
    # The real value of one in each output's accumulator.
    units: Array
    # How far rounding has moved each output's mean, which its bias can take back.
    drifts: Array


class WeightRounder:
    """Folds the inputs' scales and the outputs' gains into weights. No unit is below `least`."""

    def __init__(
        self,
        operation: Operation,
        design: TiledHardware,
        weights: Array,
        scale: Array,
        gains: Array,
        least: Array,
    ) -> None:
        self.operation, self.design, self.gains, self.least = operation, design, gains, least
        self.shape, self.rows = weights.shape, weights.reshape(len(weights), -1)
        self.inputs = min(weights.shape[1], len(scale))
        self.groups = len(scale) // self.inputs
        self.scales = self._by_group(scale)

    def kept(self, steps: Array) -> WholeWeights | None:
        """Keep a file's integers, moved up by as many bits as fit, which sharpens the bias.

        Return None if they do not fit, or if one output's inputs have different scales.
        """
        if (self.scales != self.scales[:, :1]).any():
            return None
        whole, bits = self._empty(), self.design.precision.bits
        steps = np.broadcast_to(steps.ravel(), len(self.rows))
        for rows, group in self._chunks():
            gain = self.gains[rows]
            integers = np.rint(self.rows[rows] * (np.sign(gain) / steps[rows])[:, None])
            units = np.float32(self.scales[group, 0] * steps[rows]) * np.where(gain, abs(gain), 1)
            needed = np.maximum(self._fullness(integers), self.least[rows] / units)
            if (needed > 1 + 2**-20).any():
                return None
            spare = 2.0 ** np.floor(-np.log2(needed)).clip(0, bits)
            integers *= spare[:, None]
            whole.weights[rows], whole.units[rows] = self._shaped(integers), units / spare
        return whole

    def rounded(self, means: Array | None) -> WholeWeights:
        """Let each output's weights fill their words. `means` are those of the real inputs."""
        whole = self._empty()
        mean_integers = None if means is None else self._by_group(means) / self.scales
        for rows, group in self._chunks():
            exact = self.gains[rows, None] * self.scales[group]
            exact *= self.rows[rows]
            units = np.maximum(self._fullness(exact), 2 * self.least[rows])
            exact /= units[:, None]
            integers = np.rint(exact)
            whole.weights[rows], whole.units[rows] = self._shaped(integers), units
            if mean_integers is not None:
                integers -= exact
                whole.drifts[rows] = np.vecdot(integers, mean_integers[group]) * units
        return whole

    def _by_group(self, by_channel: Array) -> Array:
        """Return a row for each group, with the value of the input that each weight multiplies."""
        by_input = by_channel[: self.groups * self.inputs].reshape(self.groups, -1)
        return by_input.repeat(self.rows.shape[1] // self.inputs, 1)

    def _chunks(self) -> Iterator[tuple[slice, Array | int]]:
        """Yield some output channels, and the group of each or of all."""
        groups = np.arange(len(self.rows)) // (len(self.rows) // self.groups)
        for rows in chunks(self.rows):
            yield rows, groups[rows] if self.groups > 1 else 0

    def _empty(self) -> WholeWeights:
        weights = np.empty(self.shape, f"i{self.design.precision.bytes}")
        return WholeWeights(weights, np.zeros(len(weights)), np.zeros(len(weights)))

    def _shaped(self, rows: Array) -> Array:
        return rows.reshape(-1, *self.shape[1:])

    def _fullness(self, rows: Array) -> Array:
        """Return the share of its words that each output's weights fill, transformed or not."""
        least, most = integer_range(self.design.precision.bits)
        share = np.maximum(rows.min(1) / least, rows.max(1) / most)
        if self.operation.head.op is not Op.CONV:
            return np.asarray(share)
        job = self.operation.job
        kernels = rows.reshape(len(rows), self.inputs, *job.window.kernel)
        return np.asarray(np.maximum(share, self.design.transformed_fullness(job, kernels)))


def whole_shares(weights: Array, bits: int) -> tuple[Array, int]:
    """Return whole weights by output and tap, over the denominator that suits them best.

    Their running totals are rounded, so that a flat map stays exactly flat.
    """
    totals = weights.astype(float).cumsum(1)
    most = int((integer_range(bits)[1] - 1) / max(1, np.abs(weights).max()))
    tried = [1 << most.bit_length() - 1, *range(most, most // 2, -1)[:_DENOMINATORS]]
    whole = min(tried, key=lambda n: np.abs(np.rint(totals * n) / n - totals).max().round(6))
    return np.diff(np.rint(totals * whole), prepend=0).astype(f"i{bits // 8}"), whole
