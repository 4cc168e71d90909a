"""The search against brute force, and its limits."""

import math
from itertools import product
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dse
from dse import Goal
from dse.engines.core.engine import TiledCore, WinogradCore
from dse.engines.hls.engine import TiledDesign
from dse.engines.stream.engine import StreamDesign
from dse.search.outcomes import search

HARDWARE = {"tn": [4, 16], "tm": [4, 24]}
STRUCTURE = {"ports": [1, 3], "map_depth": [0, 1024]}
BUFFERS = {"tr": [2, 16], "input_depth": [128, 2048]}
SLOW_MEMORY = {"memory.sustained_gb_s": 0.15, "power.dram_pj_per_byte": 5000}
STREAM_KEYS = {"clock_mhz": 50, "tr": 16, "input_depth": 2048, "batch": 2}
# For each other engine: its class, a model, and the structure, hardware and buffers of a space.
CONVOLUTIONS = "input(4, 12, 12)\nconv(8, 3)\nconv(8, 1)"
TINY_SPACES = {
    "hls": (
        TiledDesign,
        CONVOLUTIONS,
        {"ports": [1, 3]},
        {"tn": [4, 8], "tm": [4, 8]},
        {"tr": [1, 8]},
    ),
    "winograd": (
        WinogradCore,
        CONVOLUTIONS,
        {"tile": [2]},
        {"tn": [4], "tm": [4, 8]},
        {"tr": [2, 8], "input_depth": [64, 512]},
    ),
    "stream": (
        StreamDesign,
        "input(1, 48, 64)\nconv(1, 3)",
        {"pixels_per_clock": [1, 2, 8], "compute_units": [1, 2]},
        {"strips": [1]},
        {},
    ),
}
FIGURES = {
    "latency": lambda result: result.latency_ms,
    "energy": lambda result: result.power_w * result.latency_ms,
    "gops_per_w": lambda result: 1 / result.gops_per_w,
    "power": lambda result: result.power_w,
    "resources": lambda result: size(result),
}


class SmallSpace(TiledCore):
    """A space small enough to simulate whole."""

    @classmethod
    def spaces(cls, graph, platform, pinned):
        return [dse.Space(STRUCTURE, HARDWARE, BUFFERS)]

    @classmethod
    def highest_clock_mhz(cls, chip):
        return 50


def size(result):
    used = result.resources
    return (used.dsp / 220 + used.ram_blocks / 140 + used.lut / 53200) / 3


@pytest.fixture(scope="module")
def every_design(small_model):
    """The memory is slow and hungry, so that designs contend, and that changes their power."""
    graph, board = dse.load_model(small_model), dse.load_platform("pynq-z2", SLOW_MEMORY)
    axes = {"clock_mhz": [25, 50]} | STRUCTURE | HARDWARE | BUFFERS
    designs = (SmallSpace(**dict(zip(axes, each, strict=True))) for each in product(*axes.values()))
    return [dse.simulate(graph, board, design) for design in designs]


@pytest.fixture(scope="module", params=TINY_SPACES)
def tiny_space(request, tmp_path_factory):
    """Every design of a space, on the same slow and hungry memory."""
    engine, text, structure, hardware, buffers = TINY_SPACES[request.param]

    class Tiny(engine):
        @classmethod
        def spaces(cls, graph, platform, pinned):
            return [dse.Space(structure, hardware, buffers)]

    (path := tmp_path_factory.mktemp("model") / "tiny.net").write_text(text)
    graph, board = dse.load_model(path), dse.load_platform("pynq-z2", SLOW_MEMORY)
    axes = {"clock_mhz": [25]} | structure | hardware | buffers
    designs = (Tiny(**dict(zip(axes, each, strict=True))) for each in product(*axes.values()))
    return [dse.simulate(graph, board, design) for design in designs]


@pytest.fixture(scope="module")
def streams(small_model):
    """The designs that fit, with a host that is slow enough to limit the fastest."""
    changes = {"memory.sustained_gb_s": 0.4, "host.overhead_ns_per_byte": 10}
    graph, board = dse.load_model(small_model), dse.load_platform("pynq-z2", changes)
    axes = {"cores": [1, 2, 3, 4]} | STRUCTURE | HARDWARE
    keys = (STREAM_KEYS | dict(zip(axes, each, strict=True)) for each in product(*axes.values()))
    found = [dse.simulate(graph, board, SmallSpace(**each)) for each in keys]
    return [result for result in found if result.resources.within(Goal().budget(board.chip))]


@pytest.mark.parametrize("objective", FIGURES)
def test_the_search_matches_simulating_everything(every_design, objective):
    for limits in random_limits(every_design, objective, 6):
        check_search(every_design, objective, limits)


@pytest.mark.parametrize("objective", FIGURES)
def test_the_search_of_each_other_engine_matches_simulating_everything(tiny_space, objective):
    for limits in random_limits(tiny_space, objective, 2):
        check_search(tiny_space, objective, limits, clock_mhz=25)


def random_limits(results, seed, count):
    """Each limit is one that a design just meets, which is where a false bound shows."""
    random = Random(seed)
    for _ in range(count):
        near = random.choice(results)
        limits = {
            "min_fps": near.fps * (1 - 1e-9),
            "max_watts": near.power_w * random.choice([1, 0.99]),
            "max_dsp": near.resources.dsp,
            "max_bram": math.ceil(near.resources.ram_blocks),
            "max_lut": near.resources.lut,
        }
        yield {key: limits[key] for key in limits if random.random() < 0.5}


@pytest.mark.parametrize("objective", ["throughput", "energy", "resources"])
def test_the_search_for_throughput_matches_simulating_everything(streams, objective):
    figure = {
        "throughput": lambda result: 1 / result.throughput_fps,
        "energy": lambda result: result.throughput_power_w / result.throughput_fps,
        "resources": size,
    }[objective]
    first, fastest = streams[0], max(streams, key=lambda result: result.throughput_fps)
    assert fastest.design.cores > 1
    for near in (fastest, *Random(objective).sample(streams, 3)):
        fps, watts = near.throughput_fps * (1 - 1e-9), near.throughput_power_w * (1 + 1e-9)
        goal = Goal(objectives=[objective, "throughput"], min_fps=fps, max_watts=watts)
        target = first.graph, first.platform, goal, STREAM_KEYS
        found = search({"tiled": SmallSpace}, *target, with_front=False)["tiled"]
        allowed = [x for x in streams if x.throughput_fps >= fps and x.throughput_power_w <= watts]
        assert found.best in allowed
        assert figure(found.best) <= min(map(figure, allowed)) * (1 + found.proved_gap + 1e-6)
        assert found.proved_gap <= 0.01 + 1e-9


def test_a_design_that_keeps_within_the_watts_only_by_contending_is_found(every_design):
    def gain_w(result):
        by_formula = dse.simulate(result.graph, result.platform, result.design, method="formula")
        return by_formula.power_w - result.power_w

    near = max((each for each in every_design[::4] if each.resources.dsp <= 220), key=gain_w)
    assert gain_w(near) > 0.005
    check_search(every_design, "latency", {"max_watts": near.power_w, "min_fps": near.fps * 0.999})


def check_search(every_design, objective, limits, **pinned):
    allowed = [
        result
        for result in every_design
        if result.fps >= limits.get("min_fps", 0)
        if result.power_w <= limits.get("max_watts", math.inf)
        if result.resources.dsp <= min(220, limits.get("max_dsp", math.inf))
        if result.resources.ram_blocks <= min(126, limits.get("max_bram", math.inf))
        if result.resources.lut <= min(42560, limits.get("max_lut", math.inf))
    ]
    goal, first = Goal(objectives=[objective], **limits), every_design[0]
    engines = {first.design.engine: type(first.design)}
    (found,) = search(engines, first.graph, first.platform, goal, pinned, with_front=False).values()
    assert bool(found.best) == bool(allowed)
    if not allowed:
        return
    figure = FIGURES[objective]
    optimum = min(map(figure, allowed))
    assert found.best in allowed
    assert figure(found.best) <= optimum * (1 + found.proved_gap) * (1 + 1e-6)
    assert found.proved_gap <= 0.01 + 1e-9 or objective == "power"  # It may run out of simulations.
    tied = [result for result in allowed if figure(result) <= 1.005 * optimum]
    assert size(found.best) <= min(map(size, tied)) + 1e-12


def test_a_tiny_model_gets_a_small_design_though_a_large_one_is_a_little_faster(darknet):
    """The host's 2 ms are over a hundred times what any core takes."""
    model = darknet((16, 1, 1), "[connected] output=64 activation=relu")
    found = dse.explore(model, "kv260", changes={"platform.host.call_us": 2000})
    smallest = dse.explore(model, "kv260", goal=Goal(objectives=["resources"])).best
    assert found.best.resources == smallest.resources
    assert 0 < found.proved_gap <= 0.01


def test_a_winner_on_the_edge_widens_the_space(small_model):
    class Narrow(SmallSpace):
        @classmethod
        def spaces(cls, graph, platform, pinned):
            hardware, beyond = {"tn": [4], "tm": [4, 8]}, {"tm": [16], "tr": [16]}
            return [dse.Space({}, hardware, {"tr": [1, 2]}, beyond)]

    def best(**pinned):
        target = dse.load_model(small_model), dse.load_platform("zcu102")
        found = search({"tiled": Narrow}, *target, Goal(), pinned)["tiled"]
        return found.best.design.tm, found.designs

    assert best() == (16, 3 * 3)
    assert best(tm=8) == (8, 3)


def test_optuna_follows_its_seed_and_the_bound_search_closes_its_gap(small_model):
    def explore(**keys):
        return dse.explore(small_model, "zedboard", engine="tiled", **keys)

    first, again, other = (explore(search="optuna", seed=seed) for seed in (3, 3, 4))
    assert first.to_dict() == again.to_dict()
    assert first.outcomes["tiled"].optuna.trials != other.outcomes["tiled"].optuna.trials
    proved = explore(search="exhaustive")
    assert "optuna" not in proved.to_dict()["engines"]["tiled"]
    for found in (first, other):
        reported = found.to_dict()["engines"]["tiled"]
        assert reported["optuna"]["costed"] <= reported["optuna"]["trials"]
        assert reported["optuna"]["trials"] <= reported["hardware"] / 10
        assert reported["optuna"]["best_latency_ms"] >= proved.best.latency_ms / 1.01
        assert found.best.latency_ms == pytest.approx(proved.best.latency_ms, rel=0.01)


@settings(max_examples=4)
@given(
    board=st.sampled_from(["zedboard", "kv260", "de10-nano"]),
    max_dsp=st.integers(70, 400),
    precision=st.sampled_from(["int8", "int16", "fp32"]),
)
def test_every_reported_design_fits(small_model, board, max_dsp, precision):
    goal = Goal(max_dsp=max_dsp, reserve={"lut": 3000})
    found = dse.explore(small_model, board, goal=goal, changes={"precision": precision})
    chip = found.best.platform.chip
    for result in (found.best, *found.pareto):
        assert result.design.precision == precision
        assert result.resources.dsp <= min(max_dsp, chip.dsp)
        assert result.resources.lut <= 0.8 * chip.lut - 3000
        assert result.resources.ram_blocks <= 0.9 * chip.ram_blocks


def test_no_point_of_the_front_beats_another(small_model):
    front = dse.explore(small_model, "zedboard").pareto
    latencies, powers = [r.latency_ms for r in front], [r.power_w for r in front]
    assert len(front) >= 5
    assert latencies == sorted(latencies)
    assert powers == sorted(powers, reverse=True)


def test_pinned_keys_keep_their_values(small_model):
    pins = {"tn": 3, "tm": 10, "tr": 13, "tc": 13}
    design = dse.explore(small_model, "zcu102", changes=pins).best.design
    assert {key: getattr(design, key) for key in pins} == pins


def test_tiled_design_halves_the_xu_paper_s_time():
    found = dse.explore("yolov4-tiny-coal", "zedboard", engine="tiled")
    assert (found.best.design.precision, found.best.fits) == ("int16", True)
    assert found.best.design.clock_mhz <= 150
    assert found.best.latency_ms <= 376 / 2
    assert found.outcomes["tiled"].proved_gap <= 0.01


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        (Goal(max_dsp=1), r"needs \d+ DSP, \d+ more than the 1 available"),
        (Goal(min_fps=1e6), r"the fastest reaches [\d,.]+ fps"),
        (Goal(max_watts=0.5), r"the leanest draws [\d.]+ W, [\d.]+ over 0.5"),
    ],
)
def test_an_impossible_goal_names_what_binds(small_model, goal, message):
    with pytest.raises(dse.InfeasibleError, match=message):
        dse.explore(small_model, "zybo", goal=goal, engine="tiled")


def test_the_core_takes_the_highest_clock_unless_power_favours_a_lower(small_model):
    def best(**goal):
        pins = {"flow": "rtl", "tn": 8, "tm": 8, "ports": 1, "port_bits": 64, "map_depth": 0}
        return dse.explore(
            small_model, "kv260", engine="tiled", goal=Goal(**goal), changes=pins
        ).best

    fastest = best()
    clock_mhz, chip = fastest.design.clock_mhz, fastest.platform.chip
    assert clock_mhz % 5 == 0 <= fastest.design.highest_clock_mhz(chip) - clock_mhz < 5
    assert clock_mhz > chip.clock_mhz
    halved = dse.simulate(small_model, "kv260", fastest.design, changes={"clock_mhz": 125})
    capped = best(max_watts=halved.power_w + 1e-3)
    assert capped.design.clock_mhz < clock_mhz
    assert capped.latency_ms <= 1.01 * halved.latency_ms


@pytest.mark.parametrize(("board", "engine"), [("zcu104", "tiled"), ("ultra96", "winograd")])
def test_designs_keep_their_own_tiles_when_other_tables_cost_the_same_hardware(board, engine):
    """Which tiles are candidates depends on the batch in which a design is costed."""
    found = dse.explore("yolov4-tiny", board, engine=engine, changes={"flow": "rtl"})
    for result in found.outcomes[engine].simulated:
        alone = dse.simulate("yolov4-tiny", board, result.design)
        assert result.latency_ms == pytest.approx(alone.latency_ms)


def test_a_pinned_side_gets_loaders_that_divide_it(small_model):
    changes = {"flow": "rtl", "ports": 3, "tn": 8}
    assert dse.explore(small_model, "zedboard", engine="tiled", changes=changes).best.design.tn == 8


def test_spare_units_join_those_that_the_model_needs(small_model):
    keys = {"flow": "rtl", "tn": 4, "tm": 4, "tp": 1, "weight_depth": 8, "units": ["table"]}
    best = dse.explore(small_model, "zedboard", engine="tiled", changes=keys).best
    assert best.design.units == ("table", "residual")
    assert dse.simulate(small_model, "zedboard", best.design).cycles == best.cycles


def test_a_filter_gets_the_stream_engine_where_the_core_would_need_a_processor():
    found = dse.explore("sobel", "nexys-video", input_shape="1x32x32")
    assert list(found.outcomes) == ["stream"]
    with pytest.raises(dse.InfeasibleError, match="no processor"):
        dse.explore("sobel", "nexys-video", input_shape="1x32x32", engine="tiled")


@pytest.mark.parametrize("ratio", [1, 0.3])
def test_weights_that_no_buffer_can_keep_overflow_the_chip(ratio):
    keys = {"flow": "rtl", "keeps_weights": True, "tn": 8, "tm": 8, "tp": 1, "map_depth": 0}
    keys["platform.rtl.ram_blocks_ratio"] = ratio
    with pytest.raises(dse.InfeasibleError, match="No design meets the limits"):
        dse.explore("yolov4-tiny", "alveo-u250", engine="tiled", changes=keys)


def test_the_smallest_design_is_the_same_where_no_dsp_is_allowed(small_model):
    needs = set()
    for most in (0, 1):
        with pytest.raises(dse.InfeasibleError, match=r"needs \d+ DSP") as raised:
            dse.explore(small_model, "zedboard", goal=Goal(max_dsp=most), engine="tiled")
        needs.add(str(raised.value).partition(",")[0])
    assert len(needs) == 1


@pytest.mark.parametrize(
    ("board", "keys", "why"),
    [
        ("zedboard", {"flow": "rtl", "precision": "fp32"}, "computes in fixed point"),
        ("k210", {"flow": "rtl"}, "no FPGA fabric"),
        ("kv260", {"engine": "dpu"}, "does not search it"),
    ],
)
def test_a_search_with_no_engine_says_why(small_model, board, keys, why):
    with pytest.raises(dse.DseError, match=why):
        dse.explore(small_model, board, changes=keys)
