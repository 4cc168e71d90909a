"""One operator with its inputs resolved, and the table of operators."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from dse.files.errors import InputError
from dse.importers.tflite.stored import StoredTensor
from dse.importers.tracing.operands import Operands
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST, Tensor, Value

# A table's other methods, and the options that only repeat what the tensors' shapes and types say
# or that choose among kernels for one function.
_NO_OPTION = re.compile(
    "^(GetRootAs|Init|NewShape|SqueezeDims)|Identifier$|Type$"
    "|^(DepthMultiplier|ValuesCount|Num|NumSplits|PotScaleInt16|AsymmetricQuantizeInputs)$"
)


def refusal(option: str, value: object) -> InputError:
    key = re.sub("(?<=.)(?=[A-Z])", "_", option).lower()
    return InputError(f"its option {key}={value} is not supported. Convert the model without it.")


@dataclass(frozen=True)
class TfliteNode(Operands):
    kind: str
    options: Any  # the schema's table for this kind, or a custom operator's dictionary
    sources: Sequence[StoredTensor | None]
    outputs: Sequence[StoredTensor]
    # The block of a SPACE_TO_BATCH_ND before this operator, which is how converters dilate.
    block: tuple[int, ...]
    _read: set[str] = field(default_factory=set)

    def get(self, option: str, default: Any = 0) -> Any:
        """Return a built-in operator's option by its name in the schema."""
        self._read.add(option)
        return getattr(self.options, option, lambda: default)()

    def check_unread_options(self) -> None:
        """Refuse any option that is set, was not read, and may change values."""
        for name in vars(type(self.options)) if hasattr(self.options, "Init") else ():
            is_option = name[0].isupper() and not _NO_OPTION.search(name)
            if is_option and name not in self._read and (value := getattr(self.options, name)()):
                raise refusal(name, value)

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
