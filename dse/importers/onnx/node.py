"""One node with its inputs resolved, and the table of operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import defs, helper

from dse.files.errors import InputError
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.operands import Operands
from dse.importers.tracing.tensor import Tensor, Value


class Element(NamedTuple):
    """The type of a file's tensor, and how its numbers relate to the traced values."""

    dtype: np.dtype[Any]
    # If given, the traced values are (the file's integers - zero) * scale. Both broadcast.
    scale: Constant | None = None
    zero: Constant = Constant.of(0)
    # The file works its scale out from each frame, and `scale` only stands in for that.
    is_dynamic: bool = False


class Typed(NamedTuple):
    """What an operator returns when its result's element is not that of its first input."""

    value: Value
    element: Element


FLOAT = Element(np.dtype(np.float32))
BOOL = Element(np.dtype(bool))
INDEX = Element(np.dtype(np.int64))


# These tell a runtime how to save memory, or to compute with more bits than the inputs have.
_HINTS = {"consumed_inputs", "stash_type"}


def _default(kind: str, name: str) -> Any:
    attribute = defs.get_schema(kind).attributes.get(name) if defs.has(kind) else None
    if attribute is None or not attribute.default_value.type:
        return None
    value = helper.get_attribute_value(attribute.default_value)
    return value.decode() if isinstance(value, bytes) else value


@dataclass(frozen=True)
class OnnxNode(Operands):
    """It notes what its operator reads, so that the reader can refuse whatever was not."""

    kind: str
    attributes: dict[str, Any]
    output_count: int
    opset: int
    elements: Sequence[Element]
    read_attributes: set[str] = field(default_factory=set)
    read_inputs: set[int] = field(default_factory=set)

    @property
    def values(self) -> list[Value]:
        self.read_inputs.update(range(len(self.inputs)))
        return super().values

    def value(self, index: int = 0) -> Value:
        self.read_inputs.add(index)
        return super().value(index)

    def has(self, index: int) -> bool:
        """Whether an optional input is given."""
        return index < len(self.inputs) and self.inputs[index] is not None

    def get(self, name: str, default: Any = None) -> Any:
        self.read_attributes.add(name)
        return self.attributes.get(name, default)

    def ignore(self, *settings: str | int) -> None:
        """Accept attributes, by name, and inputs, by index, that cannot change the values."""
        self.read_attributes.update(each for each in settings if isinstance(each, str))
        self.read_inputs.update(each for each in settings if isinstance(each, int))

    def check_all_read(self) -> None:
        """Refuse each input and attribute that the operator passed over, unless it is a default."""
        for index in sorted(set(range(len(self.inputs))) - self.read_inputs):
            if (x := self.inputs[index]) and x.size:
                raise unsupported(f"its input {index + 1}")
        for name in sorted(self.attributes.keys() - self.read_attributes - _HINTS):
            if self.attributes[name] != _default(self.kind, name):
                raise unsupported(f"its attribute {name!r}, as {self.attributes[name]!s:.40},")

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """Return a list that old opsets give as an attribute, and new ones as an input."""
        constant = self.optional(index)
        return constant.value.ravel().tolist() if constant else self.get(name, default)

    def number(self, name: str, index: int, default: float) -> float:
        """As `setting`, for one number."""
        constant = self.optional(index)
        return float(constant.value.item() if constant else self.get(name, default))

    def apply(self, kind: str, *inputs: Value | None, **attributes: Any) -> Tensor:
        """Return what another operator makes of these real values, with this node's attributes."""
        node = replace(
            self,
            kind=kind,
            inputs=inputs,
            attributes=self.attributes | attributes,
            elements=[FLOAT] * len(inputs),
            read_inputs=set(),
        )
        result: Tensor = OPERATORS[kind](node)
        return result


Operator: TypeAlias = Callable[[OnnxNode], Any]  # returns a value or a `Typed`, or a list of them
OPERATORS: dict[str, Operator] = {}
# Operators that also take constants alone; for the rest, ONNX's evaluator folds those.
FOLDING: set[str] = set()
# Operators that take quantised tensors as they are traced; the rest get the file's integers.
QUANTIZED: set[str] = set()


def operator(
    *kinds: str, folds: bool = False, quantized: bool = False
) -> Callable[[Operator], Operator]:
    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(kinds, function))
        FOLDING.update(kinds if folds else ())
        QUANTIZED.update(kinds if quantized else ())
        return function

    return register


def unsupported(what: str) -> InputError:
    return InputError(f"{what} is not supported. Export the model without it.")
