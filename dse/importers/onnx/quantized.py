"""Quantised ONNX: QDQ pairs and operators on integers."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper

from dse.graph import Op
from dse.importers.onnx.integers import ONE, ZERO, encoded, levels, rescaled
from dse.importers.onnx.node import FLOAT, Element, OnnxNode, Typed, operator, unsupported
from dse.importers.tracing.arithmetic import combine, whole
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.movement import channels_to_end, channels_to_front
from dse.importers.tracing.quantization import along, real_values
from dse.importers.tracing.tensor import Tensor, Value

_ACCUMULATOR = Element(np.dtype(np.int32))


def _spread(node: OnnxNode, constant: Constant, x: Value, axis: int) -> Constant:
    """Shape a scale or zero point so that it broadcasts against x."""
    block = node.get("block_size")
    if not block or constant.size == 1:
        return along(constant, axis, len(x.dims))
    return derive(
        lambda each: each.take(np.arange(x.dims[axis]) // block, axis), [constant], x.dims
    )


def _real(node: OnnxNode, data: int, scale: int | None, zero: int, axis: int = 1) -> Value:
    """Return the input at `data` as real values, given where its scale and zero point are."""
    x, held = node.value(data), node.elements[data]
    step = (held.scale or ONE) if scale is None else node.constant(scale)
    offset = node.optional(zero) or ZERO
    if not held.is_dynamic:
        step, offset = (_spread(node, each, x, axis) for each in (step, offset))
    if isinstance(x, Constant):
        return real_values(x, step, offset, axis)
    levels(held.dtype)
    return rescaled(x, held, Element(held.dtype, step, offset))


def _requantized(node: OnnxNode, y: Tensor, scale: int, data: int = 0) -> Typed:
    """Round a result to the scale at this input, and the zero point at the next."""
    zero = node.optional(scale + 1) or Constant.of(np.zeros((), node.elements[data].dtype))
    step, offset = (along(each, 1, len(y.dims)) for each in (node.constant(scale), zero))
    return encoded(y, Element(zero.dtype, step, offset))


@operator("QuantizeLinear", folds=True)
def _quantize(node: OnnxNode) -> Value | Typed:
    node.ignore("saturate")  # It applies only to 8-bit floats.
    x, axis = node.value(), node.get("axis", 1)
    dtype = helper.tensor_dtype_to_np_dtype(node.get("output_dtype") or TensorProto.UINT8)
    zero = node.optional(2) or Constant.of(np.zeros((), dtype))
    scale, zero = (_spread(node, each, x, axis) for each in (node.constant(1), zero))
    low, high = levels(zero.dtype)
    if isinstance(x, Tensor):
        return encoded(x, Element(zero.dtype, scale, zero))
    return derive(
        lambda v, s, z: np.clip(np.rint(v / s) + z.astype(float), low, high),
        [x, scale, zero],
        dtype=zero.dtype,
    )


@operator("DequantizeLinear", folds=True, quantized=True)
def _dequantize(node: OnnxNode) -> Typed:
    x, code = _real(node, 0, 1, 2, node.get("axis", 1)), node.get("output_dtype")
    real = Element(helper.tensor_dtype_to_np_dtype(code) if code else node.constant(1).dtype)
    return Typed(whole(x).then(Op.DEQUANTIZE) if isinstance(x, Tensor) else x, real)


def _quantized_dynamically(node: OnnxNode) -> Tensor:
    node.trace.bits.add(8)
    return whole(node.tensor()).then(Op.QUANTIZE, function="dynamic")


@operator("DynamicQuantizeLinear")
def _quantize_dynamically(node: OnnxNode) -> list[Typed]:
    """The values stay real, so the scale that later nodes multiply by is 1."""
    integers = Element(ZERO.dtype, ONE, ZERO, is_dynamic=True)
    stand_ins = [Typed(each, Element(each.dtype, is_dynamic=True)) for each in (ONE, ZERO)]
    return [Typed(_quantized_dynamically(node), integers), *stand_ins]


def _real_bias(node: OnnxNode, index: int, factor: float = 1) -> Constant | None:
    """An integer bias counts in the product of the input's and the weights' scales."""
    scale = derive(lambda x, w: factor * x * w, [node.constant(1), node.constant(4)])
    bias = node.optional(index)
    return bias and real_values(bias, scale, ZERO, -1)


def _on_image(node: OnnxNode, kind: str, *others: Value | None) -> Tensor:
    """Apply a float operator to the first input, whose channels onnxruntime may have put last."""
    x = _real(node, 0, 1, 2)
    if node.get("channels_last"):
        return channels_to_end(node.apply(kind, channels_to_front(x), *others))
    return node.apply(kind, x, *others)


@operator("QLinearConv", quantized=True)
def _conv(node: OnnxNode) -> Typed:
    y = _on_image(node, "Conv", _real(node, 3, 4, 5, 0), _real_bias(node, 8))
    return _requantized(node, y, 6)


@operator("QGemm", quantized=True)
def _gemm(node: OnnxNode) -> Typed:
    weights = _real(node, 3, 4, 5, 0 if node.get("transB") else 1)
    y = node.apply("Gemm", _real(node, 0, 1, 2), weights, _real_bias(node, 6, node.get("alpha", 1)))
    return _requantized(node, y, 7) if node.has(7) else Typed(y, FLOAT)


@operator("QLinearMatMul", "QLinearAdd", "QLinearMul", quantized=True)
def _binary(node: OnnxNode) -> Typed:
    operands = _real(node, 0, 1, 2, -2), _real(node, 3, 4, 5, -1)
    return _requantized(node, node.apply(node.kind.removeprefix("QLinear"), *operands), 6)


@operator(
    *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
    *("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearReduceMean"),
    quantized=True,
)
def _unary(node: OnnxNode) -> Typed:
    node = replace(node, opset=node.get("opset", node.opset))
    return _requantized(node, _on_image(node, node.kind.removeprefix("QLinear")), 3)


@operator("QLinearConcat", quantized=True)
def _concat(node: OnnxNode) -> Typed:
    parts = [_real(node, at, at + 1, at + 2) for at in range(2, len(node.inputs), 3)]
    return _requantized(node, node.apply("Concat", *parts), 0, data=2)


@operator("ConvInteger", "MatMulInteger", quantized=True)
def _integer(node: OnnxNode) -> Typed:
    """The result counts products of integers, so the inputs' scales are divided out."""
    kind = node.kind.removesuffix("Integer")
    x, weights = _real(node, 0, None, 2, -2), _real(node, 1, None, 3, 0 if kind == "Conv" else -1)
    scales = [each.scale or ONE for each in node.elements[:2]]
    if any(scale.size > 1 for scale in scales):
        raise unsupported("an input that was quantised along an axis")
    y = combine("divide", node.apply(kind, x, weights), derive(np.multiply, scales, dtype=float))
    return Typed(y, _ACCUMULATOR)


@operator("MatMulIntegerToFloat", quantized=True)
def _integer_matmul_to_float(node: OnnxNode) -> Typed:
    product = node.apply("MatMul", _real(node, 0, 2, 4, -2), _real(node, 1, 3, 5, -1))
    return Typed(combine("add", product, node.optional(6) or ZERO), FLOAT)


@operator("DynamicQuantizeMatMul")
def _dynamic_matmul(node: OnnxNode) -> Value:
    product = node.apply("MatMul", _quantized_dynamically(node), _real(node, 1, 2, 3, -1))
    return combine("add", product, node.optional(4) or ZERO)
