"""Time `dse run`, `make weights` and the compiler, on networks with random weights.

    python benchmarks/inference.py [run] [pictures] [compiler]

All times are CPU seconds on one core. With no names it prints all three tables.
"""

import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from measure import DSE, succeeded, use_one_core
from PIL import Image

import dse

NETWORKS = ("MobileNetV1", "ResNet-18", "VGG-16")
FRAMES, PICTURES, BOARD = 5, 100, "zcu102"
DESIGN = 'format = 1\nprecision = "{}"\nflow = "{}"\ntn = 16\ntm = 32\nclock_mhz = 200\n'


def save_network(name: str, path: Path) -> None:
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, draw = [], [], np.random.default_rng(0)

    def node(op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{op}{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weights(*shape: int) -> str:
        values = draw.standard_normal(shape, np.float32) * np.float32(np.prod(shape[1:]) ** -0.5)
        constants.append(numpy_helper.from_array(values, f"weights{len(constants)}"))
        return constants[-1].name

    def conv(x: str, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> str:
        kernels = weights(outputs, inputs, kernel, kernel)
        return node("Conv", x, kernels, strides=[stride] * 2, pads=[kernel // 2] * 4)

    if name == "ResNet-18":
        x, inputs = node("Relu", conv("x", 3, 64, 7, 2)), 64
        x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for width in (64, 64, 128, 128, 256, 256, 512, 512):
            y = conv(node("Relu", conv(x, inputs, width, 3, width // inputs)), width, width)
            x = x if width == inputs else conv(x, inputs, width, 1, 2)
            x, inputs = node("Relu", node("Add", y, x)), width
        x, sizes = node("Flatten", node("GlobalAveragePool", x)), (512, 1000)
    elif name == "MobileNetV1":
        x, inputs = node("Relu", conv("x", 3, 32, 3, 2)), 32
        for width in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
            strides = [2 if width > inputs > 32 else 1] * 2
            kernels = weights(inputs, 1, 3, 3)
            x = node("Relu", node("Conv", x, kernels, strides=strides, pads=[1] * 4, group=inputs))
            x, inputs = node("Relu", conv(x, inputs, width, 1)), width
        x, sizes = node("Flatten", node("GlobalAveragePool", x)), (1024, 1000)
    else:
        x, inputs = "x", 3
        for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            for _ in range(count):
                x, inputs = node("Relu", conv(x, inputs, width)), width
            x = node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        x, sizes = node("Flatten", x), (512 * 7 * 7, 4096, 4096, 1000)
    for inputs, outputs in pairwise(sizes):
        x = node("Gemm", x, weights(outputs, inputs), transB=1)
        x = node("Relu", x) if outputs != 1000 else x
    ends = [
        [helper.make_tensor_value_info(tensor, TensorProto.FLOAT, shape)]
        for tensor, shape in (("x", [1, 3, 224, 224]), (x, [1, 1000]))
    ]
    graph, opsets = helper.make_graph(nodes, name, *ends, constants), [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def unlike_layers(count: int) -> str:
    """Return a network in which no two convolutions have the same shape."""
    draw, shapes, inputs = random.Random(0), {}, 3
    while len(shapes) < count:
        width, kernel = draw.randrange(8, 120), draw.choice((1, 3))
        if (inputs, width, kernel) not in shapes:
            shapes[inputs, width, kernel], inputs = f"conv({width}, {kernel}) | relu", width
    return "\n".join(["input(3, 32, 32)", *shapes.values()])


def in_child(function: Callable[..., Any], *arguments: object) -> Any:
    """A child starts with its parent's peak memory, so the parent imports and computes little."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start_s = time.process_time()
    return function(), time.process_time() - start_s


def print_row(*cells: object, is_heading: bool = False) -> None:
    print("\n" * is_heading + "|", " | ".join(map(str, cells)), "|", flush=True)
    if is_heading:
        print("|---" * len(cells) + "|")


def network_file(name: str, folder: Path) -> Path:
    if not (path := folder / f"{name}.onnx").exists():
        in_child(save_network, name, path)
    return path


def design_file(precision: str, flow: str, folder: Path) -> Path:
    (path := folder / "design.toml").write_text(DESIGN.format(precision, flow))
    return path


def onnxruntime_frame_s(model: Path, frame: Path) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    run = partial(onnxruntime.InferenceSession(model, options).run, None, {"x": np.load(frame)})
    return min(timed(run)[1] for _ in range(3))


def further_frame_s(model: Path, precision: str, frames: Path) -> float:
    """Return the median time between two of `run`'s reports of progress, after calibration."""
    times_s: list[float] = []
    dse.run(
        model,
        frames,
        precision=precision,
        samples=np.load(frames)[:1],
        progress=lambda _: times_s.append(time.process_time()),
    )
    return float(np.median(np.diff(times_s)))


def time_run(folder: Path) -> None:
    frames = np.random.default_rng(0).random((FRAMES, 3, 224, 224), np.float32)
    np.save(one := folder / "one.npy", frames[:1])
    np.save(many := folder / "many.npy", frames)
    columns = "One frame", "MiB", "Each further one", "onnxruntime", "`make weights`", "MiB"
    print_row("Network", "Precision", *columns, is_heading=True)
    for name in NETWORKS:
        model = network_file(name, folder)
        for precision in ("float", "int16", "int8"):
            files = "--input", one, "--out", folder / "out.npz"
            first = succeeded(DSE, "run", model, "--precision", precision, *files)
            further_s = in_child(further_frame_s, model, precision, many)
            if precision == "float":
                rest = f"{in_child(onnxruntime_frame_s, model, one):.3f} s", "", ""
            else:
                target = "-p", BOARD, "-d", design_file(precision, "hls", folder)
                succeeded(DSE, "emit", model, *target, "--samples", one, "--out", folder / "hls")
                made = succeeded("make", "-C", folder / "hls", "weights")
                rest = "", f"{made.cpu_s:.1f} s", f"{made.peak_mib:,.0f}"
            cells = f"{first.cpu_s:.1f} s", f"{first.peak_mib:,.0f}", f"{further_s:.3f} s"
            print_row(name, precision, *cells, *rest)


def call_s(model: Path, pictures: Path, precision: str) -> float:
    return timed(partial(dse.run, model, pictures, precision=precision))[1]


def time_pictures(folder: Path) -> None:
    """Each picture is a sample too, so a quantised run computes it in floats as well."""
    (pictures := folder / "pictures").mkdir()
    for index in range(PICTURES):
        coarse = np.random.default_rng(index).integers(0, 256, (45, 80, 3), np.uint8)
        Image.fromarray(coarse).resize((1280, 720)).save(pictures / f"{index}.jpg")
    model = network_file("MobileNetV1", folder)
    print_row("JPEGs of 1280 x 720", "Precision", "Command", "MiB", "API call", is_heading=True)
    for count, source in ((1, pictures / "0.jpg"), (PICTURES, pictures)):
        for precision in ("float", "int8"):
            files = "--input", source, "--out", folder / "out.npz"
            used = succeeded(DSE, "run", model, "--precision", precision, *files)
            api_s = in_child(call_s, model, source, precision)
            cells = f"{used.cpu_s:.1f} s", f"{used.peak_mib:,.0f}", f"{api_s:.2f} s"
            print_row(count, precision, *cells)


def compiler_cells(model: object, shape: str | None, design: Path) -> list[str]:
    from dse.compiler.golden import GoldenModel
    from dse.compiler.program.image import compile_program

    result = dse.simulate(model, BOARD, design, input_shape=shape, method="formula")
    golden, quantize_s = timed(partial(GoldenModel, result.graph, result.design))
    target = result.design, result.platform, result.mappings
    program, compile_s = timed(partial(compile_program, golden, *target))
    _, frame_s = timed(partial(golden.run, golden.floats.samples[0]))
    steps = program.entry_stride // (result.design.step_words * result.design.word_bytes)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sizes = f"{result.graph.macs / 1e9:.1f}", f"{steps:,}", f"{len(program.constants) / 2**20:.0f}"
    return [*sizes, *(f"{s:.2f} s" for s in (quantize_s, compile_s, frame_s)), f"{peak_mib:,.0f}"]


def time_compiler(folder: Path) -> None:
    """Quantising includes reading or drawing the weights, and one frame in floats."""
    cases: list[tuple[str, object, str | None]] = []
    cases += [(name, network_file(name, folder), None) for name in NETWORKS]
    for count in (200, 2000):
        (path := folder / f"{count}.net").write_text(unlike_layers(count))
        cases.append((f"{count:,} unlike layers", path, None))
    cases += [(f"yolov4-tiny {x}", "yolov4-tiny", x) for x in ("3x416x416", "3x2176x3840")]
    design = design_file("int16", "rtl", folder)
    stages = "Quantise", "Program and image", "Golden frame", "MiB", "`make test-data`"
    print_row("Network", "GMAC", "Steps", "Image MiB", *stages, is_heading=True)
    for name, model, shape in cases:
        options = "-p", BOARD, "-d", design, *(("--input-shape", shape) if shape else ())
        succeeded(DSE, "emit", model, *options, "--out", folder / "rtl")
        made = succeeded("make", "-C", folder / "rtl", "test-data")
        print_row(name, *in_child(compiler_cells, model, shape, design), f"{made.cpu_s:.1f} s")


if __name__ == "__main__":
    use_one_core()
    tables = {"run": time_run, "pictures": time_pictures, "compiler": time_compiler}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or tables:
            tables[chosen](Path(scratch))
