"""ONNX operators that work value by value."""

from functools import partial, reduce
from math import inf

import numpy as np

from dse.importers.onnx.integers import encoded
from dse.importers.onnx.node import OnnxNode, Typed, operator, unsupported
from dse.importers.tracing.arithmetic import activate, affine, choose, combine, negated
from dse.importers.tracing.constant import Constant, derive, filled
from dse.importers.tracing.quantization import along
from dse.importers.tracing.tensor import Value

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
    x, slope = node.tensor(), node.constant(1)
    is_per_channel = node.opset < 7 or slope.dims not in ((1,), x.dims[-1:])
    return combine("prelu", x, along(slope, 1, len(x.dims)) if is_per_channel else slope)


@operator("Neg")
def _negate(node: OnnxNode) -> Value:
    return combine("multiply", node.value(), Constant.of(-1.0))


@operator("Not")
def _not(node: OnnxNode) -> Value:
    return negated(node.value())


@operator(*_BINARY, folds=True)
def _binary(node: OnnxNode) -> Value:
    first, *others = node.values
    if node.get("broadcast") and "axis" in node.attributes:  # before opset 7
        trailing = len(first.dims) - node.get("axis") - len(others[0].dims)
        others = [others[0].reshaped(others[0].dims + (1,) * trailing)]
    return reduce(partial(combine, _BINARY[node.kind]), others, first)


@operator(*_COMPARISONS)
def _compare(node: OnnxNode) -> Value:
    return combine(_COMPARISONS[node.kind], node.value(0), node.value(1))


@operator(*_OPPOSITES)
def _compare_oppositely(node: OnnxNode) -> Value:
    return negated(combine(_OPPOSITES[node.kind], node.value(0), node.value(1)))


@operator("Mean")
def _mean(node: OnnxNode) -> Value:
    total = reduce(partial(combine, "add"), node.values)
    return combine("divide", total, Constant.of(len(node.values)))


@operator("Where")
def _where(node: OnnxNode) -> Value:
    return choose(*node.values)


@operator("IsNaN", "IsInf")
def _never(node: OnnxNode) -> Value:
    """Exporters guard attention with these, but an accelerator's numbers are all finite."""
    return filled(node.value().dims, Constant.of(False))


@operator("ThresholdedRelu")
def _thresholded_relu(node: OnnxNode) -> Value:
    x = node.value()
    return combine("multiply", x, activate(x, "threshold", node.get("alpha", 1.0)))


@operator("BatchNormalization")
def _batch_norm(node: OnnxNode) -> Value:
    x, epsilon = node.tensor(), node.get("epsilon", 1e-5)
    gamma, beta, mean, variance = (along(node.constant(at), 1, len(x.dims)) for at in range(1, 5))
    scale = derive(lambda g, v: g / np.sqrt(v + epsilon), [gamma, variance], dtype=np.float32)
    return affine(x, scale, derive(lambda s, b, m: b - m * s, [scale, beta, mean]))


@operator("ImageScaler")
def _image_scaler(node: OnnxNode) -> Value:
    bias = along(Constant.of(node.get("bias", 0.0)), 1, 4)
    return affine(node.tensor(), Constant.of(node.get("scale", 1.0)), bias)
