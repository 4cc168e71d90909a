"""The quantisers of QONNX and FINN."""

import numpy as np

from dse.importers.onnx.node import OnnxNode, operator, unsupported
from dse.importers.tracing.arithmetic import activate, affine, combine
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.quantization import along, rounded
from dse.importers.tracing.reductions import reduce
from dse.importers.tracing.tensor import Tensor, Value

# In steps: how far thresholds may stray from even spacing, and what keeps a tie from rounding down.
_SLACK = 1e-3


def _signs(node: OnnxNode) -> Value:
    node.trace.bits.add(1)
    is_negative = activate(combine("multiply", node.value(), Constant.of(-1)), "threshold", 0.0)
    signs = combine("subtract", Constant.of(1.0), combine("multiply", is_negative, Constant.of(2)))
    return combine("multiply", signs, node.constant(1))


@operator("Quant", "IntQuant", "BipolarQuant", folds=True)
def _quant(node: OnnxNode) -> Value:
    if node.kind == "BipolarQuant":
        return _signs(node)
    x, bits = node.value(), int(node.constant(3).value.max())
    signed, narrow = node.get("signed", 1), node.get("narrow", 0)
    if not 1 <= bits <= 64:
        raise unsupported(f"a width of {bits} bits")
    if bits == 1 and signed:
        return _signs(node)
    if isinstance(x, Tensor) or len(x.dims) > 1:  # not a bias
        node.trace.bits.add(bits)
    half = 2 ** (bits - 1)
    low, high = (narrow - half, half - 1) if signed else (0, 2 * half - 1 - narrow)
    return rounded(x, node.constant(1), node.constant(2), low, high)


@operator("Trunc")
def _truncate(node: OnnxNode) -> Value:
    """Dropping low bits divides by a power of two. Newer files give the new scale outright."""
    scale, rounding = node.constant(1), node.get("rounding_mode", "FLOOR").lower()
    if len(node.inputs) > 5:
        divisor = scale = node.constant(4)
    else:
        divisor = derive(
            lambda s, old, new: s * 2.0 ** (old - new), [*map(node.constant, (1, 3, 4))]
        )
    steps = combine("divide", node.tensor(), divisor)
    kept = activate(steps, rounding if rounding in ("floor", "ceil") else "round")
    return combine("multiply", kept, scale)


def _count_reached(x: Tensor, thresholds: Constant, axis: int) -> Tensor:
    """Evenly spaced thresholds need one division; others need a comparison each."""
    channels, count = thresholds.dims
    if thresholds.load:
        first = thresholds.value[:, 0]
        gaps = np.diff(thresholds.value) if count > 1 else np.ones((channels, 1))
        step = gaps.mean(axis=1)
        if step.min() > 0 and np.allclose(gaps, step[:, None], rtol=_SLACK, atol=0):
            terms = (1 / step, 1 + _SLACK - first / step)
            steps = affine(x, *(along(Constant.of(term), axis, len(x.dims)) for term in terms))
            return activate(activate(steps, "clip", 0.0, count), "floor")
    levels = thresholds.reshaped((channels, *(1,) * (len(x.dims) - 1 - axis), count))
    missed = reduce(combine("less", x.reshaped((*x.dims, 1)), levels), "sum", [-1], keep_axes=False)
    return affine(missed, Constant.of(-1.0), Constant.of(count))


@operator("MultiThreshold")
def _multi_threshold(node: OnnxNode) -> Value:
    x, thresholds = node.tensor(), node.constant(1)
    node.trace.bits.add(thresholds.dims[1].bit_length())
    axis = len(x.dims) - 1 if node.get("data_layout", "NCHW").endswith("C") else 1
    scale, bias = node.get("out_scale", 1.0), node.get("out_bias", 0.0)
    return affine(_count_reached(x, thresholds, axis), Constant.of(scale), Constant.of(bias))
