"""The inputs of one operator of a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from dse.files.errors import InputError
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.tensor import Tensor, Value
from dse.importers.tracing.trace import Trace


@dataclass(frozen=True)
class Operands:
    trace: Trace
    inputs: Sequence[Value | None]  # None where an optional one is left out

    @property
    def values(self) -> list[Value]:
        return [value for value in self.inputs if value]

    def value(self, index: int = 0) -> Value:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            raise InputError(f"input {index + 1} is missing. Export the model again.")
        return value

    def tensor(self, index: int = 0) -> Tensor:
        value = self.value(index)
        if not isinstance(value, Tensor):
            raise InputError(f"input {index + 1} is constant. Export with constants folded.")
        return value

    def constant(self, index: int) -> Constant:
        value = self.value(index)
        if not isinstance(value, Constant):
            raise InputError(
                f"input {index + 1} is computed at run time. Export the model with it constant."
            )
        return value

    def optional(self, index: int) -> Constant | None:
        """Return a constant input, or None if it is left out or empty."""
        value = self.inputs[index] if index < len(self.inputs) else None
        return self.constant(index) if value and value.size else None
