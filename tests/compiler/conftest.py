import subprocess
from importlib.resources import files

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

SAMPLES = (
    "astronaut.png",
    "coffee.png",
    "motorcycle_left.png",
    "brick.png",
    "camera.png",
    "page.png",
)
OTHERS = ("chelsea.png", "rocket.jpg", "coins.png", "grass.png", "retina.jpg", "clock_motion.png")


class OnnxBuilder:
    """Call it with an operator and its inputs, each a tensor's name or an array."""

    def __init__(self, seed=0):
        self.nodes, self.constants, self.random = [], [], np.random.default_rng(seed)

    def __call__(self, op, *inputs, **attributes):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.constants.append(numpy_helper.from_array(each, f"c{len(self.constants)}"))
            names.append(each if isinstance(each, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(op, names, [f"{op}{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs, outputs, kernel=3, gains=1.0, group=1):
        shape = (outputs, inputs // group, kernel, kernel)
        weights = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape) * np.reshape(
            gains, (-1, 1, 1, 1)
        )
        bias = self.random.normal(0, 0.2, outputs) * gains
        return self(
            "Conv", x, np.float32(weights), np.float32(bias), pads=[kernel // 2] * 4, group=group
        )

    def save(self, path, shape, *outputs):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, *shape])
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "model", [x], ends, self.constants)
        domains = {node.domain: 1 for node in self.nodes} | {"": 17}
        opsets = [helper.make_opsetid(*each) for each in domains.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


@pytest.fixture
def build():
    return OnnxBuilder()


@pytest.fixture(scope="session")
def onnxruntime():
    """Return a function that gives each output of a model, joined over the frames."""
    import onnxruntime as ort

    def run(path, frames, is_optimised=True):
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        # Otherwise its int8 kernels saturate on a processor without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        if not is_optimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = ort.InferenceSession(path, options)
        name = session.get_inputs()[0].name
        results = [session.run(None, {name: frame[None]}) for frame in frames]
        return [np.concatenate(output) for output in zip(*results, strict=True)]

    return run


@pytest.fixture(scope="session")
def quantize_static():
    """Return onnxruntime's per-channel static quantisation of a model whose input is x."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def __init__(self, frames):
            self.frames = ({"x": frame[None]} for frame in frames)

        def get_next(self):
            return next(self.frames, None)

    def quantize(path, frames, **options):
        quantized = path.with_suffix(".int8.onnx")
        quantization.quantize_static(path, quantized, Reader(frames), per_channel=True, **options)
        return quantized

    return quantize


@pytest.fixture(scope="session")
def photographs():
    """Return seeded crops of scikit-image's photographs, N x 3 x side x side from 0 to 1."""

    def crop(side, crops=1, are_samples=False):
        random, frames = np.random.default_rng(0), []
        for name in SAMPLES if are_samples else OTHERS:
            picture = Image.open(files("skimage") / "data" / name).convert("RGB")
            for _ in range(crops):
                size = min(picture.size) * random.uniform(0.6, 1)
                left, top = (random.uniform(0, whole - size) for whole in picture.size)
                box = (left, top, left + size, top + size)
                frames.append(picture.resize((side, side), box=box))
        return np.stack(frames).transpose(0, 3, 1, 2) / np.float32(255)

    return crop


@pytest.fixture(scope="session")
def csim(need):
    """Return a function that runs a project's C simulation, which must pass, and gives its text."""

    def run(folder, flags=""):
        need("make", "g++")
        command = ["make", "-C", folder, "csim", "HLS_INCLUDE=none", f"CXXFLAGS=-O0 {flags}"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
