"""What becomes of an operator's result: its fused activation, and the integers that store it."""

import numpy as np

from dse.graph.executor.functions import ROUNDINGS
from dse.importers.tflite.arithmetic import ACTIVATIONS
from dse.importers.tflite.node import TfliteNode, refusal
from dse.importers.tflite.stored import StoredTensor
from dse.importers.tracing.arithmetic import activate, affine
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.quantization import along, integer_limits, quantize
from dse.importers.tracing.tensor import Tensor, Value

# By the values of the schema's ActivationFunctionType. LiteRT's kernels skip the others.
_FUSED = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}
# These pass on stored integers as they are, so round nothing.
_COPYING = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "REVERSE_V2"),
    *("SPLIT", "SPLIT_V", "UNPACK", "GATHER", "GATHER_ND", "TILE", "BROADCAST_TO"),
    *("PAD", "PADV2", "MIRROR_PAD", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "SPACE_TO_BATCH_ND"),
    *("BATCH_TO_SPACE_ND", "MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR"),
}
_AVERAGING = ("AVERAGE_POOL_2D", "RESIZE_BILINEAR")
_JOINING = ("CONCATENATION", "PACK")


def stored_result(node: TfliteNode, y: Value, stored: StoredTensor) -> Value:
    """Return the real values that the output tensor holds."""
    fused = node.get("FusedActivationFunction")
    if fused and fused not in _FUSED:
        raise refusal("FusedActivationFunction", {4: "TANH", 5: "SIGN_BIT"}.get(fused, fused))
    clamp = ACTIVATIONS[_FUSED[fused]][1:] if fused else (-np.inf, np.inf)
    if not stored.is_quantized:
        if node.kind in ("DIV", "MEAN") and "int" in stored.type:
            y = activate(y, "trunc")
        return activate(y, "clip", *clamp) if fused else y
    # Shapes, axes and indices are never quantised, which leaves the data.
    sources = [each for each in node.sources if each and each.is_quantized]
    is_unchanged = bool(sources) and all(each.element == stored.element for each in sources)
    if is_unchanged and not fused and node.kind in (*_COPYING, *_JOINING):
        return y
    if sources and isinstance(y, Tensor) and node.kind in (*_COPYING, *_AVERAGING):
        y = _reinterpreted(y, sources[0], stored)
    return _rounded(y, stored, clamp, _rounding(node, stored))


def _reinterpreted(y: Tensor, source: StoredTensor, stored: StoredTensor) -> Tensor:
    """The integers stay, and so a new scale or zero point changes what they stand for."""
    shift = (source.zero.sum() - stored.zero.sum()) * stored.scale.item()
    return affine(y, Constant.of(stored.scale.item() / source.scale.item()), Constant.of(shift))


def _rounding(node: TfliteNode, stored: StoredTensor) -> str:
    """An average pool's ties go away from the integer 0, which need not stand for 0."""
    if node.kind != "AVERAGE_POOL_2D":
        return "half_away"
    if stored.type == "uint8":
        return "half_up"
    return "half_toward_zero" if stored.zero.sum() < -64 else "half_away"


def _rounded(y: Value, stored: StoredTensor, clamp: tuple[float, ...], rounding: str) -> Value:
    """A fused activation narrows the range to the levels that are nearest its own ends."""
    limits = np.reshape(integer_limits(np.dtype(stored.type)) or (), (2, 1))
    zero = np.broadcast_to(stored.zero if stored.zero.size else 0, stored.scale.shape)
    with np.errstate(all="ignore"):
        ends = np.floor(np.array(clamp, np.float32)[:, None] / stored.scale + 0.5).clip(
            *(limits - zero)
        )
    step, lowest, highest = (
        along(Constant.of(term), stored.axis, len(y.dims)) for term in (stored.scale, *ends)
    )
    if isinstance(y, Tensor):
        return quantize(y, step, lowest, highest, rounding)
    return derive(
        lambda x, size, *counts: ROUNDINGS[rounding](x / size).clip(*counts) * size,
        [y, step, lowest, highest],
    )
