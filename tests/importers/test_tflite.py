"""TFLite files built here, with values worked out in NumPy on NHWC arrays."""

from contextlib import suppress
from importlib import import_module

import flatbuffers
import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import convolve2d, correlate2d

from dse.files.errors import InputError
from dse.graph import Precision, Shape
from dse.graph.executor import run_graph
from dse.importers.tflite import read

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1, 6, 8, 4)).astype(np.float32)
KERNEL = RANDOM.normal(size=(2, 3, 3, 4)).astype(np.float32)
VALID = {"Padding": 1, "StrideH": 1, "StrideW": 1}


class Net:
    """Tensor 0 is the input. Arrays and lists given to `add` become constant tensors."""

    def __init__(self, dims=X.shape, **fields):
        self.builder = flatbuffers.Builder()
        self.buffers, self.tensors, self.codes, self.operators = [self.table("Buffer")], [], [], []
        self.tensor(dims, **fields)

    def table(self, kind, **fields):
        module = import_module(f"tflite.{kind}")
        packed = {name: self._packed(value) for name, value in fields.items()}
        module.Start(self.builder)
        for name, value in packed.items():
            getattr(module, f"Add{name}")(self.builder, value)
        return module.End(self.builder)

    def _packed(self, value):
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return self.builder.CreateNumpyVector(value)
        if not isinstance(value, list):
            return value
        self.builder.StartVector(4, len(value), 4)
        for offset in reversed(value):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def tensor(self, dims=(), dtype="float32", scale=(), zero=0, **fields):
        if len(scale):
            fields["Quantization"] = self.table(
                "QuantizationParameters",
                Scale=np.float32(scale),
                ZeroPoint=np.full(len(scale), zero),
            )
        code = getattr(tflite.TensorType, dtype.upper())
        self.tensors.append(self.table("Tensor", Shape=np.int32(dims), Type=code, **fields))
        return len(self.tensors) - 1

    def constant(self, values, **fields):
        array = np.int32(values) if isinstance(values, list) else values
        self.buffers.append(self.table("Buffer", Data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.shape, array.dtype.name, Buffer=len(self.buffers) - 1, **fields)

    def add(self, kind, *inputs, options="", outputs=None, **settings):
        reads = [each if isinstance(each, int) else self.constant(each) for each in inputs]
        outputs = outputs or [self.tensor()]
        fields = {"Inputs": np.int32(reads), "Outputs": np.int32(outputs)}
        code = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        named = {}
        if code == tflite.BuiltinOperator.CUSTOM:
            named["CustomCode"] = kind
            fields["CustomOptions"] = np.frombuffer(flexbuffers.Dumps(settings), np.uint8)
        elif options:
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, f"{options}Options")
            fields["BuiltinOptions"] = self.table(f"{options}Options", **settings)
        self.codes.append(
            self.table(
                "OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=min(code, 127), **named
            )
        )
        self.operators.append(self.table("Operator", OpcodeIndex=len(self.codes) - 1, **fields))
        return outputs[0]

    def conv(self, x, kernel=KERNEL, **settings):
        bias = np.zeros(2, np.float32)
        return self.add("CONV_2D", x, kernel, bias, options="Conv2D", **(VALID | settings))

    def save(self, output, folder):
        ends = {"Inputs": np.int32([0]), "Outputs": np.int32([output])}
        graph = self.table("SubGraph", Tensors=self.tensors, Operators=self.operators, **ends)
        parts = {"OperatorCodes": self.codes, "Subgraphs": [graph], "Buffers": self.buffers}
        self.builder.Finish(self.table("Model", Version=3, **parts), b"TFL3")
        (folder / "net.tflite").write_bytes(self.builder.Output())
        return folder / "net.tflite"


def slide(x, kernel=KERNEL, mode="valid", operation=correlate2d):
    planes = np.moveaxis(x[0], -1, 0)
    maps = [sum(operation(p, k[..., c], mode) for c, p in enumerate(planes)) for k in kernel]
    return np.stack(maps, -1)[None]


def spread(x):
    """Put a zero between neighbouring pixels."""
    wide = np.zeros((len(x), 2 * x.shape[1] - 1, 2 * x.shape[2] - 1, x.shape[3]))
    wide[:, ::2, ::2] = x
    return wide


def dilated_by_batches(n):
    y = n.conv(n.add("SPACE_TO_BATCH_ND", 0, [2, 2], [[2, 2], [2, 2]]))
    return n.add("BATCH_TO_SPACE_ND", y, [2, 2], [[0, 0], [0, 0]])


def test_a_1d_convolution_is_dilated_by_batches_too(tmp_path):
    net, kernel = Net((1, 8, 4)), KERNEL[:, :1].copy()
    y = net.add("EXPAND_DIMS", net.add("SPACE_TO_BATCH_ND", 0, [2], [[0, 0]]), [-3])
    y = net.add("RESHAPE", net.conv(y, kernel), [-1, 2, 2])
    graph = read(net.save(net.add("BATCH_TO_SPACE_ND", y, [2], [[0, 0]]), tmp_path))
    (conv,) = (layer for layer in graph.layers if layer.macs)
    assert (conv.window.dilation, conv.output_shape, graph.macs) == ((1, 2), (2, 1, 4), 4 * 24)


def test_picking_boxes_is_costed_and_its_inputs_are_the_outputs(tmp_path):
    net = Net()
    y = net.conv(0)
    graph = read(net.save(net.add("GATHER_ND", y, net.add("WHERE", y)), tmp_path))
    assert [layer.function or layer.op for layer in graph.layers] == ["input", "conv", "select"]


def transposed(n):
    settings = {"options": "TransposeConv", "Padding": 0, "StrideH": 2, "StrideW": 2}
    return n.add("TRANSPOSE_CONV", [1, 12, 16, 2], KERNEL, 0, **settings)


def depthwise(n):
    kernel = np.stack([KERNEL[0], KERNEL[1]], -1).reshape(1, 3, 3, 8)
    settings = VALID | {"options": "DepthwiseConv2D", "DepthMultiplier": 2}
    return n.add("DEPTHWISE_CONV_2D", 0, kernel, np.zeros(8, np.float32), **settings)


def keras_flatten(n):
    shape = n.add("SHAPE", 0, options="Shape", OutType=2, outputs=[n.tensor(dtype="int32")])
    shrink = {"options": "StridedSlice", "ShrinkAxisMask": 1, "outputs": [n.tensor(dtype="int32")]}
    batch = n.add("STRIDED_SLICE", shape, [0], [1], [1], **shrink)
    pack = {"options": "Pack", "ValuesCount": 2, "outputs": [n.tensor(dtype="int32")]}
    flat = n.add("RESHAPE", 0, n.add("PACK", batch, np.array(-1, np.int32), **pack))
    return n.add("FULLY_CONNECTED", flat, X.reshape(1, -1) ** 2, -1, options="FullyConnected")


def excite(n):
    gate = n.add("LOGISTIC", n.add("MEAN", 0, [1, 2], options="Reducer", KeepDims=True))
    return n.add("MUL", 0, gate, options="Mul")


def second_half(n):
    halves = [n.tensor(), n.tensor()]
    n.add("SPLIT", [3], 0, options="Split", NumSplits=2, outputs=halves)
    return n.add("CONCATENATION", halves[1], 0, options="Concatenation", Axis=-1)


MARGIN = [[0, 0], [0, 1], [2, 0], [0, 0]]
POOL = {"options": "Pool2D", "FilterHeight": 2, "FilterWidth": 1, "StrideH": 2, "StrideW": 1}
HALF = KERNEL.astype(np.float16)
CASES = [
    ("conv clip", lambda n: n.conv(0, FusedActivationFunction=3), slide(X).clip(0, 6)),
    ("conv", lambda n: n.conv(0, Padding=0, StrideH=2), slide(X, mode="same")[:, 1::2]),
    ("conv", lambda n: n.conv(n.add("PAD", 0, MARGIN)), slide(np.pad(X, MARGIN))),
    ("conv", lambda n: n.conv(0, n.add("DEQUANTIZE", HALF)), slide(X, HALF)),
    ("conv", dilated_by_batches, slide(X, spread(KERNEL), "same")),
    ("conv_transpose", transposed, slide(spread(X), KERNEL, "full", convolve2d)[:, :12, :16]),
    (
        "conv",
        depthwise,
        np.concatenate([slide(X[..., [c]], KERNEL[..., [c]]) for c in range(4)], -1),
    ),
    ("dense", keras_flatten, np.full((1, 1, 1, 1), (X**3).sum())),
    ("avgpool sigmoid multiply", excite, X / (1 + np.exp(-X.mean((1, 2))))),
    ("slice concat", second_half, np.concatenate([X[..., 2:], X], -1)),
    ("maxpool", lambda n: n.add("MAX_POOL_2D", 0, **POOL), np.maximum(X[:, ::2], X[:, 1::2])),
    ("swish", lambda n: n.add("MUL", 0, n.add("LOGISTIC", 0), options="Mul"), X / (1 + np.exp(-X))),
    (
        "softmax",
        lambda n: n.add("SOFTMAX", 0, options="Softmax", Beta=1.0),
        np.exp(X) / np.exp(X).sum(-1, keepdims=True),
    ),
    (
        "reflect_pad",
        lambda n: n.add("MIRROR_PAD", 0, MARGIN, options="MirrorPad"),
        np.pad(X, MARGIN, "reflect"),
    ),
    ("gather", lambda n: n.add("SLICE", 0, [0, 1, 2, 0], [1, 3, -1, 4]), X[:, 1:4, 2:]),
    (
        "nearest",
        lambda n: n.add(
            "RESIZE_NEAREST_NEIGHBOR",
            0,
            [12, 24],
            options="ResizeNearestNeighbor",
            HalfPixelCenters=True,
        ),
        X.repeat(2, 1).repeat(3, 2),
    ),
    (
        "transpose",
        lambda n: n.add("DEPTH_TO_SPACE", 0, options="DepthToSpace", BlockSize=2),
        X.reshape(6, 8, 2, 2).swapaxes(1, 2).reshape(1, 12, 16, 1),
    ),
]


@pytest.mark.parametrize(("kinds", "build", "expected"), CASES)
def test_operators_come_out_channels_first(kinds, build, expected, tmp_path):
    net = Net()
    graph = read(net.save(build(net), tmp_path))
    assert " ".join(layer.function or layer.op for layer in graph.layers[1:]) == kinds
    found = run_graph(graph, np.moveaxis(X[0], -1, 0))[graph.outputs[0]]
    np.testing.assert_allclose(found, np.moveaxis(expected[0], -1, 0), atol=1e-4, rtol=1e-5)
    assert graph.precision is None


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_weights_are_dequantised_and_activations_set_the_precision(dtype, tmp_path):
    net = Net(dtype=dtype, scale=[0.5])
    integers = RANDOM.integers(-9, 9, KERNEL.shape, np.int8)
    graph = read(net.save(net.conv(0, net.constant(integers, scale=[0.5, 2])), tmp_path))
    expected = integers.transpose(0, 3, 1, 2) * np.reshape([0.5, 2], (2, 1, 1, 1))
    np.testing.assert_array_equal(graph.layers[1].parameters()["weights"], expected)
    assert graph.precision is Precision(dtype)


def test_a_symbolic_size_must_be_given(tmp_path):
    net = Net((1, 1, 1, 4), ShapeSignature=np.int32([-1, -1, -1, 4]))
    path = net.save(net.conv(0), tmp_path)
    with pytest.raises(InputError, match="--input-shape"):
        read(path)
    assert read(path, Shape(4, 10, 20)).output_shapes == [(2, 8, 18)]


def test_the_ssd_head_keeps_the_best_of_overlapping_boxes(tmp_path):
    net = Net((1, 3, 5))
    offsets, scores = (net.add("SLICE", 0, [0, 0, a], [1, 3, n]) for a, n in [(0, 4), (4, 1)])
    anchors = np.float32([[0.5, 0.5, 1, 1], [0.5, 0.6, 1, 1], [3, 3, 2, 2]])
    settings = {f"{axis}_scale": 1.0 for axis in "yxhw"} | {"max_detections": 3, "num_classes": 1}
    settings |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    outputs = [net.tensor() for _ in range(4)]
    boxes = net.add(
        "TFLite_Detection_PostProcess", offsets, scores, anchors, outputs=outputs, **settings
    )
    graph = read(net.save(boxes, tmp_path))
    found = run_graph(graph, np.pad([[0.8], [0.9], [0.3]], ((0, 0), (4, 0))))[graph.outputs[0]]
    np.testing.assert_allclose(found[:, 0], [[0, 0.1, 1, 1.1], [2, 2, 4, 4], [0] * 4], atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: n.add("LSTM", 0), r"node 'lstm_0' \(LSTM\): this operator is not supported"),
        (lambda n: n.add("edgetpu-custom-op", 0), "edgetpu-custom-op.*not supported"),
        (lambda n: n.add("ADD", 0, 1), "read before it is computed"),
        (lambda n: n.conv(0, StrideW=0), "at least 1"),
        (lambda n: n.conv(0, KERNEL[..., :3]), "do not fit 4 input channels"),
    ],
)
def test_bad_graphs_are_refused_by_name(build, message, tmp_path):
    net = Net()
    with pytest.raises(InputError, match=f"net.tflite: .*{message}"):
        read(net.save(build(net), tmp_path))


def test_a_file_cut_short_is_refused(tmp_path):
    net = Net()
    path = net.save(net.conv(0), tmp_path)
    data = path.read_bytes()
    for length in range(0, len(data) - 16, 13):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"cut short|malformed"):
            read(path)


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, place, byte):
    net = Net()
    path = net.save(net.conv(excite(net)), tmp_path_factory.getbasetemp())
    data = bytearray(path.read_bytes())
    data[place % len(data)] = byte
    path.write_bytes(data)
    with suppress(InputError):  # any other error would reach the user as a traceback
        assert read(path).outputs
