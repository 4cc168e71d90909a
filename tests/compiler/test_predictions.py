from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx
import pytest

import dse
from dse.compiler.predictions import Prediction, match_detections, model_kind, predict

DARKNET = Path(__file__).parents[1] / "importers/darknet"


@pytest.mark.parametrize("name", ["pj_region", "pj_yolo"])
def test_the_boxes_are_darknets(name):
    known, graph = np.load(DARKNET / f"{name}.npz"), dse.load_model(DARKNET / f"{name}.cfg")
    found = predict(graph, {graph.outputs[0]: known["output"]}, min_score=0.2)
    boxes = known["boxes"][np.argsort(-known["boxes"][:, 5])]
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])
    np.testing.assert_allclose([each.box for each in found], corners, atol=1e-4)
    np.testing.assert_allclose([each[:2] for each in found], boxes[:, 4:], atol=1e-5)


def test_new_coords_square_the_size():
    graph, output = dse.load_model(DARKNET / "dk_yolo_new_coords.cfg"), np.zeros((14, 8, 8))
    output[7:, 2, 5] = [0.5, 0, 0.25, 0.5, 0.8, 0, 0.5]  # the second anchor, of 8 x 8
    assert predict(graph, {graph.outputs[0]: output}) == [(1, 0.4, (4.5, -2, 6.5, 6))]


@pytest.mark.parametrize(
    ("shape", "axis", "values", "unit"),
    [((6, 21), 1, [0.1, 0.6], 1), ((63, 7), 2, [0.8, 0, 0.75], 1), ((6, 21), 1, [0.1, 0.6], 32)],
    ids=["v8", "v5", "fractions"],
)
def test_yolo_exports(tmp_path, shape, axis, values, unit):
    part = [1, *shape]
    part[axis] = -1
    rows = 4 * max(shape)
    text = f"""<ir_version: 8, opset_import: ["": 13]>
        yolo (float[1, 3, 32, 32] x) => (float[1, A, B] y)
        <int64[2] flat = {{1, -1}}, int64[3] part = {{{str(part)[1:-1]}}}, int64[1] zero = {{0}},
         int64[1] one = {{1}}, int64[1] some = {{{rows}}}, int64[1] all = {{{np.prod(shape)}}}> {{
            line = Reshape(x, flat)
            a = Slice(line, zero, some, one)
            b = Slice(line, some, all, one)
            boxes = Reshape(a, part)
            logits = Reshape(b, part)
            scores = Sigmoid(logits)
            y = Concat<axis = {axis}>(boxes, scores)
        }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "yolo.onnx")
    graph, table = dse.load_model(tmp_path / "yolo.onnx"), np.zeros((max(shape), min(shape)))
    table[3] = [*np.divide([10, 20, 4, 6], unit), *values]
    table[4] = [*np.divide([10, 21, 4, 6], unit), *np.multiply(values, 0.9)]
    (terminal,) = graph.output_terminals
    outputs = {terminal.layer: terminal.to_layer(table if axis == 2 else table.T)}
    assert predict(graph, outputs) == [(1, pytest.approx(0.6), (8, 17, 12, 23))]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("corpus/onnx/ultraface_rfb_320.onnx", "detector"),
        ("modern/yolov8n.onnx", "detector"),
        ("corpus/tflite/kws_ref_model.tflite", "classifier"),
        ("corpus/onnx/zigzag_resnet18.onnx", "classifier"),
        ("corpus/tflite/ad01_int8.tflite", None),
        ("modern/segmenter_bilinear.onnx", None),
    ],
)
def test_kinds(shared, name, kind):
    assert model_kind(dse.load_model(shared / name)) == kind


def test_logits_become_shares(small_model):
    graph, logits = dse.load_model(small_model), np.log([1, 1, 1, 9, 1, 1, 1, 3, 1, 1])
    found = predict(graph, {graph.outputs[0]: logits})
    assert len(found) == 5
    assert found[:2] == [(3, pytest.approx(0.45), None), (7, pytest.approx(0.15), None)]


def test_a_box_matches_once_and_only_within_its_class():
    box, near, far = (0, 0, 10, 10), (1, 0, 11, 10), (6, 0, 16, 10)
    expected = [Prediction(0, 0.5, box), Prediction(0, 0.9, box), Prediction(1, 0.9, box)]
    found = [Prediction(0, 1, far), Prediction(0, 1, near), Prediction(2, 1, box)]
    assert match_detections(expected, found) == [(1, 1)]
    assert match_detections(expected, []) == []


def test_fastestdet_finds_the_cat(shared):
    photograph = Path(str(files("skimage") / "data" / "chelsea.png"))
    inference = dse.run(shared / "corpus/onnx/fastestdet.onnx", photograph, precision="float")
    cat = Prediction(15, 1, (0, 0, 420, 300))  # COCO's class; it fills all but the right edge.
    assert match_detections([cat], inference.predictions[0], min_overlap=0.85) == [(0, 0)]
