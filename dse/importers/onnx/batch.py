"""Follow the batch through a graph, which shows whether an input's first axis is one.

The trace holds one frame. That gives the file's values only if no node mixes frames.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from dse.files.errors import InputError
from dse.importers.onnx.arithmetic import VALUE_BY_VALUE
from dse.importers.onnx.node import OnnxNode
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.layout import Dims
from dse.importers.tracing.movement import completed, replaced
from dse.importers.tracing.tensor import Tensor, Value

_BROADCASTING = VALUE_BY_VALUE | {
    *("Identity", "Dropout", "Cast", "CastLike", "Expand", "QLinearAdd", "QLinearMul"),
    *("Quant", "IntQuant", "BipolarQuant", "Trunc", "QLinearSigmoid", "QLinearLeakyRelu"),
    *("SequenceAt", "SequenceConstruct"),
}
# Operators whose names hold one of these take the batch first, and work across the other axes.
_BATCH_FIRST = (
    *("Conv", "Pool", "BatchNorm", "InstanceNorm", "GroupNorm", "LRN", "ToSpace", "ToDepth"),
    *("Attention", "ImageScaler", "MultiThreshold"),
)
# Operators that work along their attribute `axis`, and its default.
_ONE_AXIS = {
    **dict.fromkeys(("ArgMax", "ArgMin", "Split", "SplitToSequence", "Gather"), 0),
    **dict.fromkeys(("Concat", "QLinearConcat", "ConcatFromSequence"), 1),
    **dict.fromkeys(("TopK", "LpNormalization"), -1),
}
_SCALED_NORMS = ("LayerNormalization", "RMSNormalization")
_CONCATS = ("Concat", "QLinearConcat")


class NotABatchError(InputError):
    def __init__(self) -> None:
        super().__init__("it works across the frames of the batch. Export with a batch of 1.")


class Position(NamedTuple):
    """Where the batch lies in a tensor."""

    axis: int
    # A reshape can merge the batch into an axis, inside so many other indices.
    outer: int = 1


class Batch:
    def __init__(self, size: int | None) -> None:
        """A size of None is symbolic. With that, or 1, the trace is right wherever the batch is."""
        self.size, self.is_symbolic = size or 1, size is None
        self.is_mixed = False
        self.positions: dict[str, Position] = {}

    def _batched(self, node: OnnxNode, names: Sequence[str]) -> dict[int, tuple[Tensor, Position]]:
        return {
            index: (x, self.positions[name])
            for index, (name, x) in enumerate(zip(names, node.inputs, strict=True))
            if name in self.positions and isinstance(x, Tensor)
        }

    def _full_dims(self, x: Value, position: Position) -> Dims:
        return replaced(x.dims, position.axis, x.dims[position.axis] * self.size)

    def for_one_frame(self, node: OnnxNode, names: Sequence[str]) -> OnnxNode:
        """Return the node with the whole batch's sizes and constants changed to one frame's."""
        batched = self._batched(node, names)
        if self.size == 1 or not batched:
            return node
        x, position = next(iter(batched.values()))
        inputs, from_end = list(node.inputs), position.axis - len(x.dims)
        if node.kind in ("Shape", "Size"):
            inputs[0] = Constant(self._full_dims(x, position), np.dtype(np.float32), None)
        elif node.kind == "Reshape":
            target, (axis, _) = self._reshaped(node, x, position)
            node.ignore("allowzero", "shape")
            inputs = [x, Constant.of(replaced(target, axis, target[axis] // self.size))]
        elif node.kind == "Expand" and len(target := tuple(node.constant(1).integers)) >= -from_end:
            inputs[1] = Constant.of(replaced(target, from_end, 1))
        elif (
            node.kind in _BROADCASTING or node.kind.endswith(_SCALED_NORMS) or node.kind in _CONCATS
        ):
            inputs = [self._one_share(each, from_end) for each in inputs]
        return replace(
            node, inputs=inputs, elements=[*node.elements, *node.elements][: len(inputs)]
        )

    def _one_share(self, x: Value | None, axis: int) -> Value | None:
        """Return a frame's part of a constant, which must be every frame's."""
        if not isinstance(x, Constant) or len(x.dims) < -axis or x.dims[axis] == 1:
            return x
        if x.dims[axis] != self.size or (x.load and np.any(x.value != x.value.take([0], axis))):
            raise NotABatchError
        return x.sliced(axis, range(1))

    def _reshaped(self, node: OnnxNode, x: Tensor, position: Position) -> tuple[Dims, Position]:
        """Return the whole batch's new sizes, and where the batch then lies."""
        dims = self._full_dims(x, position)
        sizes = [size or dims[axis] for axis, size in enumerate(node.setting("shape", 1, []))]
        target = completed(sizes, prod(dims))
        return target, self._after_reshape(x, position, target)

    def _after_reshape(self, x: Tensor, position: Position, target: Dims) -> Position:
        outer = prod(x.dims[: position.axis]) * position.outer
        for axis in range(len(target)):
            before = prod(target[:axis])
            if outer % before == 0 and before * target[axis] % (outer * self.size) == 0:
                return Position(axis, outer // before)
        raise NotABatchError

    def follow(self, node: OnnxNode, names: Sequence[str], results: dict[str, Value]) -> None:
        """Note where the batch lies in the results of a node, as the file has that node."""
        batched = self._batched(node, names)
        for name, y in results.items():
            if batched and isinstance(y, Tensor):
                if position := self._position(node, batched, y):
                    self.positions[name] = position
                elif self.size > 1 or (self.is_symbolic and _surely_mixes(node, batched)):
                    self.is_mixed = True
                    raise NotABatchError

    def _position(
        self, node: OnnxNode, batched: dict[int, tuple[Tensor, Position]], y: Tensor
    ) -> Position | None:
        """Return None if the node mixes frames, or it is not known where they go."""
        x, position = next(iter(batched.values()))
        if node.kind == "Reshape" and self.size > 1:
            return self._reshaped(node, x, position)[1]
        if node.kind == "Reshape":
            is_outermost = prod(x.dims[: position.axis]) * position.outer == 1
            return Position(0) if is_outermost and y.dims else None
        if node.kind == "Flatten":
            dims, split = self._full_dims(x, position), node.attributes.get("axis", 1)
            return self._after_reshape(x, position, (prod(dims[:split]), prod(dims[split:])))
        found = {
            (_result_axis(node, index, each, at.axis, y, self.size), at.outer)
            for index, (each, at) in batched.items()
        }
        axis, outer = found.pop()
        if found or axis is None or not 0 <= axis < len(y.dims):
            return None
        return Position(axis, outer) if y.dims[axis] == x.dims[position.axis] else None


def _surely_mixes(node: OnnxNode, batched: dict[int, tuple[Tensor, Position]]) -> bool:
    """Much else that a file does along a symbolic batch, such as picking boxes, suits one frame."""
    if any(x.dims[position.axis] > 1 for x, position in batched.values()):
        return False
    if node.kind.startswith("Reduce"):  # Over all axes, it is as likely to mean each frame's.
        return 0 < len(node.setting("axes", 1, ())) < len(node.value().dims)
    return any(word in node.kind for word in ("Conv", "Pool", "MatMul", "Gemm", "Softmax"))


def _worked_axes(node: OnnxNode, x: Tensor, axis: int, frames: int) -> Sequence[int] | None:
    """Return the axes along which a node works, or None if those are not known."""
    kind, every, get = node.kind.removeprefix("QLinear"), range(len(x.dims)), node.attributes.get
    if kind in _ONE_AXIS and not get("new_axis"):
        return [get("axis", _ONE_AXIS[kind])]
    if kind.startswith("Reduce") or kind == "Squeeze":
        return node.setting("axes", 1) or every
    if kind.endswith("Softmax") and get("opset", node.opset) < 13:
        return every[get("axis", 1) :]
    if kind.endswith("Softmax"):
        return [get("axis", -1)]
    if kind.endswith(_SCALED_NORMS):
        return every[get("axis", -1) :]
    if kind.endswith(("QuantizeLinear", "DequantizeLinear")):
        return [get("axis", 1)] if any(each and each.size > 1 for each in node.inputs[1:]) else []
    if kind == "Slice":
        starts, whole = node.setting("starts", 1), range(x.dims[axis] * frames)
        axes, steps = node.setting("axes", 3, every), node.setting("steps", 4, [1] * len(starts))
        cuts = zip(axes, starts, node.setting("ends", 2), steps, strict=False)
        return [at for at, *cut in cuts if whole[slice(*cut)] != whole]
    if kind == "Pad":
        pads, axes = node.setting("pads", 1, get("paddings")), node.setting("axes", 3, every)
        return [at for index, at in enumerate(axes) if any(pads[index :: len(axes)])]
    # These change the size of any axis that they work along, which the caller sees.
    return [] if kind in ("Tile", "Resize", "Upsample") else None


def _result_axis(
    node: OnnxNode, index: int, x: Tensor, axis: int, y: Tensor, frames: int
) -> int | None:
    """Return the axis of the result that an axis of the input at this index becomes."""
    kind, rank, gained = node.kind, len(x.dims), len(y.dims) - len(x.dims)
    if kind in _BROADCASTING:
        return axis + gained
    if any(word in kind for word in _BATCH_FIRST):
        return 0 if axis == 0 and gained == 0 else None
    if kind == "Transpose":
        order = node.attributes.get("perm", range(rank)[::-1])
        return [each % rank for each in order].index(axis)
    if kind == "Unsqueeze":
        added = {each % len(y.dims) for each in node.setting("axes", 1)}
        return [each for each in range(len(y.dims)) if each not in added][axis]
    if "Gemm" in kind:
        biases = node.inputs[2:3] if kind != "QGemm" else ()
        is_plain = not any(c and c.dims[:-1] not in ((), (1,)) for c in biases)
        if index == 2:
            return 0 if (axis, rank) == (0, 2) else None
        return (
            0
            if is_plain and rank > 1 and (index, axis) == (0, node.attributes.get("transA", 0))
            else None
        )
    if "MatMul" in kind:
        if node.attributes.get("transBatchB" if index else "transBatchA") and axis < rank - 1:
            axis = (axis - 1) % (rank - 1)
        is_rows = (index, axis) == (0, rank - 2) and not node.attributes.get("transA")
        return axis + max(gained, 0) if is_rows or axis < rank - 2 else None
    if kind == "Einsum":
        *terms, result = node.attributes["equation"].replace(" ", "").replace("->", ",").split(",")
        return int(result.find(terms[index][axis]))
    worked = _worked_axes(node, x, axis, frames)
    if worked is None or axis in (axes := {each % rank for each in worked}):
        return None
    return axis + gained * sum(each < axis for each in axes) // max(len(axes), 1)
