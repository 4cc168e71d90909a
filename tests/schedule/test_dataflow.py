"""Dataflows, against a simulation that moves every word."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.files.errors import InfeasibleError
from dse.hardware import HostLink, load_platform
from dse.schedule import Dataflow, Exchange, Fifo, Loop, Process
from dse.schedule.dataflow import Flow
from dse.schedule.formula import Formula
from dse.schedule.simulator import Simulator
from dse.schedule.timing import Timing

MEMORY = load_platform("rtl-bench").memory
TIMING = Timing(MEMORY, 100)
DEEP = 10**9


def dataflow(words, stages, channels):
    """Stages are (ii, lag), and channels (writer, reader, depth)."""
    processes = [
        Process(f"s{n}", Loop("compute", words + lag, ii, depth=ii), lag)
        for n, (ii, lag) in enumerate(stages)
    ]
    fifos = [Fifo(f"c{a}{b}", processes[a], processes[b], depth) for a, b, depth in channels]
    return Dataflow(words, processes, fifos)


def fork_and_join(words, lag, depth):
    return dataflow(words, [(1, 0), (1, lag), (1, 0)], [(0, 1, 2), (1, 2, 2), (0, 2, depth)])


def word_by_word(flow):
    """Return the cycles, or None for a deadlock."""
    level = dict.fromkeys(flow.fifos, 0)
    made, free_at = (dict.fromkeys(flow.processes, 0) for _ in range(2))
    cycle = 0
    while any(made[p] < flow.trips(p) for p in made):
        for p in flow.processes:
            reads = [f for f in level if f.reader is p and made[p] < flow.words]
            writes = [f for f in level if f.writer is p and made[p] >= p.lag]
            can = all(level[f] for f in reads) and all(level[f] < f.depth for f in writes)
            if can and made[p] < flow.trips(p) and free_at[p] <= cycle:
                level |= {f: level[f] - 1 for f in reads} | {f: level[f] + 1 for f in writes}
                made[p], free_at[p] = made[p] + 1, cycle + p.work.ii
        if max(free_at.values()) <= cycle:
            return None
        cycle += 1
    return max(free_at.values())


@st.composite
def dataflows(draw, depths):
    count = draw(st.integers(2, 5))
    stage = st.tuples(st.integers(1, 3), st.sampled_from([0, 0, 40, 80]))
    channels = [
        (writer, reader, draw(st.sampled_from(depths)))
        for reader in range(1, count)
        for writer in draw(st.sets(st.integers(0, reader - 1), min_size=1, max_size=2))
    ]
    return dataflow(400, [draw(stage) for _ in range(count)], channels)


@settings(max_examples=120)
@given(dataflows([2, 22, 42, 82, 202]))
def test_the_simulation_agrees_with_moving_every_word(flow):
    if (cycles := word_by_word(flow)) is None:
        for reader in (Simulator(TIMING), Formula(TIMING)):
            with pytest.raises(InfeasibleError, match="Deadlock"):
                reader.cycles(flow)
    else:
        simulated = Simulator(TIMING).cycles(flow)
        assert simulated == pytest.approx(cycles, abs=4 * len(flow.processes))
        assert Formula(TIMING).cycles(flow) <= simulated + 1e-6


@given(dataflows([DEEP]))
def test_the_formula_is_exact_without_back_pressure(flow):
    assert Formula(TIMING).cycles(flow) == pytest.approx(Simulator(TIMING).cycles(flow))


@given(dataflows([2]))
def test_the_needed_depths_never_deadlock(flow):
    for fifo, depth in flow.needed_depths.items():
        fifo.depth = depth
    assert word_by_word(flow)


def test_a_slow_reader_holds_back_its_sibling():
    def cycles(depth):
        stages = [(1, 0), (2, 0), (1, 300), (2, 0)]
        flow = dataflow(1000, stages, [(0, 1, depth), (0, 2, 2), (2, 3, 2)])
        return Simulator(TIMING).cycles(flow)

    # The ramp of 300 fills at the source's pace, or at the slow reader's.
    assert cycles(DEEP) == pytest.approx(300 + 2000)
    assert cycles(2) == pytest.approx(600 + 2000)


def test_a_deadlock_names_the_channel_and_the_depth_that_cures_it():
    with pytest.raises(InfeasibleError, match=r"channel 'c02' is full at 101 words.*depth of 102"):
        Simulator(TIMING).cycles(fork_and_join(1000, 100, 101))
    assert Simulator(TIMING).cycles(fork_and_join(1000, 100, 102)) == pytest.approx(1100)


def test_a_larger_frame_takes_no_more_steps():
    def steps(scale):
        flow = fork_and_join(1000 * scale**2, 30 * scale, DEEP)
        return len(list(Flow(flow, {p: p.work.cycles for p in flow.processes}).phases()))

    assert steps(1) == steps(1000) <= 4


def test_the_formula_takes_an_array_of_designs():
    cycles = Formula(TIMING).cycles(fork_and_join(np.array([500.0, 900.0]), 100, 200))
    assert cycles.tolist() == [600, 1000]


@pytest.mark.parametrize(("duplex_gb_s", "time_us"), [(0, 1520), (10, 1010), (1.6, 1250)])
def test_copies_take_turns_unless_the_link_is_duplex(duplex_gb_s, time_us):
    link = HostLink(to_card_gb_s=1, to_host_gb_s=2, duplex_gb_s=duplex_gb_s, setup_us=10)
    timing, exchange = Timing(MEMORY, 100, host_link=link), Exchange((10**6,), (10**6,))
    for reader in (Simulator(timing), Formula(timing)):
        assert reader.cycles(exchange) == pytest.approx(100 * time_us)
