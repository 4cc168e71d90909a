"""ONNX graphs built here, with onnxruntime as the judge of shapes and values."""

import tracemalloc
from contextlib import suppress

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, numpy_helper

from dse.files.errors import InputError
from dse.graph import Op, Precision, Shape
from dse.graph.executor import run_graph
from dse.importers.onnx import read

from .models import Net


def kinds(layers):
    return " ".join(layer.function or layer.op for layer in layers)


def nhwc(n, x):
    return n.Transpose(x, perm=[0, 2, 3, 1])


def nchw(n, x):
    return n.Transpose(x, perm=[0, 3, 1, 2])


def shuffle(n, x):
    grouped = n.Transpose(n.Reshape(x, [1, 2, 3, 4, 6]), perm=[0, 2, 1, 3, 4])
    return n.Reshape(grouped, [1, -1, 4, 6])


def computed_flatten(n, x):
    batch = n.Unsqueeze(n.Gather(n.Shape(x), 0), [0])
    return n.Reshape(x, n.Concat(batch, [-1], axis=0))


def gelu_by_tanh(n, x):
    inner = n.Mul(n.Add(x, n.Mul(n.Pow(x, 3.0), 0.044715)), 0.7978846)
    return n.Mul(n.Mul(x, 0.5), n.Add(n.Tanh(inner), 1.0))


def excite(n, x):
    gate = n.Sigmoid(n.Gemm(n.ReduceMean(x, axes=[2, 3], keepdims=0), n.weights(4, 4)))
    return n.Mul(n.Reshape(gate, [1, 4, 1, 1]), x)


def convnext(n, x):
    y = n.LayerNormalization(nhwc(n, x), n.weights(4), n.weights(4))
    return n.Add(x, nchw(n, n.MatMul(n.Relu(n.MatMul(y, n.weights(4, 9))), n.weights(9, 4))))


def attention(n, x):
    tokens = n.Transpose(n.Reshape(x, [1, 4, 48]), perm=[0, 2, 1])
    tokens = n.Concat(n.weights(1, 1, 4), tokens, axis=1)
    packed = n.Reshape(n.MatMul(tokens, n.weights(4, 12)), [1, 49, 3, 2, 2])
    q, k, v = (n.Gather(n.Transpose(packed, perm=[2, 0, 3, 1, 4]), at) for at in range(3))
    return n.MatMul(n.Softmax(n.MatMul(q, n.Transpose(k, perm=[0, 1, 3, 2]))), v)


def yolov5_head(n, x):
    y = n.Transpose(n.Reshape(n.conv(x, 4, 21), [1, 3, 7, 4, 6]), perm=[0, 1, 3, 4, 2])
    xy, wh, rest = n.Split(n.Sigmoid(y), [2, 2, 3], axis=4, outputs=3)
    xy = n.Mul(n.Add(n.Mul(xy, 2.0), n.weights(1, 3, 4, 6, 2)), 8.0)
    wh = n.Mul(n.Pow(n.Mul(wh, 2.0), 2.0), n.weights(1, 3, 1, 1, 2))
    return n.Reshape(n.Concat(xy, wh, rest, axis=4), [1, -1, 7])


def yolov8_head(n, x):
    maps = [n.Reshape(n.conv(x, 4, 14, strides=[s, s]), [1, 14, -1]) for s in (1, 2)]
    box, scores = n.Split(n.Concat(*maps, axis=2), [12, 2], axis=1, outputs=2)
    bins = n.Softmax(n.Transpose(n.Reshape(box, [1, 4, 3, 30]), perm=[0, 2, 1, 3]), axis=1)
    sides = n.Reshape(n.Conv(bins, n.weights(1, 3, 1, 1)), [1, 4, 30])
    near, far = n.Split(sides, axis=1, outputs=2)
    corners = n.Sub(n.weights(1, 2, 30), near), n.Add(n.weights(1, 2, 30), far)
    return n.Concat(n.Div(n.Add(*corners), 2.0), n.Sub(*corners), n.Sigmoid(scores), axis=1)


def focus(n, x):
    return n.Concat(
        *(n.Slice(x, [r, c], [99, 99], [2, 3], [2, 2]) for r in (0, 1) for c in (0, 1)), axis=1
    )


def grid(n, x):
    columns = n.Cast(n.Range(0, n.Gather(n.Shape(x), 3), 1), to=TensorProto.FLOAT)
    return n.Add(x, n.Expand(columns, n.Where(n.Equal([6, -1], -1), 1, [6, -1])))


def local_response(n, x):
    squares = n.Pad(n.Unsqueeze(n.Mul(x, x), [1]), [0, 0, 1, 0, 0] * 2)
    return n.Div(x, n.Squeeze(n.AveragePool(squares, kernel_shape=[3, 1, 1]), [1]))


def halved(n, x):
    return n.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], outputs=2)


def unpooled(n, x):
    y, indices = halved(n, n.Relu(x))  # with ties, where a whole window is 0
    return n.MaxUnpool(n.Cos(y), indices, kernel_shape=[2, 2], strides=[2, 2])


def unpooled_by_scatter(n, x):
    y, indices = halved(n, x)
    flat = n.ScatterND(np.zeros(192), n.Reshape(indices, [-1, 1]), n.Reshape(n.Cos(y), [-1]))
    return n.Reshape(flat, [1, 4, 6, 8])


MICROSOFT = {"domain": "com.microsoft"}
PAD = [0, 0, 1, 0, 0, 0, 1, 2]
FOLDS = [
    ("conv swish", lambda n, x: n.Mul(y := n.conv(x), n.Sigmoid(y))),
    ("hard_swish", lambda n, x: n.Div(n.Mul(x, n.Clip(n.Add(x, 3.0), 0.0, 6.0)), 6.0)),
    ("hard_swish", lambda n, x: n.Mul(x, n.HardSigmoid(x, alpha=1 / 6))),
    ("hard_sigmoid multiply", lambda n, x: n.Mul(x, n.HardSigmoid(x))),
    ("mish", lambda n, x: n.Mul(x, n.Tanh(n.Softplus(x)))),
    ("gelu", lambda n, x: n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, 2**0.5)), 1.0)), 0.5)),
    ("gelu_tanh", gelu_by_tanh),
    ("leaky_relu", lambda n, x: n.Max(n.Mul(x, 0.2), x)),
    ("conv", lambda n, x: n.conv(n.Pad(x, PAD), pads=[1, 1, 0, 0])),
    ("pad conv", lambda n, x: n.conv(n.Pad(x, PAD, 1.0))),
    ("reflect_pad conv", lambda n, x: n.conv(n.Pad(x, PAD, mode="reflect"))),
    ("pad maxpool", lambda n, x: n.MaxPool(n.Pad(x, PAD), kernel_shape=[3, 3])),
    ("relu maxpool", lambda n, x: n.MaxPool(n.Pad(n.Relu(x), PAD), kernel_shape=[3, 3])),
    ("count_padding", lambda n, x: n.AveragePool(n.Pad(x, PAD), kernel_shape=[3, 3])),
    ("conv batch_norm", lambda n, x: n.Mul(nhwc(n, n.conv(x)), n.weights(4))),
    ("conv relu conv", lambda n, x: nhwc(n, n.conv(nchw(n, n.Relu(nhwc(n, n.conv(x))))))),
    ("conv dense", lambda n, x: n.MatMul(n.Flatten(nhwc(n, n.conv(x))), n.weights(96, 5))),
    ("dense", lambda n, x: n.Gemm(computed_flatten(n, x), n.weights(192, 5), n.weights(5))),
    ("conv avgpool", lambda n, x: n.ReduceMean(nhwc(n, n.conv(x)), axes=[1, 2])),
    ("avgpool dense sigmoid multiply", excite),
    ("conv shuffle conv", lambda n, x: n.conv(shuffle(n, n.conv(x, 4, 6)), 6)),
    ("slice conv", lambda n, x: n.conv(n.Split(x, axis=1, outputs=2)[1], 2)),
    ("conv concat", lambda n, x: n.Concat(nhwc(n, y := n.conv(x)), nhwc(n, y), axis=3)),
    ("concat conv", lambda n, x: n.conv(focus(n, x), 16)),
    ("layer batch_norm dense relu dense add", convnext),
]


@pytest.mark.parametrize(("expected", "build"), FOLDS)
def test_spellings_become_few_layers_with_the_same_values(expected, build, tmp_path):
    net = Net()
    assert kinds(net.check(build(net, "x"), tmp_path)) == expected


UNARY = (
    "Abs Ceil Celu Cos Elu Erf Exp Floor HardSwish LeakyRelu Neg Reciprocal Round Selu Sign Sin "
)
UNARY += (
    "Softsign Softmax LogSoftmax GlobalMaxPool LpNormalization ArgMax ArgMin ReduceL1 ReduceL2 "
)
UNARY += "ReduceLogSumExp ReduceMin ReduceSumSquare"
OTHERS = [
    *(lambda n, x, kind=kind: getattr(n, kind)(x) for kind in UNARY.split()),
    *(attention, yolov5_head, yolov8_head, grid, local_response, unpooled, unpooled_by_scatter),
    lambda n, x: n.Where(n.Xor(n.LessOrEqual(x, 0.5), n.GreaterOrEqual(x, 0.0)), x, 2.0),
    lambda n, x: n.Exp(n.Where(n.Less(x, 0.0), -np.inf, x)),
    lambda n, x: n.Where(n.IsNaN(x), 0.0, n.ThresholdedRelu(x, alpha=0.3)),
    lambda n, x: n.Cast(n.Mul(x, 3.0), to=TensorProto.INT32),
    lambda n, x: n.GatherND(x, [[0, 3, 1], [0, 1, 5]]),
    lambda n, x: n.GatherElements(x, np.arange(96).reshape(1, 2, 6, 8) % 3, axis=1),
    lambda n, x: n.Einsum(x, n.conv(x, pads=[1] * 4), equation="bchw,bdhw->bdc"),
    lambda n, x: n.Einsum(x, n.weights(5, 4), equation="bchw, kc -> bkhw"),
    lambda n, x: n.BiasGelu(x, n.weights(8), **MICROSOFT),
    lambda n, x: n.FastGelu(x, n.weights(8), **MICROSOFT),
    lambda n, x: n.FusedMatMul(x, n.Abs(x), transB=1, alpha=0.5, **MICROSOFT),
    lambda n, x: n.FusedMatMul(x, n.Abs(x), transB=1, transBatchA=1, transBatchB=1, **MICROSOFT),
    lambda n, x: n.SimplifiedLayerNormalization(x, n.weights(8)),
    lambda n, x: n.SkipLayerNormalization(
        y := n.Squeeze(x, [0]), n.Abs(y), *n.weights(3, 8), **MICROSOFT
    ),
    lambda n, x: n.DepthToSpace(x, blocksize=2, mode="CRD"),
    lambda n, x: n.DepthToSpace(n.conv(x, 4, 8), blocksize=2),
    lambda n, x: n.SpaceToDepth(x, blocksize=2),
    lambda n, x: n.LRN(x, size=3, alpha=0.5),
    lambda n, x: n.InstanceNormalization(x, n.weights(4), n.weights(4)),
    lambda n, x: n.BatchNormalization(x, *n.weights(3, 4), np.ones(4)),
    lambda n, x: n.PRelu(x, n.weights(4, 1, 1)),
    lambda n, x: n.LpPool(x, kernel_shape=[2, 2]),
    lambda n, x: n.Tile(x, [1, 2, 1, 3]),
    lambda n, x: n.Gather(x, [[3, 0], [1, 1]], axis=1),
    lambda n, x: n.Pad(x, [0, 1, -1, 0, 0, 2, 0, 1], 3.0),
    lambda n, x: n.TopK(x, [3], axis=1, outputs=2)[1],
    lambda n, x: n.Where(n.Greater(x, 0.5), x, n.Mean(x, n.Abs(x))),
    lambda n, x: n.Div(2.0, n.Pow(3.0, x)),
    lambda n, x: n.MatMul(n.weights(5, 6), x),
    lambda n, x: n.Mul(n.ReduceMean(x, axes=[2]), n.ReduceMax(x, axes=[3])),
    lambda n, x: n.ScatterND(x, [[0, 2]], n.Relu(n.Gather(x, 1, axis=1))),
    lambda n, x: n.FusedConv(x, n.weights(4, 4, 1, 1), activation="Relu", domain="com.microsoft"),
]


@pytest.mark.parametrize("build", OTHERS)
def test_operators_agree_with_onnxruntime(build, tmp_path):
    net = Net()
    net.check(build(net, "x"), tmp_path)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("grid", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("scales", [(2, 2), (1.7, 0.5), (1.5, 0.5)])
def test_resizing_samples_the_same_places(mode, grid, scales, tmp_path):
    net = Net()
    y = net.Resize("x", "", [1.0, 1, *scales], mode=mode, coordinate_transformation_mode=grid)
    if (grid, scales[0]) == ("align_corners", 1.7):
        with pytest.raises(InputError, match="disagree on align_corners"):
            read(net.save(y, tmp_path))
        return
    net.check(y, tmp_path)


def test_an_old_opset_gives_settings_as_attributes(tmp_path):
    net = Net(opset=7)
    y = net.Upsample(net.Pad("x", pads=PAD), scales=[1.0, 1.0, 2.0, 2.0])
    y = net.Slice(net.Clip(y, min=0.0, max=1.0), starts=[1], ends=[3], axes=[1])
    net.check(net.Softmax(net.Squeeze(y, axes=[0])), tmp_path)


def random_window(draw, net, x, dims):
    def each(low, high, count=1):
        return [draw(st.integers(low, high)) for _ in range(count * (len(dims) - 2))]

    kernel = each(1, 3)
    window = {"kernel_shape": kernel, "strides": each(1, 3)}
    window["pads"] = [min(pad, k - 1) for pad, k in zip(each(0, 2, 2), kernel * 2, strict=True)]
    kind = draw(st.sampled_from(["Conv", "ConvTranspose", "MaxPool", "AveragePool"]))
    if kind.endswith("Pool"):
        counting = {"count_include_pad": draw(st.booleans())} if kind == "AveragePool" else {}
        assume(all(size >= k for size, k in zip(dims[2:], kernel, strict=True)))
        return getattr(net, kind)(x, ceil_mode=draw(st.booleans()), **window, **counting)
    if draw(st.booleans()):
        window |= {"pads": None, "auto_pad": draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER"]))}
        window["strides"] = list(map(min, window["strides"], kernel))
    else:
        window["dilations"] = each(1, 2)
    groups = draw(st.sampled_from([1, dims[1]]))
    if kind == "Conv":
        weights = net.weights(2 * groups, dims[1] // groups, *kernel)
        return net.Conv(x, weights, group=groups, **window)
    return net.ConvTranspose(x, net.weights(dims[1], 2, *kernel), group=groups, **window)


def random_step(draw, net, x, dims):
    axis = draw(st.integers(0, len(dims) - 1))
    choice = draw(st.integers(0, 12))
    if choice >= 9 and len(dims) in (3, 4) and dims[0] == 1:
        return random_window(draw, net, x, dims)
    some = [draw(st.sampled_from([1, size])) for size in dims]
    steps = [
        lambda: net.Transpose(x, perm=draw(st.permutations(range(len(dims))))),
        lambda: net.Reshape(x, [1, *draw(st.permutations(dims))[: draw(st.integers(0, 2))], -1]),
        lambda: net.Slice(x, [dims[axis] // 2], [99], [axis], [draw(st.integers(1, 2))]),
        lambda: net.Concat(x, net.Tanh(x), axis=axis),
        lambda: net.Mul(x, net.weights(*some)),
        lambda: net.Sub(net.ReduceMean(x, axes=[axis]), x),
        lambda: net.Softmax(x, axis=axis),
        lambda: net.MatMul(x, net.weights(dims[-1], 3)),
        lambda: net.Pad(x, [draw(st.integers(0, 1)) * (size > 1) for size in dims * 2]),
    ]
    return steps[choice % 9]()


@settings(max_examples=150)
@given(st.data())
def test_random_graphs_agree_with_onnxruntime(tmp_path_factory, data):
    dims = (1, *data.draw(st.lists(st.integers(1, 7), min_size=2, max_size=3)))
    net = Net(dims, opset=17)
    y = net.MaxPool("x", kernel_shape=[1] * (len(dims) - 2))
    for _ in range(data.draw(st.integers(1, 6))):
        y = random_step(data.draw, net, y, dims)
        try:
            dims = net.run(y)[1].shape
        except Exception:  # a window larger than its input
            assume(False)
        assume(0 < np.prod(dims) < 20_000)
    last = net.check(y, tmp_path_factory.getbasetemp())[-1]
    if y.startswith(("Conv", "MaxPool", "AveragePool")):
        assert last.output_shape == (dims[1], *(1, *dims[2:])[-2:])


def suppressed(n, boxes, scores):
    picked = n.NonMaxSuppression(n.Transpose(boxes, perm=[0, 2, 1]), scores, [9], [0.5])
    return n.Gather(boxes, n.Gather(picked, 2, axis=1), axis=2)


def thresholded(n, boxes, scores):
    return n.Gather(boxes, n.Gather(n.NonZero(n.Greater(scores, 0.5)), 2), axis=2)


def best(n, boxes, scores):
    return n.Gather(boxes, n.Div(n.TopK(n.Flatten(scores), [5], outputs=2)[1], 2), axis=2)


@pytest.mark.parametrize(("pick", "handed"), [(suppressed, 48), (thresholded, 48), (best, 5)])
def test_picking_boxes_is_costed_and_its_inputs_are_the_outputs(pick, handed, tmp_path):
    net = Net()
    boxes, scores = (net.Reshape(net.conv("x", 4, count), [1, count, 24]) for count in (4, 2))
    y = pick(net, boxes, scores)
    net.run(y)
    graph = read(net.save(y, tmp_path))
    assert graph.macs == 6 * 24 * 36
    assert {(graph[name].op, graph[name].function) for name in graph.outputs} == {
        (Op.DETECT, "select")
    }
    found = {each.size: each for each in map(run_graph(graph, net.run(y)[0]).get, graph.outputs)}
    assert set(found) == {96, handed}
    np.testing.assert_allclose(found[96].ravel(), net.run(boxes)[1].ravel(), atol=1e-4)


def test_a_channels_last_input_is_reported_channels_first(tmp_path):
    net = Net(("batch", "h", "w", 5))
    path = net.save(nhwc(net, net.conv(nchw(net, net.Mul("x", 0.5)), 5)), tmp_path)
    with pytest.raises(InputError, match=r"'x'.* 5x\?x\?\. .*--input-shape"):
        read(path)
    graph = read(path, Shape(5, 10, 20))
    assert (kinds(graph.layers), graph.output_shapes) == ("input batch_norm conv", [(4, 8, 18)])


@pytest.mark.parametrize("target", [[8, 96], [8, -1], [-1, 96]])
def test_a_fixed_batch_counts_as_one_frame(target, tmp_path):
    net = Net((8, 4, 6, 8))
    y = net.MatMul(net.Reshape(net.conv("x"), target), net.weights(96, 2))
    assert read(net.save(y, tmp_path)).macs == 96 * 36 + 96 * 2


@pytest.mark.parametrize(("dtype", "precision"), [(np.uint8, "int8"), (np.uint16, "int16")])
def test_the_widest_quantiser_sets_the_precision(dtype, precision, tmp_path):
    net = Net(opset=21)
    integers = net.random.integers(-9, 9, (2, 4, 3, 3), np.int8)
    y = net.Conv("x", net.DequantizeLinear(integers, [0.1, 0.2], np.zeros(2, np.int8), axis=0))
    y = net.DequantizeLinear(net.QuantizeLinear(y, 0.25, dtype(0)), 0.25, dtype(0))
    assert kinds(net.check(y, tmp_path)) == "conv half_even dequantize"
    assert read(tmp_path / "net.onnx").precision is Precision(precision)


def test_integer_operators_give_real_values(tmp_path):
    net, microsoft = Net(), {"domain": "com.microsoft"}
    levels, unit = (0.04, np.uint8(128)), (0.02, np.int8(0))
    x = net.QuantizeLinear("x", *levels)
    kernel, matrix = (net.random.integers(-9, 9, dims, np.int8) for dims in [(4, 4, 1, 1), (3, 4)])
    y = net.QLinearConv(x, *levels, kernel, *unit, *levels, np.full(4, 900, np.int32))
    y = net.QLinearAdd(x, *levels, y, *levels, *levels, **microsoft)
    y = net.Flatten(net.QLinearGlobalAveragePool(y, *levels, *levels, **microsoft))
    bias = np.full(3, -700, np.int32)
    y = net.QGemm(y, *levels, matrix, *unit, bias, *levels, transB=1, **microsoft)
    net.check(net.DequantizeLinear(y, *levels), tmp_path, tolerance=0.04)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda n: n.Quant("x", 0.5, 0.0, 2.0, signed=1, narrow=1), [-0.5, 0, 0.5, 0.5]),
        (lambda n: n.MultiThreshold("x", [[-2.0, 0.2, 0.3]]), [1, 1, 3, 3]),
        (lambda n: n.Trunc(n.Quant("x", 0.25, 0.0, 8.0), 0.25, 0.0, 8.0, 6.0), [-0.5, 0, 0, 0.25]),
        (lambda n: n.BipolarQuant("x", 3.0), [-3, 3, 3, 3]),
        (
            lambda n: n.MultiThreshold("x", [[0.0, 1.0]], out_scale=2.0, out_bias=-1.0),
            [-1, 1, 1, 3],
        ),
    ],
)
def test_qonnx_quantisers(build, expected, tmp_path):
    net = Net((1, 4))
    graph = read(net.save(build(net), tmp_path))
    assert (
        run_graph(graph, np.array([-2, 0, 0.4, 1]))[graph.outputs[0]].ravel().tolist() == expected
    )
    assert graph.precision is Precision.INT8


def test_weights_stay_on_disk_until_asked_for(tmp_path):
    net = Net((1, 1024))
    weights = net.weights(1024, 2048)
    y = net.MatMul("x", weights)
    net.constants[0].data_location = TensorProto.DEFAULT  # as in a model that once had a data file
    path = net.save(y, tmp_path)
    tracemalloc.start()
    layer = read(path).layers[1]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < weights.nbytes / 10
    np.testing.assert_array_equal(layer.parameters()["weights"], weights.T)


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    net, path = Net(), tmp_path / "net.onnx"
    model = net.model(net.conv("x"))
    kernel = numpy_helper.to_array(net.constants[0])
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    np.testing.assert_array_equal(read(path).layers[1].parameters()["weights"], kernel)
    (tmp_path / "data").unlink()
    assert (read(path).weights, read(path).layers[1].parameters) == (144, None)
    model.graph.initializer[0].external_data[0].value = "../data"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        read(path)


def test_nodes_may_be_out_of_order_and_share_a_name(tmp_path):
    net = Net()
    y = net.Relu(net.conv("x"))
    net.nodes.reverse()
    for node in net.nodes:
        node.name = "same"
    layers = read(net.save(y, tmp_path)).layers
    assert [layer.op for layer in layers] == [Op.INPUT, Op.CONV, Op.ACTIVATION]
    assert len({layer.name for layer in layers}) == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: n.Det("x"), r"node 'Det0' \(Det\): this operator is not supported"),
        (lambda n: n.Magic(n.NonZero(n.Relu("x"))), "'Magic2'.* not supported"),
        (
            lambda n: n.conv(n.Compress(n.Abs("x"), n.Less("x", 0.0))),
            "'Conv3'.* picked at run time",
        ),
        (lambda n: n.Abs(halved(n, "x")[1]), "a max pool's indices"),
        (lambda n: n.MaxUnpool(*n.MaxPool("x", kernel_shape=[2, 2], outputs=2)), "do not tile"),
        (lambda n: n.GatherND("x", [[0, 4]]), "outside an axis of 4"),
        (lambda n: n.ScatterND("x", [[-2]], "x"), "outside an axis of 1"),
        (lambda n: n.TopK("x", [9], outputs=2)[0], "the best 9 of 8"),
        (lambda n: n.NonZero(n.ConstantOfShape([2] * 24)), "over 1,048,576 constants"),
        (lambda n: n.Conv("x", domain="acme"), "'Conv0' is from 'acme'"),
        (lambda n: n.Relu(n.Add("x", "Relu1_0")), "depends on its own output"),
        (lambda n: n.Relu("nowhere"), "produces 'nowhere'"),
        (lambda n: n.conv("x", 3), "do not fit 4 input channels"),
        (lambda n: n.conv("x", strides=[0, 1]), "at least 1"),
        (lambda n: n.conv("x", dilations=[9, 1]), "would be 4x-12x6"),
        (lambda n: n.Conv("x", "x"), "input 2 is computed at run time"),
        (lambda n: n.Reshape("x", [5, 5]), "cannot reshape"),
        (lambda n: n.MaxPool("x"), "'MaxPool0' .* is malformed"),
        (lambda n: n.Identity("x"), "computes nothing"),
        (lambda n: n.Reshape("x", n.Range(0, 2**40, 1)), "1,099,511,627,776 values"),
    ],
)
def test_bad_graphs_are_refused_by_name(build, message, tmp_path):
    net = Net()
    with pytest.raises(InputError, match=f"net.onnx: .*{message}"):
        read(net.save(build(net), tmp_path))


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(0, 255), st.booleans())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, place, byte, cut):
    net = Net()
    path = net.save(excite(net, net.Pad(net.Relu("x"), PAD)), tmp_path_factory.getbasetemp())
    data = bytearray(path.read_bytes())
    data[place % len(data)] = byte
    path.write_bytes(data[: place % len(data)] if cut else data)
    with suppress(InputError):  # any other error would reach the user as a traceback
        assert read(path).outputs
