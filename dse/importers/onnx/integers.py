"""Tensors that the file holds as quantised integers, and the trace as real values."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from dse.importers.onnx.node import QUANTIZED, Element, OnnxNode, Typed, unsupported
from dse.importers.tracing.arithmetic import affine
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.quantization import integer_limits, quantize
from dse.importers.tracing.tensor import Tensor

ONE, ZERO = Constant.of(np.float32(1)), Constant.of(np.uint8(0))
# These only move or pick values, so they do to real ones what they do to integers.
MOVING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Split", "Slice"),
    *("Gather", "GatherND", "GatherElements", "Expand", "Tile", "DepthToSpace", "SpaceToDepth"),
    *("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "Pad"),
    *("Concat", "Resize", "Upsample", "SplitToSequence", "SequenceAt", "SequenceConstruct"),
}


def levels(dtype: np.dtype[np.generic]) -> tuple[int, int]:
    if found := integer_limits(dtype):
        return found
    raise unsupported(f"quantising to {dtype.name}")


def encoded(x: Tensor, element: Element, low: float = -inf, high: float = inf) -> Typed:
    """Round real values to those that the element's integers, from low to high, stand for."""
    ends, zero = np.clip((low, high), *levels(element.dtype)), element.zero.value.astype(float)
    lowest, highest = (Constant.of(end - zero) for end in ends)
    return Typed(quantize(x, element.scale or ONE, lowest, highest), element)


def _is_same(a: Element, b: Element) -> bool:
    pairs = ((a.scale or ONE, b.scale or ONE), (a.zero, b.zero))
    return all(np.all(x.value.astype(float) == y.value.astype(float)) for x, y in pairs)


def rescaled(x: Tensor, held: Element, wanted: Element) -> Tensor:
    """Return the values that the same integers stand for under another scale and zero point."""
    if held.is_dynamic and (wanted.scale, wanted.zero) != (held.scale, held.zero):
        raise unsupported("this use of dynamically quantised integers")
    if _is_same(held, wanted):
        return x
    scale = wanted.scale or ONE
    gain = derive(np.divide, [scale, held.scale or ONE], dtype=float)
    zeros = [derive(np.asarray, [each.zero], dtype=float) for each in (held, wanted)]
    return affine(x, gain, derive(lambda old, new, s: (old - new) * s, [*zeros, scale]))


def _as_integers(x: Tensor, held: Element) -> Tensor:
    if held.is_dynamic:
        raise unsupported("this use of dynamically quantised integers")
    return quantize(rescaled(x, held, Element(held.dtype)), 1.0, *levels(held.dtype))


def _only_moves(node: OnnxNode, elements: Sequence[Element]) -> bool:
    """Whether the node gives some of its inputs' integers, which all mean the same."""
    first = elements[0]
    if node.kind not in MOVING or not first.scale or first.scale.size * first.zero.size > 1:
        return False
    if node.kind in ("Concat", "SequenceAt", "SequenceConstruct"):
        elements = elements[:-1] if node.kind == "SequenceAt" else elements
        return all(each.scale and _is_same(first, each) for each in elements)
    return node.kind not in ("Resize", "Upsample") or node.get("mode", "nearest") == "nearest"


def prepared(node: OnnxNode) -> OnnxNode:
    """Return the node with the file's own integers as inputs, if its operator needs those."""
    takes_real_values = node.kind in QUANTIZED or node.kind in ("Shape", "Size")
    if takes_real_values or not node.elements or _only_moves(node, node.elements):
        return node
    inputs = [
        _as_integers(x, held) if held.scale and isinstance(x, Tensor) else x
        for x, held in zip(node.inputs, node.elements, strict=True)
    ]
    return replace(node, inputs=inputs, elements=[Element(each.dtype) for each in node.elements])


def real_number(integer: float, element: Element) -> float:
    """Return what one of a tensor's numbers is in the trace."""
    if element.scale is None:
        return integer
    return float((integer - float(element.zero.value.item())) * element.scale.value.item())
