"""What must hold for any layer on any tiled design."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse.engines.hls.engine import TiledDesign

DESIGNS = st.builds(
    TiledDesign,
    tn=st.sampled_from([1, 2, 3, 4, 8, 12, 16]),
    tm=st.sampled_from([2, 4, 10, 16, 24, 32]),
    tr=st.integers(1, 40),
    tc=st.integers(1, 40),
    input_depth=st.sampled_from([64, 2048]),
    ports=st.integers(1, 4),
    port_bits=st.sampled_from([32, 64]),
    precision=st.sampled_from(["int8", "int16", "fp32"]),
    tiles=st.sampled_from(["best", "fixed"]),
    clock_mhz=st.just(125),
)


@st.composite
def convolutions(draw):
    groups = draw(st.sampled_from([1, 1, 2, 6]))
    inputs, outputs = (groups * draw(st.sampled_from([1, 1, 3, 8, 17])) for _ in range(2))
    size, stride = draw(st.sampled_from([1, 2, 3, 5])), draw(st.integers(1, 3))
    section = (
        f"[convolutional] filters={outputs} size={size} stride={stride} groups={groups} pad=1 "
        f"dilation={draw(st.integers(1, 2))} activation=linear"
    )
    return (inputs, draw(st.integers(6, 60)), draw(st.integers(6, 60))), section, stride <= size


@settings(max_examples=120)
@given(layer=convolutions(), design=DESIGNS, board=st.sampled_from(["pynq-z2", "zcu102"]))
def test_a_layer_obeys_physics(floor_and_best, darknet, layer, design, board):
    shape, section, reads_every_pixel = layer
    result = dse.simulate(darknet(shape, section), board, design)
    graph, value_bytes = result.graph, design.precision.bytes
    (cost,) = result.layers

    assert result.cycles >= graph.macs / (design.tn * design.tm)
    assert result.latency_ms >= result.traffic_bytes / result.platform.memory.sustained_gb_s / 1e6
    assert 0 < result.mac_utilization <= 1
    assert cost.write_bytes >= graph.output_shapes[0].size * value_bytes
    inputs = math.prod(shape) if reads_every_pixel and "dilation=1" in section else 0
    assert cost.read_bytes >= (graph.weights + inputs) * value_bytes

    formula = dse.simulate(graph, board, design, method="formula")
    assert formula.cycles <= result.cycles
    floor, _ = floor_and_best(result.design, graph.tasks[0], result.platform)
    assert floor.time_ms <= formula.latency_ms + 1e-9
    assert floor.traffic_bytes <= formula.traffic_bytes + 1e-6


@given(layer=convolutions(), design=DESIGNS)
def test_formula_equals_simulation_on_ideal_memory(darknet, layer, design):
    model = darknet(*layer[:2])
    event, formula = (
        dse.simulate(model, "rtl-bench", design, method=m) for m in ("event", "formula")
    )
    assert event.cycles >= formula.cycles
    # With a port for each master, nothing contends.
    assert design.ports < 3 or event.cycles <= 1.05 * formula.cycles


@given(layer=convolutions(), design=DESIGNS)
def test_larger_buffers_and_more_bandwidth_are_never_slower(darknet, layer, design):
    def latency_ms(**changes):
        model, changes = darknet(*layer[:2]), changes | {"tiles": "best"}
        return dse.simulate(model, "pynq-z2", design, method="formula", changes=changes).latency_ms

    plain = latency_ms()
    assert latency_ms(tr=2 * design.tr, input_depth=4096) <= plain
    assert latency_ms(**{"platform.memory.sustained_gb_s": 50}) <= plain


def test_a_large_even_layer_runs_at_its_mac_floor(darknet):
    model = darknet((64, 52, 52), "[convolutional] filters=64 size=3 pad=1 activation=leaky")
    result = dse.simulate(model, "zedboard", TiledDesign(tn=4, tm=32, clock_mhz=100))
    assert result.cycles == pytest.approx(16 * 2 * 52 * 52 * 9, rel=0.02)
    assert result.layers[0].bound_by == "compute"


def test_a_design_that_does_not_fit_is_a_result_with_its_reason(small_model):
    result = dse.simulate(small_model, "zedboard", TiledDesign(tn=16, tm=32, clock_mhz=300))
    assert not result.fits
    assert "more than the 220 available" in result.notes[0]
    assert any("300 MHz is above the 150 MHz" in note for note in result.notes)


def test_a_grid_gives_each_design_s_own_latency(small_model):
    design = TiledDesign(tn=4, tm=16, clock_mhz=100, tiles="fixed")
    tn, tr = np.array([4, 8, 6]), np.array([5, 16])
    grid = dse.latency_grid(small_model, "zedboard", design, tn=tn[:, None], tr=tr)
    for (row, column), latency_ms in np.ndenumerate(grid[:2]):
        changes = {"tn": int(tn[row]), "tr": int(tr[column])}
        alone = dse.simulate(small_model, "zedboard", design, method="formula", changes=changes)
        assert latency_ms == pytest.approx(alone.latency_ms, rel=1e-3)
    assert np.isnan(grid[2]).all()  # Six channels are not a whole number of 64-bit words.


def test_a_grid_may_vary_the_ports(small_model):
    design = TiledDesign(tn=8, tm=8, clock_mhz=100)
    grid = dse.latency_grid(small_model, "zedboard", design, tm=[8, 16], ports=[1, 4])
    for latency_ms, changes in zip(grid, ({"ports": 1}, {"tm": 16, "ports": 4}), strict=True):
        alone = dse.simulate(small_model, "zedboard", design, method="formula", changes=changes)
        assert latency_ms == pytest.approx(alone.latency_ms, rel=1e-3)


def test_a_frame_pays_to_cross_to_a_card_and_back(darknet):
    model = darknet(
        (4, 100, 100), "[convolutional] filters=8 size=1", "[convolutional] filters=2 size=1"
    )
    changes = {"platform.host.overhead_ns_per_byte": 10, "platform.host.call_us": 0}
    result = dse.simulate(
        model, "alveo-u200", TiledDesign(tn=4, tm=8, clock_mhz=200), changes=changes
    )
    # The two output channels cross in words of four lanes.
    assert result.host_ms == pytest.approx((4 + 4) * 100 * 100 * 2 * 10e-6)
