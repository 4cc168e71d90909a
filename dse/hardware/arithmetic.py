"""Arithmetic on one design's numbers or on arrays of many designs' numbers, written once.

Plain numbers stay plain, which keeps one design's counts whole and quick. Arrays are float64,
which divides several times faster than int64 and is exact far beyond any count here.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Number: TypeAlias = float | Numbers
# What comparing numbers gives. Join conditions with `&` and `|`, and choose by one with `where`.
Condition: TypeAlias = bool | np.ndarray[Any, np.dtype[np.bool_]]
# Whole numbers give a whole number and plain numbers a plain one; an array may give an array.
N = TypeVar("N", int, float, Number)


def ceil_div(total: N, part: N) -> N:
    if isinstance(total, np.ndarray) or isinstance(part, np.ndarray):
        return np.ceil(total / part)
    return -(-total // part)


def minimum(first: N, second: N) -> N:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.minimum(first, second)
    return min(first, second)


def maximum(first: N, second: N) -> N:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.maximum(first, second)
    return max(first, second)


def largest(numbers: Iterable[Number]) -> Number:
    return reduce(maximum, numbers)


def where(condition: Condition, if_true: Number, if_false: Number) -> Number:
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def total(numbers: Iterable[Number]) -> Number:
    """Return the sum, without the pass over an array that `sum` spends on adding zero."""
    remaining = iter(numbers)
    return sum(remaining, next(remaining, 0))
