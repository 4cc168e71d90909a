"""The host's C++ against the NumPy reference, for every operator and function that it has."""

import time
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dse
from dse.backends.rtl import data
from dse.graph import Op, Precision, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.graph.executor import ACTIVATIONS, BINARY
from dse.graph.executor.functions import FORMATS, ROUNDINGS
from dse.graph.executor.reductions import NORMALIZATIONS, REDUCTIONS

COEFFICIENTS = {
    "clip": (0.2, 0.9),
    "power": (1.5,),
    "threshold": (1.0,),
    "rms": (1e-5,),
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
        build.add(
            name,
            Op.NORMALIZE,
            [x],
            function=name,
            view=(2, 35, 6),
            coefficients=COEFFICIENTS.get(name, ()),
        )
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
    for op in (Op.AVG_POOL, Op.MAX_POOL):
        build.add(f"global {op}", op, [x], window=Window(SHAPE[1:]))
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
    wide = build.add("wide", Op.INPUT, [], Shape(1, 6, 21))
    build.add("blocks", Op.MATMUL, [x, wide], Shape(14, 5, 21))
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


def every_layer():
    build = GraphBuilder()
    x, other, vector = (build.add("x", Op.INPUT, [], shape) for shape in (SHAPE, SHAPE, Shape(14)))
    add_functions(build, x, other, vector)
    add_quantisers(build, x)
    add_windows(build, x)
    add_the_rest(build, x, other)
    return build.finish("host")


@pytest.fixture
def no_core(monkeypatch):
    monkeypatch.setattr("dse.compiler.operations.job_for", lambda task, lanes: None)


def write_test_data(project):
    """As `make test-data` does, from the project's snapshot, but in this process with no core."""
    with chdir(project.folder.parent):
        data.main()


@pytest.mark.needs("g++")
def test_every_host_layer_matches_numpy(emit_board, tiny_core, no_core):
    project = emit_board(every_layer(), design=tiny_core.replace(units=None))
    project.make("library")
    write_test_data(project)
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


BOARD_WITHOUT_A_CORE = """#include <stdlib.h>
#include "board.h"
static uint32_t registers[1024];
static void *allocate(size_t bytes, uint64_t *address) { *address = 0; return malloc(bytes); }
static uint32_t get(uint32_t offset) { return registers[offset / 4]; }
static void set(uint32_t offset, uint32_t value) { registers[offset / 4] = value; }
static int maintain(size_t offset, size_t bytes) { return 0; }
static double seconds(void) { return 0; }
static const dse_board board = {"none", allocate, get, set, maintain, maintain, seconds};
const dse_board *dse_board_open(void) { return &board; }
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "qemu", "precision"),
    [("arm-linux-gnueabihf", "qemu-arm", "int8"), ("aarch64-linux-gnu", "qemu-aarch64", "int16")],
)
def test_the_optimised_neon_code_under_qemu(
    need, emit_board, tiny_core, no_core, monkeypatch, triple, qemu, precision
):
    need(f"{triple}-g++", qemu)
    design = tiny_core.replace(units=None, tn=8, tm=8, precision=Precision(precision))

    def demo(project, arguments):
        (project.folder / "linux.c").write_text(BOARD_WITHOUT_A_CORE)
        project.shell(f"make linux CC={triple}-gcc CXX={triple}-g++")
        return project.shell(f"{qemu} -L /usr/{triple} build/demo {arguments}")

    write_test_data(project := emit_board(every_layer(), design=design))
    assert "PASS" in demo(project, "--self-test")

    # With every map in the core's layout, a detector also takes the conversions and the decoder.
    monkeypatch.setattr(
        "dse.compiler.operations.shared_tensors",
        lambda graph, _: {x.layers[-1].name for x in graph.tasks[:-1]} | {graph.layers[0].name},
    )
    model = Path(__file__).parents[2] / "importers/darknet/pj_yolo.cfg"
    rgb = np.random.default_rng(0).integers(256, size=(*dse.load_model(model).input_shape[1:], 3))
    picture = Image.fromarray(rgb.astype("u1"))
    project = emit_board(model, design=design, samples=picture)
    picture.save(project.folder / "photo.ppm")
    printed = demo(project, "photo.ppm").replace(":", "").replace("at", "").splitlines()
    (wanted,) = dse.run(model, picture, platform="pynq-z2", design=design).predictions
    found = np.array([line.split()[1:] for line in printed], float)
    np.testing.assert_allclose(found[:5], [(*x[:2], *x.box) for x in wanted[:5]], atol=0.06)
