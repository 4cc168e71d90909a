"""The integers of attention and norms, against onnxruntime."""

import numpy as np
import pytest

from dse.compiler.golden import GoldenModel
from dse.engines.core.engine import TiledCore
from dse.graph.passes.tokens import tokens_as_pixels
from dse.importers import load_model

from ..graph import transformers
from ..importers.onnx.models import Net, rms_error


def error(net, output, folder, precision):
    """Return the relative RMS error of a run in which the host does nothing."""
    design = TiledCore(tn=8, tm=8, clock_mhz=100, precision=precision)
    graph, (x, wanted) = load_model(net.save(output, folder)), net.run(output)
    frame = {"x": graph.input_terminals[0].to_layer(x)}
    golden = GoldenModel(tokens_as_pixels(graph, design.lanes, design.bits), design, [frame])
    assert all(step.operations for step in golden.lowered.steps)
    (terminal,) = graph.output_terminals
    found = terminal.from_layer(golden(frame)[terminal.layer])
    return np.mean(found != wanted) if wanted.dtype.kind == "i" else rms_error(found, wanted)


@pytest.mark.parametrize("model", transformers.MODELS)
@pytest.mark.parametrize(("precision", "most"), [("int16", 0.002), ("int8", 0.07)])
def test_a_model_keeps_its_values(model, precision, most, tmp_path):
    assert error(*model(), tmp_path, precision) < most


@pytest.mark.parametrize(("size", "mean"), [(1e-7, 0), (3e-3, 0), (1e4, 0), (1, 10)])
def test_a_norm_suits_any_size_of_input(size, mean, tmp_path):
    net = Net((1, 300, 2, 3))
    x = net.Transpose(net.Add(net.Mul("x", float(size)), float(mean)), perm=[0, 2, 3, 1])
    assert error(net, net.LayerNormalization(x, net.weights(300)), tmp_path, "int16") < 0.002


@pytest.mark.parametrize("hidden", [-1e4, -3e38, -np.inf])
def test_a_mask_costs_the_scores_no_range(hidden, tmp_path):
    net = Net((1, 12, 3, 5))
    mask = np.where(net.weights(12, 3, 5) > 0.3, np.float32(hidden), np.float32(0))
    if hidden == -1e4:
        mask[:, 0, 0] = hidden  # It hides every key, which changes nothing.
    y = net.Softmax(net.Add(transformers.conv(net, "x", 12, 12), mask), axis=1)
    assert error(net, transformers.conv(net, y, 12, 8), tmp_path, "int8") < 0.03


@pytest.mark.parametrize("hidden", [-1e4, -np.inf])
def test_a_mask_may_be_the_same_for_every_query(hidden, tmp_path):
    net, mask = Net((1, 12, 3, 5)), np.float32([hidden, 0, 0] * 4).reshape(12, 1, 1)
    y = net.Softmax(net.Add(transformers.conv(net, "x", 12, 12), mask), axis=1)
    assert error(net, transformers.conv(net, y, 12, 8), tmp_path, "int8") < 0.03


def test_a_layers_own_bias_may_be_a_mask(tmp_path):
    net = Net((1, 12, 3, 5))
    scores = net.Conv("x", net.weights(12, 12, 1, 1) / 20, np.float32([-np.inf, 0, 0] * 4))
    y = transformers.conv(net, net.Softmax(scores, axis=1), 12, 8)
    assert error(net, y, tmp_path, "int8") < 0.03


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("added", [None, -2, -np.inf])
def test_scores_far_below_the_samples_still_share_out_one(added, precision, tmp_path):
    """They saturate, but not to the least integer, which would hide every key."""
    net, constant = Net((1, 4, 2, 3)), np.zeros((12, 2, 3), np.float32)
    scores = net.Conv("x", 1 + net.weights(12, 4, 1, 1) / 20)
    if added:
        constant[::3] = constant[1, 0] = added
        scores = net.Add(scores, constant)
    y = net.Conv(net.Softmax(scores, axis=1), np.eye(12, dtype=np.float32)[..., None, None])
    design = TiledCore(tn=8, tm=8, clock_mhz=100, precision=precision)
    graph = tokens_as_pixels(load_model(net.save(y, tmp_path)), design.lanes, design.bits)
    # The inputs reach far below zero, but never all at once.
    sample = np.zeros((4, 2, 3))
    sample[:, 0, 1] = 9, 9, 9, 9
    sample[:, 0, 2] = 9, -9, 9, -9
    golden = GoldenModel(graph, design, [{"x": sample}])
    assert all(step.operations for step in golden.lowered.steps)
    (shares,) = golden({"x": np.full((4, 2, 3), -40.0)}).values()
    assert shares.sum(0) == pytest.approx(1, abs=0.05)
    assert not shares[np.isinf(constant)].any()
