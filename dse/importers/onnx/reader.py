"""Walk an ONNX graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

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
from dse.importers.onnx.node import FOLDING, OPERATORS, OnnxNode, unsupported
from dse.importers.onnx.order import in_running_order, is_channels_last, label, nested, reads
from dse.importers.onnx.unpooling import RECOUNTING, UNPOOLING, unpool
from dse.importers.tracing.boundary import add_input, finish, naming_file
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.operands import Operands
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
        self.selection = Selection()
        # The max pool whose indices each of these tensors holds.
        self.pools: dict[str, OnnxNode] = {}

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
                channels_last = is_channels_last(info.name, dims, nodes)
                self.values[info.name] = add_input(self.trace, dims, channels_last, given)
                given = None

    def run(self, graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
        for tensor in graph.initializer:
            with self.trace.node(tensor.name, "initializer"):
                self.values[tensor.name] = file.constant(tensor, self.path)
        for node in nodes:
            with self.trace.node(label(node), node.op_type):
                if not (self._unpools(node) or self._selects(node)):
                    self.values.update(zip(node.output, self._outputs(node), strict=False))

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

    def _outputs(self, proto: NodeProto) -> Sequence[Value]:
        kind = proto.op_type
        inputs = [self.value(name) if name else None for name in proto.input]
        attributes = {each.name: self._attribute(each) for each in proto.attribute}
        node = OnnxNode(self.trace, inputs, kind, attributes, len(proto.output), self.opset)
        constants = [value for value in node.values if isinstance(value, Constant)]
        if kind == "If":
            branch = node.get("then_branch" if node.constant(0).value else "else_branch")
            self.run(branch, branch.node)
            return [self.value(output.name) for output in branch.output]
        if kind == "MaxPool":
            self.pools.update(dict.fromkeys(filter(None, proto.output[1:]), node))
        if len(constants) == len(node.values) and kind not in FOLDING and proto.domain in _STANDARD:
            return fold(proto, constants, self.opset)
        if kind not in OPERATORS:
            raise unsupported("this operator")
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


def _check_domains(nodes: Sequence[NodeProto]) -> None:
    if foreign := [node for node in nodes if node.domain not in _STANDARD + _QUANTIZED]:
        kinds = list(dict.fromkeys(node.op_type for node in foreign))[:10]
        raise InputError(
            f"node {label(foreign[0])!r} is from {foreign[0].domain!r}, whose operators are not "
            f"supported: {str(kinds)[1:-1]}. Give the model from before it was compiled."
        )


def read(path: Path, input_shape: Shape | None = None) -> Graph:
    """Return the model's layers for one frame. `input_shape` replaces the first input's size."""
    with naming_file(path):
        model = inlined(file.parse(path))
        graph, reader = model.graph, _OnnxReader(path, model)
        nodes = in_running_order(graph)
        _check_domains(nodes)
        reader.add_inputs(graph, nodes, input_shape)
        reader.run(graph, nodes)
        names = [info.name for info in graph.output if info.name not in reader.selection.results]
        outputs = {name: reader.value(name) for name in names}
        return finish(reader.trace, path.stem, outputs | reader.selection.outputs)
