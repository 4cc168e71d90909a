"""The store's arithmetic, against Python's decimals and fractions."""

import decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse.compiler.arithmetic import (
    Activation,
    Format,
    IntegerArithmetic,
    OperationNumbers,
    round_shift,
)
from dse.engines.tiled.activations import Widths

MODES = {
    "half_even": decimal.ROUND_HALF_EVEN,
    "half_away": decimal.ROUND_HALF_UP,
    "half_toward_zero": decimal.ROUND_HALF_DOWN,
    "floor": decimal.ROUND_FLOOR,
}


@pytest.mark.parametrize("rounding", MODES)
def test_each_rounding_is_the_decimal_modules(rounding):
    eighths = np.arange(-40, 41)
    wanted = [int((decimal.Decimal(int(x)) / 8).to_integral(MODES[rounding])) for x in eighths]
    assert round_shift(eighths, 3, rounding).tolist() == wanted


@given(
    widths=st.builds(Widths, st.sampled_from([8, 16]), st.booleans()),
    accumulator=st.integers(-(2**30), 2**30),
    bias=st.integers(-(2**30), 2**30),
    shift=st.integers(-25, 40),
    fraction=st.floats(0.5, 0.999),
)
def test_requantising_is_within_a_bit_of_exact_or_saturates(
    widths, accumulator, bias, shift, fraction
):
    multiplier, limit = int(fraction * 2**widths.multiplier), 2 ** (widths.value - 1)
    stage = Activation(-limit, limit - 1, zero=-5)
    columns = np.array([[bias], [shift], [multiplier], [multiplier // 4]])
    numbers = OperationNumbers(np.zeros(0), *columns, (stage, stage))
    found = IntegerArithmetic(widths).requantize(np.full((1, 1, 1), accumulator), numbers).item()
    biased = accumulator * 2**widths.bias_fraction + bias
    gain = Fraction(multiplier if biased > 0 else multiplier // 4, 2**widths.multiplier)
    exact = biased * gain / Fraction(2) ** (shift + widths.guard) - 5
    assert abs(found - min(max(exact, -limit), limit - 1)) <= 0.5 + 2**-widths.guard


def test_encoding_takes_ties_to_even_and_clamps():
    halves = Format(np.array([0.5]), zero=3, low=-2, high=9)
    assert halves.encode(np.array([0.25, 0.75, -9, 9, np.nan])).tolist() == [3, 5, -2, 9, 3]
