"""ONNX reductions and normalisations."""

from dse.importers.onnx.node import OnnxNode, operator, unsupported
from dse.importers.tracing.arithmetic import activate, affine, combine
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.quantization import along
from dse.importers.tracing.reductions import normalize, reduce
from dse.importers.tracing.tensor import Value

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
    "ReduceLogSumExp": ("exp", "sum", "log"),
}


@operator(*_REDUCTIONS)
def _reduce(node: OnnxNode) -> Value:
    x, axes = node.tensor(), node.setting("axes", 1)
    if not axes and node.get("noop_with_empty_axes"):
        return x
    before, function, after = _REDUCTIONS[node.kind]
    if before:
        x = activate(x, "power", 2) if before == "square" else activate(x, before)
    y = reduce(x, function, axes or range(len(x.dims)), node.get("keepdims", 1))
    return activate(y, after) if after else y


@operator("ArgMax", "ArgMin")
def _arg_extreme(node: OnnxNode) -> Value:
    return reduce(node.tensor(), node.kind.lower(), [node.get("axis", 0)], node.get("keepdims", 1))


@operator("TopK")
def _top(node: OnnxNode) -> list[Value]:
    x, axes, count = node.tensor(), [node.get("axis", -1)], int(node.number("k", 1, 1))
    if not node.get("largest", 1):
        raise unsupported("taking the smallest values")
    return [reduce(x, function, axes, True, count) for function in ("top", "argtop")]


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
    return combine("divide", x, reduce(activate(x, "abs"), "sum", axes, keep_axes=True))


@operator("LayerNormalization")
def _layer_norm(node: OnnxNode) -> Value:
    x = node.tensor()
    axes = range(len(x.dims))[node.get("axis", -1) :]
    y = normalize(x, "layer", axes, node.get("epsilon", 1e-5))
    return affine(y, node.constant(1), node.optional(2) or Constant.of(0.0))


@operator("SkipLayerNormalization")
def _skip_layer_norm(node: OnnxNode) -> list[Value]:
    """What onnxruntime's optimiser saves. Its last output is the sum before the norm."""
    zero = Constant.of(0.0)
    x = combine("add", node.tensor(), node.optional(4) or zero)
    total = combine("add", x, node.value(1))
    y = normalize(total, "layer", [-1], node.get("epsilon", 1e-12))
    return [affine(y, node.constant(2), node.optional(3) or zero), zero, zero, total]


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
