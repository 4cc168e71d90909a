"""TFLite operators that move values or describe shapes."""

from math import prod

import numpy as np

from dse.importers.tflite.node import TfliteNode, operator
from dse.importers.tracing import indexing, movement
from dse.importers.tracing.arithmetic import activate, cast, combine
from dse.importers.tracing.constant import Constant, broadcast, filled
from dse.importers.tracing.tensor import TO_CHANNELS_LAST, Value


@operator("DENSIFY", "QUANTIZE")
def _identity(node: TfliteNode) -> Value:
    """Any result is then rounded to its tensor's own integers."""
    return node.value()


@operator("CAST")
def _cast(node: TfliteNode) -> Value:
    """A cast sees the stored integers, whatever their scale."""
    x, source = node.value(), node.sources[0]
    if source and source.is_quantized:
        steps = activate(combine("divide", x, Constant.of(source.scale)), "round")
        x = combine("add", steps, Constant.of(source.zero.sum()))
    return cast(x, node.outputs[0].type)


@operator("SHAPE")
def _shape(node: TfliteNode) -> Value:
    return Constant.of(node.value().dims)


@operator("FILL")
def _fill(node: TfliteNode) -> Value:
    return filled(node.constant(0).integers, node.constant(1))


@operator("ZEROS_LIKE")
def _zeros(node: TfliteNode) -> Value:
    return filled(node.value().dims, Constant.of(0.0))


@operator("RESHAPE")
def _reshape(node: TfliteNode) -> Value:
    """Old converters give the target as an option, or only as the output's shape."""
    if node.block != (1, 1):  # around a 1-D convolution; the target counts the blocks as a batch
        x = node.tensor()
        return movement.squeeze(x, [1]) if len(x.dims) == 4 else movement.unsqueeze(x, [1])
    given, option = node.optional(1), np.atleast_1d(node.get("NewShapeAsNumpy")).tolist()
    target = given.integers if given else option if all(option) else node.outputs[0].dims
    return movement.reshape(node.value(), target)


@operator("SQUEEZE")
def _squeeze(node: TfliteNode) -> Value:
    axes = node.get("SqueezeDimsAsNumpy").tolist() if node.get("SqueezeDimsLength") else []
    return movement.squeeze(node.value(), axes)


@operator("EXPAND_DIMS")
def _expand_dims(node: TfliteNode) -> Value:
    return movement.unsqueeze(node.value(), [node.integer(1)])


@operator("TRANSPOSE")
def _transpose(node: TfliteNode) -> Value:
    return node.value().transposed(node.constant(1).integers)


@operator("CONCATENATION")
def _concat(node: TfliteNode) -> Value:
    return movement.concat(node.values, node.get("Axis"))


@operator("PACK")
def _pack(node: TfliteNode) -> Value:
    axis = node.get("Axis")
    return movement.concat([movement.unsqueeze(x, [axis]) for x in node.values], axis)


@operator("UNPACK")
def _unpack(node: TfliteNode) -> list[Value]:
    x, axis = node.value(), node.get("Axis")
    parts = movement.split(x, axis, [1] * len(node.outputs))
    return [movement.squeeze(part, [axis]) for part in parts]


@operator("SPLIT")
def _split(node: TfliteNode) -> list[Value]:
    x, axis, parts = node.value(1), node.integer(0), len(node.outputs)
    return movement.split(x, axis, [x.dims[axis] // parts] * parts)


@operator("SPLIT_V")
def _split_unevenly(node: TfliteNode) -> list[Value]:
    x, sizes, axis = node.value(), node.constant(1).integers, node.integer(2)
    rest = x.dims[axis] - sum(sizes) - 1
    return movement.split(x, axis, [rest if size == -1 else size for size in sizes])


@operator("SLICE")
def _slice(node: TfliteNode) -> Value:
    x, starts, sizes = node.value(), node.constant(1).integers, node.constant(2).integers
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        x = x.sliced(axis, range(x.dims[axis])[start : None if size == -1 else start + size])
    return x


@operator("STRIDED_SLICE")
def _strided_slice(node: TfliteNode) -> Value:
    x, axis = node.value(), 0
    entries = list(zip(*(node.constant(index).integers for index in (1, 2, 3)), strict=True))
    masks = {
        name: [node.get(f"{name}Mask") >> at & 1 for at in range(len(entries))]
        for name in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
    }
    if node.get("Offset"):
        entries = [(start, start + length, step) for start, length, step in entries]
    for at, (start, end, step) in enumerate(entries):
        if masks["Ellipsis"][at]:
            axis = len(x.dims) - masks["NewAxis"][at + 1 :].count(0)
        elif masks["NewAxis"][at]:
            x, axis = movement.unsqueeze(x, [axis]), axis + 1
        elif masks["ShrinkAxis"][at]:
            x = indexing.gather(x, Constant.of(start), axis)
        else:
            kept = slice(
                None if masks["Begin"][at] else start, None if masks["End"][at] else end, step
            )
            x, axis = x.sliced(axis, range(x.dims[axis])[kept]), axis + 1
    return x


@operator("REVERSE_V2")
def _reverse(node: TfliteNode) -> Value:
    x = node.value()
    for axis in node.constant(1).integers:
        x = x.sliced(axis, range(x.dims[axis])[::-1])
    return x


@operator("GATHER")
def _gather(node: TfliteNode) -> Value:
    """With batch axes, each entry along them has its own indices."""
    x, indices = node.value(), node.constant(1)
    axis, shared = range(len(x.dims))[node.get("Axis")], node.get("BatchDims")
    if not (shared := shared + len(indices.dims) * (shared < 0)):
        return indexing.gather(x, indices, axis)
    entries, between = prod(x.dims[:shared]), prod(x.dims[shared:axis])
    dims = (entries, between, x.dims[axis], prod(x.dims[axis + 1 :]))
    picked = indices.value.reshape(entries, 1, -1, 1)
    spread = np.broadcast_to(picked, (entries, between, picked.shape[2], dims[3]))
    y = indexing.gather_elements(node.tensor().reshaped(dims), Constant.of(spread), 2)
    return y.reshaped(movement.replaced(x.dims, axis, *indices.dims[shared:]))


@operator("GATHER_ND")
def _gather_points(node: TfliteNode) -> Value:
    return indexing.gather_points(node.tensor(), node.constant(1))


@operator("BROADCAST_TO")
def _broadcast(node: TfliteNode) -> Value:
    x = node.tensor()
    return x.expanded(broadcast(x.dims, tuple(node.constant(1).integers)))


@operator("TILE")
def _tile(node: TfliteNode) -> Value:
    return movement.tile(node.tensor(), node.constant(1).integers)


@operator("PAD", "PADV2", "MIRROR_PAD")
def _pad(node: TfliteNode) -> Value:
    widths, fill = node.constant(1).value.tolist(), node.optional(2)
    if node.kind == "MIRROR_PAD":
        return movement.pad(node.tensor(), widths, "symmetric" if node.get("Mode") else "reflect")
    return movement.pad(node.tensor(), widths, fill=float(fill.value.item()) if fill else 0)


@operator("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _move_blocks(node: TfliteNode) -> Value:
    move = movement.depth_to_space if node.kind == "DEPTH_TO_SPACE" else movement.space_to_depth
    return move(node.image(), node.get("BlockSize")).transposed(TO_CHANNELS_LAST)


@operator("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def _around_dilation(node: TfliteNode) -> Value:
    """The convolution between the two is dilated instead, which leaves their padding and crop."""
    widths = node.constant(2).value * (1 if node.kind == "SPACE_TO_BATCH_ND" else -1)
    return movement.pad(node.tensor(), [(0, 0), *widths.tolist(), (0, 0)])
