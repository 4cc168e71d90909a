"""The formula and the simulation, against hand calculations and against each other."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.hardware import Memory
from dse.schedule import HostStep, Loop, Overlap, Repeat, Serial, Transfer, Wait, moved_bytes
from dse.schedule.formula import Formula
from dse.schedule.simulator import Simulator
from dse.schedule.timing import Timing


def timing(**changes):
    """100 MHz, so that 1 GB/s is 10 bytes a cycle."""
    memory = {
        "ports": ("a", "b", "c", "d"),
        "port_bits": 64,
        "max_burst_beats": 256,
        "max_outstanding": 16,
        "read_latency_cycles": 30,
        "write_latency_cycles": 30,
        "sustained_gb_s": 1e6,
    }
    return Timing(Memory(**memory | changes), 100)


def both(node, **changes):
    return Formula(timing(**changes)).cycles(node), Simulator(timing(**changes)).cycles(node)


def read(words, **keys):
    return Transfer("input", "read", words, 8, **keys)


@pytest.mark.parametrize(
    ("node", "changes", "cycles"),
    [
        (Loop("compute", trips=100, ii=3, depth=10), {}, 99 * 3 + 10),
        (read(20, bursts=5, setup_cycles=7), {}, 5 * (7 + 30 + 20)),
        (read(20, blocks=6, ports=4), {}, 2 * (30 + 20)),
        (read(20), {"port_bits": 32}, 30 + 2 * 20),
        (read(1000), {"sustained_gb_s": 0.4}, 30 + 8000 / 4),
        (Repeat(4, Overlap(read(20), Loop("compute", 70))), {}, 4 * 70),
        (Serial(Repeat(0, read(20)), Wait(3)), {}, 3),
        # Queued bursts pay the latency once, unless they are too short to fill the queue.
        (read(20, bursts=5, queued=True), {}, 30 + 5 * 20),
        (read(2, bursts=9, queued=True), {"max_outstanding": 4}, 30 + 2 + 8 * (30 + 2) / 4),
        # Ten rounds of 16 requests, each but the first of which waits for the rest of a round trip.
        (read(160, stride=2), {}, 30 + 160 + 9 * (30 - 15)),
        (read(1000, stride=8), {"sustained_gb_s": 0.4, "access_bytes": 32}, 30 + 32000 / 4),
        # An HLS loop has 7 reads in flight, over a round trip that its adapter makes 6 longer.
        (read(70, word_by_word=True), {}, 30 + 70 + 9 * (36 - 6)),
        # A converter holds two requests of 16 beats, or 16 of these words.
        (
            read(160),
            {"port_bits": 32, "max_burst_beats": 16, "converter_beats": 32},
            30 + 2 * 160 + 9 * (30 - 16),
        ),
        # Reads alone run at 5 bytes a cycle, and an even mix at 4.
        (read(1000), {"sustained_gb_s": 0.4, "read_speedup": 1.25}, 30 + 8000 / 5),
        (
            Overlap(read(1000), Transfer("store", "write", 1000, 8)),
            {"sustained_gb_s": 0.4, "read_speedup": 1.25},
            30 + 16000 / 4,
        ),
        (Serial(HostStep(2), Overlap(HostStep(1), Loop("compute", 70))), {}, 200 + 100),
        # One port carries both reads, but a read and a write have a channel each.
        (Overlap(read(100), read(100)), {}, 30 + 200),
        (Overlap(read(100), Transfer("store", "write", 100, 8)), {}, 30 + 100),
        (Overlap(read(100), read(100, port=1)), {"sustained_gb_s": 1.0}, 30 + 1600 / 10),
        (
            Overlap(read(100), read(100, port=1), read(100, port=2)),
            {"shared_paths": (("a", "b"),), "path_gb_s": 0.8},
            30 + 1600 / 8,
        ),
    ],
)
def test_both_readers_give_the_hand_calculation(node, changes, cycles):
    assert both(node, **changes) == pytest.approx((cycles, cycles))


def test_simulation_finds_contention_that_the_formula_cannot():
    """Two reads collide at the start, though the port is idle for most of the step."""
    step = Overlap(Serial(read(100), Wait(1000)), read(100))
    assert both(step) == pytest.approx((30 + 100 + 1000, 30 + 200 + 1000))


def test_a_link_is_shared_equally_among_those_under_way():
    """On one port, at a word a cycle, after 30 of latency.

    The first read has 60 of its words left at 70. With the second it has 50 left at 90, and the
    second 10. The three then end at 120, at 120 + 2 x 20 and at 160 + 20.
    """
    reads = [read(100), Serial(Wait(40), read(20)), Serial(Wait(60), read(30))]
    simulator = Simulator(timing(), max_spans=9)
    assert simulator.cycles(Overlap(*reads)) == pytest.approx(180)
    assert [span.end_cycle for span in simulator.spans] == pytest.approx([120, 160, 180])


def trees(transfers):
    size = st.integers(1, 60)
    leaves = st.builds(Wait, size) | st.builds(Loop, st.just("compute"), size) | transfers
    return st.recursive(
        leaves,
        lambda nodes: (
            st.builds(Repeat, st.integers(0, 4), nodes)
            | st.lists(nodes, min_size=1, max_size=3).map(lambda steps: Serial(*steps))
            | st.lists(nodes, min_size=2, max_size=3).map(lambda stages: Overlap(*stages))
        ),
        max_leaves=10,
    )


TRANSFERS = st.builds(
    Transfer,
    st.just("input"),
    st.sampled_from(["read", "write"]),
    st.integers(1, 400),
    st.sampled_from([2, 8, 16]),
    bursts=st.integers(1, 4),
    blocks=st.integers(1, 4),
    port=st.integers(0, 3),
    ports=st.integers(1, 3),
    queued=st.booleans(),
    stride=st.integers(1, 3),
    word_by_word=st.booleans(),
)
TIGHT = {
    "sustained_gb_s": 1.1,
    "shared_paths": (("a", "b"),),
    "path_gb_s": 0.9,
    "write_latency_cycles": 11,
}


@settings(max_examples=150)
@given(trees(TRANSFERS))
def test_formula_never_exceeds_simulation(tree):
    formula, simulated = both(tree, **TIGHT)
    assert formula <= simulated + 1e-6
    assert formula >= moved_bytes(tree) / 11 - 1e-6


@given(st.lists(trees(st.nothing()), min_size=1, max_size=2), st.lists(TRANSFERS, max_size=3))
def test_formula_equals_simulation_with_one_master(logic, transfers):
    formula, simulated = both(Repeat(3, Overlap(Serial(*transfers), *logic)), **TIGHT)
    assert formula == pytest.approx(simulated)


@given(trees(TRANSFERS))
def test_skipping_undisturbed_repeats_is_exact(tree):
    walked = Simulator(timing(**TIGHT), max_spans=10**6).cycles(tree)
    assert Simulator(timing(**TIGHT)).cycles(tree) == pytest.approx(walked)


@given(st.lists(trees(TRANSFERS), min_size=2, max_size=4))
def test_a_simulator_s_memory_of_other_steps_changes_nothing(stages):
    simulator = Simulator(timing(**TIGHT))
    for pair in product(stages, stages):
        walked = Simulator(timing(**TIGHT), max_spans=10**6).cycles(Overlap(*pair))
        assert simulator.cycles(Overlap(*pair)) == pytest.approx(walked)


def test_steps_that_differ_only_in_a_count_are_not_taken_for_one():
    simulator = Simulator(timing())
    steps = [Overlap(Repeat(count, read(100)), read(100)) for count in (2, 3)]
    assert [simulator.cycles(step) for step in steps] == pytest.approx([230 + 130, 230 + 260])


def test_an_array_of_designs_folds_like_each_alone():
    def step(words, ports):
        load = read(words, blocks=4, ports=ports)
        return Repeat(3, Overlap(load, Transfer("store", "write", 50, 8), Loop("compute", 200)))

    words, ports = [10, 100, 1000], [1, 4, 2]
    together = Formula(timing(**TIGHT)).cycles(step(np.array(words), np.array(ports)))
    alone = [
        Formula(timing(**TIGHT)).cycles(step(*pair)) for pair in zip(words, ports, strict=True)
    ]
    assert together == pytest.approx(alone)


def test_a_transfer_takes_its_bursts_as_runs_too():
    assert Transfer("input", "read", 10, 8, runs=3).bytes == 240
    assert Transfer("input", "read", 10, 8, 3, 1).bursts == 3
