"""What an ONNX graph's inputs are, to judge by how its nodes use them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from dse.importers.onnx import file
from dse.importers.onnx.integers import MOVING, ZERO
from dse.importers.onnx.node import FLOAT, Element
from dse.importers.onnx.order import CHANNELS_LAST_DOMAIN
from dse.importers.tracing.quantization import integer_limits
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST

_NEED_CHANNELS_FIRST = ("Conv", "Pool", "BatchNormalization", "SpaceToDepth")
# Every input of these but the first is a trained value, though a product's may be data.
_PRODUCTS = ("Gemm", "MatMul")
_TRAINED = ("Conv", "ConvTranspose", "BatchNormalization", "PRelu", *_PRODUCTS)
# The operators whose first input is followed by its scale and zero point.
_SCALED_FIRST = ("DequantizeLinear", "QLinear", "QGemm")


def declared_dims(info: ValueInfoProto) -> list[int | None]:
    """Exporters write a symbolic size as a name, nothing or -1; an input of no rank is an image."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return [None] * 4
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value != -1 else None
        for dim in tensor.shape.dim
    ]


def absent_weights(inputs: Sequence[ValueInfoProto], nodes: Sequence[NodeProto]) -> set[str]:
    """Return the inputs that stand for weights, in a model exported without its parameters."""
    dims = {info.name: declared_dims(info) for info in inputs[1:]}
    trained = [node for node in nodes if node.op_type in _TRAINED]
    made = {name for node in nodes for name in node.output}
    has_weights = any(name not in made | dims.keys() for n in trained[:1] for name in n.input[1:2])
    return {
        name
        for node in trained
        for name in node.input[1:]
        if None not in dims.get(name, [None])
        and not (node.op_type in _PRODUCTS and (has_weights or len(dims[name]) > 2))
    }


def is_channels_last(name: str, dims: Sequence[int | None], nodes: Sequence[NodeProto]) -> bool:
    """Whether an input is NHWC or HWC, to judge by the first node that cares about its axes."""
    reached = {name}
    for node in nodes:
        if node.op_type == "Shape" or reached.isdisjoint(node.input):
            continue
        if node.op_type == "Transpose":
            return any(tuple(a.ints) in (TO_CHANNELS_FIRST, (2, 0, 1)) for a in node.attribute)
        if any(word in node.op_type for word in _NEED_CHANNELS_FIRST):
            return bool(node.domain == CHANNELS_LAST_DOMAIN)
        if node.op_type in ("Reshape", "Flatten"):
            break
        reached.update(node.output)
    # Grey and colour images have few channels.
    return len(dims) == 4 and dims[3] in (1, 3) and dims[1] not in (1, 3)


def input_element(
    info: ValueInfoProto, graph: GraphProto, nodes: Sequence[NodeProto], path: Path
) -> Element:
    """An integer input has the scale and zero point of the first node that gives it any."""
    code = info.type.tensor_type.elem_type
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code)) if code else FLOAT.dtype
    if not integer_limits(dtype):
        return Element(dtype)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in nodes if n.op_type == "Constant"}
    reached = {info.name}
    for node in nodes:
        if reached.isdisjoint(node.input[:1]):
            continue
        if node.op_type in MOVING:
            reached.update(node.output)
        elif node.op_type.startswith(_SCALED_FIRST):
            names = [name for name in node.input[1:3] if name]
            terms = [file.constant(stored[name], path) for name in names if name in stored]
            if len(terms) == len(names) and all(each.number is not None for each in terms):
                scale, zero = (each.reshaped(()) for each in (*terms, ZERO)[:2])
                return Element(dtype, scale, zero)
    return Element(dtype)
