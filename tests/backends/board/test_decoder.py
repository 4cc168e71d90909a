"""The driver's screening of raw maps against the full decoding, which onnxruntime does for ONNX."""

import ctypes as c
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import dse
from dse.backends.board.host import host_layer_files
from dse.compiler.predictions import model_kind, predict
from dse.graph.detectors.heads import Detector, find_detector
from dse.graph.executor import run_graph, run_layer
from dse.graph.layer import Head

DARKNET = Path(__file__).parents[2] / "importers/darknet"
CODINGS = ["linear", "linear_exp", "linear_square", "sigmoid_exp", "sigmoid_square", "distribution"]
SCORINGS = ["sigmoid", "background", "objectness", "squashed", "region", "gaussian"]
LAYOUTS = {"bytes": ("i1", 8), "wide": ("i2", 16), "floats": ("f4", 2)}
ZERO = 5
PICTURE = np.random.default_rng(0).integers(-5, 6, (1, 3, 64, 96)).astype("f4")

HARNESS = """#include "host/decoder.h"
#include "host/suppression.h"
template <typename Map>
int decode(Map *maps, Head *heads, int count, float least, int most, float *rows) {
    Decoder<Map> decoder(maps, least, most);
    for (int at = 0; at < count; at++) decoder.screen(heads[at]);
    Survivors survivors(0.45);
    int kept = 0;
    for (const Candidate &x : decoder.candidates())
        if (kept < 300 && survivors.admit(x.box, x.class_index))
            rows[0] = x.class_index, rows[1] = x.score, store(rows + 2, x.box), rows += 6, kept++;
    return kept;
}
#define AS(name, Value, lanes) extern "C" int name(Planes<Value, lanes> *maps, Head *heads, \\
    int count, float least, int most, float *rows) \\
    { return decode(maps, heads, count, least, most, rows); }
AS(bytes, int8_t, 8) AS(wide, int16_t, 16) AS(floats, float, 2)
"""
MAP = np.dtype([("values", "u8"), ("shape", "3i4"), ("scales", "u8"), ("levels", "3i4")], True)
HEAD = np.dtype("i4,i4,i4,i4,i4,f4,i4,i4,i4,i4,i4,i4,u8", align=True)


@pytest.fixture(scope="module")
def library(need, tmp_path_factory):
    need("g++")
    ((folder := tmp_path_factory.mktemp("decoder")) / "host").mkdir()
    for name, text in (host_layer_files() | {"harness.cpp": HARNESS}).items():
        (folder / name).write_text(text)
    checks = "-fsanitize=signed-integer-overflow,shift,bounds"
    command = f"g++ -std=c++17 {checks} -shared -fPIC harness.cpp -o harness.so"
    subprocess.run(command.split(), cwd=folder, check=True)
    return c.CDLL(str(folder / "harness.so"))


@pytest.fixture(autouse=True)
def _nothing_is_undefined(capfd):
    yield
    assert "runtime error" not in capfd.readouterr().err


def screened(library, layout, detector, raw, steps, min_score, most):
    """Return the rows that the driver finds in real maps, each a whole number of its steps."""
    (kind, lanes), names, kept = LAYOUTS[layout], list(raw), []

    def address(array, kind):
        kept.append(np.ascontiguousarray(array, kind))
        return kept[-1].ctypes.data

    maps = np.zeros(len(raw), MAP)
    for at, real in enumerate(raw.values()):
        step = steps(len(real))
        stored = real if kind == "f4" else np.rint(real / step[:, None, None]) + ZERO
        # Idle lanes hold what would pass any threshold.
        stored = np.pad(stored, ((0, -len(real) % lanes), (0, 0), (0, 0)), constant_values=127)
        planes = stored.reshape(-1, lanes, real[0].size).swapaxes(1, 2)
        maps[at] = address(planes, kind), real.shape, address(np.pad(step, (0, 16)), "f4"), ZERO
    heads = np.zeros(len(detector.heads), HEAD)
    for at, (head, anchors) in enumerate(zip(detector.heads, detector.anchors, strict=True)):
        numbered = head._replace(
            boxes=names.index(head.boxes),
            scores=names.index(head.scores),
            coding=CODINGS.index(head.coding),
            scoring=SCORINGS.index(head.scoring),
        )
        heads[at] = *numbered, address(anchors, "f4")
    rows, limits = np.zeros((300, 6), "f4"), (len(heads), c.c_float(min_score), most)
    return rows[: getattr(library, layout)(maps.ctypes, heads.ctypes, *limits, rows.ctypes)]


def check(library, graph, raw, steps, outputs):
    detector = find_detector(graph)
    for min_score, most in ((0.25, 0), (0.6, 0), (0.25, 12), (0, 40)):
        wanted = [(*x[:2], *x.box) for x in predict(graph, outputs, min_score, 0.45, most)]
        assert wanted
        for layout in LAYOUTS:
            found = screened(library, layout, detector, raw, steps, min_score, most)
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-3)


def loaded(model, folder):
    onnx.save(model, folder / "detector.onnx")
    return dse.load_model(folder / "detector.onnx")


def raw_maps(graph):
    names = {x for head in find_detector(graph).heads for x in (head.boxes, head.scores)}
    return run_graph(graph, PICTURE[0], keep=names)


@pytest.mark.parametrize("name", ["yolov5", "yolov8", "yolo11", "summed bins", "yolox", "ssd"])
def test_onnx_heads(library, detectors, tmp_path, name):
    graph = loaded(model := detectors.EXPORTS[name](), tmp_path)
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": PICTURE})
    outputs = {x.layer: x.to_layer(y) for x, y in zip(graph.output_terminals, found, strict=True)}
    check(library, graph, raw_maps(graph), detectors.scales, outputs)


def test_yolov10_gives_the_best_box_that_its_file_picks(library, detectors, tmp_path):
    graph = loaded(model := detectors.yolov10(), tmp_path)
    (picked,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"image": PICTURE}
    )
    best = picked[0, 0]
    (found,) = screened(
        library, "bytes", find_detector(graph), raw_maps(graph), detectors.scales, 0.25, 1
    )
    wanted = [best[4:].argmax(), best[4:].max(), *best[:4]]
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["pj_yolo", "pj_region", "dk_yolo_new_coords", "gaussian"])
def test_darknet_heads(library, darknet, name):
    path = DARKNET / f"{name}.cfg"
    if name == "gaussian":
        head = "[Gaussian_yolo] mask=0,1 anchors=3,4,8,5 classes=2 num=2 scale_x_y=1.2"
        path = darknet((3, 8, 6), "[convolutional] filters=22 size=1 activation=linear", head)
        path.with_suffix(".weights").write_bytes(np.array([0, 2] + [0] * 91, "<i4").tobytes())
    graph, random, raw, outputs = dse.load_model(path), np.random.default_rng(1), {}, {}
    # With new_coords the raw values are shares already.
    step, lowest = (1 / 128, 0) if "new" in name else (1 / 29, -120)
    for head in map(graph.__getitem__, graph.outputs):
        values = raw[head.inputs[0]] = step * random.integers(lowest, 120, head.input_shape)
        outputs[head.name] = run_layer(head, [values], {})
    check(library, graph, raw, lambda channels: np.full(channels, step), outputs)


@pytest.mark.parametrize("cells", [1, 127, 128, 129, 333])
def test_the_scan_misses_no_place_of_a_plane(library, cells):
    """Each cell has one class that passes, and a box of its own."""
    classes, random = 19, np.random.default_rng(cells)
    head = Head(cells, "map", 0, 1, "linear", 1, "map", 5, classes, "sigmoid", 0)
    anchors = np.zeros((cells, 5, 4))
    anchors[:, 4] = np.arange(cells)[:, None] + [0, 0, 1, 1]
    raw, best = np.full((5 + classes, 1, cells), -8.0), random.integers(classes, size=cells)
    raw[:5], raw[5 + best, 0, np.arange(cells)] = 8, 2
    raw[5:, :, 20:53] = -8
    wanted = [(best[at], at) for at in range(cells) if not 20 <= at < 53]
    detector = Detector((head,), (anchors,), ())
    for layout in LAYOUTS:
        found = screened(library, layout, detector, {"map": raw}, np.ones, 0.5, 0)
        assert list(zip(found[:, 0], found[:, 2], strict=True)) == wanted


def test_key_points_and_angles_are_not_scores(library, detectors, tmp_path):
    graph = loaded(detectors.yolov8(extras=6), tmp_path)
    outputs = run_graph(graph, PICTURE[0])
    found = predict(graph, outputs)
    assert found
    assert all(x.class_index < detectors.CLASSES and x.score <= 1 for x in found)
    check(library, graph, raw_maps(graph), detectors.scales, outputs)
    assert model_kind(loaded(detectors.yolov8(extras=1), tmp_path)) is None


@pytest.mark.parametrize(
    ("kind", "extras", "in_place"), [("masks", 32, False), ("masks", 8, True), ("points", 6, False)]
)
def test_a_yolov5_row_may_end_in_masks_or_key_points(
    library, detectors, tmp_path, kind, extras, in_place
):
    graph = loaded(model := detectors.yolov5_with(kind, extras, in_place), tmp_path)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (rows,) = session.run(None, {"image": PICTURE})[0]
    scores = rows[:, 4:5] * rows[:, 5:-extras]
    inference = dse.run(graph, PICTURE, precision="float")
    (found,) = inference.predictions
    assert found[0].score == pytest.approx(scores.max())
    assert all(np.isclose(scores[:, x.class_index], x.score).any() for x in found)
    assert f"The last {extras} values of each box" in inference.notes[0]
    check(library, graph, raw_maps(graph), detectors.scales, run_graph(graph, PICTURE[0]))


def test_landmarks_before_the_classes_leave_a_table_undecoded(detectors, tmp_path):
    graph = loaded(detectors.yolov5_with("landmarks", 10), tmp_path)
    inference = dse.run(graph, PICTURE, precision="float")
    assert inference.kind is None
    assert "its boxes are not decoded" in inference.to_dict()["notes"][0]


def test_the_graphs_of_a_search_share_one_tracing(detectors, tmp_path, tiny_core):
    graph = loaded(detectors.yolov8(), tmp_path)
    prepared = tiny_core.replace(units=None).prepare(graph)
    assert prepared.layers != graph.layers
    assert find_detector(prepared).anchors is find_detector(graph).anchors


def test_a_decoder_that_computes_something_else_runs_whole(detectors, tmp_path, tiny_core):
    graph = loaded(model := detectors.yolov8(squash="Sqrt"), tmp_path)
    assert find_detector(graph) is None
    design = tiny_core.replace(units=None)
    assert not any("candidates" in note for note in dse.simulate(graph, "kv260", design).notes)
    (found,) = dse.run(graph, PICTURE, platform="kv260", design=design).outputs.values()
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"image": PICTURE}
    )
    np.testing.assert_allclose(found[0, 4:], wanted[0, 4:], atol=0.02)


def test_run_gives_a_screened_detectors_whole_outputs(detectors, tmp_path, tiny_core):
    graph = loaded(model := detectors.yolov8(), tmp_path)
    target = {"platform": "kv260", "design": tiny_core, "changes": {"max_candidates": 3}}
    inference = dse.run(graph, PICTURE, **target)
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"image": PICTURE}
    )
    np.testing.assert_allclose(*inference.outputs.values(), wanted, atol=0.2, rtol=0.01)
    (all_found,) = dse.run(graph, PICTURE, max_candidates=0, **target).predictions
    assert 0 < len(inference.predictions[0]) <= 3 < len(all_found)
