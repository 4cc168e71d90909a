"""Whole files, against what the format's own runtime makes of them."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model

from dse.graph.executor import run_layer
from dse.importers import load_model

from .models import real, rms_error, run_frames, session

# Beside each model is an input, and the output of onnxruntime, qonnx or ONNX's own evaluator.
NUMERICS = Path(__file__).parent / "numerics"


@pytest.mark.parametrize("path", sorted(NUMERICS.glob("*.onnx")), ids=lambda path: path.stem)
def test_a_small_file_gives_its_stored_output(path):
    graph, stored = load_model(path), np.load(path.with_suffix(".npz"))
    (found,) = run_frames(graph, {graph.input_terminals[0].name: stored["input"]}).values()
    assert rms_error(found, stored["output"]) < 1e-4


@pytest.mark.parametrize(
    ("name", "macs", "batch_axis"),
    [
        ("tokens_no_batch", 10 * 16 * 16 + 2 * 10 * 10 * 16, None),
        ("hwc_no_batch", 8 * 8 * 4 * 27, None),
        ("torch_seq_first", 10 * 16 * (48 + 16 + 32 + 32) + 2 * 10 * 10 * 16, 1),
    ],
)
def test_a_first_axis_that_is_no_batch_is_counted(name, macs, batch_axis):
    graph = load_model(NUMERICS / f"{name}.onnx")
    terminals = (*graph.input_terminals, *graph.output_terminals)
    assert (graph.macs, [each.batch_axis for each in terminals]) == (macs, [batch_axis] * 2)


def by_onnxruntime(path, feeds, outputs=()):
    """Its products of uint8 by int8 saturate on processors without VNNI, so make both uint8."""
    model = onnx.load(path)
    products = [
        node for node in model.graph.node if node.op_type in ("QLinearConv", "QLinearMatMul")
    ]
    weights = {node.input[at] for node in products for at in (3, 5)}
    for tensor in model.graph.initializer:
        if tensor.name in weights and tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).view(np.uint8) ^ np.uint8(128)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(shifted), tensor.name))
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    return session(model).run(list(outputs) or None, feeds)


def by_qonnx(path, feeds):
    model = cleanup_model(ModelWrapper(str(path)))
    results = execute_onnx(model, {model.graph.input[0].name: next(iter(feeds.values()))})
    return [results[info.name] for info in model.graph.output]


FLOAT_FILES = [
    *("corpus/onnx/deeploy_autoencoder1d", "corpus/onnx/espdl_resnet8_nhwc"),
    *("corpus/onnx/fastestdet", "corpus/onnx/fpgaconvnet_single_layer"),
    *("corpus/onnx/qonnx_mnist_conv", "corpus/onnx/st_mobilenetv2_dynamic_batch"),
    *("corpus/onnx/ultraface_rfb_320", "modern/jet_mlp", "modern/segmenter_bilinear"),
    *("numerics/yolo_head", "numerics/batch8"),
]


@pytest.mark.filterwarnings("ignore:Some old-style domain")
@pytest.mark.parametrize(
    ("name", "size", "runtime", "limit"),
    [
        *((name, None, by_onnxruntime, 1e-4) for name in FLOAT_FILES),
        ("corpus/onnx/ppocr_cls_mobilenetv3", "3x48x192", by_onnxruntime, 1e-4),
        ("corpus/onnx/ppocr_v3_det", "3x96x128", by_onnxruntime, 1e-3),
        ("corpus/onnx/micro_kws_qdq", None, by_onnxruntime, 1e-2),
        ("corpus/onnx/qonnx_tfc_2w2a", None, by_qonnx, 1e-4),
        ("corpus/onnx/qonnx_espcn_resize_quant", None, by_qonnx, 1e-2),
        ("corpus/onnx/finn_tfc_multithreshold", None, by_qonnx, 1e-4),
    ],
)
def test_a_real_file_gives_its_runtimes_outputs(name, size, runtime, limit, shared):
    path = shared / f"{name}.onnx"
    graph = load_model(path, size)
    (terminal,) = graph.input_terminals
    frames = np.random.default_rng(0).random((terminal.batch, *terminal.shape[1:]), np.float32)
    if "ppocr_v3_det" in name:  # It finds text in rows of dark marks, and none in noise.
        frames[:] = 1
        marks = np.sign(np.random.default_rng(0).normal(size=(8, 48)))
        frames[..., 40:56, 16:112] = marks.repeat(2, 0).repeat(2, 1)
    if "finn" in name:  # Its input is annotated as bytes.
        frames = np.floor(frames * 256)
    found = run_frames(graph, {terminal.name: frames}).values()
    for ours, theirs in zip(found, runtime(path, {terminal.name: frames}), strict=True):
        assert rms_error(ours, theirs) < limit


def test_each_layer_of_a_quantised_network_is_within_one_level(shared):
    """A tie that falls the other way spreads, so each layer starts from the runtime's values."""
    path = shared / "corpus/onnx/shufflenet_v2_qlinear.onnx"
    names = [node.output[0] for node in onnx.load(path).graph.node if node.op_type[0] == "Q"]
    graph = load_model(path, outputs=names)
    frame = np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype(np.float32)
    pairs = zip(graph.output_terminals, by_onnxruntime(path, {"input": frame}, names), strict=True)
    theirs = {each.layer: (each.to_layer(real(y, each)), each.scale) for each, y in pairs}
    values, errors = {}, []
    for layer in graph.layers:
        inputs = [values[name] for name in layer.inputs] or [frame[0]]
        ours = run_layer(layer, inputs, layer.load_parameters())
        values[layer.name], step = theirs.get(layer.name, (ours, None))
        if step:
            errors.append(np.rint((ours - values[layer.name]) / step).ravel())
    errors = np.abs(np.concatenate(errors))
    assert errors.max() <= 1
    assert errors.mean() < 2e-5
