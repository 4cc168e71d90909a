"""TFLite operators that work value by value."""

from functools import partial, reduce
from math import inf
from typing import Any

from dse.graph import Op
from dse.importers.tflite.node import TfliteNode, operator
from dse.importers.tracing.arithmetic import activate, choose, combine, negated, whole
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.tensor import Value

# Each operator's function, followed by its coefficients.
ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "RELU": ("clip", 0.0, inf),
    "RELU6": ("clip", 0.0, 6.0),
    "RELU_0_TO_1": ("clip", 0.0, 1.0),
    "RELU_N1_TO_1": ("clip", -1.0, 1.0),
    "LOGISTIC": ("sigmoid",),
    "SQUARE": ("power", 2.0),
    "RSQRT": ("power", -0.5),
} | {
    kind: (kind.lower(),)
    for kind in (
        *("TANH", "HARD_SWISH", "ELU", "ABS", "SIGN", "SQRT", "EXP", "LOG", "SIN", "COS"),
        *("FLOOR", "CEIL", "ROUND"),
    )
}
_BINARY = {
    "ADD": "add",
    "ADD_N": "add",
    "SUB": "subtract",
    "MUL": "multiply",
    "DIV": "divide",
    "POW": "power",
    "MAXIMUM": "max",
    "MINIMUM": "min",
    "PRELU": "prelu",
    "GREATER": "greater",
    "LESS": "less",
    "EQUAL": "equal",
    "LOGICAL_AND": "multiply",
    "LOGICAL_OR": "max",
}
_OPPOSITES = {"LESS_EQUAL": "greater", "GREATER_EQUAL": "less", "NOT_EQUAL": "equal"}


@operator(*ACTIVATIONS)
def _activation(node: TfliteNode) -> Value:
    return activate(node.value(), *ACTIVATIONS[node.kind])


@operator("LEAKY_RELU")
def _leaky_relu(node: TfliteNode) -> Value:
    return activate(node.value(), "leaky_relu", node.get("Alpha"))


@operator("GELU")
def _gelu(node: TfliteNode) -> Value:
    return activate(node.value(), "gelu_tanh" if node.get("Approximate") else "gelu")


@operator("NEG")
def _negate(node: TfliteNode) -> Value:
    return combine("multiply", node.value(), Constant.of(-1))


@operator(*_BINARY)
def _binary(node: TfliteNode) -> Value:
    return reduce(partial(combine, _BINARY[node.kind]), node.values)


@operator(*_OPPOSITES)
def _compare_oppositely(node: TfliteNode) -> Value:
    return negated(combine(_OPPOSITES[node.kind], node.value(0), node.value(1)))


@operator("LOGICAL_NOT")
def _not(node: TfliteNode) -> Value:
    return negated(node.value())


@operator("SELECT", "SELECT_V2")
def _select(node: TfliteNode) -> Value:
    return choose(*node.values)


@operator("FLOOR_DIV")
def _floor_divide(node: TfliteNode) -> Value:
    return activate(combine("divide", node.value(0), node.value(1)), "floor")


@operator("SQUARED_DIFFERENCE")
def _squared_difference(node: TfliteNode) -> Value:
    return activate(combine("subtract", node.value(0), node.value(1)), "power", 2.0)


@operator("DEQUANTIZE")
def _dequantize(node: TfliteNode) -> Value:
    x = node.value()
    return x if isinstance(x, Constant) else whole(x).then(Op.DEQUANTIZE)
