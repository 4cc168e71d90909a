"""Quantisers. A traced tensor always holds real values, whatever integers the file computes in."""

import numpy as np

from dse.graph import Op
from dse.importers.tracing.arithmetic import whole
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.tensor import Tensor, Value

# Converters drop a ReLU after these when the quantiser that follows saturates at zero anyway.
_SIGNED = (Op.CONV, Op.CONV_TRANSPOSE, Op.DENSE, Op.BATCH_NORM, Op.ADD)


def along(constant: Constant, axis: int, rank: int) -> Constant:
    """Shape a vector so that it broadcasts along one axis of a tensor."""
    if constant.size == 1:
        return constant.reshaped(())
    if len(constant.dims) > 1:
        return constant
    return constant.reshaped(constant.dims + (1,) * (rank - 1 - axis % rank))


def real_values(integers: Constant, scale: Constant, zero: Constant, axis: int) -> Constant:
    """Return (integers - zero) * scale, where scale and zero are numbers or lie along the axis."""
    rank = len(integers.dims)
    return derive(
        lambda q, s, z: (q.astype(np.float32) - z.astype(np.float32)) * s,
        [integers, along(scale, axis, rank), along(zero, axis, rank)],
        dtype=np.float32,
    )


def saturate(x: Tensor, low: float, high: float) -> Tensor:
    """Spell out the ReLU or ReLU6 that a quantiser's range of real values stands for."""
    if low != 0 or x.source.op not in _SIGNED:
        return x
    if abs(high - 6) < 0.05:
        return whole(x).then(Op.ACTIVATION, role="clip", function="clip", coefficients=(0.0, 6.0))
    return whole(x).then(Op.ACTIVATION, role="relu", function="relu")


def quantize(x: Tensor, step: float | None, lowest: float, highest: float) -> Tensor:
    """Round to whole steps within these counts; a step of None is one that the file leaves open."""
    if step is None:
        return whole(x).then(Op.QUANTIZE)
    low, high = lowest * step, highest * step
    return whole(saturate(x, low, high)).then(Op.QUANTIZE, coefficients=(step, low, high))


def rounded(x: Value, scale: Constant, zero: Constant, low: float, high: float) -> Value:
    """Return the real values nearest to x among those that integers from low to high stand for."""
    if isinstance(x, Constant):
        return derive(
            lambda v, s, z: (np.clip(np.rint(v / s + z), low, high) - z) * s, [x, scale, zero]
        )
    offset = zero.number or 0
    return quantize(x, scale.number, low - offset, high - offset)
