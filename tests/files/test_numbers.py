import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse.files.numbers import decimal_marks, parse_number

STYLES = st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ","), ("", ".")])


def written(value, digits, style):
    return f"{value:,.{digits}f}".translate({ord(","): style[0], ord("."): style[1]})


@given(st.integers(1, 10**9), st.integers(0, 4), STYLES)
def test_any_locale_is_read_once_one_cell_shows_its_decimal_mark(whole, digits, style):
    value = whole / 10**digits
    cell = written(value, digits, style)
    assert parse_number(cell, decimal_marks([cell, written(2.5, 1, style)])) == value


@given(st.integers(0, 10**9), STYLES)
def test_a_count_needs_no_other_cell(count, style):
    assert parse_number(written(count, 0, style), set(), is_count=True) == count


@pytest.mark.parametrize("cell", ["1,234", "nan", "inf", "1.2.3", "12 apples", ""])
def test_what_is_no_number_or_may_be_two_is_refused(cell):
    with pytest.raises(ValueError, match=r"is not a number|may mean 1234 or 1\.234"):
        parse_number(cell, set())
