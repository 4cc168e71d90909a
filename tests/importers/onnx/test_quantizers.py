"""Quantised files keep their own levels, against onnxruntime and qonnx."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from qonnx.custom_op.general.intquant import int_quant
from qonnx.custom_op.general.multithreshold import multithreshold
from qonnx.custom_op.general.trunc import trunc_v1, trunc_v2

from dse.files.errors import InputError
from dse.graph import Op
from dse.importers.onnx import read

from .models import Net, run_frames

MICROSOFT = {"domain": "com.microsoft"}
LEVELS, OTHER = (0.03, np.uint8(100)), (0.05, np.uint8(7))
MODES = ["ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"]


def integers(net, *dims, dtype=np.int8):
    return net.random.integers(0 if dtype == np.uint8 else -60, 60, dims, dtype)


def quantizers(graph):
    return [layer for layer in graph.layers if layer.op is Op.QUANTIZE]


@pytest.mark.parametrize(
    "build",
    [
        lambda n, q: n.Pad(q, [0, 0, 1, 0, 0, 0, 1, 2]),
        lambda n, q: n.Pad(q, [0, 0, 1, 0, 0, 0, 1, 2], np.uint8(255)),
        lambda n, q: n.MaxPool(n.Pad(q, [0, 0, 1, 1] * 2), kernel_shape=[2, 2]),
        lambda n, q: n.Clip(q, np.uint8(90), np.uint8(120)),
        lambda n, q: n.Max(q, np.uint8(110)),
        lambda n, q: n.Add(q, q),
        lambda n, q: n.Div(q, np.uint8(3)),
        lambda n, q: n.Concat(q, n.QuantizeLinear("x", *OTHER), axis=1),
        lambda n, q: n.Concat(q, np.full((1, 1, 6, 8), 9, np.uint8), axis=1),
        lambda n, q: n.Cast(n.Mul(n.Cast(q, to=TensorProto.FLOAT), 0.7), to=TensorProto.UINT8),
        lambda n, q: n.Where(n.Greater(q, np.uint8(104)), q, np.uint8(3)),
        lambda n, q: n.Resize(q, "", [1.0, 1, 2, 2]),
        lambda n, q: n.QLinearSigmoid(q, *LEVELS, 1 / 256, np.uint8(0), **MICROSOFT),
        lambda n, q: n.QLinearLeakyRelu(q, *LEVELS, *OTHER, alpha=0.31, **MICROSOFT),
        lambda n, q: n.QLinearMatMul(q, *LEVELS, integers(n, 8, 3), 0.013, np.int8(0), *LEVELS),
        lambda n, q: n.QLinearGlobalAveragePool(q, *LEVELS, *OTHER, channels_last=1, **MICROSOFT),
        lambda n, q: n.QLinearConv(q, *OTHER, integers(n, 2, 4, 3, 3), 1e-3, np.int8(0), *LEVELS),
    ],
)
@pytest.mark.parametrize("levels", [LEVELS, OTHER])
def test_operators_on_integers_agree_with_onnxruntime(build, levels, tmp_path):
    net = Net()
    y = build(net, net.QuantizeLinear("x", *LEVELS))
    net.compare(net.DequantizeLinear(y, *levels), tmp_path)


def test_a_dynamic_quantiser_rounds_each_frame(tmp_path):
    net = Net()
    q, scale, zero = net.DynamicQuantizeLinear("x", outputs=3)
    sums = net.Cast(net.MatMulInteger(q, integers(net, 8, 3), zero), to=TensorProto.FLOAT)
    net.compare(net.Mul(sums, net.Mul(scale, 0.01)), tmp_path, 1e-5)
    with pytest.raises(InputError, match="dynamically quantised"):
        read(net.save(net.Cast(q, to=TensorProto.FLOAT), tmp_path))


def test_an_integer_clip_narrows_the_one_quantiser(tmp_path):
    net = Net()
    y = net.Clip(net.QuantizeLinear("x", 0.25, np.int8(1)), np.int8(-7), np.int8(7))
    (layer,) = quantizers(net.compare(net.DequantizeLinear(y, 0.25, np.int8(1)), tmp_path))
    assert (layer.coefficients, layer.function) == ((0.25, -2, 1.5), "half_even")


def test_integer_terminals_have_the_files_scale(tmp_path):
    net = Net(dtype=TensorProto.UINT8)
    y = net.conv(net.DequantizeLinear(net.Transpose("x", perm=[0, 1, 3, 2]), 0.5, np.uint8(9)))
    graph = net.compare(net.QuantizeLinear(y, 4.0, np.int8(-3)), tmp_path)
    terminals = (*graph.input_terminals, *graph.output_terminals)
    found = [(each.dtype, each.scale, each.zero_point) for each in terminals]
    assert found == [("uint8", 0.5, 9), ("int8", 4, -3)]
    assert quantizers(graph)[0].coefficients == (0.5, -4.5, 123)


def test_whole_pixels_do_not_make_a_float_model_quantised(tmp_path):
    net = Net(dtype=TensorProto.UINT8)
    graph = net.compare(net.conv(net.Cast("x", to=TensorProto.FLOAT)), tmp_path)
    assert (graph.precision, quantizers(graph)[0].coefficients) == (None, (1, 0, 255))


STEPS = np.array([0.5, 0.25, 2], np.float32)


def per_axis(net, *dims, axis):
    return net.DequantizeLinear(integers(net, *dims), STEPS, np.zeros(3, np.int8), axis=axis)


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (lambda n: n.Conv("x", per_axis(n, 3, 4, 1, 1, axis=0)), STEPS),
        (lambda n: n.ConvTranspose("x", per_axis(n, 4, 3, 2, 2, axis=1)), STEPS),
        (lambda n: n.MatMul("x", n.Transpose(per_axis(n, 3, 8, axis=0))), STEPS),
        (lambda n: n.Gemm(n.Flatten("x"), per_axis(n, 192, 3, axis=1), alpha=-2.0), 2 * STEPS),
        (lambda n: n.MatMul("x", n.DequantizeLinear(integers(n, 8, 2), 0.5)), [0.5, 0.5]),
        (lambda n: n.Conv(n.conv("x", 4, 3), per_axis(n, 2, 3, 1, 1, axis=1)), None),
    ],
)
def test_weights_keep_a_step_for_each_output_channel(build, steps, tmp_path):
    net = Net()
    layer = [layer for layer in net.check(build(net), tmp_path) if layer.weights][-1]
    np.testing.assert_array_equal(layer.parameters().get("weight_step"), steps)


@pytest.mark.parametrize(("zero", "precision"), [(128, "int8"), (120, "int16")])
def test_weights_are_int8_only_if_they_fit_without_their_zero_point(zero, precision, tmp_path):
    net = Net()
    weights = net.DequantizeLinear(integers(net, 8, 2, dtype=np.uint8), 0.5, np.uint8(zero))
    assert net.compare(net.MatMul("x", weights), tmp_path).precision == precision


def values_of(net, y, x, folder):
    return run_frames(read(net.save(y, folder)), {"x": x})[y]


@st.composite
def quantizer_settings(draw):
    """Return values on and between a quantiser's levels, its scale and zero, and attributes."""
    x = (np.arange(-96, 96, dtype=np.float32) / 16).reshape(1, 2, 8, 12)
    scale = np.array(draw(st.sampled_from([0.25, 0.31, [[[0.5]], [[0.125]]]])), np.float32)
    zero = np.float32(draw(st.sampled_from([0, 1, -2, 0.5])))
    flags = {name: draw(st.integers(0, 1)) for name in ("signed", "narrow")}
    return x, scale, zero, flags | {"rounding_mode": draw(st.sampled_from(MODES))}


@settings(max_examples=150)
@given(quantizer_settings(), st.sampled_from([1, 2, 5]), st.booleans())
def test_quant_agrees_with_qonnx(tmp_path_factory, drawn, bits, is_constant):
    x, scale, zero, attributes = drawn
    net = Net(x.shape)
    y = net.Add(net.Quant(x if is_constant else "x", scale, zero, float(bits), **attributes), "x")
    expected = int_quant(x, scale, zero, np.float32(bits), **attributes) + x
    found = values_of(net, y, x, tmp_path_factory.getbasetemp())
    np.testing.assert_allclose(found, expected, atol=1e-5)


@settings(max_examples=150)
@given(quantizer_settings(), st.sampled_from([None, 4, 5]))
def test_trunc_agrees_with_qonnx(tmp_path_factory, drawn, ratio):
    x, scale, zero, attributes = drawn
    net, bits, mode = Net(x.shape), np.float32(3), attributes["rounding_mode"]
    if ratio:
        y = net.Trunc("x", scale, zero, 5.0, scale * ratio, bits, **attributes)
        sizes = {"output_scale": scale * ratio, "output_bit_width": bits}
        expected = trunc_v2(x, scale, zero, 5, **sizes, **attributes)
    else:
        y = net.Trunc("x", scale, zero, 5.0, bits, rounding_mode=mode)
        expected = trunc_v1(x, scale, zero, 5, bits, mode)
    found = values_of(net, y, x, tmp_path_factory.getbasetemp())
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("thresholds", [[0.1, 0.4, 0.7], [0, 3000, 6000], [0, 1, 2.001], [5]])
def test_a_threshold_is_reached_at_its_value_and_not_just_below(thresholds, tmp_path):
    thresholds = np.array([thresholds], np.float32)
    x = np.concatenate([thresholds, thresholds - 1e-4 * (1 + np.ptp(thresholds))], axis=1)
    net = Net(x.shape)
    found = values_of(net, net.MultiThreshold("x", thresholds), x, tmp_path)
    np.testing.assert_array_equal(found, multithreshold(x, thresholds))
