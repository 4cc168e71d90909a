"""The drivers' picture preparation against Pillow's, and their decoding against `dse run`'s."""

import ctypes as c
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dse
from dse.backends.board.host import host_layer_files
from dse.backends.board.project import prediction_statements
from dse.backends.text import render
from dse.compiler import predictions
from dse.compiler.pictures import picture_frame
from dse.compiler.preparation import Preparer
from dse.graph import Op, Shape
from dse.graph.builder import GraphBuilder
from dse.graph.detectors import outputs

pytestmark = pytest.mark.needs("g++")
DARKNET = Path(__file__).parents[2] / "importers/darknet"
RESIZES, COLORS = ("stretch", "letterbox", "crop"), ("rgb", "bgr", "grey")

DESIGN = SimpleNamespace(min_score=0.25)
HARNESS = """#include "vision.h"
extern "C" void prepare(const int *n, const uint8_t *rgb, float *frame, double *box) {
    const Preparer made = {{n[0], n[1], n[2]}, Preparer::Resize(n[3]), Preparer::Colors(n[4]), 0.5,
                           {1, 2, 3, 4}, {2}, 114, false};
    for (float value : made.frame(rgb, {n[5], n[6]})) *frame++ = value;
    for (double value : made.to_picture({1, 0.5, 3, 90}, {n[5], n[6]})) *box++ = value;
}
struct Given {
    const Shape *shapes;
    const float **layers, **files;
    Array read(int at, int) { return {shapes[at], const_cast<float *>(layers[at])}; }
    std::vector<float> output(int at) { return {files[at], files[at] + shapes[at].size()}; }
};
extern "C" int decode(int model, const Shape *shapes, const float **layers, const float **files,
                      double *rows) {
    Given network = {shapes, layers, files};
    Candidates found(0.25, 0.45);
    switch (model) { CASES }
    const auto best = found.best();
    for (const auto &x : best)
        for (double value : {1.f * x.class_index, x.score, x.box[0], x.box[1], x.box[2], x.box[3]})
            *rows++ = value;
    return best.size();
}
"""


def compiled(folder, graphs):
    headers = {
        name: render(f"board/{name}", "dse.backends.board", outputs=outputs, design=DESIGN)
        for name in ("vision.h", "driver.h", "board.h")
    }
    cases = ""
    for number, graph in enumerate(graphs):
        tensors = {x.layer: at for at, x in enumerate(graph.output_terminals)}
        cases += f"case {number}: {'; '.join(prediction_statements(graph, tensors))}; break;\n"
    (folder / "host").mkdir()
    files = headers | host_layer_files() | {"harness.cpp": HARNESS.replace("CASES", cases)}
    for name, text in files.items():
        (folder / name).write_text(text)
    command = "g++ -std=c++17 -ffp-contract=off -shared -fPIC harness.cpp -o harness.so"
    subprocess.run(command.split(), cwd=folder, check=True)
    return c.CDLL(str(folder / "harness.so"))


def check_decoding(library, number, graph, scale=1):
    random, terminals = np.random.default_rng(number), graph.output_terminals
    layers = [(scale * random.random(x.layer_shape)).astype("f4") for x in terminals]
    files = [np.ascontiguousarray(x.from_layer(y)) for x, y in zip(terminals, layers, strict=True)]
    pointers = ((c.c_void_p * len(x))(*(y.ctypes.data for y in x)) for x in (layers, files))
    shapes, rows = np.array([x.layer_shape for x in terminals], "i4"), np.zeros((300, 6))
    count = library.decode(number, shapes.ctypes, *pointers, rows.ctypes)
    wanted = predictions.predict(
        graph, {x.layer: y for x, y in zip(terminals, layers, strict=True)}
    )
    assert len(wanted) >= 3
    table = [(*x[:2], *(x.box or [0] * 4)) for x in wanted]
    np.testing.assert_allclose(rows[:count], table, rtol=1e-4, atol=1e-3)


def yolov5(folder):
    text = """<ir_version: 8, opset_import: ["": 13]>
        v5 (float[1, 3, 32, 32] x) => (float[1, 192, 16] y) <int64[3] rows = {1, 192, 16},
            int64[2] parts = {4, 12}> {
            table = Reshape(x, rows)
            boxes, logits = Split<axis = 2>(table, parts)
            scores = Sigmoid(logits)
            y = Concat<axis = 2>(boxes, scores)
        }"""
    onnx.save(onnx.parser.parse_model(text), folder / "v5.onnx")
    return dse.load_model(folder / "v5.onnx")


def suppressing_ssd():
    """As TFLite's post-processing ends: boxes, classes and scores, picked from six columns."""
    build = GraphBuilder()
    boxes, scores = (build.add("in", Op.INPUT, [], Shape(12, 1, n)) for n in (4, 3))
    rows = build.add("best", Op.DETECT, [boxes, scores], Shape(9, 1, 6), function="nms")
    for first, count in ((0, 4), (4, 1), (5, 1)):
        index = {"index": np.arange(54).reshape(9, 1, 6)[..., first : first + count]}
        build.add("columns", Op.REARRANGE, [rows], Shape(9, 1, count), parameters=index.copy)
    return build.finish("ssd")


@pytest.fixture(scope="module")
def harness(tmp_path_factory, small_model, darknet, spots, detectors):
    folder = tmp_path_factory.mktemp("vision")
    onnx.save(spots.detector(), folder / "spots.onnx")
    onnx.save(detectors.yolov10(), folder / "v10.onnx")
    head = "[Gaussian_yolo] mask=0,1 anchors=3,4,8,5 classes=2 num=2"
    gaussian = darknet((3, 8, 6), "[convolutional] filters=22 size=1 activation=linear", head)
    gaussian.with_suffix(".weights").write_bytes(np.array([0, 2] + [0] * 91, "<i4").tobytes())
    graphs = {
        **{x: dse.load_model(DARKNET / f"{x}.cfg") for x in ("pj_yolo", "pj_region")},
        "new_coords": dse.load_model(DARKNET / "dk_yolo_new_coords.cfg"),
        "gaussian": dse.load_model(gaussian),
        "classifier": dse.load_model(small_model),
        "v8": dse.load_model(folder / "spots.onnx"),
        "v5": yolov5(folder),
        "v10": dse.load_model(folder / "v10.onnx"),
        "suppressed": suppressing_ssd(),
    }
    return SimpleNamespace(library=compiled(folder, graphs.values()), graphs=graphs)


@pytest.mark.parametrize(
    "name",
    [
        "pj_yolo",
        "pj_region",
        "new_coords",
        "gaussian",
        "classifier",
        "v8",
        "v5",
        "v10",
        "suppressed",
    ],
)
def test_decoding(harness, name):
    for scale in (1.4, 2.2):  # Above 2, a YOLO's boxes are in pixels.
        check_decoding(
            harness.library, list(harness.graphs).index(name), harness.graphs[name], scale
        )


def test_decoding_of_real_detectors(shared, tmp_path):
    graphs = [
        dse.load_model(shared / f"corpus/onnx/{x}.onnx")
        for x in ("ultraface_rfb_320", "fastestdet")
    ]
    library = compiled(tmp_path, graphs)
    for number, graph in enumerate(graphs):
        check_decoding(library, number, graph)


@given(
    st.tuples(st.integers(1, 4), st.integers(2, 40), st.integers(2, 40)),
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
    st.sampled_from(RESIZES),
    st.sampled_from(COLORS),
)
def test_a_picture_is_prepared_to_one_level(harness, shape, size, resize, colors):
    colors = colors if shape[0] >= 3 else "grey"
    rgb = np.random.default_rng(size).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    made = Preparer(Shape(*shape), resize, colors, 0.5, (1, 2, 3, 4)[: shape[0]], (2,), 114, False)
    numbers = np.array([*shape, RESIZES.index(resize), COLORS.index(colors), *size], "i4")
    frame, box = np.zeros(shape, "f4"), np.zeros(4)
    harness.library.prepare(numbers.ctypes, rgb.ctypes, frame.ctypes, box.ctypes)
    # Pillow rounds between its two passes, and its releases differ in which comes first.
    np.testing.assert_allclose(frame, picture_frame(Image.fromarray(rgb), made), atol=0.25, rtol=0)
    np.testing.assert_allclose(box, made.to_picture((1, 0.5, 3, 90), size), atol=1e-9)
