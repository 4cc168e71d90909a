"""ONNX operators that move values or describe shapes."""

from math import prod

import numpy as np
from onnx import helper

from dse.graph.builder import check_layer_count
from dse.hardware.arithmetic import ceil_div
from dse.importers.onnx.integers import real_number
from dse.importers.onnx.node import Element, OnnxNode, Typed, operator, unsupported
from dse.importers.tracing import indexing, movement
from dse.importers.tracing.arithmetic import cast
from dse.importers.tracing.constant import Constant, broadcast, filled
from dse.importers.tracing.tensor import Value

# A sequence's members stand in its place among a node's inputs or results.
MAKE_SEQUENCES = ("SplitToSequence", "SequenceConstruct")
READ_SEQUENCES = ("SequenceAt", "SequenceLength", "ConcatFromSequence")


@operator("Constant", folds=True)
def _constant(node: OnnxNode) -> Value:
    ((name, value),) = node.attributes.items()
    if isinstance(value, Constant):
        node.ignore(name)
        return value
    if not name.startswith(("value_float", "value_int")):
        raise unsupported(name)
    return Constant.of(np.array(node.get(name), np.float32 if "float" in name else np.int64))


@operator("Identity", folds=True)
def _identity(node: OnnxNode) -> Value:
    return node.value()


@operator("Dropout", folds=True)
def _dropout(node: OnnxNode) -> list[Value]:
    node.ignore("is_test", "seed")
    if node.number("ratio", 1, 0.5) and node.number("training_mode", 2, 0):
        raise unsupported("training mode")
    node.ignore(2)
    return [node.value(), filled(node.value().dims, Constant.of(True))]


@operator("Cast", "CastLike", folds=True)
def _cast(node: OnnxNode) -> Typed:
    node.ignore(1, "saturate", "round_mode")  # The attributes apply only to 8-bit floats.
    is_like = node.kind == "CastLike"
    dtype = node.elements[1].dtype if is_like else helper.tensor_dtype_to_np_dtype(node.get("to"))
    return Typed(cast(node.value(), dtype, node.elements[0].dtype), Element(dtype))


@operator("Shape", folds=True)
def _shape(node: OnnxNode) -> Value:
    return Constant.of(np.array(node.value().dims[node.get("start") : node.get("end")], np.int64))


@operator("Size", folds=True)
def _size(node: OnnxNode) -> Value:
    return Constant.of(node.value().size)


@operator("ConstantOfShape", folds=True)
def _constant_of_shape(node: OnnxNode) -> Value:
    return filled(node.constant(0).integers, node.get("value", Constant.of(np.float32(0))))


@operator("Reshape", folds=True)
def _reshape(node: OnnxNode) -> Value:
    x, target = node.value(), node.setting("shape", 1, [])
    if not node.get("allowzero"):
        target = [size or x.dims[axis] for axis, size in enumerate(target)]
    return x.reshaped(movement.completed(target, x.size))


@operator("Flatten", folds=True)
def _flatten(node: OnnxNode) -> Value:
    x = node.value()
    rows = prod(x.dims[: node.get("axis", 1)])
    return x.reshaped((rows, x.size // rows))


@operator("Squeeze", folds=True)
def _squeeze(node: OnnxNode) -> Value:
    return movement.squeeze(node.value(), node.setting("axes", 1, []))


@operator("Unsqueeze", folds=True)
def _unsqueeze(node: OnnxNode) -> Value:
    return movement.unsqueeze(node.value(), node.setting("axes", 1))


@operator("Transpose", folds=True)
def _transpose(node: OnnxNode) -> Value:
    x = node.value()
    return x.transposed(node.get("perm", range(len(x.dims))[::-1]))


@operator("Concat", folds=True)
def _concat(node: OnnxNode) -> Value:
    return movement.concat(node.values, node.get("axis", 1))


@operator("Split", folds=True)
def _split(node: OnnxNode) -> list[Value]:
    x, axis = node.value(), node.get("axis", 0)
    node.ignore("num_outputs")  # It repeats the count of outputs.
    each = ceil_div(x.dims[axis], node.output_count)
    even = [min(each, x.dims[axis] - part * each) for part in range(node.output_count)]
    return movement.split(x, axis, node.setting("split", 1, even))


@operator("SplitToSequence", folds=True)
def _split_to_sequence(node: OnnxNode) -> list[Value]:
    x, axis, given = node.value(), node.get("axis", 0), node.optional(1)
    if given and given.dims:
        sizes = given.integers
    else:
        each = given.integers[0] if given else 1
        check_layer_count(x.dims[axis] // each)
        sizes = [min(each, x.dims[axis] - start) for start in range(0, x.dims[axis], each)]
    parts = movement.split(x, axis, sizes)
    keeps_axis = node.get("keepdims", 1) or given
    return parts if keeps_axis else [movement.squeeze(part, [axis]) for part in parts]


@operator("SequenceConstruct", folds=True)
def _sequence(node: OnnxNode) -> list[Value]:
    return node.values


@operator("SequenceAt", folds=True)
def _sequence_at(node: OnnxNode) -> Value:
    *members, _ = node.values
    return members[node.constant(len(members)).integers[0]]


@operator("SequenceLength", folds=True)
def _sequence_length(node: OnnxNode) -> Value:
    return Constant.of(len(node.values))


@operator("ConcatFromSequence", folds=True)
def _concat_sequence(node: OnnxNode) -> Value:
    parts, axis = node.values, node.get("axis")
    if node.get("new_axis"):
        parts = [movement.unsqueeze(part, [axis]) for part in parts]
    return movement.concat(parts, axis)


@operator("Slice", folds=True)
def _slice(node: OnnxNode) -> Value:
    x, starts, ends = node.value(), node.setting("starts", 1), node.setting("ends", 2)
    axes = node.setting("axes", 3, range(len(starts)))
    steps = node.setting("steps", 4, [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike Python, ONNX starts at the first value if told to start before it.
        x = x.sliced(axis, range(x.dims[axis])[max(start, -x.dims[axis]) : end : step])
    return x


@operator("Gather", folds=True)
def _gather(node: OnnxNode) -> Value:
    return indexing.gather(node.value(), node.constant(1), node.get("axis", 0))


@operator("GatherND")
def _gather_points(node: OnnxNode) -> Value:
    if node.get("batch_dims"):
        raise unsupported("batch_dims")
    return indexing.gather_points(node.tensor(), node.constant(1))


@operator("GatherElements")
def _gather_elements(node: OnnxNode) -> Value:
    return indexing.gather_elements(node.tensor(), node.constant(1), node.get("axis", 0))


@operator("ScatterND")
def _scatter(node: OnnxNode) -> Value:
    """PyTorch exports an assignment to a slice as this."""
    if node.get("reduction", "none") != "none":
        raise unsupported("a reduction")
    return indexing.scatter_points(node.tensor(), node.constant(1), node.tensor(2))


@operator("Expand")
def _expand(node: OnnxNode) -> Value:
    x = node.tensor()
    return x.expanded(broadcast(x.dims, tuple(node.constant(1).integers)))


@operator("Tile")
def _tile(node: OnnxNode) -> Value:
    return movement.tile(node.tensor(), node.constant(1).integers)


@operator("Pad")
def _pad(node: OnnxNode) -> Value:
    x, pads = node.tensor(), node.setting("pads", 1, node.get("paddings"))
    widths = [(0, 0)] * len(x.dims)
    axes = node.setting("axes", 3, range(len(x.dims)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis] = (before, after)
    fill = real_number(node.number("value", 2, 0), node.elements[0])
    if (mode := node.get("mode", "constant")) not in ("constant", "reflect", "edge", "wrap"):
        raise unsupported(f"mode {mode!r}")
    return movement.pad(x, widths, mode, fill)


@operator("DepthToSpace", "SpaceToDepth")
def _move_blocks(node: OnnxNode) -> Value:
    move = movement.depth_to_space if node.kind == "DepthToSpace" else movement.space_to_depth
    return move(node.tensor(), node.get("blocksize"), node.get("mode") != "CRD")
