"""TFLite files built here, with values worked out in NumPy on NHWC arrays."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import convolve2d, correlate2d

import dse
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
        ends = {"Inputs": np.int32([0]), "Outputs": np.int32(output).ravel()}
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
    np.testing.assert_array_equal(graph["conv_2d_0"].parameters()["weights"], expected)
    assert graph["conv_2d_0"].parameters()["weight_step"].tolist() == [0.5, 2]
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


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("tflite").glob("*.tflite")), ids=lambda path: path.stem
)
def test_the_output_is_the_one_that_litert_gave(path):
    known = np.load(path.with_suffix(".npz"))
    (found,) = dse.run(path, known["input"], precision="float").outputs.values()
    assert found.shape == known["output"].shape
    assert rms(found - known["output"]) < 0.01 * rms(known["output"])


def rms(x):
    return np.sqrt(np.mean(np.square(x, dtype=float)))


@pytest.fixture(scope="session")
def litert():
    """Return a function that gives LiteRT's real outputs for one real input."""
    runtime = pytest.importorskip("ai_edge_litert.interpreter")

    def run(path, x, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
        resolver = runtime.OpResolverType[kernels]
        model = runtime.Interpreter(str(path), experimental_op_resolver_type=resolver)
        model.allocate_tensors()
        (given,) = model.get_input_details()
        if (step := given["quantization"][0]) > 0:
            limits = np.iinfo(given["dtype"])
            x = (np.rint(x / step) + given["quantization"][1]).clip(limits.min, limits.max)
        model.set_tensor(given["index"], x.astype(given["dtype"]))
        model.invoke()
        results = [
            (model.get_tensor(y["index"]), *y["quantization"]) for y in model.get_output_details()
        ]
        return [(values.astype(float) - zero) * (step or 1) for values, step, zero in results]

    return run


def assert_as_litert(litert, path, x=X, tolerance=1e-4):
    found = dse.run(path, x, precision="float").outputs.values()
    for ours, theirs in zip(found, litert(path, x), strict=True):
        np.testing.assert_allclose(
            ours.astype(float), theirs, atol=tolerance, rtol=1e-5, strict=True
        )


@pytest.mark.parametrize(
    "name",
    [
        "ad01_int8",
        "kws_ref_model",
        "micro_speech_quantized",
        "pretrainedResnet_quant",
        "vww_96_int8",
    ],
)
def test_a_trained_model_is_as_near_litert_as_its_kernels_are_to_each_other(shared, litert, name):
    graph = read(path := shared / f"corpus/tflite/{name}.tflite")
    (given,), (result,) = graph.input_terminals, graph.output_terminals
    steps = np.random.default_rng(0).normal(0, 30, (6, *given.shape)).cumsum(-2) / 3
    frames = (np.rint(steps).clip(-128, 127) - given.zero_point) * given.scale
    (found,) = dse.run(graph, frames, precision="float").outputs.values()
    plain, fast = (
        np.array([litert(path, frame, kernels)[0] for frame in frames])
        for kernels in ("BUILTIN_REF", "AUTO")
    )
    assert rms(found - plain) <= max(2 * rms(fast - plain), result.scale)


def quantized_operators(n, kind, dtype, fused, result):
    same, activation = (
        {"outputs": [n.tensor(dtype=dtype, **n.levels)]},
        {"FusedActivationFunction": fused},
    )
    other = {"outputs": [n.tensor(dtype=dtype, **result)]}
    weights = (KERNEL * 40).clip(-127, 127).astype(np.int8)
    match kind:
        case "CONV_2D":
            kernel = n.constant(weights, scale=[0.004, 0.002])
            bias = n.constant([300, -200], scale=np.float32([0.004, 0.002]) * n.levels["scale"][0])
            return n.add(kind, 0, kernel, bias, options="Conv2D", **VALID, **activation, **other)
        case "ADD" | "SUB" | "MUL":
            second = n.add("TANH", 0, outputs=[n.tensor(dtype=dtype, scale=[1 / 128])])
            return n.add(kind, 0, second, options=kind.title(), **activation, **other)
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            return n.add(kind, 0, **POOL, **activation, **same)
        case "MEAN":
            return n.add(kind, 0, [1, 2], options="Reducer", KeepDims=True, **other)
        case "PAD":
            return n.add(kind, 0, MARGIN, **same)
        case "RESHAPE":
            return n.add(kind, 0, [1, 8, 6, 4], **other)
        case "LEAKY_RELU":
            return n.add(kind, 0, options="LeakyRelu", Alpha=0.2, **other)
    return n.add(kind, 0, **other)


@pytest.mark.parametrize(
    "kind",
    [
        "CONV_2D",
        "ADD",
        "SUB",
        "MUL",
        "AVERAGE_POOL_2D",
        "MAX_POOL_2D",
        "MEAN",
        "PAD",
        "RESHAPE",
        "LEAKY_RELU",
        "RELU6",
        "QUANTIZE",
    ],
)
@settings(max_examples=8)
@given(
    st.floats(0.01, 0.05), st.floats(0.01, 0.05), *[st.integers(-128, 100)] * 2, st.integers(0, 3)
)
def test_a_quantised_operator_is_within_a_step_of_litert(
    litert, tmp_path_factory, kind, step, result_step, zero, result_zero, fused
):
    net = Net(dtype="int8", **(levels := {"scale": [step], "zero": zero}))
    net.levels, result = levels, {"scale": [result_step], "zero": result_zero}
    path = net.save(
        quantized_operators(net, kind, "int8", fused, result), tmp_path_factory.getbasetemp()
    )
    result_step = read(path).output_terminals[0].scale
    assert_as_litert(litert, path, tolerance=1.001 * result_step)
    (found,) = dse.run(path, X, precision="float").outputs.values()
    np.testing.assert_allclose(found / result_step, np.rint(found / result_step), atol=1e-3)


@settings(max_examples=100)
@given(
    st.sampled_from(["Bilinear", "NearestNeighbor"]),
    *[st.integers(1, 50)] * 2,
    *[st.booleans()] * 2,
)
def test_resizing_picks_literts_pixels(
    litert, tmp_path_factory, kind, rows, columns, corners, centres
):
    net, flags = Net(), {"AlignCorners": corners, "HalfPixelCenters": centres}
    operator = "RESIZE_BILINEAR" if kind == "Bilinear" else "RESIZE_NEAREST_NEIGHBOR"
    y = net.add(operator, net.add("ABS", 0), [rows, columns], options=f"Resize{kind}", **flags)
    path = net.save(y, tmp_path_factory.getbasetemp())
    if kind == "Bilinear" and corners and centres:
        with pytest.raises(InputError, match="align_corners=true beside half_pixel_centers"):
            read(path)
    else:
        assert_as_litert(litert, path)


def four_bit_weights(n):
    pairs = np.random.default_rng(0).integers(0, 256, X.size, np.uint8)
    n.buffers.append(n.table("Buffer", Data=pairs))
    stored = n.tensor((2, X.size), "int4", scale=[0.25], Buffer=len(n.buffers) - 1)
    return n.add("FULLY_CONNECTED", 0, n.add("DEQUANTIZE", stored), -1, options="FullyConnected")


def gathered(axis, shared, shape):
    indices = np.random.default_rng(0).integers(0, 4, shape, np.int32)
    return lambda n: n.add("GATHER", 0, indices, options="Gather", Axis=axis, BatchDims=shared)


def whole_division(n):
    whole = n.add(
        "CAST", n.add("MUL", 0, np.float32([9]), options="Mul"), outputs=[n.tensor(dtype="int32")]
    )
    return n.add("DIV", whole, [4], options="Div", outputs=[n.tensor(dtype="int32")])


def cast_of_stored_integers(n):
    return n.add(
        "CAST", n.add("QUANTIZE", 0, outputs=[n.tensor(dtype="int8", scale=[0.1], zero=5)])
    )


@pytest.mark.parametrize(
    "build",
    [
        gathered(2, 2, (1, 6, 3)),
        gathered(3, 1, (1, 2, 2)),
        gathered(-1, -1, (1, 6, 5)),
        lambda n: n.add(
            "STRIDED_SLICE",
            0,
            [0, 2, 1, 1],
            [1, 3, 4, 2],
            [1] * 4,
            options="StridedSlice",
            Offset=True,
        ),
        lambda n: n.add("SOFTMAX", 0, options="Softmax", Beta=0.3),
        lambda n: n.add(
            "LOCAL_RESPONSE_NORMALIZATION",
            0,
            options="LocalResponseNormalization",
            Radius=1,
            Bias=2,
            Alpha=0.5,
            Beta=0.6,
        ),
        four_bit_weights,
        whole_division,
        cast_of_stored_integers,
    ],
)
def test_options_and_types_are_honoured(litert, build, tmp_path):
    net = Net()
    assert_as_litert(litert, net.save(build(net), tmp_path))


@pytest.mark.parametrize(
    ("dims", "build", "batch_axis"),
    [
        ((6, 8, 4), lambda n: n.conv(n.add("RESHAPE", 0, [1, 6, 8, 4])), None),
        (
            (6, 8, 4),
            lambda n: n.add("MEAN", 0, [0], options="Reducer", outputs=[n.tensor((8, 4))]),
            None,
        ),
        ((6, 8, 4), lambda n: n.add("REVERSE_V2", 0, [0], outputs=[n.tensor((6, 8, 4))]), None),
        ((2, 3, 8, 4), lambda n: n.conv(0), 0),
    ],
)
def test_the_first_axis_is_a_batch_only_if_used_as_one(litert, dims, build, batch_axis, tmp_path):
    net = Net(dims)
    path = net.save(build(net), tmp_path)
    assert read(path).input_terminals[0].batch_axis == batch_axis
    assert_as_litert(litert, path, X.reshape(dims))


def test_a_grey_input_from_pytorch_has_one_channel():
    assert read(Path(__file__).with_name("tflite") / "tfl_nchw_grey.tflite").input_shape == (
        1,
        8,
        8,
    )


@pytest.mark.parametrize("is_regular", [False, True])
def test_ssd_post_processing_finds_literts_boxes(litert, tmp_path, is_regular):
    net, random = Net((1, 20, 8)), np.random.default_rng(0)
    offsets, scores = (net.add("SLICE", 0, [0, 0, start], [1, 20, 4]) for start in (0, 4))
    settings = {f"{axis}_scale": 3.0 for axis in "yxhw"} | {"max_detections": 9, "num_classes": 3}
    settings |= {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.3, "detections_per_class": 2}
    settings |= {"max_classes_per_detection": 1, "use_regular_nms": is_regular}
    anchors, outputs = (
        np.float32(random.uniform(0.3, 0.6, (20, 4))),
        [net.tensor() for _ in range(4)],
    )
    net.add("TFLite_Detection_PostProcess", offsets, scores, anchors, outputs=outputs, **settings)
    path, x = net.save(outputs, tmp_path), random.random((1, 20, 8), np.float32)
    inference, (*expected, (count,)) = dse.run(path, x, precision="float"), litert(path, x)
    *found, (found_count,) = inference.outputs.values()
    assert 1 < count == found_count == len(inference.predictions[0]) < 9
    for ours, theirs in zip(found, expected, strict=True):  # LiteRT leaves the spare rows unset.
        np.testing.assert_allclose(ours[:, : int(count)], theirs[:, : int(count)], atol=1e-5)
    assert inference.predictions[0][0].class_index == expected[1][0, 0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: n.conv(0, FusedActivationFunction=4), "fused_activation_function=TANH"),
        (
            lambda n: n.add(
                "FULLY_CONNECTED",
                0,
                X.reshape(1, -1),
                -1,
                options="FullyConnected",
                WeightsFormat=1,
            ),
            "weights_format=1",
        ),
    ],
)
def test_an_option_that_is_not_honoured_is_refused(build, message, tmp_path):
    net = Net()
    with pytest.raises(InputError, match=f"{message} is not supported"):
        read(net.save(build(net), tmp_path))
