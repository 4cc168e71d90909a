"""Arithmetic on one design's numbers or on arrays of many designs' numbers, written once.

Plain numbers stay plain, which keeps one design's counts whole and quick. Arrays are float64,
which divides several times faster than int64 and is exact far beyond any count here.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any  # int, float, or an array of them


def ceil_div(total: Number, part: Number) -> Number:
    if isinstance(total, np.ndarray) or isinstance(part, np.ndarray):
        return np.ceil(total / part)
    return -(-total // part)


def minimum(first: Number, second: Number) -> Number:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.minimum(first, second)
    return min(first, second)


def maximum(first: Number, second: Number) -> Number:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.maximum(first, second)
    return max(first, second)


def where(condition: Number, if_true: Number, if_false: Number) -> Number:
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def total(numbers: Iterable[Number]) -> Number:
    """Return the sum, without the pass over an array that `sum` spends on adding zero."""
    remaining = iter(numbers)
    return sum(remaining, next(remaining, 0))
