import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dse
from dse.accuracy.validation.comparisons import convolution_sweep, frame_times
from dse.files.bundled import data_folder
from dse.importers import load_model

YOLO = data_folder("experiments") / "networks/yolo-k210-224.net"


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    path = tmp_path_factory.mktemp("kpu") / "model.net"

    def run(text, method="event", **changes):
        path.write_text(text.replace(";", "\n"))
        return dse.simulate(load_model(path), "k210", "kpu", method=method, changes=changes)

    return run


def test_the_sweep_is_predicted_where_nothing_is_fitted():
    errors = [
        abs(row.predicted / row.published - 1)
        for row in convolution_sweep()
        if row.note.startswith("left out")
    ]
    assert len(errors) == 8
    assert max(errors) < 0.07
    assert sum(errors) / 8 < 0.02


def test_the_sweep_is_the_published_one(shared):
    with (shared / "devices/k210_timings.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["model"] == "conv sweep"]
    published = {f"KPU {r['width']}x{r['height']} (ms)": float(r["value"]) for r in rows}
    assert {row.name: row.published for row in convolution_sweep()} == published


def test_the_frame_times_are_labelled_as_inferred():
    rows = list(frame_times())
    assert [row.predicted for row in rows] == [134, 93, 83, 75]
    assert all("inferred" in row.note for row in rows)


@pytest.mark.parametrize(("width", "lines"), [(4, 0.25), (16, 0.25), (17, 0.5), (33, 1), (65, 2)])
def test_a_line_of_one_pair_of_channels_takes_a_cycle(simulate, width, lines):
    free_weights = {"platform.memory.sustained_gb_s": 1e9, "fill_rows": 0}
    result = simulate(f"input(8, 10, {width}); conv(4, 3)", **free_weights)
    assert result.cycles == 8 * 4 * 10 * lines + 8 * 4 * 9 / 8


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        ("input(8, 32, 32); conv(8, 3, 2) | batch_norm | relu | max_pool(2)", "KPU"),
        ("input(8, 32, 32); depthwise(3)", "KPU"),
        ("input(8, 32, 32); avg_pool(4)", "KPU"),
        ("input(8, 32, 32); conv(8, 3, padding=0)", "KPU, then a core"),
        ("input(64, 1, 1); dense(10)", "KPU, then a core"),
        ("x = input(8, 32, 32); conv(8, 3) | add(x)", "KPU, then a core"),
        ("input(8, 32, 32); conv(8, 3) | dequantize", "KPU, then a core"),
        ("input(8, 32, 32); conv(8, 5)", ""),
        ("input(8, 32, 32); conv(8, 3, dilation=2)", ""),
        ("input(8, 32, 32); conv(8, 3, groups=2)", ""),
        ("input(8, 32, 32); max_pool(3)", ""),
        ("input(8, 3, 3); conv(8, 3)", ""),
        ("input(3, 241, 320); conv(4, 3)", ""),
        ("input(1025, 8, 8); conv(8, 1)", ""),
        ("input(1024, 8, 8); conv(513, 3)", ""),  # 65 loads of weights
    ],
)
def test_each_layer_goes_where_it_can_run(simulate, text, mapping):
    head = simulate(text).layers[0]
    assert (head.runs_on, head.mapping) == ("fabric" if mapping else "host", mapping)
    assert (head.host_ms > 0.015) == (mapping != "KPU")


@pytest.mark.parametrize(
    ("text", "lack"),
    [
        ("input(128, 64, 128); conv(128, 3)", None),
        ("input(128, 64, 129); conv(128, 3)", "3,072 KiB of KPU memory"),
        ("input(512, 4, 4); repeat 2: conv(512, 3)", None),
        ("input(512, 4, 4); repeat 3: conv(512, 3)", "6,912 KiB of int8 weights"),
        ("input(8, 240, 320); softmax", None),
        ("input(9, 240, 320); softmax", "6,750 KiB of memory for weights and maps"),
    ],
)
def test_memory_limits_are_reported_as_not_fitting(simulate, text, lack):
    result = simulate(text)
    assert result.fits == (lack is None)
    if lack:
        assert lack in result.notes[0]
        with pytest.raises(dse.InfeasibleError, match=lack):
            dse.explore(result.graph, "k210", changes={"precision": "int8"})


def test_floats_are_refused(simulate):
    with pytest.raises(dse.InputError, match="The KPU has no floats"):
        simulate("input(4, 8, 8); conv(4, 3)", precision="fp32")


@given(st.integers(1, 300), st.integers(1, 300), st.integers(4, 200), st.sampled_from([1, 3]))
def test_no_layer_beats_the_rated_speed(simulate, inputs, outputs, side, kernel):
    text = f"input({inputs}, {side}, {side}); conv({outputs}, {kernel})"
    result = simulate(text)
    assert result.cycles >= inputs * outputs * side**2 * kernel**2 / 576
    assert result.cycles == pytest.approx(simulate(text, "formula").cycles, abs=1)


def test_the_passes_save_time_and_memory_on_a_small_yolo():
    savings = dse.pass_savings(dse.simulate(YOLO, "k210", "kpu"))
    for name in ("upscale", "concat", "quantize_pairs"):
        assert savings[name].time_ms > 1
        assert savings[name].peak_activation_bytes > 40_000
    # The joined map is read and written once more; the slow upscale keeps both maps as floats.
    assert savings["concat"].traffic_bytes == 2 * 384 * 14 * 14
    assert savings["upscale"].traffic_bytes == 4 * 128 * (7 * 7 + 14 * 14)


@pytest.mark.filterwarnings("error")
def test_each_chip_is_offered_only_its_own_engines(simulate):
    assert list(dse.explore(YOLO, "k210").outcomes) == ["kpu"]
    tiny = simulate("input(4, 8, 8); conv(4, 3)").graph
    assert "kpu" not in dse.explore(tiny, "zedboard").outcomes
    with pytest.raises(dse.InputError, match="a kpu design cannot run on zedboard"):
        dse.simulate(tiny, "zedboard", "kpu")
    with pytest.raises(dse.InfeasibleError, match="No tiled design runs"):
        dse.explore(tiny, "k210", engine="tiled")


def test_a_fixed_chip_gets_no_project(small_model, tmp_path):
    design = dse.explore(small_model, "k210").best.design
    with pytest.raises(dse.InputError, match="no FPGA fabric"):
        dse.emit(small_model, "k210", design, tmp_path)
