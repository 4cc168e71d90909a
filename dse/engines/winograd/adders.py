"""Multiplication and exact division by constants, as shifts and adds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from dse.engines.winograd.transforms import Matrix
from dse.schedule import ceil_div

# One 6-input LUT adds or subtracts a bit, or chooses among four bits.
_MULTIPLEXER_INPUTS = 4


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


class Operand(NamedTuple):
    """One of a pass's inputs, shifted left."""

    tap: int
    shift: int


@dataclass(frozen=True)
class Pass:
    """Multiplies a vector by one matrix row a cycle, in a chain of adders with multiplexers."""

    # What each place in the chain can be given.
    choices: list[set[Operand]]
    # By the name of a matrix and the number of a row: the sign and operand at each place in use.
    rows: dict[tuple[int, int], dict[int, tuple[int, Operand]]]

    @classmethod
    def of(cls, matrices: Mapping[int, Matrix]) -> Self:
        signs = {
            (name, index): {
                Operand(tap, shift): sign
                for tap, entry in enumerate(row)
                for sign, shift in signed_digits(entry)
            }
            for name, matrix in matrices.items()
            for index, row in enumerate(matrix)
        }
        choices: list[set[Operand]] = [set() for _ in max(signs.values(), key=len)]
        return cls(choices, {key: _placed(row, choices) for key, row in reversed(signs.items())})

    @property
    def lut_per_bit(self) -> int:
        multiplexers = (ceil_div(len(some) - 1, _MULTIPLEXER_INPUTS - 1) for some in self.choices)
        return int(sum(multiplexers)) + len(self.choices) - 1


def _placed(
    signs: dict[Operand, int], choices: list[set[Operand]]
) -> dict[int, tuple[int, Operand]]:
    """Give each operand a place that can take it already, or else the one with fewest choices."""
    placed: dict[int, tuple[int, Operand]] = {}
    for operand in sorted(signs, key=lambda new: not any(new in some for some in choices)):
        free = (place for place in range(len(choices)) if place not in placed)
        place = min(free, key=lambda at: (operand not in choices[at], len(choices[at])))
        choices[place].add(operand)
        placed[place] = signs[operand], operand
    return placed
