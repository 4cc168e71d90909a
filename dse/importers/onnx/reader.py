"""Walk an ONNX graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, defs, helper

from dse.files.errors import InputError
from dse.graph import Graph, Op, Shape
from dse.importers.cutting import check_names, leading_to
from dse.importers.onnx import (
    arithmetic,
    attention,
    file,
    movement,
    qonnx,
    quantized,
    reductions,
    weighted,
    windows,
)
from dse.importers.onnx.batch import Batch, NotABatchError, Position
from dse.importers.onnx.folding import fold
from dse.importers.onnx.functions import inlined
from dse.importers.onnx.inputs import absent_weights, declared_dims, input_element, is_channels_last
from dse.importers.onnx.integers import prepared
from dse.importers.onnx.node import FLOAT, FOLDING, OPERATORS, Element, OnnxNode, Typed, unsupported
from dse.importers.onnx.order import (
    CHANNELS_LAST_DOMAIN,
    STANDARD_DOMAINS,
    check_domains,
    in_running_order,
    label,
    nested,
    reads,
)
from dse.importers.onnx.unpooling import RECOUNTING, UNPOOLING, unpool
from dse.importers.tracing.boundary import add_input, finish, naming_file
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.operands import Operands
from dse.importers.tracing.selection import Selection, starts_selection
from dse.importers.tracing.tensor import Tensor, Value
from dse.importers.tracing.trace import Trace

# Importing these modules fills the table of operators.
_FAMILIES = (arithmetic, attention, movement, qonnx, quantized, reductions, weighted, windows)


class _OnnxReader:
    """Traces the nodes once, taking the inputs' first axis as the batch or not."""

    def __init__(self, path: Path, model: ModelProto, nodes: list[NodeProto]) -> None:
        self.path, self.graph, self.nodes = path, model.graph, nodes
        versions = (each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS)
        self.opset = max(versions, default=1)
        self.trace = Trace()
        self.values: dict[str, Value] = {}
        self.elements: dict[str, Element] = {}
        # The names under which each sequence's members are kept.
        self.sequences: dict[str, list[str]] = {}
        self.batch = Batch(1)
        self.selection = Selection()
        # The max pool whose indices each of these tensors holds.
        self.pools: dict[str, OnnxNode] = {}

    def read(
        self,
        inputs: Sequence[ValueInfoProto],
        given: Shape | None,
        ends: dict[str, str],
        is_batch_first: bool,
    ) -> Graph:
        """Return the graph whose outputs have the names in `ends`, and its tensors behind them."""
        self._add_inputs(inputs, given, is_batch_first)
        self._run(self.graph, self.nodes)
        ends = {name: end for name, end in ends.items() if end not in self.selection.results}
        values = {name: self.value(end) for name, end in ends.items()}
        details = {name: self._output_details(end) for name, end in ends.items()}
        return finish(self.trace, self.path.stem, values | self.selection.outputs, details)

    def _add_inputs(
        self, inputs: Sequence[ValueInfoProto], given: Shape | None, is_batch_first: bool
    ) -> None:
        """The given shape is the first input's."""
        weights = absent_weights(inputs, self.nodes)
        for info in inputs:
            with self.trace.node(info.name, "input"):
                dims = declared_dims(info)
                if info.name in weights:
                    sizes = tuple(size or 1 for size in dims)
                    self._define(info.name, Constant(sizes, FLOAT.dtype, None))
                    continue
                axis = self._batch_axis(dims, is_batch_first)
                channels_last = is_channels_last(info.name, dims, self.nodes)
                element = input_element(info, self.graph, self.nodes, self.path)
                x = add_input(self.trace, dims, channels_last, given, axis, **_described(element))
                self._define(info.name, x, element)
                if axis is not None:
                    self.batch.positions[info.name] = Position(axis)
                given = None

    def _batch_axis(self, dims: Sequence[int | None], is_batch_first: bool) -> int | None:
        if not is_batch_first:
            # PyTorch's sequences are (tokens, batch, features); an image has at most 4 colours.
            if len(dims) != 3 or dims[1] not in (1, None) or (dims[2] or 0) <= 4:
                return None
            self.batch.is_symbolic |= dims[1] is None
            return 1
        if len(dims) > 1 and not self.trace.layers:
            self.batch = Batch(dims[0])
        if len(dims) > 1 and dims[0] in (None, self.batch.size):
            return 0
        if self.batch.size > 1:
            raise NotABatchError
        return None

    def _define(self, name: str, result: Value | Typed, usual: Element = FLOAT) -> None:
        if isinstance(result, Constant):
            usual = Element(result.dtype)
        typed = result if isinstance(result, Typed) else Typed(result, usual)
        self.values[name], self.elements[name] = typed

    def _run(self, graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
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

    def _output_details(self, name: str) -> dict[str, Any]:
        if self.elements[name].is_dynamic and isinstance(self.values[name], Constant):
            raise unsupported(f"DynamicQuantizeLinear's {name!r} as an output")
        details, position = _described(self.elements[name]), self.batch.positions.get(name)
        if position and position.outer > 1:
            raise NotABatchError
        is_open = self.batch.size > 1 or self.batch.is_symbolic
        if position and (is_open or self.values[name].dims[position.axis] == 1):
            details |= {"batch_axis": position.axis, "batch": self.batch.size}
        return details

    def _unpools(self, node: NodeProto) -> bool:
        pool = next((self.pools[name] for name in node.input if name in self.pools), None)
        if pool and node.op_type in UNPOOLING:
            source = node.input[UNPOOLING[node.op_type]]
            values = Operands(self.trace, [self.value(source)]).tensor()
            settings = {each.name: self._attribute(each) for each in node.attribute}
            if node.op_type == "MaxUnpool" and any(node.input[2:]):
                settings["output_shape"] = self.value(node.input[2])
            self._define(node.output[0], unpool(pool, values, node.op_type, settings))
            self.batch.positions[node.output[0]] = Position(0)
        elif pool and node.op_type in RECOUNTING:
            self.pools[node.output[0]] = pool
        elif pool:
            raise unsupported("this use of a max pool's indices")
        return bool(pool)

    def _selects(self, node: NodeProto) -> bool:
        kinds, names = [each.op_type for each in nested(node)], reads(node)
        inputs = [self.values.get(name) for name in names]
        if self.selection.results.isdisjoint(names):
            if not starts_selection(kinds, inputs):
                return False
            if any(isinstance(x, Tensor) and x.source.op is Op.INPUT for x in inputs):
                raise unsupported("picking values at run time straight from or by an input")
        if not defs.has(node.op_type) and node.op_type not in OPERATORS:
            raise unsupported("this operator")
        self.selection.add(kinds, inputs, filter(None, node.output))
        return True

    def _trace_node(self, proto: NodeProto) -> None:
        kind, names, outputs = proto.op_type, list(proto.input), list(proto.output)
        if kind in movement.READ_SEQUENCES:
            if names[0] not in self.sequences:
                raise unsupported("a sequence that is not made by splitting or listing tensors")
            names[:1] = self.sequences[names[0]]
        inputs = [self.value(name) if name else None for name in names]
        elements = [self.elements.get(name, FLOAT) for name in names]
        attributes = {each.name: self._attribute(each) for each in proto.attribute}
        written = OnnxNode(self.trace, inputs, kind, attributes, len(outputs), self.opset, elements)
        if kind == "If":
            self._take_branch(written, outputs)
            return
        node = prepared(self.batch.for_one_frame(written, names))
        results = self._results(proto, node)
        if kind in movement.MAKE_SEQUENCES:
            members = [f"{outputs[0]}[{index}]" for index in range(len(results))]
            self.sequences[outputs[0]], outputs = members, members
        named = {name: y for name, y in zip(outputs, results, strict=False) if name and y}
        for name, result in named.items():
            self._define(name, result, *node.elements[:1])
        self.batch.follow(written, names, {name: self.values[name] for name in named})

    def _take_branch(self, node: OnnxNode, outputs: Sequence[str]) -> None:
        branch = node.get("then_branch" if node.constant(0).value else "else_branch")
        self._run(branch, branch.node)
        for name, inner in zip(outputs, branch.output, strict=True):
            self._define(name, Typed(self.value(inner.name), self.elements[inner.name]))
            if inner.name in self.batch.positions:
                self.batch.positions[name] = self.batch.positions[inner.name]

    def _results(self, proto: NodeProto, node: OnnxNode) -> Sequence[Value | Typed | None]:
        kind, given = node.kind, list(filter(None, node.inputs))
        constants = [value for value in given if isinstance(value, Constant)]
        is_standard = proto.domain in STANDARD_DOMAINS
        if kind == "MaxPool":
            self.pools.update(dict.fromkeys(filter(None, proto.output[1:]), node))
        if len(constants) == len(given) and kind not in FOLDING and is_standard:
            return fold(proto, constants, self.opset)
        # onnxruntime has another operator of the same name.
        if kind not in OPERATORS or (kind == "Attention" and not is_standard):
            raise unsupported("this operator")
        is_turned = proto.domain == CHANNELS_LAST_DOMAIN
        results = qonnx.channels_last(node) if is_turned else OPERATORS[kind](node)
        node.check_all_read()
        return results if isinstance(results, list) else [results]

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return file.constant(attribute.t, self.path)
        value = helper.get_attribute_value(attribute)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _described(element: Element) -> dict[str, Any]:
    """Return the fields of a terminal that tell of its element."""
    scale, zero = element.scale and element.scale.number, element.zero.number
    is_uniform = scale and zero is not None and not element.is_dynamic
    levels = {"scale": scale, "zero_point": int(zero or 0)} if is_uniform else {}
    return {"dtype": element.dtype.name, **levels}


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
        nodes = in_running_order(model.graph)
        ends = _ends(model.graph, nodes, outputs)
        nodes = leading_to(ends.values(), nodes, reads, lambda node: filter(None, node.output))
        check_domains(nodes)
        needed = {*ends.values(), *(name for node in nodes for name in reads(node))}
        needed -= {tensor.name for tensor in model.graph.initializer}  # Old exports list these too.
        inputs = [info for info in model.graph.input if info.name in needed]

        as_batch, as_written = (_OnnxReader(path, model, nodes) for _ in range(2))
        try:
            return as_batch.read(inputs, input_shape, ends, is_batch_first=True)
        except InputError as batch_error:
            first = declared_dims(inputs[0]) if inputs else []
            if len(first) < 2 or first[0] == 1:
                raise
            try:
                return as_written.read(inputs, input_shape, ends, is_batch_first=False)
            except InputError:
                # Report the reading that fits the file better. Only images have four axes.
                went_further = len(as_written.values) > len(as_batch.values)
                if went_further or (as_batch.batch.is_mixed and len(first) < 4):
                    raise
                raise batch_error from None
