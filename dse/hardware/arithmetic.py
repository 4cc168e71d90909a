"""Arithmetic on one design's numbers or on arrays of many designs' numbers, written once.

Plain numbers stay plain, which keeps one design's counts whole and quick. Arrays are float64,
which divides several times faster than int64 and is exact far beyond any count here.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy import ndarray

Numbers: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Number: TypeAlias = float | Numbers
# What comparing numbers gives. Join conditions with `&` and `|`, and choose by one with `where`.
Condition: TypeAlias = bool | np.ndarray[Any, np.dtype[np.bool_]]
# Whole numbers give a whole number and plain numbers a plain one; an array may give an array.
N = TypeVar("N", int, float, Number)

# The values in an array on which a pass outweighs a call.
_LONG = 2**12


def ceil_div(total: N, part: N) -> N:
    if isinstance(total, ndarray) or isinstance(part, ndarray):
        return np.ceil(total if _is_one(part) else total / part)
    return -(-total // part)


def floor_div(total: N, part: N) -> N:
    """Divide whole numbers. On arrays of floats, `//` and `%` take twenty times as long."""
    if isinstance(total, ndarray) or isinstance(part, ndarray):
        return total if _is_one(part) else np.floor(total / part)
    return total // part


def remainder(total: N, part: N) -> N:
    return 0 if _is_one(part) else total - part * floor_div(total, part)


def minimum(first: N, second: N) -> N:
    if isinstance(first, ndarray) or isinstance(second, ndarray):
        return np.minimum(first, second)
    return second if second < first else first


def maximum(first: N, second: N) -> N:
    if isinstance(first, ndarray) or isinstance(second, ndarray):
        return np.maximum(first, second)
    return second if second > first else first


def largest(numbers: Iterable[Number]) -> Number:
    """NumPy compares a long array with one number several times slower than it finds its least."""
    found, *others = numbers
    for number in others:
        is_long = isinstance(found, ndarray) and found.size > _LONG and type(number) is not ndarray
        if not (is_long and np.min(found) >= number):
            found = maximum(found, number)
    return found


def where(condition: Condition, if_true: Number, if_false: Number) -> Number:
    if isinstance(condition, ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def anywhere(condition: Condition | Number) -> bool:
    """Return whether it holds, or is not zero, for any design."""
    if isinstance(condition, ndarray):
        return bool(condition.size and (condition.item(0) or np.count_nonzero(condition != 0)))
    return bool(condition)


def as_count(condition: Condition) -> Number:
    """Return 1 where it holds, and 0 elsewhere."""
    return condition.astype(float) if isinstance(condition, ndarray) else int(condition)


def total(numbers: Iterable[Number]) -> Number:
    """Return the sum, without the passes over an array that `sum` spends on adding zeros."""
    found: Number = 0
    for number in numbers:
        if type(found) is int and not found:
            found = number
        elif type(number) is not int or number:
            found = found + number
    return found


def times(count: Number, number: Number) -> Number:
    """Return the product, without a pass over an array to multiply it by one."""
    return number if _is_one(count) else count * number


def _is_one(number: Number) -> bool:
    return type(number) is int and number == 1
