"""Quantised ONNX: QDQ pairs and operators on integers."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from dse.graph import Op
from dse.importers.onnx.node import OPERATORS, OnnxNode, operator, unsupported
from dse.importers.tracing.arithmetic import combine, whole
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.quantization import along, quantize, real_values, rounded, saturate
from dse.importers.tracing.tensor import Tensor, Value

_ONE, _ZERO = Constant.of(np.float32(1)), Constant.of(np.uint8(0))


def _levels(node: OnnxNode, dtype: np.dtype[Any]) -> tuple[int, int]:
    """Note an integer type's width, and return its least and greatest value."""
    match = re.fullmatch(r"(u?)int(\d+)", dtype.name)
    if not match:
        raise unsupported(f"quantising to {dtype.name}")
    bits = int(match[2])
    if bits < 32:  # wider ones are biases
        node.trace.bits.add(bits)
    return (0, 2**bits - 1) if match[1] else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@operator("QuantizeLinear", folds=True)
def _quantize(node: OnnxNode) -> Value:
    x, axis = node.value(), node.get("axis", 1)
    dtype = helper.tensor_dtype_to_np_dtype(node.get("output_dtype") or TensorProto.UINT8)
    scale, zero = node.constant(1), node.optional(2) or Constant.of(np.zeros((), dtype))
    low, high = _levels(node, zero.dtype)
    if isinstance(x, Tensor):
        return rounded(x, scale, zero, low, high)
    operands = [x, along(scale, axis, len(x.dims)), along(zero, axis, len(x.dims))]
    return derive(
        lambda v, s, z: np.clip(np.rint(v / s) + z, low, high), operands, dtype=zero.dtype
    )


def _real(node: OnnxNode, data: int, scale: int | None, zero: int, axis: int) -> Value:
    """Return the input at `data` as real values, given where its scale and zero point are."""
    x = node.value(data)
    if isinstance(x, Tensor):
        return x
    _levels(node, x.dtype)
    step = _ONE if scale is None else node.constant(scale)
    return real_values(x, step, node.optional(zero) or _ZERO, axis)


@operator("DequantizeLinear", folds=True)
def _dequantize(node: OnnxNode) -> Value:
    if node.get("block_size"):
        raise unsupported("quantising by blocks")
    x = _real(node, 0, 1, 2, node.get("axis", 1))
    return whole(x).then(Op.DEQUANTIZE) if isinstance(x, Tensor) else x


@operator("DynamicQuantizeLinear")
def _quantize_dynamically(node: OnnxNode) -> list[Value]:
    """The values stay real, so the scale that later nodes multiply by is 1."""
    return [quantize(node.tensor(), None, *_levels(node, _ZERO.dtype)), _ONE, _ZERO]


def _as_float(
    node: OnnxNode, kind: str, inputs: list[Value | None], scale: int | None = None
) -> Value:
    """Run the float operator, and saturate as the output's scale and zero point say."""
    y: Value = OPERATORS[kind](replace(node, kind=kind, inputs=inputs))
    step = None if scale is None else node.optional(scale)
    if scale is None or step is None or isinstance(y, Constant):
        return y
    zero = node.optional(scale + 1) or _ZERO
    low, high = _levels(node, zero.dtype)
    if step.number is None or zero.number is None:
        return y
    return saturate(y, (low - zero.number) * step.number, (high - zero.number) * step.number)


def _real_bias(node: OnnxNode, index: int) -> Constant | None:
    """An integer bias counts in the product of the input's and the weights' scales."""
    bias, scale = node.optional(index), derive(np.multiply, [node.constant(1), node.constant(4)])
    return bias and real_values(bias, scale, _ZERO, -1)


@operator("QLinearConv")
def _conv(node: OnnxNode) -> Value:
    return _as_float(node, "Conv", [node.tensor(), _real(node, 3, 4, 5, 0), _real_bias(node, 8)], 6)


@operator("QGemm")
def _gemm(node: OnnxNode) -> Value:
    weights = _real(node, 3, 4, 5, 0 if node.get("transB") else 1)
    return _as_float(node, "Gemm", [node.tensor(), weights, _real_bias(node, 6)], 7)


@operator("QLinearMatMul", "QLinearAdd", "QLinearMul")
def _binary(node: OnnxNode) -> Value:
    operands: list[Value | None] = [_real(node, 0, 1, 2, -2), _real(node, 3, 4, 5, -1)]
    return _as_float(node, node.kind.removeprefix("QLinear"), operands, 6)


@operator(
    *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
    *("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearReduceMean"),
)
def _unary(node: OnnxNode) -> Value:
    if node.get("channels_last"):
        raise unsupported("channels_last")
    node = replace(node, opset=node.get("opset", node.opset))
    return _as_float(node, node.kind.removeprefix("QLinear"), [node.tensor()])


@operator("QLinearConcat")
def _concat(node: OnnxNode) -> Value:
    starts = range(2, len(node.inputs), 3)
    return _as_float(node, "Concat", [_real(node, at, at + 1, at + 2, 0) for at in starts])


@operator("ConvInteger", "MatMulInteger")
def _integer(node: OnnxNode) -> Value:
    kind = node.kind.removesuffix("Integer")
    weights = _real(node, 1, None, 3, 0 if kind == "Conv" else -1)
    x = combine("subtract", node.value(), node.optional(2) or _ZERO)
    return _as_float(node, kind, [x, weights])


@operator("MatMulIntegerToFloat")
def _integer_matmul_to_float(node: OnnxNode) -> Value:
    product = _as_float(node, "MatMul", [node.tensor(), _real(node, 1, 3, 5, -1)])
    return combine("add", product, node.optional(6) or _ZERO)


@operator("DynamicQuantizeMatMul")
def _dynamic_matmul(node: OnnxNode) -> Value:
    product = _as_float(node, "MatMul", [node.tensor(), _real(node, 1, 2, 3, -1)])
    return combine("add", product, node.optional(4) or _ZERO)
