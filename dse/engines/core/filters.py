"""Winograd's transforms as filters whose taps change with the position in the tile.

Values pass one a cycle, so a row of a transform's matrix is a sum of delayed values. Each
coefficient is cut into signed powers of two, and the rows take turns on the same few adders.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import permutations
from typing import NamedTuple

import numpy as np

from dse.engines.winograd.form import Form
from dse.engines.winograd.transforms import Matrix


class DelayedTerm(NamedTuple):
    """The value that came `tap` positions ago, times plus or minus 2^shift."""

    tap: int
    shift: int
    is_negative: bool


@dataclass(frozen=True)
class AxisTransform:
    """One axis of a transform. Row u comes out `lag` positions after value u went in."""

    lag: int
    # What each adder input takes for each row. The last row passes values on, for direct layers.
    rows: tuple[tuple[DelayedTerm | None, ...], ...]

    @property
    def inputs(self) -> int:
        return len(self.rows[0])

    @property
    def columns(self) -> list[tuple[DelayedTerm | None, ...]]:
        return list(zip(*self.rows, strict=True))

    @cached_property
    def sources(self) -> list[list[tuple[int, int]]]:
        """The taps and shifts among which each adder input chooses."""
        return [sorted({term[:2] for term in column if term}) for column in self.columns]

    @cached_property
    def taps(self) -> int:
        return max(term.tap for row in self.rows for term in row if term)

    @property
    def adder_cycles(self) -> int:
        """A cycle to choose the terms, and one for each level of adders."""
        return 1 + (self.inputs - 1).bit_length()

    def cycles(self, spacing: int) -> int:
        """Return the latency along an axis whose neighbours are `spacing` cycles apart."""
        return self.lag * spacing + self.adder_cycles


@cache
def input_filter(form: Form) -> AxisTransform:
    return _filter(form.input_matrix(form.kernel), 1)


@cache
def output_filter(form: Form) -> AxisTransform:
    return _filter(form.output_matrix(form.kernel), form.scale)


def inverse_factors(form: Form) -> list[int]:
    """Return factors whose product, modulo 2^48, divides by the odd part of the output's scale.

    That part is 1 or 9, and 1 / (1 + 8) = (1 - 8)(1 + 8^2)(1 + 8^4)... in such arithmetic.
    """
    return [] if form.scale % 3 else [-8, 8**2, 8**4, 8**8]


def scale_shift(form: Form) -> int:
    """Return the power of two in the output's scale, over both axes."""
    return (form.scale**2 & -(form.scale**2)).bit_length() - 1


def _filter(matrix: Matrix, gain: int) -> AxisTransform:
    lag = int(max(np.flatnonzero(row).max() - index for index, row in enumerate(matrix)))
    row_terms = [
        [term for at, value in enumerate(row) for term in _terms(index + lag - at, int(value))]
        for index, row in enumerate(matrix)
    ]
    row_terms.append(_terms(lag, gain))
    inputs = max(map(len, row_terms))
    rows: list[tuple[DelayedTerm | None, ...]] = []
    for terms in row_terms:
        # Every adder adds to its first input or takes from it, so the very first is never negative.
        orders = permutations([*terms, *[None] * (inputs - len(terms))])
        allowed = (order for order in orders if not (order[0] and order[0].is_negative))
        taken = AxisTransform(lag, tuple(rows)).sources or [[]] * inputs
        rows.append(min(allowed, key=partial(_choices, taken)))
    return AxisTransform(lag, tuple(rows))


def _choices(taken: list[list[tuple[int, int]]], order: tuple[DelayedTerm | None, ...]) -> int:
    """Squares favour multiplexers of equal size, which each fit one LUT."""
    pairs = zip(taken, order, strict=True)
    return sum((len(old) + bool(term and term[:2] not in old)) ** 2 for old, term in pairs)


def _terms(tap: int, value: int) -> list[DelayedTerm]:
    ones = (shift for shift in range(abs(value).bit_length()) if abs(value) >> shift & 1)
    return [DelayedTerm(tap, shift, value < 0) for shift in ones]
