import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse import load_platform
from dse.schedule import Wait, pieces, pipelined
from dse.schedule.formula import Formula
from dse.schedule.timing import Timing

TIMING = Timing(load_platform("rtl-bench").memory, 100)


@given(st.integers(1, 4), st.integers(0, 3), st.data())
def test_counted_items_take_as_long_as_items_stepped_one_by_one(depth, step_cycles, data):
    durations = st.lists(st.integers(0, 50), min_size=depth, max_size=depth)
    kinds = data.draw(st.lists(st.tuples(st.integers(0, 7), durations), min_size=1, max_size=4))
    items = [stages for count, stages in kinds for _ in range(count)]
    expected = sum(
        step_cycles
        + max((items[step - k][k] for k in range(depth) if 0 <= step - k < len(items)), default=0)
        for step in range(len(items) + depth - 1)
    )
    schedule = pipelined([(n, [Wait(c) for c in stages]) for n, stages in kinds], step_cycles)
    assert Formula(TIMING).cycles(schedule) == expected


def test_the_tree_does_not_grow_with_the_count():
    stages = (Wait(3), Wait(5))
    assert len(pipelined([(10**9, stages)]).children) == len(pipelined([(3, stages)]).children)


def test_a_length_is_cut_into_full_pieces_and_an_edge():
    assert [pieces(whole, 32) for whole in (425, 64, 5)] == [
        [(13, 32), (1, 9)],
        [(2, 32)],
        [(1, 5)],
    ]


def test_two_stages_take_an_array_of_counts():
    compute = Wait(5)
    slow, quick = np.array([1.0, 3, 2]), np.array([0.0, 0, 4])
    schedule = pipelined([(slow, (Wait(8), compute)), (quick, (Wait(2), compute))])
    assert list(Formula(TIMING).cycles(schedule)) == [8 + 5, 3 * 8 + 5, 2 * 8 + 5 * 5]
    with pytest.raises(TypeError, match="plain counts"):
        pipelined([(slow, (compute,) * 3)])
