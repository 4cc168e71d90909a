"""One node with its inputs resolved, and the table of operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from dse.files.errors import InputError
from dse.importers.tracing.operands import Operands


@dataclass(frozen=True)
class OnnxNode(Operands):
    kind: str
    attributes: dict[str, Any]
    output_count: int
    opset: int

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """Return a list that old opsets give as an attribute, and new ones as an input."""
        constant = self.optional(index)
        return constant.value.ravel().tolist() if constant else self.get(name, default)

    def number(self, name: str, index: int, default: float) -> float:
        """As `setting`, for one number."""
        constant = self.optional(index)
        return float(constant.value.item() if constant else self.get(name, default))


OnnxOperator: TypeAlias = Callable[[OnnxNode], Any]  # returns a value, or a list of them
OPERATORS: dict[str, OnnxOperator] = {}
# Operators that also take constants alone; for the rest, ONNX's evaluator folds those.
FOLDING: set[str] = set()


def operator(*kinds: str, folds: bool = False) -> Callable[[OnnxOperator], OnnxOperator]:
    def register(function: OnnxOperator) -> OnnxOperator:
        OPERATORS.update(dict.fromkeys(kinds, function))
        FOLDING.update(kinds if folds else ())
        return function

    return register


def unsupported(what: str) -> InputError:
    return InputError(f"{what} is not supported. Export the model without it.")
