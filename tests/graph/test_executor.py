"""Layers that only the text formats make, against values worked out by hand, and real models."""

import numpy as np
import onnxruntime
import pytest
from scipy.signal import correlate

from dse.files.errors import InputError
from dse.graph import Layer, Op, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.graph.executor import activate, run_graph, run_layer
from dse.importers import load_model
from dse.importers.darknet.network import ACTIVATIONS as DARKNET_ACTIVATIONS


def run(op, inputs, shape, **fields):
    shapes = tuple(Shape(*x.shape) for x in inputs)
    layer = Layer("it", op, ("x",) * len(inputs), shapes, Shape(*shape), **fields)
    return run_layer(layer, inputs, {}).ravel().tolist()


def counting(*shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


@pytest.mark.parametrize(
    ("fields", "source", "shape", "expected"),
    [
        ({"function": "shuffle", "groups": 2}, (6, 1, 1), (6, 1, 1), [0, 3, 1, 4, 2, 5]),
        ({"function": "crop"}, (1, 4, 4), (1, 2, 2), [5, 6, 9, 10]),
        ({"function": "reorg"}, (2, 2, 2), (8, 1, 1), [0, 4, 1, 5, 2, 6, 3, 7]),
        ({"function": "reorg"}, (8, 1, 1), (2, 2, 2), [0, 2, 4, 6, 1, 3, 5, 7]),
    ],
)
def test_named_movements_need_no_index(fields, source, shape, expected):
    assert run(Op.REARRANGE, [counting(*source)], shape, **fields) == expected


def test_a_shortcut_samples_a_larger_map_and_skips_missing_channels():
    inputs = [np.ones((2, 2, 2)), counting(1, 4, 4)]
    assert run(Op.ADD, inputs, (2, 2, 2)) == [1, 3, 9, 11, 1, 1, 1, 1]


@pytest.mark.parametrize(("function", "classes"), [("yolo", [0.75, 0.75]), ("region", [0.5, 0.5])])
def test_a_head_squashes_all_but_the_box_size(function, classes):
    logit = np.log(3)
    found = run(
        Op.DETECT, [np.full((7, 1, 1), logit)], (7, 1, 1), function=function, coefficients=(1, 2, 2)
    )
    assert found == pytest.approx([1, 1, logit, logit, 0.75, *classes])


def test_every_darknet_activation_rises():
    for function, coefficients in DARKNET_ACTIVATIONS.values():
        low, high = activate(function, np.array([-3.0, 3.0]), coefficients)
        assert low < high


def test_missing_weights_are_named():
    with pytest.raises(InputError, match=r"'it' \(dense\) cannot be computed: it has no 'weights'"):
        run(Op.DENSE, [counting(2, 1, 1)], (3, 1, 1))


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *((name, None) for name in ("deeploy_autoencoder1d", "fastestdet", "qonnx_mnist_conv")),
        ("ultraface_rfb_320", None),
        ("ppocr_cls_mobilenetv3", "3x48x192"),
        ("ppocr_v3_det", "3x64x96"),
    ],
)
def test_trained_models_agree_with_onnxruntime(shared, name, size):
    path = shared / "corpus" / "onnx" / f"{name}.onnx"
    graph = load_model(path, size)
    session = onnxruntime.InferenceSession(path)
    (declared,) = session.get_inputs()
    x = np.random.default_rng(0).random(graph.input_shape, np.float32)
    feed = x[None] if len(declared.shape) == 4 else x[None, :, 0]
    found = run_graph(graph, x)
    for output, expected in zip(
        graph.outputs, session.run(None, {declared.name: feed}), strict=True
    ):
        np.testing.assert_allclose(found[output].ravel(), expected.ravel(), atol=1e-4)


def test_only_the_layers_asked_for_are_kept():
    build = GraphBuilder()
    x = build.add("x", Op.INPUT, [], Shape(2))
    doubled = build.add("doubled", Op.ADD, [x, x])
    build.add("tripled", Op.ADD, [doubled, x])
    found = run_graph(build.finish("sums"), np.array([1.0, 2]), keep=["tripled"])
    assert {name: y.ravel().tolist() for name, y in found.items()} == {"tripled": [3, 6]}


def test_a_convolution_in_bands_is_exact_on_whole_numbers():
    build, random = GraphBuilder(), np.random.default_rng(0)
    source = build.add("x", Op.INPUT, [], Shape(2, 400, 300))
    layer = build.convolve("conv", Op.CONV, source, Shape(1, 398, 298), window=Window((3, 3)))
    x, weights = (random.integers(-(2**15), 2**15, dims) for dims in [(2, 400, 300), (1, 2, 3, 3)])
    found = run_layer(layer, [x.astype(float)], {"weights": weights.astype(np.float32)})
    np.testing.assert_array_equal(found, correlate(x, weights[0], "valid", "direct"))


@pytest.mark.parametrize("count", [2, 2**18])
def test_erf_of_few_values_and_of_many(count):
    values = activate("erf", np.resize(np.float32([0.5, -1]), count))
    assert values.dtype == np.float32
    assert values[-2:] == pytest.approx([0.5204999, -0.8427008])  # from the function's tables
