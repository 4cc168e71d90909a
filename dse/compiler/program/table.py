"""Fill a table of steps, and check that each value fits the bits that the hardware keeps of it."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dse.compiler.program.descriptors import StepField, flattened, step_dtype, step_layout
from dse.engines.core.hardware import CoreHardware

Steps: TypeAlias = NDArray[np.void]
# Values nested as in the layout. Each is one number for all steps, an entry for each step, or a
# row of such entries for each array.
Fields: TypeAlias = dict[str, Any]


class StepFormat:
    """One design's steps, with their fields by dotted name."""

    def __init__(self, design: CoreHardware) -> None:
        self.dtype = step_dtype(design)
        self.fields = {".".join(path): field for path, field in flattened(step_layout(design))}

    def empty(self, count: int) -> Steps:
        """Return steps in which no unit works."""
        return np.zeros(count, self.dtype)

    def put(self, steps: Steps, **units: Fields) -> None:
        """Give values to fields that are still zero."""
        shared = self.empty(1)
        for name, value in _named_values(units):
            if field := self.fields.get(name):
                table = steps if isinstance(value, np.ndarray) else shared
                table[name] = _checked(name, field, value)
            else:
                assert not np.any(value), f"the hardware has no {name}"
        # Most values are the same in every step, and take one pass over the table together.
        step_bytes(steps)[:] |= step_bytes(shared)

    def copy_unit(self, unit: str, source: Steps, target: Steps) -> None:
        """Copy one unit's descriptor, with the fields that each further array has of it."""
        for name in self.fields:
            if unit in name.split("."):
                target[name] = source[name]


def step_bytes(steps: Steps) -> NDArray[np.uint8]:
    """Return a view with a row of bytes for each step."""
    return steps[:, None].view(np.uint8)


def _named_values(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for member, value in fields.items():
        name = prefix + member
        if isinstance(value, dict):
            yield from _named_values(value, f"{name}.")
        elif isinstance(value, np.ndarray) and value.ndim == 2:
            yield from ((f"array{n}." * (n > 0) + name, row) for n, row in enumerate(value))
        else:
            yield name, value


def _checked(name: str, field: StepField, value: Any) -> Any:
    if field.is_float:
        return value
    is_array = isinstance(value, np.ndarray)
    numbers = value.astype(np.int64, copy=False) if is_array else int(value)
    if field.wraps:
        return numbers & (1 << field.bits) - 1
    excess: Any = numbers + (field.is_signed << field.bits - 1) >> field.bits
    assert not (excess.any() if is_array else excess), f"{name} is too wide for its bits"
    return numbers
