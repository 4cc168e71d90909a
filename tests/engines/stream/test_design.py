import pytest
from hypothesis import given
from hypothesis import strategies as st

import dse
from dse.engines.design_files import design_toml
from dse.engines.stream.engine import StreamDesign
from dse.files.errors import InfeasibleError, InputError
from dse.hardware import load_platform
from dse.importers import load_model

UNSHARP = """format 1
precision int8
image = input(1, 480, 640)
blur = stencil([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) | scale(1 / 16)
edges = subtract(image, blur)
"""


@pytest.fixture
def model(tmp_path):
    def write(text):
        (tmp_path / "filter.net").write_text(text)
        return tmp_path / "filter.net"

    return write


def design(**keys):
    return StreamDesign(**{"precision": "int8", "clock_mhz": 100} | keys)


@pytest.mark.parametrize(("lanes", "ii"), [(1, 1), (4, 1), (7, 1), (2, 3)])
def test_cycles_are_the_padded_words_and_one_ramp(lanes, ii):
    row_words = -(-640 // lanes)
    keys = design(pixels_per_clock=lanes, ii=ii, data_path="streams")
    result = dse.simulate("sobel", "zedboard", keys, input_shape="1x480x640")
    assert 0 < result.cycles / ii - (481 * row_words + 1) < 30


def test_serial_copies_are_in_the_latency_but_not_in_the_cycles():
    result = dse.simulate("sobel", "de5-net", "almomany2020", input_shape="1x1000x2000")
    assert result.cycles == pytest.approx(2e6 / 5, rel=0.005)
    # A byte in and three out at 3.7 GB/s; three copies and a call of 13 us each.
    assert result.latency_ms - result.cycles / 265e3 == pytest.approx(8 / 3.7 + 0.052, rel=1e-3)
    assert any("1 B a pixel" in note and "3 B back" in note for note in result.notes)


def test_a_duplex_gain_is_stated():
    def run(**changes):
        changes |= {"strips": 16, "pixels_per_clock": 16}
        return dse.simulate("sobel", "de5-net", "almomany2020", changes=changes)

    turns, duplex = run(), run(**{"platform.link.duplex_gb_s": 7})
    assert duplex.latency_ms < 0.85 * turns.latency_ms
    assert any("assumed" in note and "both at once" in note for note in duplex.notes)
    assert not any("both at once" in note for note in turns.notes)


@given(
    st.sampled_from(["zedboard", "de5-net", "alveo-u200"]),
    st.builds(
        design,
        pixels_per_clock=st.integers(1, 32),
        compute_units=st.integers(1, 3),
        strips=st.integers(1, 5),
        data_path=st.sampled_from(["channels", "memory"]),
    ),
    st.integers(1, 3000),
    st.integers(1, 3000),
)
def test_the_formula_is_a_bound_that_no_lane_beats(board, keys, rows, columns):
    event, formula = (
        dse.simulate("sobel", board, keys, input_shape=f"1x{rows}x{columns}", method=method)
        for method in ("event", "formula")
    )
    assert rows * columns / keys.pixels_per_clock / keys.compute_units <= formula.cycles
    assert formula.cycles <= event.cycles
    assert formula.latency_ms <= event.latency_ms + 1e-4
    assert event.mac_utilization <= 1


@pytest.mark.parametrize("method", ["event", "formula"])
def test_a_shallow_fifo_is_a_deadlock_that_its_message_cures(model, method):
    def run(depth):
        keys = design(fifo_depth={"image_to_edges": depth})
        return dse.simulate(model(UNSHARP), "zedboard", keys, method=method)

    with pytest.raises(InfeasibleError, match="channel 'image_to_edges'") as caught:
        run(640)
    needed = int(str(caught.value).rstrip(".").split()[-1])
    assert 641 < needed < 670  # a row and a pixel, and the blur's pipelines
    assert run(needed).cycles == run(4096).cycles
    with pytest.raises(InfeasibleError):
        run(needed - 1)


@pytest.mark.parametrize(("lanes", "is_too_wide"), [(64, False), (65, True)])
def test_words_wider_than_an_axi_port_are_noted(lanes, is_too_wide):
    """Sobel's magnitude takes 16 bits, and AXI4 has at most 1,024."""
    notes = dse.simulate("sobel", "alveo-u200", design(pixels_per_clock=lanes)).notes
    assert any("pixels_per_clock to at most 64" in note for note in notes) == is_too_wide


def test_a_misspelt_channel_is_refused(model):
    with pytest.raises(InputError, match="Did you mean 'image_to_edges'"):
        dse.simulate(model(UNSHARP), "zedboard", design(fifo_depth={"image_to_edge": 9}))


def test_a_fifo_holds_at_least_two_words():
    with pytest.raises(InputError, match=r"'fifo_depth' cannot be 1.* A depth should be from 2"):
        dse.simulate("sobel", "de5-net", "almomany2020", changes={"fifo_depth": 1})


def test_the_search_offers_only_widths_that_pinned_fifos_suit(model):
    found = dse.explore(model(UNSHARP), "zedboard", changes={"fifo_depth": 128})
    assert {result.design.pixels_per_clock for result in found.pareto} <= {8, 16, 32, 64}
    with pytest.raises(InfeasibleError, match="Deadlock"):
        dse.explore(model(UNSHARP), "zedboard", changes={"fifo_depth": 2})


def test_the_search_overlaps_copies_up_to_the_links_rate(tmp_path):
    shape = "1x3480x5760"
    best = dse.explore("sobel", "de5-net", input_shape=shape).best
    assert best.design.engine == "stream"
    assert 1.6 < 37.36 / best.latency_ms < 1.73
    assert best.bottleneck == "link"
    (tmp_path / "d.toml").write_text(design_toml(best.design))
    again = dse.simulate("sobel", "de5-net", tmp_path / "d.toml", input_shape=shape)
    assert again.to_dict() == best.to_dict()


def test_constants_take_no_multiplier_and_unknown_weights_do(model):
    unknown = model("format 1\nimage = input(1, 64, 64)\nconv(1, 5)\n")
    assert dse.simulate("sobel", "zedboard", design()).resources.dsp == 0
    assert dse.simulate(unknown, "zedboard", design(precision="int16")).resources.dsp == 25


def test_a_darknet_filter_streams(shared):
    path = shared / "published/networks/filter15-1080p.cfg"
    assert dse.explore(path, "alveo-u200").best.design.engine == "stream"
    result = dse.simulate(path, "alveo-u200", "filter15-u200")
    assert result.latency_ms == pytest.approx(7.067, rel=0.1)


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        ("conv(16, 3)", "has 16 channels"),
        ("conv(1, 3, stride=2)", "has a stride"),
        ("conv(1, 3, padding=2)", "pads beyond its window"),
        ("upsample(2)", "is not a stencil"),
        ("softmax", "is not a stencil"),
        ("scale(1 / 255)", "gives fractions"),
        ("sigmoid | abs", "reads fractions"),
        ("scale(1000000000) | scale(1000000000)", "can exceed 53 bits"),
    ],
)
def test_what_is_no_filter_is_refused_and_not_searched(model, layers, reason):
    path = model(f"format 1\nimage = input(1, 32, 32)\n{layers}\n")
    with pytest.raises(InputError, match=f"layer '.*' .* {reason}.*Use the tiled engine"):
        dse.simulate(path, "zedboard", design())
    pinned = {"precision": design().precision, "clock_mhz": 100}
    assert StreamDesign.spaces(load_model(path), load_platform("zedboard"), pinned) == []


def test_floating_point_is_refused():
    with pytest.raises(InputError, match="Set precision to int8 or int16"):
        dse.simulate("sobel", "zedboard", design(precision="fp32"))
