"""The quantisers of QONNX and FINN."""

from collections.abc import Mapping
from math import inf

import numpy as np

from dse.graph import Layer, Op
from dse.graph.executor.functions import ROUNDINGS, Array
from dse.graph.layer import WEIGHTED
from dse.importers.onnx.node import OnnxNode, operator, unsupported
from dse.importers.tracing.arithmetic import activate, affine, combine
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.movement import channels_to_end, channels_to_front
from dse.importers.tracing.quantization import along, on_steps, quantize
from dse.importers.tracing.reductions import reduce
from dse.importers.tracing.tensor import Tensor, Value

# In steps: how far thresholds may stray from even spacing.
_MOST_STRAY = 1e-4
_ROUNDINGS = {
    "ROUND": "half_even",
    "HALF_EVEN": "half_even",
    "HALF_UP": "half_away",
    "HALF_DOWN": "half_toward_zero",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "UP": "away",
    "DOWN": "toward_zero",
}


def _rounding(node: OnnxNode, default: str) -> str:
    mode = node.get("rounding_mode", default)
    if mode.upper() not in _ROUNDINGS:
        raise unsupported(f"rounding_mode {mode!r}")
    return _ROUNDINGS[mode.upper()]


def _range(node: OnnxNode, bits: Array) -> tuple[Array, Array]:
    if not np.all((bits >= 1) & (bits <= 64)):
        raise unsupported(f"a width of {bits.max():g} bits")
    half, narrow = 2.0 ** (bits.astype(float) - 1), node.get("narrow", 0)
    return (narrow - half, half - 1) if node.get("signed", 1) else (0 * half, 2 * half - 1 - narrow)


def _signs(x: Value, scale: Constant) -> Value:
    """Return the scale where x is zero or more, and its negative elsewhere."""
    if isinstance(x, Constant):
        return on_steps(derive(lambda v, s: np.where(v >= 0, s, -s), [x, scale]), scale, -1, 1)
    is_negative = activate(combine("multiply", x, Constant.of(-1)), "threshold", 0.0)
    return quantize(affine(is_negative, scale.scaled(-2), scale), scale, -1, 1)


@operator("BipolarQuant", folds=True)
def _bipolar_quant(node: OnnxNode) -> Value:
    return _signs(node.value(), node.constant(1))


@operator("Quant", "IntQuant", folds=True)
def _quant(node: OnnxNode) -> Value:
    """QONNX adds the zero point before it rounds, and that need not be whole."""
    x, scale, zero, bits = node.value(), *map(node.constant, (1, 2, 3))
    (low, high), rounding = _range(node, bits.value), _rounding(node, "ROUND")
    offset, shift = zero.value, derive(np.multiply, [scale, zero])
    is_whole = np.all(offset % 1 == 0)
    if bits.number == 1 and node.get("signed", 1):
        if not offset.any():
            return _signs(x, scale)
        return combine("subtract", _signs(combine("add", x, shift), scale), shift)
    if isinstance(x, Constant):
        rounded = np.rint if rounding == "half_even" else ROUNDINGS[rounding]
        values = derive(
            lambda v, s, z: (rounded(np.clip(v / s + z, low, high)) - z) * s, [x, scale, zero]
        )
        ends = np.min(low - offset), np.max(high - offset)
        return on_steps(values, scale, *ends) if is_whole else values
    if offset.any() and not (is_whole and rounding in ("half_even", "floor", "ceil")):
        y = quantize(combine("add", x, shift), scale, Constant.of(low), Constant.of(high), rounding)
        return combine("subtract", y, shift)
    if rounding == "half_even" and np.all(offset % 2):
        rounding = "half_odd"
    return quantize(x, scale, Constant.of(low - offset), Constant.of(high - offset), rounding)


@operator("Trunc")
def _truncate(node: OnnxNode) -> Value:
    """Round to the input's integers, then drop their low bits.

    With five inputs the scale stays, and with six it is given and the result is clamped.
    """
    x, rounding = node.tensor(), _rounding(node, "FLOOR")
    node.ignore("signed", "narrow")  # They describe the clamp, if there is one.
    scale, zero, bits = (node.constant(at).value.astype(float) for at in (1, 2, 3))
    if is_clamped := node.has(5):
        new_scale = node.constant(4).value
        divisor = 2 ** np.rint(np.log2(new_scale / scale))
        low, high = _range(node, node.constant(5).value)
        zero_after = zero / divisor
    else:
        divisor = 2 ** (bits - node.constant(4).value)
        new_scale, zero_after, low, high = scale, zero, np.array(-inf), np.array(inf)
    # Real values serve unless a zero point shifts them, or a scale's error would decide a tie.
    is_exact = rounding != "half_even" or np.all(np.log2(scale) % 1 == 0)
    unit = scale if is_exact and not zero.any() else np.ones(())
    x = affine(x, Constant.of(unit / scale), Constant.of(zero))
    x = quantize(x, Constant.of(unit), -inf, inf, sets_precision=False)
    step = unit * divisor
    y = quantize(x, Constant.of(step), Constant.of(low), Constant.of(high), rounding, is_clamped)
    return affine(y, Constant.of(new_scale / step), Constant.of(-zero_after * new_scale))


def _is_whole(layer: Layer, layers: Mapping[str, Layer]) -> bool:
    """Whether a layer can only give whole numbers."""
    while layer.op is not Op.QUANTIZE:
        is_linear = layer.op in (*WEIGHTED, Op.BATCH_NORM) and layer.parameters
        if not (is_linear or layer.op in (Op.MAX_POOL, Op.REARRANGE)) or len(layer.inputs) > 1:
            return False
        if is_linear and any(np.any(each % 1) for each in layer.load_parameters().values()):
            return False
        layer = layers[layer.inputs[0]]
    return bool(layer.coefficients) and layer.coefficients[0] % 1 == 0


def _count_reached(x: Tensor, thresholds: Constant, axis: int) -> Tensor:
    """Evenly spaced thresholds need one division; others need a comparison each."""
    channels, count = thresholds.dims
    if thresholds.load:
        if not np.any(thresholds.value % 1) and _is_whole(x.source, x.trace.layers):
            # A sum often equals a threshold. Halfway to the next, no rounding can carry it across.
            thresholds = Constant.of(thresholds.value - 0.5)
        first, last = thresholds.value[:, [0, -1]].astype(float).T
        step = (last - first) / (count - 1) if count > 1 else np.ones(channels)
        with np.errstate(all="ignore"):
            stray = np.abs((thresholds.value - first[:, None]) / step[:, None] - np.arange(count))
        if step.min() > 0 and stray.max() <= _MOST_STRAY:
            # The slack keeps a value that equals a threshold from rounding down.
            slack = stray.max(axis=1) + 2**-22 * (count + np.abs(first / step))
            terms = (1 / step, 1 + slack - first / step)
            steps = affine(x, *(along(Constant.of(term), axis, len(x.dims)) for term in terms))
            return quantize(steps, 1.0, 0, count, "floor")
    levels = thresholds.reshaped((channels, *(1,) * (len(x.dims) - 1 - axis), count))
    missed = reduce(combine("less", x.reshaped((*x.dims, 1)), levels), "sum", [-1], keep_axes=False)
    return quantize(affine(missed, Constant.of(-1.0), Constant.of(count)), 1.0, 0, count)


@operator("MultiThreshold")
def _multi_threshold(node: OnnxNode) -> Value:
    x, thresholds = node.tensor(), node.constant(1)
    node.ignore("out_dtype")  # It only describes the result.
    axis = (node.get("data_layout") or ("NWC" if len(x.dims) == 3 else "NC")).index("C")
    scale, bias = node.get("out_scale", 1.0), node.get("out_bias", 0.0)
    return affine(_count_reached(x, thresholds, axis), Constant.of(scale), Constant.of(bias))


@operator("MaxPoolNHWC")
def channels_last(node: OnnxNode) -> Tensor:
    """Run an operator whose input and result, and a convolution's weights, have channels last."""
    x, *others = node.values
    if node.kind == "Conv":
        others[0] = channels_to_front(others[0])
    return channels_to_end(
        node.apply(node.kind.removesuffix("NHWC"), channels_to_front(x), *others)
    )
