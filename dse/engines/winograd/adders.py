"""Multiplication and exact division by constants, as shifts and adds."""

from typing import NamedTuple


class Term(NamedTuple):
    """sign x 2^shift."""

    sign: int
    shift: int


def twos(value: int) -> int:
    """Return how many times two divides a value that is not zero."""
    return (value & -value).bit_length() - 1


def signed_digits(value: int) -> list[Term]:
    """Return the fewest terms that add up to the value, the lowest first."""
    terms = []
    while value:
        shift = twos(value)
        terms.append(Term(2 - (value >> shift) % 4, shift))
        value -= terms[-1].sign << shift
    return terms


def dividing_steps(odd: int, bits: int) -> list[Term]:
    """Return steps x += term * x that divide any multiple of `odd` by it, in wrapping arithmetic.

    Each step cancels the lowest digit by which the divisor, times the steps so far, is not one.
    """
    steps = []
    while (odd - 1) % 2**bits:
        sign, shift = signed_digits(odd - 1)[0]
        steps.append(Term(-sign, shift))
        odd -= sign * (odd << shift)
    return steps
