"""ONNX convolutions and matrix products."""

import re
from dataclasses import replace

import numpy as np

from dse.files.errors import InputError
from dse.graph import Op
from dse.importers.onnx.arithmetic import ACTIVATIONS
from dse.importers.onnx.node import OnnxNode, operator, unsupported
from dse.importers.onnx.windows import declared_sweeps, sweeps
from dse.importers.tracing.arithmetic import activate, combine
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.matrices import contract, matmul, swap_last
from dse.importers.tracing.tensor import Value
from dse.importers.tracing.windows import convolve, image_size


def _weights(node: OnnxNode) -> Constant:
    weights = node.constant(1)
    if np.issubdtype(weights.dtype, np.integer):
        node.trace.bits.add(8 * weights.dtype.itemsize)
    if tuple(node.get("kernel_shape", weights.dims[2:])) != weights.dims[2:]:
        raise InputError(f"its kernel_shape does not fit weights {weights.dims}. Export it again.")
    return weights


@operator("Conv")
def _conv(node: OnnxNode) -> Value:
    weights = _weights(node)
    window = sweeps(node, weights.dims[2:])
    return convolve(node.tensor(), weights, node.optional(2), window, node.get("group", 1))


@operator("ConvTranspose")
def _conv_transpose(node: OnnxNode) -> Value:
    x, weights, groups = node.tensor(), _weights(node), node.get("group", 1)
    inputs, outputs, *kernel = weights.dims
    padding, wanted = node.get("auto_pad", ""), node.get("output_shape", [])[-len(kernel) :]
    window = []
    for axis, sweep in enumerate(declared_sweeps(node, kernel)):
        size, extra = image_size(x)[axis], node.get("output_padding", [0, 0])[axis]
        if wanted or padding.startswith("SAME"):
            full = sweep.padded_by(0).reach(size) + extra
            total = full - wanted[axis] if wanted else max(full - size * sweep.stride, 0)
            sweep = sweep.padded_by(total, extra_first=padding != "SAME_UPPER")
        window.append(replace(sweep, after=sweep.after - extra))
    grouped = weights.reshaped((groups, inputs // groups, outputs, *kernel))
    swapped = grouped.transposed((0, 2, 1, *range(3, len(grouped.dims))))
    weights = swapped.reshaped((groups * outputs, inputs // groups, *kernel))
    return convolve(x, weights, node.optional(2), window, groups, Op.CONV_TRANSPOSE)


@operator("MatMul", folds=True)
def _matmul(node: OnnxNode) -> Value:
    return matmul(node.value(0), node.value(1))


def _scaled(x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    return (
        x.scaled(factor) if isinstance(x, Constant) else combine("multiply", x, Constant.of(factor))
    )


@operator("FusedMatMul")
def _fused_matmul(node: OnnxNode) -> Value:
    def operand(index: int, letter: str) -> Value:
        x = node.value(index)
        if node.get(f"transBatch{letter}"):  # The rows come first, before the batch's axes.
            last = len(x.dims) - 1
            x = x.transposed((*range(1, last), 0, last))
        return swap_last(x) if node.get(f"trans{letter}") else x

    a, b = operand(0, "A"), operand(1, "B")
    return _scaled(matmul(a, b), node.get("alpha", 1))


@operator("Einsum")
def _einsum(node: OnnxNode) -> Value:
    terms = re.fullmatch(r"(\w+),(\w+)->(\w+)", node.get("equation").replace(" ", ""))
    if not terms:
        raise unsupported("an equation other than 'ab,bc->ac' in any letters")
    left, right, result = terms.groups()
    return contract(node.value(0), node.value(1), left, right, result)


@operator("Gemm")
def _gemm(node: OnnxNode) -> Value:
    node.ignore("beta", "broadcast")  # They do nothing without a third input, or to its shape.
    a, b = node.values[:2]
    if node.opset < 13:  # Caffe2's exports flatten both operands implicitly.
        a, b = (x.reshaped((x.dims[0], x.size // x.dims[0])) for x in (a, b))
    if len(b.dims) != 2 or (len(a.dims) != 2 and node.get("transA")):
        raise unsupported(f"a product of {a.dims} and {b.dims}")
    a = swap_last(a) if node.get("transA") else a
    b = _scaled(swap_last(b) if node.get("transB") else b, node.get("alpha", 1))
    if len(node.values) < 3:
        return matmul(a, b)
    c = _scaled(node.value(2), node.get("beta", 1))
    is_bias = c.dims in ((b.dims[1],), (1, b.dims[1]))
    if is_bias and isinstance(b, Constant) and isinstance(c, Constant):
        return matmul(a, b, c)
    return combine("add", matmul(a, b), c)


@operator("FusedConv", "FusedGemm")
def _fused(node: OnnxNode) -> Value:
    """What onnxruntime's optimiser saves: the operator, a residual and an activation."""
    y: Value = node.apply(node.kind.removeprefix("Fused"), *node.inputs[:3])
    node.ignore(0, 1, 2, 3)
    for residual in filter(None, node.inputs[3:]):
        y = combine("add", y, residual)
    if not (kind := node.get("activation")):
        return y
    function, defaults = ("clip", {}) if kind == "Clip" else ACTIVATIONS[kind]
    named = [node.get(f"activation_{name}", default) for name, default in defaults.items()]
    return activate(y, function, *node.get("activation_params", named))
