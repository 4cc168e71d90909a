"""The host's C++ against the NumPy reference, for every operator and function that it has."""

import time
from collections import defaultdict

import numpy as np
import pytest

from dse.graph import Op, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.graph.executor import ACTIVATIONS, BINARY
from dse.graph.executor.functions import FORMATS, ROUNDINGS
from dse.graph.executor.reductions import NORMALIZATIONS, REDUCTIONS

COEFFICIENTS = {
    "clip": (0.2, 0.9),
    "power": (1.5,),
    "threshold": (1.0,),
    "top": (2,),
    "argtop": (2,),
}
SHAPE = Shape(14, 5, 6)


def add_functions(build, x, other, vector):
    for name in ACTIVATIONS:
        # A sum that broadcasts runs on the host, and takes its activation with it.
        total = build.combine("sum", Op.ADD, x, vector)
        build.add(
            name, Op.ACTIVATION, [total], function=name, coefficients=COEFFICIENTS.get(name, ())
        )
    for name in BINARY:
        build.combine(name, Op.ELEMENTWISE, x, other, function=name)
    for name in NORMALIZATIONS:
        build.add(name, Op.NORMALIZE, [x], function=name, view=(2, 35, 6))
    build.add("darknet", Op.NORMALIZE, [x], function="lrn", coefficients=(3, 0.1, 0.75, 2, 1))
    for name in REDUCTIONS:
        coefficients = COEFFICIENTS.get(name, ())
        shape = SHAPE._replace(channels=2 if coefficients else 1)
        build.add(name, Op.REDUCE, [x], shape, function=name, coefficients=coefficients)


def add_quantisers(build, x):
    # Quarters are ties and whole numbers among halves, on both sides of zero.
    centred = build.combine(
        "centred", Op.ELEMENTWISE, x, build.add("y", Op.INPUT, [], SHAPE), function="subtract"
    )
    quarters = build.add("quarters", Op.QUANTIZE, [centred], coefficients=(0.25, -9, 9))
    steps = np.resize([0.5, 0.25, 1], (14, 1, 1))
    by_channel = {"step": steps, "low": -2 * steps, "high": np.ones((1, 1, 1))}.copy
    for name in ROUNDINGS:
        build.add(name, Op.QUANTIZE, [quarters], function=name, coefficients=(0.5, -1, 1))
        build.add(name, Op.QUANTIZE, [quarters], function=name, parameters=by_channel)
    for name in filter(None, FORMATS):
        build.add(name, Op.QUANTIZE, [centred], function=name)


def add_windows(build, x):
    for name in ("nearest", "linear", "cubic"):
        build.add(name, Op.RESIZE, [x], Shape(14, 7, 11), function=name)
    sharp = (5 / 7, -0.1, 6 / 11, -0.2, -0.5, 1)
    build.add("sharp", Op.RESIZE, [x], Shape(14, 7, 11), function="cubic", coefficients=sharp)
    build.add("edges", Op.AVG_POOL, [x], window=Window((3, 3), padding=(1, 1)))
    vast = Window((35, 35), padding=(17, 17))
    build.add("vast pool", Op.MAX_POOL, [x], window=vast)
    build.add("norm", Op.BATCH_NORM, [build.convolve("vast", Op.CONV, x, SHAPE, 2, window=vast)])
    dilated = Window((2, 2), (2, 2), (2, 2), (1, 0))
    build.convolve("dilated", Op.CONV_TRANSPOSE, x, Shape(4, 9, 13), 2, window=dilated)


def add_the_rest(build, x, other):
    build.combine("product", Op.MULTIPLY, x, other)
    build.add("constant", Op.ELEMENTWISE, [x], function="subtract")
    build.add("shortcut", Op.ADD, [build.add("small", Op.INPUT, [], Shape(20, 3, 3)), x])
    turned = build.add("turned", Op.REARRANGE, [other], Shape(14, 6, 5), function="reshape")
    build.add("matmul", Op.MATMUL, [x, turned], Shape(14, 5, 5))
    padding = {"function": "pad", "window": Window(padding=(1, 2)), "coefficients": (-1.0,)}
    build.add("pad", Op.REARRANGE, [x], Shape(14, 8, 8), **padding)
    build.concat("join", [build.split("half", x, 2, 1), x])
    build.add("levels", Op.QUANTIZE, [x], coefficients=(0.25, 0.0, 0.75))
    for kind, anchors in {"yolo": 2, "scaled_yolo": 2, "region": 2, "gaussian_yolo": 1}.items():
        build.detect(kind, x, kind, 14 // anchors, (anchors, 2, 1.05))
    build.add("detection", Op.DETECT, [x], function="detection")
    build.add(
        "head", Op.DETECT, [x, other], Shape(28, 5, 6), function="ssd", coefficients=(1, 2, 1)
    )
    dense = build.add("dense", Op.DENSE, [x], Shape(3), on_host=True)
    build.add("pole", Op.ACTIVATION, [dense], function="power", coefficients=(-1,))
    boxes, scores = (build.add("ssd in", Op.INPUT, [], Shape(12, 1, n)) for n in (4, 3))
    anchors = np.random.default_rng(0).uniform(0.3, 0.6, (12, 4))
    for per_class in (0, 2):
        head = {"function": "nms", "coefficients": (0.3, 0.5, 2, 10, 10, 5, 5, per_class)}
        head["parameters"] = {"anchors": anchors}.copy
        build.add("ssd", Op.DETECT, [boxes, scores], Shape(5, 1, 6), **head)


@pytest.mark.needs("g++")
def test_every_host_layer_matches_numpy(emit_board, tiny_core, monkeypatch):
    build = GraphBuilder()
    x, other, vector = (build.add("x", Op.INPUT, [], shape) for shape in (SHAPE, SHAPE, Shape(14)))
    add_functions(build, x, other, vector)
    add_quantisers(build, x)
    add_windows(build, x)
    add_the_rest(build, x, other)
    monkeypatch.setattr("dse.compiler.operations.job_for", lambda task, lanes: None)
    project = emit_board(build.finish("host"), design=tiny_core.replace(units=None))
    project.make("library")
    assert (project.folder / "tables.h").read_text().count("[](const Arrays &in") > 150

    # A board with no core, whose registers keep what is written.
    driver, registers, memory = project.driver, defaultdict(int), np.zeros(2**22, np.uint8)
    functions = (
        *(lambda size, address: memory.ctypes.data, registers.__getitem__, registers.__setitem__),
        *(lambda *place: 0, lambda *place: 0, time.perf_counter),
    )
    kinds = (kind for _, kind in driver.Board._fields_[1:])
    board = driver.Board(b"", *(kind(x) for kind, x in zip(kinds, functions, strict=True)))
    network = driver.Network(board)
    assert len(network.output_shapes) > 100
    network.self_test(frames=1)  # Its known answers are NumPy's.
    with pytest.raises(driver.DriverError, match="no trained weights"):
        network.run(np.zeros(SHAPE))
