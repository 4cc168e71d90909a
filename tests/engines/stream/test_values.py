"""The C code of sums and products is Python too, so it is run here as it stands."""

from hypothesis import given
from hypothesis import strategies as st

from dse.engines.stream.values import Expression, parts, times, weighted_sum


@given(st.lists(st.tuples(st.integers(-(2**21), 2**21), st.integers(-9, 255)), min_size=1))
def test_a_weighted_sum_is_exact_and_within_its_range(terms):
    summed = weighted_sum((w, Expression(f"x[{n}]", -9, 255)) for n, (w, _) in enumerate(terms))
    exact = sum(weight * x for weight, x in terms)
    assert eval(summed.code, {"x": [x for _, x in terms]}) == exact
    assert summed.low <= exact <= summed.high


def test_a_run_of_ones_takes_one_subtraction():
    product = times(Expression("x", 0, 255), 255)
    assert product.code == "(x * 256 - x)"
    assert sum(part.adders for part in parts([product])) == 1
