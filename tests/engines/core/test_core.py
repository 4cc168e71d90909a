"""The core's model, without any tool."""

import shlex

import pytest

import dse
from dse.engines.core.size import supported_clock_mhz
from dse.files.bundled import data_folder
from dse.hardware import load_platform

NETWORKS = data_folder("experiments") / "core" / "networks"
KEYS = {"flow": "rtl", "tn": 8, "tm": 8, "clock_mhz": 75}


@pytest.mark.parametrize(
    ("platform", "logic_ns", "mhz"),
    [
        ("zedboard", 3.85, 142),  # 1000 / (1.82 x 3.85)
        ("zc706", 3.85, 164),  # grade -2: 0.5 / 0.575 of that period
        ("zc706", 2, 200),
        ("kv260", 3.5, 257),  # -2LV counts as -1: 0.35 / 0.575
        ("zcu102", 3.5, 300),
    ],
)
def test_the_clock_rule(platform, logic_ns, mhz):
    assert supported_clock_mhz(load_platform(platform).chip, logic_ns) == mhz


def test_a_clock_above_the_rule_does_not_fit_and_is_never_searched(small_model):
    result = dse.simulate(small_model, "zedboard", KEYS | {"clock_mhz": 201})
    assert not result.fits
    assert "its logic supports" in result.notes[0]
    with pytest.raises(dse.InfeasibleError, match="Lower clock_mhz"):
        dse.explore(small_model, "zedboard", changes={"flow": "rtl", "clock_mhz": 201})


def test_a_twin_keeps_the_accumulators_of_its_hls_design(small_model):
    kernel = dse.load_design(KEYS | {"flow": "hls", "accumulator_bits": 40})
    core = dse.simulate(small_model, "zedboard", kernel, changes={"flow": "rtl"}).design
    assert (core.flow, core.accumulator_bits) == ("rtl", 40)


def test_a_built_design_says_what_another_model_needs():
    built = dse.simulate(NETWORKS / "residual.net", "zedboard", KEYS).design
    assert built.units == ("residual",)
    assert dse.simulate(NETWORKS / "detector.net", "zedboard", built).design == built
    with pytest.raises(dse.InfeasibleError, match=r"cannot run mobile.*the unit 'table'"):
        dse.simulate(NETWORKS / "mobile.net", "zedboard", built)
    with pytest.raises(dse.InfeasibleError, match="needs weight_depth = 28"):
        dse.simulate(NETWORKS / "residual.net", "zedboard", built, changes={"weight_depth": 27})


@pytest.mark.parametrize("platform", ["nexys-video", "ecpix-5"])
def test_a_board_with_no_processor_says_where_to_cut(platform):
    with pytest.raises(dse.InfeasibleError, match=r"no processor.*\(yolo\)") as raised:
        dse.simulate(NETWORKS / "detector.net", platform, KEYS)
    cut = shlex.split(str(raised.value).partition("--outputs")[2])[0]
    result = dse.simulate(NETWORKS / "detector.net", platform, KEYS, outputs=cut)
    assert result.graph.output_shapes == [(21, 8, 8), (21, 16, 16)]
    assert result.host_ms == 0


@pytest.mark.parametrize("network", ["mixed", "residual", "perceptron", "moves"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"engine": "winograd", "tile": 4, "ports": 4, "tm": 20},
        {"tp": 3, "paired": True, "map_depth": 512, "max_recompute": 1, "batch": 2},
    ],
)
def test_no_layer_beats_its_floor(floor_and_best, network, keys):
    result = dse.simulate(NETWORKS / f"{network}.net", "zedboard", KEYS | keys)
    design, board = result.design, result.platform
    for task in (x for x in design.prepare(result.graph).tasks if not x.layer.in_place):
        floor, best = floor_and_best(design, task, board)
        assert floor.time_ms <= best.time_ms
        assert floor.traffic_bytes <= best.traffic_bytes
        assert floor.time_ms - floor.closing_ms <= best.time_ms - best.closing_ms
        assert floor.gain_ms >= best.gain_ms


def test_the_search_prices_a_design_as_a_simulation_of_it_does(small_model):
    found = dse.explore(small_model, "zybo", changes={"flow": "rtl"})
    assert found.best.fits
    assert all(0 <= outcome.proved_gap < 0.05 for outcome in found.outcomes.values())


def test_floats_are_refused(small_model):
    with pytest.raises(dse.InputError, match="fixed point"):
        dse.simulate(small_model, "zedboard", KEYS | {"precision": "fp32"})
