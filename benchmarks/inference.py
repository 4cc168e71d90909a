"""Time `dse run` and `make weights`, with their peak memory, on networks with random weights."""

import multiprocessing
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from measure import DSE, measure, use_one_core
from onnx import TensorProto, helper, numpy_helper

FRAMES = 9
DESIGN = 'format = 1\nprecision = "{}"\ntn = 16\ntm = 32\nclock_mhz = 200\n'


def save_network(name: str, path: Path) -> None:
    nodes, constants, random = [], [], np.random.default_rng(0)

    def node(op: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{op}{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weights(*shape: int) -> str:
        values = random.standard_normal(shape, np.float32) * np.float32(np.prod(shape[1:]) ** -0.5)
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
    onnx.save(helper.make_model(helper.make_graph(nodes, name, *ends, constants)), path)


def main(folder: Path) -> None:
    frames = np.random.default_rng(0).random((FRAMES, 3, 224, 224), np.float32)
    one, many, model = folder / "one.npy", folder / "many.npy", folder / "model.onnx"
    np.save(one, frames[:1])
    np.save(many, frames)
    print("| Network | Precision | One frame | Each further one | MiB | `make weights` | MiB |")
    print("|---|---|---|---|---|---|---|")
    for name in ("ResNet-18", "VGG-16"):
        # A child starts with its parent's peak memory, so the parent stays small.
        writer = multiprocessing.Process(target=save_network, args=(name, model))
        writer.start()
        writer.join()
        for precision in ("float", "int16", "int8"):
            run = (DSE, "run", model, "--precision", precision, "--samples", one, "--input")
            first, rest = (measure(*run, x, "--out", folder / "out.npz") for x in (one, many))
            used, cells = [first, rest], "| |"
            if precision != "float":
                (folder / "design.toml").write_text(DESIGN.format(precision))
                target = ("-p", "zcu102", "-d", folder / "design.toml", "--out", folder / "hls")
                used.append(measure(DSE, "emit", model, *target, "--samples", one))
                used.append(measure("make", "-C", folder / "hls", "weights"))
                cells = f"{used[-1].cpu_s:.1f} s | {used[-1].peak_mib:,.0f} |"
            if any(usage.status for usage in used):
                sys.exit("A command failed.")
            further_s = (rest.cpu_s - first.cpu_s) / (FRAMES - 1)
            times = f"{first.cpu_s:.1f} s | {further_s:.2f} s"
            print(f"| {name} | {precision} | {times} | {rest.peak_mib:,.0f} | {cells}")


if __name__ == "__main__":
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
