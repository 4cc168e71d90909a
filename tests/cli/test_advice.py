"""What a user is told when the defaults do not give the best result."""

import json

import onnx
import pytest
from PIL import Image

import dse
from dse import Goal, Study

BLUR = "image = input(1, 24, 32)\nstencil([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) | scale(1 / 16)"
SMALL = {"tn": 4, "tm": 4}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"precision int8\n{BLUR} | max_pool(2)", "(maxpool) has a stride"),
        (BLUR, "add 'precision int8'"),
    ],
)
def test_a_filter_that_gets_the_networks_core_is_told_why(tmp_path, text, reason):
    (model := tmp_path / "f.net").write_text(text)
    found = dse.explore(model, "zybo")
    assert found.best.design.engine != "stream"
    assert reason in found.advice[0]
    assert reason in dse.run(model, Image.new("L", (32, 24), 9)).notes[0]


def test_the_stream_engine_gives_its_reason_when_asked_for(tmp_path):
    (model := tmp_path / "f.net").write_text(f"{BLUR} | max_pool(2)")
    with pytest.raises(dse.InfeasibleError, match=r"f on zybo: layer .* \(maxpool\) has a stride"):
        dse.explore(model, "zybo", engine="stream")


def test_only_the_rtl_flow_keeps_a_sound_filter_from_the_stream_engine(tmp_path):
    (model := tmp_path / "f.net").write_text(f"precision int8\n{BLUR}")
    assert dse.explore(model, "zybo").advice == []
    assert "no RTL flow" in dse.explore(model, "zybo", changes=SMALL | {"flow": "rtl"}).advice[0]


@pytest.mark.parametrize(
    ("taken", "advice"),
    [
        ({}, "Try --flow rtl and --precision int8, or lower --min-fps."),
        ({"precision": "int8"}, "Try --flow rtl, or lower --min-fps."),
        ({"precision": "int8", "flow": "rtl"}, "Lower --min-fps."),
    ],
)
def test_a_missed_rate_names_the_options_not_yet_taken(small_model, taken, advice):
    with pytest.raises(dse.InfeasibleError, match=f"[.] {advice}$"):
        dse.explore(small_model, "zedboard", goal=Goal(min_fps=1e6), changes=SMALL | taken)


def test_a_rate_that_overlapped_frames_reach_names_that_objective(small_model):
    best = dse.explore(small_model, "zedboard", changes=SMALL).best
    goal = Goal(min_fps=1.02 * best.fps)
    with pytest.raises(dse.InfeasibleError, match="and --objective throughput"):
        dse.explore(small_model, "zedboard", goal=goal, changes=SMALL)


def test_a_sweep_names_only_the_options_that_it_did_not_try(small_model):
    settings = SMALL | {"precision": "int8,int16"}
    study = Study(
        models=small_model, platforms="zybo,zedboard", set=settings, goal=Goal(min_fps=1e6)
    )
    found = dse.sweep(study, jobs=1)
    assert [row["platform"] for row in found.rows] == ["zybo", "zybo", "zedboard", "zedboard"]
    assert found.notes[0] == "Where a board falls short, try --flow rtl."


def test_a_winner_that_the_dpu_beats_points_to_the_rtl_flow(run_dse, tmp_path):
    (tmp_path / "n.net").write_text("input(64, 32, 32)\nconv(64, 3)")
    options = "-p zedboard --precision int8 --set tn=4 --set tm=4 --json"
    found = json.loads(run_dse("explore", "n.net", *options.split()).stdout)
    assert found["baseline"]["speedup"] < 1
    assert found["advice"] == ["The DPU is faster. Try --flow rtl."]
    assert found["advice"][0] in (tmp_path / "reports/n-zedboard/report.html").read_text()
    assert "ping_pong" not in (tmp_path / "reports/n-zedboard/design.toml").read_text()


@pytest.mark.parametrize(
    ("keys", "summary"),
    [
        ({"tp": 2, "ports": 4}, "RTL tiled, 2 arrays of 4 x 20, 8 x 8 tiles, 4 x 64-bit ports"),
        # One for inputs, one for outputs and four for weights.
        ({"ports": 16}, "RTL tiled, 4 x 20 array, 8 x 8 tiles, 6 x 64-bit ports"),
    ],
)
def test_a_summary_counts_the_arrays_and_ports_that_are_built(keys, summary):
    table = {"flow": "rtl", "tn": 4, "tm": 20, "tr": 8, "tc": 8, "port_bits": 64, "clock_mhz": 100}
    assert dse.load_design(table | keys).summary == summary


def test_a_size_with_its_channels_last_is_put_right():
    text = """<ir_version: 8, opset_import: ["": 13]>
        net (float[1, 3, H, W] x) => (float[1, 1, H, W] y) <float[1, 3, 1, 1] w = {1, 2, 3}> {
            y = Conv(x, w)
        }"""
    with pytest.raises(dse.InputError, match="Channels come first, as in 3x48x64"):
        dse.load_model(onnx.parser.parse_model(text), "48x64x3")


def test_boards_are_listed_by_either_name(run_dse):
    assert "zedboard\n" in run_dse("list", "boards").stdout
