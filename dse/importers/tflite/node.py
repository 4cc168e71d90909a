"""One operator with its inputs resolved, and the table of operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from dse.importers.tflite.stored import StoredTensor
from dse.importers.tracing.operands import Operands
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST, Tensor, Value


@dataclass(frozen=True)
class TfliteNode(Operands):
    kind: str
    options: Any  # the schema's table for this kind, or a custom operator's dictionary
    outputs: Sequence[StoredTensor]
    # The block of a SPACE_TO_BATCH_ND before this operator, which is how converters dilate.
    block: tuple[int, ...]

    def get(self, option: str, default: Any = 0) -> Any:
        """Return a built-in operator's option by its name in the schema."""
        return getattr(self.options, option, lambda: default)()

    def integer(self, index: int) -> int:
        return self.constant(index).integers[0]

    def image(self, index: int = 0) -> Tensor:
        """Return an NHWC input as NCHW."""
        return self.tensor(index).transposed(TO_CHANNELS_FIRST)


TfliteOperator: TypeAlias = Callable[[TfliteNode], Value | Sequence[Value]]
OPERATORS: dict[str, TfliteOperator] = {}


def operator(*kinds: str) -> Callable[[TfliteOperator], TfliteOperator]:
    def register(function: TfliteOperator) -> TfliteOperator:
        OPERATORS.update(dict.fromkeys(kinds, function))
        return function

    return register
