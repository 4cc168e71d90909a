"""Quantisers. A traced tensor always holds real values, whatever integers the file computes in."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from dse.files.errors import InputError
from dse.graph import Op
from dse.graph.executor.functions import ROUNDINGS
from dse.importers.tracing.arithmetic import aligned_constant, whole
from dse.importers.tracing.constant import Constant, broadcast, derive, parameters
from dse.importers.tracing.tensor import Tensor


def integer_limits(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """Return the least and greatest value of an integer type, which may be one such as int4."""
    match = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if not match:
        return None
    count = 2 ** int(match[2])
    return (0, count - 1) if match[1] else (-count // 2, count // 2 - 1)


def along(constant: Constant, axis: int, rank: int) -> Constant:
    """Shape a vector so that it broadcasts along one axis of a tensor."""
    if constant.size == 1:
        return constant.reshaped(())
    if len(constant.dims) > 1:
        return constant
    return constant.reshaped(constant.dims + (1,) * (rank - 1 - axis % rank))


def on_steps(values: Constant, step: Constant, lowest: float, highest: float) -> Constant:
    """Mark real values as whole numbers of steps, from lowest to highest.

    A layer that takes them as weights gets a "weight_step", and they bear on the precision.
    """
    bits = 8 if lowest >= -128 and highest <= 127 else 16
    if step.size > 1:
        step = derive(lambda array: np.broadcast_to(array, values.dims), [step], values.dims)
    return replace(values, step=step, bits=bits)


def real_values(integers: Constant, scale: Constant, zero: Constant, axis: int) -> Constant:
    """Return (integers - zero) * scale, where scale and zero are numbers or lie along the axis."""
    scale, zero = (along(each, axis, len(integers.dims)) for each in (scale, zero))
    values = derive(
        lambda q, s, z: np.subtract(q, z, dtype=np.float32, casting="unsafe") * s,
        [integers, scale, zero],
        dtype=np.float32,
    )
    levels = integer_limits(integers.dtype)
    if not levels:
        return values
    zeros = zero.integers if zero.load else [0]
    return on_steps(values, scale, levels[0] - max(zeros), levels[1] - min(zeros))


def quantize(
    x: Tensor,
    step: Constant | float,
    lowest: Constant | float,
    highest: Constant | float,
    rounding: str = "half_even",
    sets_precision: bool = True,
) -> Tensor:
    """Round to a whole number of steps from lowest to highest, as `ROUNDINGS` names it.

    Those are the file's integers less its zero point. Constants broadcast against the tensor.
    """
    terms = [t if isinstance(t, Constant) else Constant.of(t) for t in (step, lowest, highest)]
    x = x.expanded(broadcast(x.dims, *(term.dims for term in terms)))
    size, least, most = (term.value.astype(float) for term in terms)
    if rounding not in ROUNDINGS or not np.all((size > 0) & (size < np.inf) & (least <= most)):
        raise InputError("its scale, range or rounding is not valid. Quantise the model again.")
    if sets_precision:
        x.trace.bits.add(8 if np.max(most - least) < 256 else 16)
    real = {"step": size, "low": least * size, "high": most * size}
    if all(np.all(each == each.flat[0]) for each in real.values()):
        return _per_tensor(whole(x), rounding, *(float(each.flat[0]) for each in real.values()))
    x = x.settled()
    aligned = {name: aligned_constant(Constant.of(each), x) for name, each in real.items()}
    return x.then(Op.QUANTIZE, function=rounding, parameters=parameters(**aligned))


def _per_tensor(x: Tensor, rounding: str, step: float, low: float, high: float) -> Tensor:
    before = x.source
    if before.op is Op.QUANTIZE and before.coefficients[:1] == (step,):
        # The values are on these steps already, so the two are one with a narrower range.
        low, high = np.clip(before.coefficients[1:], low, high).tolist()
        x, rounding = replace(x, source=x.trace.layers[before.inputs[0]]), before.function
    # Some exporters give each reader of a tensor a quantiser of its own.
    key, copies = (x.source.name, rounding, step, low, high), x.trace.copies
    if key not in copies:
        copies[key] = x.then(Op.QUANTIZE, function=rounding, coefficients=(step, low, high)).source
    return replace(x, source=copies[key])
