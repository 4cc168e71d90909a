"""AMD's DPU, against AMD's tables and by hand."""

import csv
from dataclasses import replace

import pytest

import dse
from dse.accuracy.validation.dpu import network
from dse.engines.published.dpu.size import SIZES, design_name
from dse.report.exploration import baseline
from dse.search.baseline import dpu_baseline

BARE = dict.fromkeys(("layer_cycles", "call_us", "input_ns", "output_ns"), 0)
SMALL_KERNEL = {"tn": 8, "tm": 8, "clock_mhz": 100}


@pytest.fixture
def net(tmp_path):
    def write(text):
        (tmp_path / "model.net").write_text(f"format 1\n{text}\n")
        return dse.load_model(tmp_path / "model.net")

    return write


def simulate(graph, board="zcu104", design="dpu-b4096", **changes):
    return dse.simulate(graph, board, design, changes=BARE | changes)


@pytest.mark.parametrize(
    ("model", "cycles"),
    [
        # Groups of 8 rows, columns, taps, and slices of the inputs and of the outputs.
        ("input(256, 32, 28)\nconv(256, 3)", 4 * 28 * 9 * 16 * 16),
        ("input(256, 25, 28)\nconv(256, 3)", 4 * 28 * 9 * 16 * 16),
        # A kernel's row of 21 values takes two words. One of 33 is not augmented.
        ("input(3, 256, 256)\nconv(256, 7, 2) | max_pool(2)", 16 * 128 * 7 * 2 * 16),
        ("input(3, 256, 256)\nconv(256, 11, 4)", 8 * 64 * 121 * 16),
        # Four pixels at once.
        ("input(256, 64, 64)\ndepthwise(9)", 16 * 64 * 81 * 16),
    ],
)
def test_a_layer_takes_the_cycles_of_its_loops(net, model, cycles):
    assert cycles <= simulate(net(model)).cycles <= 1.05 * cycles


def test_a_layer_of_one_step_still_computes(net):
    cycles = 2 * 14 * 4 * 24  # Groups of 8 rows, columns, and slices of the inputs and outputs.
    result = simulate(net("input(64, 14, 14)\nconv(64, 1)\nconv(384, 1)\nconv(64, 1)"))
    assert result.layers[1].mapping.endswith("stays on chip")
    assert result.layers[1].cycles >= cycles


def test_the_runtime_counts_each_start_and_each_value_that_changes_sides(net):
    graph = net("input(3, 16, 16)\nconv(16) | global_avg_pool | dense(10)")
    bare = simulate(graph)
    assert [layer.runs_on for layer in bare.layers] == ["fabric", "host", "fabric"]
    added_ms = {key: simulate(graph, **{key: 1e3}).latency_ms - bare.latency_ms for key in BARE}
    assert added_ms == pytest.approx(
        {
            "layer_cycles": 2 / 300,
            "call_us": 2,
            "input_ns": (3 * 256 + 16) / 1e3,
            "output_ns": (16 * 256 + 10) / 1e3,
        }
    )


def test_maps_join_at_any_channel_and_padded_averages_stay_on_the_fabric(net):
    graph = net("input(3, 8, 8)\na = conv(7)\nconv(9) | concat(a) | avg_pool(3, 1)")
    assert simulate(graph, "ultra96", "dpu-b1600").host_ms == 0


def test_an_activation_that_it_lacks_is_named_unless_the_host_runs_it_for_any_design(net):
    graph = net("input(3, 8, 8)\nconv(8) | mish | conv(8) | softmax | tanh")
    assert any("lacks mish. " in note for note in simulate(graph).notes)


def test_a_baseline_that_is_mostly_the_hosts_says_so(net):
    def notes(text):
        return " ".join(dpu_baseline(dse.simulate(net(text), "kv260", SMALL_KERNEL)).notes)

    assert "to the host, such as 'big' (conv)" in notes("input(8, 64, 64)\nbig = conv(8, 17)")
    assert "to the host" not in notes("input(8, 64, 64)\nconv(8, 15)")


def test_the_size_is_that_of_a_build_on_a_k26(net):
    """Hamanaka et al., doi 10.1109/ACCESS.2023.3236974."""
    graph = net("input(3, 8, 8)\nconv(8)")
    for name, built in {"b4096": (690, 17, 64, 49418), "b512": (110, 2, 18, 25551)}.items():
        result = simulate(graph, "kv260", f"dpu-{name}")
        used = result.resources - result.resources.of(result.platform.shell)
        assert (used.dsp, used.ram_blocks, used.uram) == built[:3]
        assert used.lut == pytest.approx(built[3], rel=0.03)


def test_every_size_is_bundled_with_the_array_and_the_memory_of_amds_table(net, shared):
    rows = {x["id"]: x for x in csv.DictReader((shared / "anchors/dpu.csv").open())}
    graph = net("input(3, 8, 8)\nconv(8)")
    for name in (design_name(*size) for size in SIZES):
        row = rows[f"{name.replace('dpu', 'dpu-size')}-high"]
        result = simulate(graph, "zcu102", name)
        assert (result.design.tp, result.design.tn) == (int(row["pixels"]), int(row["in_channels"]))
        # The depthwise unit's bank comes on top.
        blocks = result.resources.ram_blocks - result.platform.shell.ram_blocks
        assert 4 <= blocks - float(row["bram36"]) <= 7.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"tn": 32}, "no DPU with"), ({"precision": "int16"}, "int8"), ({"flow": "rtl"}, "no RTL")],
)
def test_a_dpu_that_amd_does_not_have_is_refused(changes, message):
    with pytest.raises(dse.InputError, match=message):
        dse.load_design("dpu-b4096", changes)


def test_it_is_never_emitted_verified_or_searched(net, tmp_path):
    graph = net("input(3, 8, 8)\nconv(8)")
    with pytest.raises(dse.InputError, match="only predicts"):
        dse.emit(graph, "kv260", "dpu-b4096", tmp_path / "out")
    with pytest.raises(dse.InputError, match="no RTL core"):
        dse.verify(graph, "kv260", "dpu-b4096")
    with pytest.raises(dse.InputError, match="does not search it"):
        dse.explore(graph, "kv260", engine="dpu")


@pytest.mark.parametrize(
    ("board", "name"),
    [
        ("kv260", "dpu-b4096"),
        ("ultra96", "dpu-b2304"),  # 326 of 360 DSP blocks, with the sums in LUTs
        ("zedboard", "dpu-b1152"),
        ("zybo", None),
        ("vc707", None),
        ("de10-nano", None),
    ],
)
def test_the_baseline_is_the_largest_that_the_board_holds(net, board, name):
    winner = dse.simulate(net("input(3, 8, 8)\nconv(8)"), board, SMALL_KERNEL)
    found = dpu_baseline(winner)
    assert (found and found.name) == name
    if found:
        assert found.result.fits
        slower = replace(found, winner=replace(winner, latency_ms=2 * found.result.latency_ms))
        assert "The winner, in int16, is 0.50 times as fast" in str(slower)


def test_an_exploration_shows_the_baseline_as_a_prediction_in_int8(net):
    graph = net("input(3, 8, 8)\nconv(8)")
    found = dse.explore(graph, "kv260", engine="tiled", changes=SMALL_KERNEL, search="exhaustive")
    shown = found.to_dict()["baseline"]
    assert shown["latency_ms"] == dse.simulate(graph, "kv260", "dpu-b4096").latency_ms
    assert shown["design"]["precision"] == "int8"
    assert "dse's prediction of the DPU" in baseline(found)[0].text


@pytest.mark.slow
def test_the_b1600_is_near_the_ultra96s_timings_with_older_software(shared):
    """Nothing is fitted to these. That software took a fifth longer on Slim's GoogLeNet."""
    files = {
        "resnet18": "resnet18",
        "resnet50-v1": "resnet50",
        "resnet50-slim": "resnet50-slim",
        "mobilenetv2-caffe": "mobilenetv2",
        "mobilenetv2-w1.4": "mobilenetv2-1.4",
        "inception-v1-caffe": "inception-v1-caffe",
        "inception-v1": "inception-v1",
        "inception-v3-caffe": "inception-v3",
        "squeezenet-caffe": "squeezenet",
        "yolov3-voc": "yolov3",
    }
    design, errors = dse.load_design("dpu-b1600", {"clock_mhz": 287}), []
    for row in csv.DictReader((shared / "anchors/dpu.csv").open()):
        if row["board"] == "ultra96":
            result = dse.simulate(network(files[row["network"]]), "ultra96", design)
            errors.append(abs(result.latency_ms / float(row["latency_ms"]) - 1))
    assert len(errors) == 10
    assert sum(errors) / len(errors) < 0.12
    assert max(errors) < 0.3
