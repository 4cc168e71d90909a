"""Walk a TFLite file's main subgraph."""

import mmap
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers import flexbuffers

from dse.files.errors import InputError
from dse.graph import Graph, Shape
from dse.graph.builder import check_layer_count
from dse.importers.cutting import check_names, leading_to
from dse.importers.tflite import arithmetic, movement, reductions, windows
from dse.importers.tflite.node import OPERATORS, TfliteNode
from dse.importers.tflite.quantization import stored_result
from dse.importers.tflite.stored import StoredTensor
from dse.importers.tracing.boundary import add_input, finish, naming_file
from dse.importers.tracing.selection import Selection, starts_selection
from dse.importers.tracing.tensor import TO_CHANNELS_LAST, Tensor, Value
from dse.importers.tracing.trace import Trace

# Importing these modules fills the table of operators.
_FAMILIES = (arithmetic, movement, reductions, windows)
_OPTIONS = {code: name for name, code in vars(tflite.BuiltinOptions).items() if name[0] != "_"}
# What may stand between SPACE_TO_BATCH_ND and its inverse.
_DILATABLE = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "EXPAND_DIMS", "RESHAPE", "SQUEEZE"),
    *("ADD", "MUL", "QUANTIZE", "DEQUANTIZE", *arithmetic.ACTIVATIONS),
}
_WINDOWED = ("CONV", "POOL", "RESIZE")
_ALONG_AN_AXIS = ("CONCATENATION", "PACK", "GATHER")
_MAX_OPERANDS = 4096


def _indices(vector: Any) -> list[int]:
    return [] if isinstance(vector, int) else list(vector[:_MAX_OPERANDS].tolist())


class _TfliteReader:
    def __init__(self, data: mmap.mmap) -> None:
        model, file = tflite.Model.GetRootAs(data), np.frombuffer(data, np.uint8)
        self.model, self.graph = model, model.Subgraphs(0)
        self.trace = Trace()
        self.values: dict[int, Value] = {}
        self.selection = Selection()
        self.mixes_frames = False
        self.blocks: dict[int, tuple[int, ...]] = {}
        self.stored = cache(lambda index: StoredTensor(file, model, self.graph.Tensors(index)))
        check_layer_count(self.graph.OperatorsLength())
        self.operators = [self.graph.Operators(at) for at in range(self.graph.OperatorsLength())]
        # The positions of the operators to trace, and the tensors to give, by name.
        self.positions = list(range(len(self.operators)))
        self.ends = {
            self.stored(at).name or f"output_{at}": at
            for at in _indices(self.graph.OutputsAsNumpy())
        }
        self.computed = {at for each in self.operators for at in _indices(each.OutputsAsNumpy())}

    def cut(self, names: Sequence[str]) -> None:
        """End at these tensors. A layer's name stands for its operator's first output."""
        reads = [_indices(each.InputsAsNumpy()) for each in self.operators]
        writes = [_indices(each.OutputsAsNumpy()) for each in self.operators]
        known = {
            f"{self._kind(each).lower()}_{position}": writes[position][0]
            for position, each in enumerate(self.operators)
        }
        tensors = (*_indices(self.graph.InputsAsNumpy()), *sorted(self.computed))
        known |= {self.stored(at).name: at for at in tensors}
        check_names(names, known)
        self.ends = {name: known[name] for name in names}
        self.positions = leading_to(
            self.ends.values(), self.positions, reads.__getitem__, writes.__getitem__
        )

    def add_inputs(self, given: Shape | None, batch_axis: int | None) -> None:
        """The given shape is the first input's. A vector of int32 is a shape, not data."""
        for index in _indices(self.graph.InputsAsNumpy()):
            stored = self.stored(index)
            if (stored.type, len(stored.dims)) != ("int32", 1):
                with self.trace.node(stored.name or f"input_{index}", "input"):
                    dims, is_last = stored.declared_dims, self._is_channels_last(index)
                    self.values[index] = add_input(
                        self.trace, dims, is_last, given, batch_axis, **stored.element
                    )
                    given = None

    def _is_channels_last(self, index: int) -> bool:
        """An input from PyTorch is transposed, or if grey reshaped, before its first window."""
        dims, reached = self.stored(index).dims, {index}
        if len(dims) != 4:
            return len(dims) == 3 and dims[2] <= 4
        for operator in self.operators:
            kind, reads = self._kind(operator), _indices(operator.InputsAsNumpy())
            if reached.isdisjoint(reads):
                continue
            written = _indices(operator.OutputsAsNumpy())[0]
            if any(word in kind for word in _WINDOWED):
                return True
            if kind == "TRANSPOSE" and reads[1] not in self.computed:
                return self.stored(reads[1]).constant().integers != list(TO_CHANNELS_LAST)
            if kind == "RESHAPE":
                return dims[1] != 1 or self.stored(written).dims != (dims[0], *dims[2:], 1)
            reached.add(written)
        return dims[1] != 3 or dims[3] in (1, 3, 4)

    def keeps_frames_apart(self) -> bool:
        """Whether each traced tensor is one frame's share of the file's, along the first axis."""
        shares = [
            ((x.dims[0] * self.trace.batch, *x.dims[1:]) if x.dims else None, self.stored(at).dims)
            for at, x in self.values.items()
            if isinstance(x, Tensor) and at in self.computed and at not in self.blocks
        ]
        return not self.mixes_frames and all(whole in (ours, ()) and ours for ours, whole in shares)

    def run(self) -> dict[str, Value]:
        for position in self.positions:
            operator = self.operators[position]
            kind, outputs = self._kind(operator), _indices(operator.OutputsAsNumpy())
            # Tensor names are often whole paths of fused operators, too long to read in a table.
            with self.trace.node(f"{kind.lower()}_{position}", kind):
                if not self._selects(operator, kind):
                    self.values.update(zip(outputs, self._outputs(operator, kind), strict=True))
        ends = {name: at for name, at in self.ends.items() if at not in self.selection.results}
        return {name: self._value(at) for name, at in ends.items()} | self.selection.outputs

    def _selects(self, operator: Any, kind: str) -> bool:
        reads = _indices(operator.InputsAsNumpy())
        inputs = [self.values.get(at) for at in reads]
        kinds = ["NONZERO" if kind == "WHERE" else kind]  # TFLite's is not ONNX's Where
        if self.selection.results.isdisjoint(reads) and not starts_selection(kinds, inputs):
            return False
        if kind not in tflite.utils.BUILTIN_OPCODE2NAME.values() or kind == "WHILE":
            return False
        self.selection.add(kinds, inputs, _indices(operator.OutputsAsNumpy()))
        return True

    def _kind(self, operator: Any) -> str:
        code = self.model.OperatorCodes(operator.OpcodeIndex())
        if custom := code.CustomCode():
            return repr(custom[:80])[2:-1]
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        return str(tflite.utils.BUILTIN_OPCODE2NAME.get(number, f"OPERATOR_{number}"))

    def _value(self, index: int) -> Value:
        stored = self.stored(index)
        if index not in self.values:
            if index in self.computed:
                raise InputError(
                    f"tensor {stored.name!r} is read before it is computed. Remove the cycle."
                )
            self.values[index] = stored.constant()
        return self.values[index]

    def _outputs(self, operator: Any, kind: str) -> Sequence[Value]:
        if kind not in OPERATORS:
            raise InputError(
                "this operator is not supported. Convert the model without it, "
                "and give it from before any compiler such as Vela or the Edge TPU's."
            )
        reads, writes = _indices(operator.InputsAsNumpy()), _indices(operator.OutputsAsNumpy())
        inputs = [self._value(at) if at >= 0 else None for at in reads]
        outputs = [self.stored(at) for at in writes]
        block = self.blocks.get(reads[0])
        sources = [self.stored(at) if at >= 0 else None for at in reads]
        options = _options(operator)
        node = TfliteNode(self.trace, inputs, kind, options, sources, outputs, block or (1, 1))
        if kind == "SPACE_TO_BATCH_ND":
            self.blocks[writes[0]] = (1, *node.constant(1).integers)[-2:]
        elif block and kind in _DILATABLE:
            self.blocks[writes[0]] = block
        elif block and kind != "BATCH_TO_SPACE_ND":
            raise InputError("only a convolution may follow SPACE_TO_BATCH_ND. Convert it again.")
        made = OPERATORS[kind](node)
        results = made if isinstance(made, Sequence) else [made]
        if isinstance(results[0], Tensor) and kind in (*_ALONG_AN_AXIS, "REVERSE_V2"):
            axes = [node.get("Axis")] if kind in _ALONG_AN_AXIS else node.constant(1).integers
            self.mixes_frames |= not {0, -len(results[0].dims)}.isdisjoint(axes)
        stored = [stored_result(node, *pair) for pair in zip(results, outputs, strict=True)]
        node.check_unread_options()
        return stored


def _options(operator: Any) -> Any:
    if table := operator.BuiltinOptions():
        options = getattr(tflite, _OPTIONS[operator.BuiltinOptionsType()])()
        options.Init(table.Bytes, table.Pos)
        return options
    if 0 < operator.CustomOptionsLength() <= _MAX_OPERANDS:
        return flexbuffers.GetRoot(operator.CustomOptionsAsNumpy().tobytes())
    return None


def _traced(data: mmap.mmap, given: Shape | None, outputs: Sequence[str], name: str) -> Graph:
    """An input's first axis is its batch, unless the operators show that it is not."""

    def attempt(batch_axis: int | None) -> tuple[_TfliteReader, Graph]:
        reader = _TfliteReader(data)
        if outputs:
            reader.cut(outputs)
        reader.add_inputs(given, batch_axis)
        values = reader.run()
        details = {name: reader.stored(at).element for name, at in reader.ends.items()}
        return reader, finish(reader.trace, name, values, details)

    try:
        reader, graph = attempt(0)
    except InputError:
        if not given:
            with suppress(InputError):
                return attempt(None)[1]
        raise
    is_batched = reader.trace.batch == 1 or given or reader.keeps_frames_apart()
    return graph if is_batched else attempt(None)[1]


def read(path: Path, input_shape: Shape | None = None, outputs: Sequence[str] = ()) -> Graph:
    """Return the model's layers for one frame. `input_shape` replaces the first input's size."""
    with naming_file(path), path.open("rb") as file:
        try:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if not tflite.Model.ModelBufferHasIdentifier(data, 0):
                raise ValueError
            return _traced(data, input_shape, outputs, path.stem)
        except (AttributeError, LookupError, TypeError, ValueError, struct.error) as error:
            raise InputError(
                "not a TFLite model, or one that is empty or cut short. Convert or copy it again."
            ) from error
