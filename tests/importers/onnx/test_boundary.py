"""A model's inputs and outputs: their names and axes, the batch, and cutting."""

import json
from dataclasses import asdict

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from pydantic import TypeAdapter

import dse
from dse.backends.snapshot import read_snapshot
from dse.engines import engine_class
from dse.files.errors import InputError
from dse.graph import Terminal
from dse.importers import parse_shape
from dse.importers.onnx import read

from .models import Net, run_frames, session


def test_every_output_comes_back_in_the_files_order(tmp_path):
    net = Net()
    y = net.conv("x")
    last = net.Transpose(y, perm=[0, 2, 3, 1])
    names = [last, net.Identity("x"), net.Shape(y), y, net.Identity(y), net.Flatten(last), "x"]
    model = net.model(names)
    model.graph.output[-1].CopyFrom(model.graph.input[0])
    onnx.save(model, tmp_path / "net.onnx")
    graph, feeds = read(tmp_path / "net.onnx"), {"x": net.frames()}
    found = run_frames(graph, feeds)
    assert list(found) == names
    for ours, theirs in zip(found.values(), session(model).run(None, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs.astype(np.float32), atol=1e-5, strict=True)
    for terminal in graph.output_terminals:
        stored = json.loads(json.dumps(asdict(terminal)))
        assert TypeAdapter(Terminal).validate_python(stored) == terminal


def test_a_format_without_tensors_has_its_layers_as_terminals():
    graph = dse.load_model("sobel", "1x4x6")
    (terminal,) = graph.input_terminals
    assert (terminal.name, terminal.shape, terminal.batch_axis) == (terminal.layer, (1, 4, 6), None)
    assert [each.name for each in graph.output_terminals] == list(graph.outputs)


def test_an_input_that_is_multiplied_is_not_taken_for_missing_weights(tmp_path):
    net = Net((1, 4))
    model = net.model(net.MatMul(net.MatMul("x", net.weights(4, 3)), "other"))
    model.graph.input.append(helper.make_tensor_value_info("other", TensorProto.FLOAT, (3, 2)))
    onnx.save(model, tmp_path / "net.onnx")
    terminals = read(tmp_path / "net.onnx").input_terminals
    assert [(each.name, each.shape) for each in terminals] == [("x", (1, 4)), ("other", (3, 2))]


def with_class_token(n, x):
    tokens = n.Transpose(n.Reshape(n.conv(x), [5, 4, 24]), perm=[0, 2, 1])
    return n.Concat(np.tile(n.weights(1, 1, 4), (5, 1, 1)), tokens, axis=1)


def tokens_first(n, x):
    tokens = n.Transpose(n.Reshape(n.conv(x), [5, 4, 24]), perm=[2, 0, 1])
    return n.Reshape(n.Gemm(n.Reshape(tokens, [120, 4]), n.weights(4, 2)), [24, 5, 2])


def by_its_own_shape(n, x):
    return n.Reshape(n.conv(x), n.Concat(n.Shape(x, end=1), [-1], axis=0))


@pytest.mark.parametrize(
    ("build", "axis"), [(with_class_token, 0), (tokens_first, 1), (by_its_own_shape, 0)]
)
def test_a_fixed_batch_is_followed_to_the_output(build, axis, tmp_path):
    net = Net((5, 4, 6, 8))
    graph = net.compare(build(net, "x"), tmp_path)
    assert [each.batch_axis for each in graph.output_terminals] == [axis]
    assert graph.notes == ["The input 'x' is a batch of 5. All figures are for one frame."]


def test_convolved_frames_that_are_then_mixed_are_refused(tmp_path):
    net = Net((5, 4, 6, 8))
    with pytest.raises(InputError, match=r"'Softmax1'.* across the frames"):
        read(net.save(net.Softmax(net.conv("x"), axis=0), tmp_path))


@pytest.mark.parametrize(
    ("dims", "size", "build"),
    [
        (
            ("h", "w", 1),
            "1x3x3",
            lambda n: n.conv(n.Unsqueeze(n.Transpose("x", perm=[2, 0, 1]), [0]), 1),
        ),
        ((4, "h", "w"), "4x3x3", lambda n: n.conv(n.Unsqueeze("x", [0]))),
        (("points", 5), "3x5", lambda n: n.ReduceMax(n.MatMul("x", n.weights(5, 2)), axes=[0])),
        (("tokens", 5), "3x5", lambda n: n.Gemm("x", "x", transB=1)),
    ],
)
def test_a_symbolic_axis_that_is_no_batch_needs_a_size(dims, size, build, tmp_path):
    net = Net(dims)
    y = build(net)
    with pytest.raises(InputError, match="--input-shape"):
        read(net.save(y, tmp_path))
    graph = net.compare(y, tmp_path, input_shape=parse_shape(size))
    assert graph.input_terminals[0].batch_axis is None


def random_step(draw, net, x, dims):
    axis, other = (draw(st.integers(-len(dims), len(dims) - 1)) for _ in range(2))
    some, keeps = [draw(st.sampled_from([1, size])) for size in dims], draw(st.integers(0, 1))
    ends = [draw(st.integers(-4, 4)) for _ in range(2)]
    steps = [
        lambda: net.Transpose(x, perm=draw(st.permutations(range(len(dims))))),
        lambda: net.Reshape(x, [*draw(st.permutations(dims))[: draw(st.integers(0, 2))], -1]),
        lambda: net.Flatten(x, axis=axis),
        lambda: net.Unsqueeze(x, [axis]),
        lambda: net.Squeeze(x),
        lambda: net.Slice(x, ends[:1], ends[1:], [axis], [draw(st.sampled_from([1, 2, -1]))]),
        lambda: net.Slice(x, [-1], [-99], [axis], [-1]),
        lambda: net.Concat(x, net.Tanh(x), axis=axis),
        lambda: net.Concat(x, net.weights(*dims), axis=axis),
        lambda: net.Gather(x, draw(st.sampled_from([0, [-1], [[0, 0]]])), axis=axis),
        lambda: net.Mul(x, net.weights(*some[axis:])),
        lambda: net.Sub(net.ReduceMean(x, axes=[axis]), x),
        lambda: net.ReduceMax(x, axes=[axis, other][: 1 + keeps], keepdims=keeps),
        lambda: net.ReduceSum(x, [axis], keepdims=0),
        lambda: net.Softmax(x, axis=axis),
        lambda: net.LayerNormalization(x, net.weights(*dims[axis:]), axis=axis, epsilon=0.1),
        lambda: net.MatMul(x, net.weights(*some[:-2], dims[-1], 3)),
        lambda: net.MatMul(net.weights(2, dims[-2:][0]), x),
        lambda: net.MatMul(x, net.Transpose(x, perm=np.r_[: len(dims) - 2, -1, -2] % len(dims))),
        lambda: net.Pad(x, [draw(st.integers(0, 1)) for _ in dims * 2]),
        lambda: net.Tile(x, [1 + (size > 1) * keeps for size in some]),
        lambda: net.Expand(x, [2] * keeps + [2 if size == 1 else size for size in dims]),
        lambda: net.Div(x, net.Cast(net.Gather(net.Shape(x), axis), to=TensorProto.FLOAT)),
    ]
    return draw(st.sampled_from(steps))()


@settings(max_examples=300)
@given(st.data())
def test_any_use_of_the_first_axis_gives_the_files_values(tmp_path_factory, data):
    dims = (data.draw(st.integers(2, 4)), *data.draw(st.lists(st.integers(1, 4), max_size=3)))
    net = Net(dims)
    y = net.Sin("x")
    for _ in range(data.draw(st.integers(1, 4))):
        y = random_step(data.draw, net, y, dims)
        try:
            dims = net.run(y)[1].shape
        except Exception:  # such as an axis that is named twice
            assume(False)
        assume(dims and 0 < np.prod(dims) < 5000)
    net.compare(y, tmp_path_factory.getbasetemp())


@pytest.fixture
def with_a_tail(tmp_path):
    net = Net()
    y = net.Magic(net.Relu(net.conv(net.conv("x"))), domain="acme")
    return net, net.save(y, tmp_path)


def test_a_cut_leaves_out_what_is_unsupported(with_a_tail):
    net, path = with_a_tail
    graph = dse.load_model(path, outputs="Relu2_0, Conv0")
    net.nodes.pop()
    found = run_frames(graph, {"x": net.frames()})
    assert list(found) == ["Relu2_0", "Conv0"]
    np.testing.assert_allclose(found["Relu2_0"], net.run("Relu2_0")[1], atol=1e-4)
    np.testing.assert_allclose(found["Conv0"], net.run("Conv0_0")[1], atol=1e-4)
    with pytest.raises(InputError, match=r"net.onnx: .*'relu2_0'. The nearest names are 'Relu2_0'"):
        dse.load_model(path, outputs="relu2_0")


def test_a_cut_may_name_a_layer_that_the_reader_added(tmp_path):
    net = Net()
    path = net.save(net.Where(net.Greater(y := net.conv("x"), 0.5), y, net.Neg(y)), tmp_path)
    whole = dse.load_model(path)
    assert any("/" in layer.name for layer in whole.layers)
    for layer in whole.layers[1:]:
        assert dse.load_model(path, outputs=layer.name).output_shapes == [layer.output_shape]


def test_an_emitted_project_reloads_the_cut(with_a_tail, tmp_path):
    net, path = with_a_tail
    design = engine_class("tiled")(tn=4, tm=4, clock_mhz=100)
    dse.emit(path, "zedboard", design, tmp_path / "project", outputs="Conv0_0")
    layer = read_snapshot(tmp_path / "project").graph.layers[-1]
    assert layer.parameters()["weights"].tobytes() == net.constants[0].raw_data
