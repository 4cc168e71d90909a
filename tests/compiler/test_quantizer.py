"""What the quantiser must keep, on small networks, against onnxruntime."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

import dse
from dse.compiler.golden import GoldenModel

QONNX = "qonnx.custom_op.general"
SHAPE = (4, 12, 12)
SAMPLES, FRAMES = np.random.default_rng(1).normal(size=(2, 8, *SHAPE)).astype("f4")


def outputs(model, precision=None):
    return [*dse.run(model, FRAMES, precision=precision, samples=SAMPLES).outputs.values()]


def channel_errors(found, wanted):
    return np.std(found - wanted, (0, 2, 3)) / np.std(wanted, (0, 2, 3))


def test_the_parts_of_a_concatenation_keep_their_own_scales(tmp_path, build, onnxruntime):
    parts = [build.conv("x", 4, 16, gains=gain) for gain in (1000, 0.001)]
    model = build.save(tmp_path / "m.onnx", SHAPE, build("Concat", *parts, axis=1))
    assert not dse.describe_model(model).graph.layers[-1].fused_into
    assert channel_errors(*outputs(model, "int8"), *onnxruntime(model, FRAMES)).max() < 0.05


def test_one_huge_channel_leaves_the_others_their_bits(tmp_path, build, onnxruntime):
    gains = np.array([1e4, *[1] * 15])
    wide = build("Relu", build.conv("x", 4, 16, gains=gains))
    back = build("Conv", wide, np.float32(np.diag(1 / gains))[..., None, None])
    model = build.save(tmp_path / "m.onnx", SHAPE, back)
    assert channel_errors(*outputs(model, "int8"), *onnxruntime(model, FRAMES)).max() < 0.15


def test_a_bias_takes_back_the_mean_error_of_rounded_weights(tmp_path, build, onnxruntime):
    model = build.save(tmp_path / "m.onnx", SHAPE, build.conv(build.conv("x", 4, 64, 1), 64, 8, 1))
    shifted = FRAMES + 20
    found = dse.run(model, shifted, precision="int8", samples=SAMPLES + 20)
    errors = next(iter(found.outputs.values())) - onnxruntime(model, shifted)[0]
    assert np.abs(errors.mean((0, 2, 3))).max() < 0.2 * errors.std()


def every_unit(build):
    """A block with a slope, a table, a residual, a gate, a copied join and both kinds of pool."""
    first = build("LeakyRelu", build.conv("x", 4, 16), alpha=0.2)
    second = build("Sigmoid", build.conv(first, 16, 16, group=16))
    total = build("Relu", build("Add", build.conv(second, 16, 16, 1), first))
    gate = build("Sigmoid", build.conv(build("GlobalAveragePool", total), 16, 16, 1))
    joined = build("Concat", build("Mul", total, gate), first, axis=1)
    pooled = build("MaxPool", build.conv(joined, 32, 16), kernel_shape=[2, 2], strides=[2, 2])
    return build("AveragePool", pooled, kernel_shape=[3, 3], strides=[3, 3])


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({}, {}),
        ({}, {"precision": "int16", "engine": "winograd", "tile": 4}),
        ({"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}, {}),
        ({"weight_type": QuantType.QUInt8, "activation_type": QuantType.QUInt8}, {}),
    ],
)
def test_a_quantised_file_keeps_its_numbers_with_no_samples(
    tmp_path, build, onnxruntime, quantize_static, csim, options, changes
):
    plain = build.save(tmp_path / "m.onnx", SHAPE, every_unit(build))
    model = quantize_static(plain, SAMPLES, **options)
    keys = {"tn": 8, "tm": 8, "clock_mhz": 100, "precision": dse.load_model(model).precision}
    design = dse.load_design(keys | changes)
    found = dse.run(model, FRAMES, platform="zedboard", design=design).outputs
    (wanted,) = onnxruntime(model, FRAMES, is_optimised="quant_format" in options)
    least_bit = np.diff(np.unique(wanted)).min()
    bits = np.abs(next(iter(found.values())) - wanted) / least_bit
    assert bits.max() < 1.01
    assert bits.mean() < 0.02
    result = dse.emit(model, "zedboard", design, tmp_path / "hls").result
    assert "host" not in {cost.runs_on for cost in result.layers}
    csim(tmp_path / "hls")
    assert (tmp_path / "hls/build/weights.bin").exists()


@pytest.mark.parametrize("precision", ["int8", "int16", "fp32"])
def test_a_threshold_gives_only_zeros_and_ones(tmp_path, precision):
    (tmp_path / "m.net").write_text("input(5, 6, 8)\nconv(5, 3) | threshold(0.1)\n")
    design = dse.load_design({"tn": 4, "tm": 4, "clock_mhz": 100, "precision": precision})
    golden = GoldenModel(dse.load_model(tmp_path / "m.net"), design)
    assert set(np.unique([*golden(golden.floats.samples[0]).values()])) == {0, 1}


def test_a_fixed_tile_of_one_column_holds_a_pool(tmp_path, csim):
    (tmp_path / "m.net").write_text("input(3, 8, 4)\nconv(4, 3) | max_pool(2)\n")
    keys = {"tn": 4, "tm": 4, "clock_mhz": 100, "tiles": "fixed", "tr": 4, "tc": 1}
    dse.emit(tmp_path / "m.net", "zedboard", keys, tmp_path / "hls")
    csim(tmp_path / "hls", "-fsanitize=undefined -fno-sanitize-recover")


def test_readers_with_a_quantiser_each_share_one(tmp_path, build, onnxruntime, quantize_static):
    first = build.conv("x", 4, 8)
    total = build("Add", build.conv(first, 8, 8), build("Add", first, build.conv("x", 4, 8)))
    plain = build.save(tmp_path / "m.onnx", SHAPE, total)
    model = quantize_static(plain, SAMPLES, extra_options={"DedicatedQDQPair": True})
    found = dse.run(model, FRAMES).outputs[total]
    assert np.isclose(found, *onnxruntime(model, FRAMES), atol=1e-5).mean() > 0.995


def test_a_linear_resize_of_integers_truncates(tmp_path, build, onnxruntime):
    levels = (np.float32(0.25), np.uint8(128))
    twice = np.float32([1, 1, 2, 2])
    large = build("Resize", build("QuantizeLinear", "x", *levels), "", twice, mode="linear")
    model = build.save(tmp_path / "m.onnx", SHAPE, build("DequantizeLinear", large, *levels))
    np.testing.assert_array_equal(outputs(model, "float"), onnxruntime(model, FRAMES))


def wide_levels(build, x):
    levels = (np.float32(1 / 16), np.int16(0))
    rounded = build("QuantizeLinear", x, *levels, domain="com.microsoft")
    return build("Sigmoid", build("DequantizeLinear", rounded, *levels, domain="com.microsoft"))


def masked_softmax(build, x):
    masked = build("Where", build("Greater", "x", np.float32(2)), np.float32(-1e9), x)
    return build("Softmax", masked)


@pytest.mark.parametrize(
    ("function", "most_error"),
    [
        (lambda build, x: build("Abs", x), 0.001),
        (lambda build, x: build("Exp", x), 0.003),
        (lambda build, x: build("Pow", x, np.float32(5)), 0.015),
        (lambda build, x: build("Sin", build("Mul", x, np.float32(30))), 0.02),
        (wide_levels, 0.03),
        (masked_softmax, 0.002),
    ],
    ids=["corner", "exponential", "steep", "periodic", "wide levels", "mask"],
)
def test_int16_follows_awkward_functions(tmp_path, build, onnxruntime, function, most_error):
    y = build.conv(function(build, build.conv("x", 4, 4)), 4, 4)
    model = build.save(tmp_path / "m.onnx", SHAPE, y)
    (found,) = dse.run(model, FRAMES, precision="int16").outputs.values()
    assert channel_errors(found, *onnxruntime(model, FRAMES)).max() < most_error


def test_a_huge_channel_leaves_a_table_its_points(tmp_path, build, onnxruntime):
    squashed = build("Tanh", build.conv("x", 4, 4, gains=np.array([1e6, 1, 1, 1])))
    model = build.save(tmp_path / "m.onnx", SHAPE, squashed)
    assert channel_errors(*outputs(model), *onnxruntime(model, FRAMES))[1:].max() < 0.002


def test_a_lone_gain_gives_each_channel_its_own_scale(tmp_path, build, onnxruntime):
    gains = np.float32([640, 640, 1, 1]).reshape(4, 1, 1)
    scaled = build("Mul", build("Sigmoid", build.conv("x", 4, 4)), gains)
    model = build.save(tmp_path / "m.onnx", SHAPE, scaled)
    assert channel_errors(*outputs(model, "int8"), *onnxruntime(model, FRAMES)).max() < 0.05


@pytest.mark.filterwarnings("error")
def test_an_infinite_bias_saturates(tmp_path, build, onnxruntime):
    biased = build("Add", build.conv("x", 4, 4), np.float32([0, 0, -np.inf, 0]).reshape(4, 1, 1))
    model = build.save(tmp_path / "m.onnx", SHAPE, build("Relu", biased))
    (found,) = outputs(model)
    np.testing.assert_allclose(found, *onnxruntime(model, FRAMES), atol=0.002)


@pytest.mark.parametrize("thresholds", [[-4, 0, 4], [-5, 0, 2], [1]])
def test_whole_sums_that_equal_a_threshold_reach_it(tmp_path, build, thresholds):
    def count(x, levels):
        return build("MultiThreshold", x, np.float32([levels]), out_bias=-1.0, domain=QONNX)

    weights = build.random.integers(-2, 3, (4, 4, 1, 1)).astype("f4")
    y = count(build("Conv", count("x", [-1, 0, 1]), weights), thresholds)
    signs = (FRAMES[..., None] >= [-1, 0, 1]).sum(-1) - 1
    sums = np.einsum("oi,nihw->nohw", weights[..., 0, 0], signs)
    (found,) = outputs(build.save(tmp_path / "m.onnx", SHAPE, y), "int16")
    np.testing.assert_allclose(found, (sums[..., None] >= thresholds).sum(-1) - 1, atol=0.001)


def test_whole_numbers_reach_the_host_whole(tmp_path, build, onnxruntime):
    weights = build.random.integers(-2, 3, (4, 4, 3, 3)).astype("f4")
    y = build("Floor", build("Conv", build("Round", "x"), weights))
    model = build.save(tmp_path / "m.onnx", SHAPE, y)
    np.testing.assert_array_equal(outputs(model), onnxruntime(model, FRAMES))
