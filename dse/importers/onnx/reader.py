"""Walk an ONNX graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from dse.errors import InputError
from dse.graph import Graph, Shape
from dse.importers.onnx import arithmetic, file, movement, quantized, reductions, weighted, windows
from dse.importers.onnx.folding import fold
from dse.importers.onnx.node import FOLDING, OPERATORS, Node
from dse.importers.onnx.order import in_running_order, is_channels_last, label
from dse.importers.tracing.boundary import add_input, finish, naming_file
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.tensor import Value
from dse.importers.tracing.trace import Trace

# Importing these modules fills the table of operators.
_FAMILIES = (arithmetic, movement, quantized, reductions, weighted, windows)
_STANDARD = ("", "ai.onnx")


class _Reader:
    def __init__(self, path: Path, model: ModelProto) -> None:
        self.path = path
        versions = (each.version for each in model.opset_import if each.domain in _STANDARD)
        self.opset = max(versions, default=1)
        self.trace = Trace()
        self.values: dict[str, Value] = {}
        self.batch = 1

    def add_inputs(self, graph: GraphProto, nodes: list[NodeProto], given: Shape | None) -> None:
        """The given shape is the first input's. Old exports list weights as inputs too."""
        constants = {tensor.name for tensor in graph.initializer}
        read = {name for node in nodes for name in node.input} - constants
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
                if not self.trace.layers and len(dims) > 1:
                    self.batch = dims[0] or 1
                channels_last = is_channels_last(info.name, dims, nodes)
                self.values[info.name] = add_input(self.trace, dims, channels_last, given)
                given = None

    def run(self, graph: GraphProto, nodes: Iterable[NodeProto]) -> list[Value]:
        for tensor in graph.initializer:
            with self.trace.node(tensor.name, "initializer"):
                self.values[tensor.name] = file.constant(tensor, self.path)
        for node in nodes:
            with self.trace.node(label(node), node.op_type):
                self.values.update(zip(node.output, self._outputs(node), strict=False))
        return [self._value(output.name) for output in graph.output]

    def _value(self, name: str) -> Value:
        if name not in self.values:
            raise InputError(f"nothing supported produces {name!r}. Export the model again.")
        return self.values[name]

    def _outputs(self, proto: NodeProto) -> Sequence[Value]:
        kind = proto.op_type
        inputs = [self._value(name) if name else None for name in proto.input]
        attributes = {each.name: self._attribute(each) for each in proto.attribute}
        node = Node(self.trace, inputs, kind, attributes, len(proto.output), self.opset, self.batch)
        constants = [value for value in node.values if isinstance(value, Constant)]
        if kind == "If":
            branch = node.get("then_branch" if node.constant(0).value else "else_branch")
            return self.run(branch, branch.node)
        if len(constants) == len(node.values) and kind not in FOLDING and proto.domain in _STANDARD:
            return fold(proto, constants, self.opset)
        if kind not in OPERATORS:
            origin = f" of {proto.domain!r}" if proto.domain else ""
            raise InputError(
                f"this operator{origin} is not supported. Export the model without it, "
                "and from before any lowering to hardware or post-processing."
            )
        outputs = OPERATORS[kind](node)
        return outputs if isinstance(outputs, Sequence) else [outputs]

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return file.constant(attribute.t, self.path)
        value = helper.get_attribute_value(attribute)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _declared_dims(info: ValueInfoProto) -> list[int | None]:
    """Exporters write a symbolic size as a name, nothing or -1; an input of no rank is an image."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return [None] * 4
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value != -1 else None
        for dim in tensor.shape.dim
    ]


def read(path: Path, input_shape: Shape | None = None) -> Graph:
    """Return the model's layers for one frame. `input_shape` replaces the first input's size."""
    with naming_file(path):
        model = file.parse(path)
        if model.functions:
            from onnx.inliner import inline_local_functions

            model = inline_local_functions(model)
        graph, reader = model.graph, _Reader(path, model)
        nodes = in_running_order(graph)
        reader.add_inputs(graph, nodes, input_shape)
        outputs = zip((info.name for info in graph.output), reader.run(graph, nodes), strict=True)
        return finish(reader.trace, path.stem, list(outputs))
