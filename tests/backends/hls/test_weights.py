"""The fixed-point reference against onnxruntime, and the sources of weights and samples."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import dse
from dse.backends.hls.data import DataWriter
from dse.graph import Op, Shape
from dse.graph.builder import GraphBuilder


def written(folder):
    """Return the fidelity, and the first output of the golden model."""
    writer = DataWriter(folder)
    outputs = writer.golden(writer.golden.floats.samples[0])
    return writer.write(for_test=True), next(iter(outputs.values()))


def save_model(path, gain=1.0, outputs=6):
    random = np.random.default_rng(0)
    constants = {
        "w": gain * random.normal(size=(outputs, 3, 3, 3)),
        **{
            name: random.uniform(0.5, 2, outputs) for name in ("b", "scale", "shift", "mean", "var")
        },
    }
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["c"], pads=[1] * 4),
        helper.make_node("BatchNormalization", ["c", "scale", "shift", "mean", "var"], ["n"]),
        helper.make_node("LeakyRelu", ["n"], ["y"], alpha=0.2),
    ]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, 8, 8])
        for name, channels in (("x", 3), ("y", outputs))
    )
    tensors = [numpy_helper.from_array(v.astype("f4"), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "small", [x], [y], tensors)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def check_against_onnxruntime(model, design, folder, most_error):
    session = pytest.importorskip("onnxruntime").InferenceSession(model)
    name, shape = session.get_inputs()[0].name, dse.load_model(model).input_shape
    frames = np.random.default_rng(1).normal(0, 3, (3, *shape)).astype("f4")
    np.save(folder / "frames.npy", frames)
    dse.emit(model, "zedboard", design, folder / "hls", samples=folder / "frames.npy")
    writer = DataWriter(folder / "hls")
    fidelity = writer.write(for_test=False)
    found = np.array([[*writer.golden(x).values()] for x in writer.golden.floats.samples]).ravel()
    wanted = np.array([session.run(None, {name: x[None]}) for x in frames]).ravel()
    (part,) = fidelity.parts
    assert (fidelity.random_layers, fidelity.samples) == ([], 3)
    slack = 1e-5 * float(np.abs(wanted).max())
    assert np.abs(found - wanted).max() == pytest.approx(part.max_error, abs=slack)
    assert np.std(found - wanted) / wanted.std() == pytest.approx(part.relative_error, 0.1, 1e-6)
    assert np.linalg.norm(found - wanted) < most_error * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("precision", "most_error"), [("int8", 0.02), ("int16", 5e-4), ("fp32", 1e-6)]
)
def test_the_reported_error_is_the_distance_to_onnxruntime(tmp_path, design, precision, most_error):
    model = save_model(tmp_path / "small.onnx")
    check_against_onnxruntime(model, design(precision=precision), tmp_path, most_error)


def test_a_trained_model_agrees_with_onnxruntime(tmp_path, design, shared):
    model = shared / "corpus" / "onnx" / "qonnx_mnist_conv.onnx"
    check_against_onnxruntime(model, design(), tmp_path, 2e-3)


def test_a_quantiser_clamps(tmp_path, design):
    """Exporters leave a ReLU out when the quantiser's range starts at zero."""
    build = GraphBuilder()
    negated = build.scale("negated", build.add("x", Op.INPUT, [], Shape(4, 3, 3)), -2, 1)
    levels = build.add(
        "q", Op.QUANTIZE, [negated], function="half_even", coefficients=(1 / 255, 0.0, 1.0)
    )
    build.add("dq", Op.DEQUANTIZE, [levels])
    frame = np.linspace(0, 1, 36).reshape(4, 3, 3)
    np.save(tmp_path / "frame.npy", frame)
    dse.emit(build.finish("qdq"), "zedboard", design(), tmp_path, samples=tmp_path / "frame.npy")
    assert written(tmp_path)[1] == pytest.approx((1 - 2 * frame).clip(0), abs=0.51 / 255)


def test_a_table_spends_its_points_where_the_function_bends(tmp_path, design):
    build = GraphBuilder()
    build.add("y", Op.ACTIVATION, [build.add("x", Op.INPUT, [], Shape(100))], function="tanh")
    frame = np.append(np.arange(-49, 50) / 16, 100)
    np.save(tmp_path / "frame.npy", frame)
    dse.emit(build.finish("tanh"), "zedboard", design(), tmp_path, samples=tmp_path / "frame.npy")
    assert written(tmp_path)[1].ravel() == pytest.approx(np.tanh(frame), abs=5e-3)


def test_without_samples_a_board_gets_no_weights(tmp_path, design, make):
    model = save_model(tmp_path / "small.onnx")
    np.save(tmp_path / "frames.npy", np.ones((2, 3, 8, 8)))
    dse.emit(model, "zedboard", design(), tmp_path, samples=tmp_path / "frames.npy")
    assert make(tmp_path, "weights").status == 0
    assert (tmp_path / "build" / "weights.bin").exists()
    (tmp_path / "samples.npz").unlink()
    refused, tested = make(tmp_path, "weights"), make(tmp_path)
    assert refused.status != 0
    assert "--samples" in refused.text
    assert tested.passed
    assert "tests the logic only" in tested.text
    assert not (tmp_path / "build" / "weights.bin").exists()


def test_weights_are_read_when_packed_and_not_copied(tmp_path, design):
    model = save_model(tmp_path / "small.onnx")
    paths = dse.emit(model, "zedboard", design(), tmp_path / "hls").paths
    assert not [path for path in paths if path.suffix in (".npz", ".bin")]
    before = written(tmp_path / "hls")[1]
    save_model(model, gain=50)
    assert np.abs(written(tmp_path / "hls")[1]).max() > 10 * np.abs(before).max()
    save_model(model, outputs=7)
    with pytest.raises(dse.InputError, match=r"small.onnx: its layers have changed.*Emit"):
        written(tmp_path / "hls")
    model.unlink()
    with pytest.raises(dse.InputError, match=r'project.json: its "source" .*small.onnx'):
        written(tmp_path / "hls")


def test_a_graph_object_brings_its_weights_along(tmp_path, design):
    model = save_model(tmp_path / "small.onnx")
    dse.emit(model, "zedboard", design(), tmp_path / "from file")
    dse.emit(dse.load_model(model), "zedboard", design(), tmp_path / "from graph")
    wanted = written(tmp_path / "from file")[1]
    model.unlink()
    assert (written(tmp_path / "from graph")[1] == wanted).all()


@pytest.mark.parametrize("text", ["", "[]", '{"format": 3}', '{"format": 2, "graph": {}}'])
def test_a_damaged_snapshot_is_named(tmp_path, text):
    (tmp_path / "project.json").write_text(text)
    with pytest.raises(dse.InputError, match=r"project.json: damaged.*Emit it again"):
        DataWriter(tmp_path)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((2, 8, 8, 3)), "an array is 2x8x8x3, but the model reads Nx3x8x8"),
        (np.zeros((0, 3, 8, 8)), "an array is 0x3x8x8"),
        (np.full((3, 8, 8), np.nan), "some values are not finite"),
        (np.array(["a"]), "not arrays of numbers"),
        (b"a picture", "not arrays of numbers"),
        (None, "No such file"),
    ],
)
def test_bad_samples_are_refused_before_anything_is_written(tmp_path, design, samples, message):
    path = tmp_path / "frames.npy"
    if samples is not None:
        path.write_bytes(samples) if isinstance(samples, bytes) else np.save(path, samples)
    with pytest.raises(dse.InputError, match=f"frames.npy: {message}"):
        dse.emit(
            save_model(tmp_path / "m.onnx"), "zedboard", design(), tmp_path / "hls", samples=path
        )
    assert not (tmp_path / "hls").exists()
