"""The matrices of F(m, r), which gives m outputs of an r-tap filter with m + r - 1 multiplies.

They are derived by the Toom-Cook method: evaluate at m + r - 1 points, multiply, interpolate.
Every division is left to the output matrix, so the other two hold only integers.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Of Python integers or fractions, so that nothing rounds or overflows.
Matrix: TypeAlias = NDArray[Any]
# A numerator and a denominator.
Point: TypeAlias = tuple[int, int]

_POINTS = ((0, 1), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2), (3, 1), (-3, 1))
_INFINITY = (-1, 0)


@dataclass(frozen=True, eq=False)
class Transform:
    """y = outputs @ ((weights @ g) * (inputs @ d)). Papers call them A^T, G and B^T."""

    outputs: Matrix
    weights: Matrix
    inputs: Matrix


@cache
def transform(tile: int, taps: int) -> Transform:
    """Return F(tile, taps)."""
    points = _points(tile + taps - 1)
    others = [[other for other in points if other != point] for point in points]
    # Each point's Lagrange polynomial: its coefficients, and its value at the point.
    inputs = [reduce(np.convolve, ([-a, b] for a, b in roots), np.array([1])) for roots in others]
    values = [
        Fraction(prod(b * x - a * y for a, b in roots))
        for (x, y), roots in zip(points, others, strict=True)
    ]
    outputs = _powers(points, tile).T / np.array(values)
    return Transform(outputs, _powers(points, taps), np.array(inputs).astype(object))


def _points(count: int) -> tuple[Point, ...]:
    """Finite points go in pairs of opposite sign, so F(m, r - 1) shares F(m, r)'s input rows."""
    return _POINTS[:count] if count % 2 else (*_POINTS[: count - 1], _INFINITY)


def _powers(points: tuple[Point, ...], count: int) -> Matrix:
    return np.array(
        [[a**k * b ** (count - 1 - k) for k in range(count)] for a, b in points], object
    )
