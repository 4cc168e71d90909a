"""ONNX operators that work value by value."""

from functools import partial, reduce
from math import inf

import numpy as np

from dse.graph import Op
from dse.importers.onnx.integers import encoded
from dse.importers.onnx.node import BOOL, OnnxNode, Typed, operator, unsupported
from dse.importers.tracing.arithmetic import activate, affine, choose, combine, negated, wrapped
from dse.importers.tracing.constant import Constant, derive, filled
from dse.importers.tracing.quantization import along
from dse.importers.tracing.tensor import Tensor, Value

# Each operator's function, and the attributes that are its coefficients with their defaults.
ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hard_swish", {}),
    "Elu": ("elu", {"alpha": 1.0}),
    "Selu": ("selu", {"alpha": 1.6732632, "gamma": 1.050701}),
    "Reciprocal": ("power", {"exponent": -1.0}),
} | {
    kind: (kind.lower(), {})
    for kind in (
        *("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "Abs", "Sign", "Sqrt"),
        *("Exp", "Log", "Erf", "Sin", "Cos", "Floor", "Ceil", "Round"),
    )
}
_BINARY = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "power",
    "Max": "max",
    "Min": "min",
    "And": "multiply",
    "Or": "max",
}
_COMPARISONS = {"Greater": "greater", "Less": "less", "Equal": "equal"}
_OPPOSITES = {"LessOrEqual": "greater", "GreaterOrEqual": "less", "Xor": "equal"}
VALUE_BY_VALUE = {
    *(*ACTIVATIONS, *_BINARY, *_COMPARISONS, *_OPPOSITES, "Mod", "Neg", "Not", "Mean", "Where"),
    *("Gelu", "BiasGelu", "FastGelu", "QuickGelu", "Swish", "Celu", "Clip", "PRelu"),
    *("ThresholdedRelu", "IsNaN", "IsInf"),
}


@operator(*ACTIVATIONS)
def _activation(node: OnnxNode) -> Value:
    function, defaults = ACTIVATIONS[node.kind]
    return activate(node.value(), function, *(node.get(*each) for each in defaults.items()))


@operator("Gelu")
def _gelu(node: OnnxNode) -> Value:
    return activate(node.value(), "gelu_tanh" if node.get("approximate") == "tanh" else "gelu")


@operator("BiasGelu", "FastGelu")
def _biased_gelu(node: OnnxNode) -> Value:
    total = reduce(partial(combine, "add"), node.values)
    return activate(total, "gelu" if node.kind == "BiasGelu" else "gelu_tanh")


@operator("Swish", "QuickGelu")
def _swish(node: OnnxNode) -> Value:
    x, alpha = node.value(), node.get("alpha", 1.0 if node.kind == "Swish" else 1.702)
    return combine("multiply", x, activate(combine("multiply", x, Constant.of(alpha)), "sigmoid"))


@operator("Celu")
def _celu(node: OnnxNode) -> Value:
    alpha = Constant.of(node.get("alpha", 1.0))
    return combine("multiply", activate(combine("divide", node.value(), alpha), "elu"), alpha)


@operator("Clip", quantized=True)
def _clip(node: OnnxNode) -> Value | Typed:
    low, high = node.number("min", 1, -inf), node.number("max", 2, inf)
    if node.elements[0].is_dynamic:
        raise unsupported("clipping dynamically quantised integers")
    if node.elements[0].scale:
        return encoded(node.tensor(), node.elements[0], min(low, high), high)
    return activate(node.value(), "clip", low, high)


@operator("PRelu")
def _prelu(node: OnnxNode) -> Value:
    x, slope = node.tensor(), node.value(1)
    if isinstance(slope, Tensor):
        return combine("prelu", x, slope)
    is_per_channel = node.opset < 7 or slope.dims not in ((1,), x.dims[-1:])
    return combine("prelu", x, along(slope, 1, len(x.dims)) if is_per_channel else slope)


@operator("Neg")
def _negate(node: OnnxNode) -> Value:
    return wrapped(combine("multiply", node.value(), Constant.of(-1.0)), node.elements[0].dtype)


@operator("Not")
def _not(node: OnnxNode) -> Value:
    return negated(node.value())


def _operands(node: OnnxNode) -> list[Value]:
    """Before opset 7, an attribute could say where the second operand's axes lie in the first."""
    first, *others = node.values
    if node.get("broadcast") and (axis := node.get("axis")) is not None:
        trailing = len(first.dims) - axis % len(first.dims) - len(others[0].dims)
        others = [others[0].reshaped(others[0].dims + (1,) * trailing)]
    return [first, *others]


@operator(*_BINARY, folds=True)
def _binary(node: OnnxNode) -> Value:
    function, dtype = _BINARY[node.kind], node.elements[0].dtype
    is_integer = dtype.kind in "iu"
    y = reduce(
        partial(combine, "quotient" if is_integer and function == "divide" else function),
        _operands(node),
    )
    if is_integer and function == "power" and isinstance(y, Tensor):
        # A power that is whole on paper may fall just short of that.
        y = activate(combine("multiply", y, Constant.of(1 + 2**-21)), "trunc")
    return y if function in ("max", "min", "divide") else wrapped(y, dtype)


@operator("Mod")
def _modulo(node: OnnxNode) -> Value:
    return combine("remainder" if node.get("fmod") else "modulo", node.value(0), node.value(1))


@operator(*_COMPARISONS)
def _compare(node: OnnxNode) -> Typed:
    return Typed(combine(_COMPARISONS[node.kind], *_operands(node)), BOOL)


@operator(*_OPPOSITES)
def _compare_oppositely(node: OnnxNode) -> Typed:
    return Typed(negated(combine(_OPPOSITES[node.kind], *_operands(node))), BOOL)


@operator("Mean")
def _mean(node: OnnxNode) -> Value:
    total = reduce(partial(combine, "add"), node.values)
    return combine("divide", total, Constant.of(len(node.values)))


@operator("Where")
def _where(node: OnnxNode) -> Typed:
    return Typed(choose(*node.values), node.elements[1])


@operator("IsNaN")
def _is_nan(node: OnnxNode) -> Typed:
    x = node.tensor()
    if x.source.function == "softmax" and not _may_be_infinite(x):
        # Exporters guard every attention with this, though only a mask can make it true.
        return Typed(filled(x.dims, Constant.of(False)), BOOL)
    return Typed(negated(combine("equal", x, x)), BOOL)


def _may_be_infinite(softmax: Tensor) -> bool:
    """Whether anything but moving and scaling lies between a matrix product and its softmax."""
    layer = softmax.trace.layers[softmax.source.inputs[0]]
    while layer.op in (Op.REARRANGE, Op.BATCH_NORM) and layer.function != "concat":
        layer = softmax.trace.layers[layer.inputs[0]]
    return layer.op is not Op.MATMUL


@operator("IsInf")
def _is_infinite(node: OnnxNode) -> Typed:
    x, signs = node.tensor(), {"detect_positive": inf, "detect_negative": -inf}
    found: list[Value] = [
        combine("equal", x, Constant.of(end)) for name, end in signs.items() if node.get(name, 1)
    ]
    return Typed(
        reduce(partial(combine, "add"), found or [filled(x.dims, Constant.of(False))]), BOOL
    )


@operator("ThresholdedRelu")
def _thresholded_relu(node: OnnxNode) -> Value:
    x = node.value()
    return combine("multiply", x, activate(x, "threshold", node.get("alpha", 1.0)))


@operator("BatchNormalization")
def _batch_norm(node: OnnxNode) -> Value:
    if node.output_count > 1:
        raise unsupported("training mode")
    node.ignore("momentum", "is_test", "spatial")  # The statistics' shape shows the last.
    x, epsilon = node.tensor(), node.get("epsilon", 1e-5)
    gamma, beta, mean, variance = (along(node.constant(at), 1, len(x.dims)) for at in range(1, 5))
    scale = derive(lambda g, v: g / np.sqrt(v + epsilon), [gamma, variance], dtype=np.float32)
    return affine(x, scale, derive(lambda s, b, m: b - m * s, [scale, beta, mean]))


@operator("ImageScaler")
def _image_scaler(node: OnnxNode) -> Value:
    bias = along(Constant.of(node.get("bias", 0.0)), 1, 4)
    return affine(node.tensor(), Constant.of(node.get("scale", 1.0)), bias)
