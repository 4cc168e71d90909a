"""Walk an ONNX graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    ValueInfoProto,
    defs,
    helper,
)

from dse.files.errors import InputError
from dse.graph import Graph, Shape
from dse.importers.cutting import check_names, leading_to
from dse.importers.onnx import (
    arithmetic,
    file,
    movement,
    qonnx,
    quantized,
    reductions,
    weighted,
    windows,
)
from dse.importers.onnx.folding import fold
from dse.importers.onnx.functions import inlined
from dse.importers.onnx.integers import MOVING, prepared
from dse.importers.onnx.node import FLOAT, FOLDING, OPERATORS, Element, OnnxNode, Typed, unsupported
from dse.importers.onnx.order import in_running_order, is_channels_last, label, nested, reads
from dse.importers.onnx.unpooling import RECOUNTING, UNPOOLING, unpool
from dse.importers.tracing.boundary import add_input, finish, naming_file
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.operands import Operands
from dse.importers.tracing.quantization import integer_range
from dse.importers.tracing.selection import Selection, starts_selection
from dse.importers.tracing.tensor import Value
from dse.importers.tracing.trace import Trace

# Importing these modules fills the table of operators.
_FAMILIES = (arithmetic, movement, qonnx, quantized, reductions, weighted, windows)
_STANDARD = ("", "ai.onnx")
_QUANTIZED = ("com.microsoft", "onnx.brevitas", "finn.custom_op.general", "qonnx.custom_op.general")


class _OnnxReader:
    def __init__(self, path: Path, model: ModelProto) -> None:
        self.path = path
        versions = (each.version for each in model.opset_import if each.domain in _STANDARD)
        self.opset = max(versions, default=1)
        self.trace = Trace()
        self.values: dict[str, Value] = {}
        self.elements: dict[str, Element] = {}
        self.selection = Selection()
        # The max pool whose indices each of these tensors holds.
        self.pools: dict[str, OnnxNode] = {}

    def add_inputs(self, graph: GraphProto, nodes: list[NodeProto], given: Shape | None) -> None:
        """The given shape is the first input's. Old exports list weights as inputs too."""
        constants = {tensor.name for tensor in graph.initializer}
        read = {name for node in nodes for name in reads(node)}
        read = (read | {info.name for info in graph.output}) - constants
        weights = {
            name for node in nodes if node.op_type in weighted.TRAINED for name in node.input[1:]
        }
        for info in (info for info in graph.input if info.name in read):
            with self.trace.node(info.name, "input"):
                dims = _declared_dims(info)
                if self.trace.layers and info.name in weights and None not in dims:
                    # Exported without parameters: the shape is known and the data is missing.
                    sizes = tuple(size or 1 for size in dims)
                    self.values[info.name] = Constant(sizes, Constant.of(0.0).dtype, None)
                    continue
                channels_last = is_channels_last(info.name, dims, nodes)
                element = self._input_element(info, graph, nodes)
                x = add_input(self.trace, dims, channels_last, given, **_described(element))
                self._define(info.name, x, element)
                given = None

    def _input_element(
        self, info: ValueInfoProto, graph: GraphProto, nodes: list[NodeProto]
    ) -> Element:
        """An integer input has the scale and zero point of the first node that gives it any."""
        code = info.type.tensor_type.elem_type
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code)) if code else FLOAT.dtype
        stored = {tensor.name: tensor for tensor in graph.initializer}
        reached = {info.name}
        for node in nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                stored[node.output[0]] = node.attribute[0].t
            elif reached.isdisjoint(node.input[:1]):
                continue
            elif node.op_type in MOVING:
                reached.update(node.output)
            elif node.op_type.startswith(quantized.SCALED_FIRST) and integer_range(dtype):
                names = [name for name in node.input[1:3] if name]
                terms = [file.constant(stored[n], self.path) for n in names if n in stored]
                if len(terms) == len(names) and all(each.number is not None for each in terms):
                    return Element(dtype, *(each.reshaped(()) for each in terms))  # type: ignore[arg-type]
        return Element(dtype)

    def _define(self, name: str, result: Value | Typed, usual: Element = FLOAT) -> None:
        if isinstance(result, Constant):
            usual = Element(result.dtype)
        typed = result if isinstance(result, Typed) else Typed(result, usual)
        self.values[name], self.elements[name] = typed

    def run(self, graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
        for tensor in graph.initializer:
            with self.trace.node(tensor.name, "initializer"):
                self._define(tensor.name, file.constant(tensor, self.path))
        for node in nodes:
            with self.trace.node(label(node), node.op_type):
                if not (self._unpools(node) or self._selects(node)):
                    self._trace_node(node)

    def value(self, name: str) -> Value:
        if name not in self.values:
            raise InputError(f"nothing supported produces {name!r}. Export the model again.")
        return self.values[name]

    def _unpools(self, node: NodeProto) -> bool:
        pool = next((self.pools[name] for name in node.input if name in self.pools), None)
        if pool and node.op_type in UNPOOLING:
            values = Operands(self.trace, [self.value(node.input[UNPOOLING[node.op_type]])])
            self.values[node.output[0]] = unpool(pool, values.tensor())
        elif pool and node.op_type in RECOUNTING:
            self.pools[node.output[0]] = pool
        elif pool:
            raise unsupported("this use of a max pool's indices")
        return bool(pool)

    def _selects(self, node: NodeProto) -> bool:
        kinds, names = [each.op_type for each in nested(node)], reads(node)
        inputs = [self.values.get(name) for name in names]
        if self.selection.results.isdisjoint(names) and not starts_selection(kinds, inputs):
            return False
        if not defs.has(node.op_type) and node.op_type not in OPERATORS:
            raise unsupported("this operator")
        self.selection.add(kinds, inputs, filter(None, node.output))
        return True

    def _trace_node(self, proto: NodeProto) -> None:
        inputs = [self.value(name) if name else None for name in proto.input]
        elements = [self.elements.get(name, FLOAT) for name in proto.input]
        attributes = {each.name: self._attribute(each) for each in proto.attribute}
        kind, count = proto.op_type, len(proto.output)
        node = prepared(OnnxNode(self.trace, inputs, kind, attributes, count, self.opset, elements))
        for name, result in zip(proto.output, self._outputs(proto, node), strict=False):
            self._define(name, result, *node.elements[:1])

    def _outputs(self, proto: NodeProto, node: OnnxNode) -> Sequence[Value | Typed]:
        kind, given = node.kind, list(filter(None, node.inputs))
        constants = [value for value in given if isinstance(value, Constant)]
        if kind == "If":
            branch = node.get("then_branch" if node.constant(0).value else "else_branch")
            self.run(branch, branch.node)
            return [
                Typed(self.value(y.name), self.elements.get(y.name, FLOAT)) for y in branch.output
            ]
        if kind == "MaxPool":
            self.pools.update(dict.fromkeys(filter(None, proto.output[1:]), node))
        if len(constants) == len(given) and kind not in FOLDING and proto.domain in _STANDARD:
            return fold(proto, constants, self.opset)
        if kind not in OPERATORS:
            raise unsupported("this operator")
        outputs = OPERATORS[kind](node)
        return outputs if isinstance(outputs, list) else [outputs]

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return file.constant(attribute.t, self.path)
        value = helper.get_attribute_value(attribute)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _described(element: Element) -> dict[str, Any]:
    """Return the fields of a terminal that tell of its element."""
    scale, zero = element.scale and element.scale.number, element.zero.number
    is_uniform = scale and zero is not None
    levels = {"scale": scale, "zero_point": int(zero or 0)} if is_uniform else {}
    return {"dtype": element.dtype.name, **levels}


def _declared_dims(info: ValueInfoProto) -> list[int | None]:
    """Exporters write a symbolic size as a name, nothing or -1; an input of no rank is an image."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return [None] * 4
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value != -1 else None
        for dim in tensor.shape.dim
    ]


def _check_domains(nodes: Sequence[NodeProto]) -> None:
    if foreign := [node for node in nodes if node.domain not in _STANDARD + _QUANTIZED]:
        kinds = list(dict.fromkeys(node.op_type for node in foreign))[:10]
        raise InputError(
            f"node {label(foreign[0])!r} is from {foreign[0].domain!r}, whose operators are not "
            f"supported: {str(kinds)[1:-1]}. Give the model from before it was compiled."
        )


def _ends(graph: GraphProto, nodes: Sequence[NodeProto], names: Sequence[str]) -> dict[str, str]:
    """Return the tensor behind each output. A node's name stands for its first result."""
    if not names:
        return {info.name: info.name for info in graph.output}
    known = {label(node): node.output[0] for node in nodes if node.output}
    known |= {name: name for node in nodes for name in (*node.input, *node.output) if name}
    check_names(names, known)
    return {name: known[name] for name in names}


def read(path: Path, input_shape: Shape | None = None, outputs: Sequence[str] = ()) -> Graph:
    """Return the model's layers for one frame. `input_shape` replaces the first input's size."""
    with naming_file(path):
        model = inlined(file.parse(path))
        graph, reader = model.graph, _OnnxReader(path, model)
        nodes = in_running_order(graph)
        ends = _ends(graph, nodes, outputs)
        nodes = leading_to(ends.values(), nodes, reads, lambda node: filter(None, node.output))
        _check_domains(nodes)
        reader.add_inputs(graph, nodes, input_shape)
        reader.run(graph, nodes)
        ends = {name: end for name, end in ends.items() if end not in reader.selection.results}
        values = {name: reader.value(end) for name, end in ends.items()}
        details = {name: _described(reader.elements.get(end, FLOAT)) for name, end in ends.items()}
        return finish(reader.trace, path.stem, values | reader.selection.outputs, details)
