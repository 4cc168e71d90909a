"""ONNX reductions and normalisations."""

from collections.abc import Sequence
from math import inf

import numpy as np

from dse.importers.onnx.node import INDEX, OnnxNode, Typed, operator, unsupported
from dse.importers.tracing.arithmetic import activate, affine, combine
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.quantization import along
from dse.importers.tracing.reductions import normalize, reduce
from dse.importers.tracing.tensor import Value

_LARGEST, _TINY = float(np.finfo(np.float32).max), float(np.finfo(np.float32).tiny)
# The activation before, the reduction, and the activation after.
_REDUCTIONS = {
    "ReduceMean": ("", "mean", ""),
    "ReduceSum": ("", "sum", ""),
    "ReduceProd": ("", "product", ""),
    "ReduceMax": ("", "max", ""),
    "ReduceMin": ("", "min", ""),
    "ReduceL1": ("abs", "sum", ""),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceSumSquare": ("square", "sum", ""),
    "ReduceLogSum": ("", "sum", "log"),
}


def _reduced_axes(node: OnnxNode) -> Sequence[int]:
    every = () if node.get("noop_with_empty_axes") else range(len(node.tensor().dims))
    return node.setting("axes", 1) or every


@operator(*_REDUCTIONS)
def _reduce(node: OnnxNode) -> Value:
    x, axes, keeps_axes = node.tensor(), _reduced_axes(node), node.get("keepdims", 1)
    before, function, after = _REDUCTIONS[node.kind]
    if before:
        x = activate(x, "power", 2) if before == "square" else activate(x, before)
    y = reduce(x, function, axes, keeps_axes) if axes else x
    y = activate(y, after) if after else y
    is_fraction = node.elements[0].dtype.kind in "iu" and (after or function == "mean")
    return activate(y, "trunc") if is_fraction else y


@operator("ReduceLogSumExp")
def _log_sum_exp(node: OnnxNode) -> Value:
    """The greatest value is set aside, so that no power overflows."""
    x, axes, keeps_axes = node.tensor(), _reduced_axes(node), node.get("keepdims", 1)
    if not axes:
        return x
    most = activate(reduce(x, "max", axes, True), "clip", -_LARGEST, _LARGEST)
    total = reduce(activate(combine("subtract", x, most), "exp"), "sum", axes, keeps_axes)
    return combine("add", activate(total, "log"), most.reshaped(total.dims))


@operator("ArgMax", "ArgMin")
def _arg_extreme(node: OnnxNode) -> Typed:
    x, axis, takes_last = node.tensor(), node.get("axis", 0), node.get("select_last_index")
    if takes_last:
        x = x.sliced(axis, range(x.dims[axis])[::-1])
    y = reduce(x, node.kind.lower(), [axis], node.get("keepdims", 1))
    return Typed(combine("subtract", Constant.of(x.dims[axis] - 1), y) if takes_last else y, INDEX)


@operator("TopK")
def _top(node: OnnxNode) -> list[Value | Typed]:
    node.ignore("sorted")  # Without it, any order will do.
    axes, count = [node.get("axis", -1)], int(node.number("k", 1, 1))
    if count < 1:
        raise unsupported(f"a k of {count}")
    sign = Constant.of(1 if node.get("largest", 1) else -1)
    x = combine("multiply", node.tensor(), sign)
    values, indices = (reduce(x, function, axes, True, count) for function in ("top", "argtop"))
    return [combine("multiply", values, sign), Typed(indices, INDEX)]


@operator("Softmax", "LogSoftmax")
def _softmax(node: OnnxNode) -> Value:
    x, function = node.tensor(), "softmax" if node.kind == "Softmax" else "log_softmax"
    if node.opset >= 13:
        return normalize(x, function, [node.get("axis", -1)])
    return normalize(x, function, range(len(x.dims))[node.get("axis", 1) :])


@operator("LRN")
def _local_response(node: OnnxNode) -> Value:
    defaults = {"size": 1, "alpha": 1e-4, "beta": 0.75, "bias": 1.0}
    return normalize(node.tensor(), "lrn", [1], *(node.get(*each) for each in defaults.items()))


@operator("LpNormalization")
def _lp_norm(node: OnnxNode) -> Value:
    x, axes = node.tensor(), [node.get("axis", -1)]
    if node.get("p", 2) == 2:
        return normalize(x, "l2", axes)
    if node.get("p") != 1:
        raise unsupported("a p other than 1 or 2")
    norm = reduce(activate(x, "abs"), "sum", axes, keep_axes=True)
    return combine("divide", x, activate(norm, "clip", _TINY, inf))


@operator("LayerNormalization")
def _layer_norm(node: OnnxNode) -> list[Value]:
    x = node.tensor()
    axes = range(len(x.dims))[node.get("axis", -1) :]
    epsilon = node.get("epsilon", 1e-5)
    y = normalize(x, "layer", axes, epsilon)
    y = affine(y, node.constant(1), node.optional(2) or Constant.of(0.0))
    if node.output_count == 1:
        return [y]
    mean = reduce(x, "mean", axes, keep_axes=True)
    variance = reduce(activate(combine("subtract", x, mean), "power", 2), "mean", axes, True)
    return [y, mean, activate(combine("add", variance, Constant.of(epsilon)), "power", -0.5)]


@operator("SkipLayerNormalization")
def _skip_layer_norm(node: OnnxNode) -> list[Value | None]:
    """What onnxruntime's optimiser saves. Its last output is the sum before the norm."""
    zero = Constant.of(0.0)
    x = combine("add", node.tensor(), node.optional(4) or zero)
    total = combine("add", x, node.value(1))
    y = normalize(total, "layer", [-1], node.get("epsilon", 1e-12))
    return [affine(y, node.constant(2), node.optional(3) or zero), None, None, total]


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(node: OnnxNode) -> Value:
    x = node.tensor()
    axes = range(len(x.dims))[node.get("axis", -1) :]
    power = reduce(activate(x, "power", 2), "mean", axes, keep_axes=True)
    power = combine("add", power, Constant.of(node.get("epsilon", 1e-5)))
    y = combine("multiply", x, activate(power, "power", -0.5))
    return combine("multiply", y, node.value(1))


@operator("InstanceNormalization", "GroupNormalization")
def _group_norm(node: OnnxNode) -> Value:
    x = node.tensor()
    groups = node.get("num_groups", x.dims[1])
    grouped = x.reshaped((x.dims[0], groups, x.size // x.dims[0] // groups))
    y = normalize(grouped, "layer", [2], node.get("epsilon", 1e-5))
    # Opset 18 scales each group, and later ones each channel.
    y = y if node.constant(1).size == groups else y.reshaped(x.dims)
    scale, bias = (along(node.constant(index), 1, len(y.dims)) for index in (1, 2))
    return affine(y, scale, bias).reshaped(x.dims)
