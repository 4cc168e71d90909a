"""The kinds of argument that operators take. Each annotation carries its own check."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Signature
from typing import Annotated, Any, TypeAlias

from dse.files.errors import InputError, suggest
from dse.graph import Layer

MAX_KERNEL_SIDE = 255


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, int | float) and value == int(value) and value >= least


def _whole(least: int) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        if not _is_whole(value, least):
            raise ValueError(f"a whole number, {least} or more")
        return int(value)

    return convert


def _pair(least: int) -> Callable[[Any], tuple[int, int]]:
    def convert(value: Any) -> tuple[int, int]:
        pair = value if isinstance(value, tuple) else (value, value)
        if len(pair) != 2 or not all(_is_whole(item, least) for item in pair):
            raise ValueError(f"a whole number, {least} or more, or [rows, columns]")
        return int(pair[0]), int(pair[1])

    return convert


def _instance(kind: Any, wanted: str) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(wanted)
        return value

    return convert


def _kernel(value: Any) -> Any:
    rows = value if isinstance(value, tuple) else ()
    lengths = {len(row) if isinstance(row, tuple) else 0 for row in rows}
    if len(lengths) != 1 or 0 in lengths or max(len(rows), *lengths) > MAX_KERNEL_SIDE:
        raise ValueError(f"up to {MAX_KERNEL_SIDE} rows of equal length, such as [[1, 2], [3, 4]]")
    return value


Count: TypeAlias = Annotated[int, _whole(1)]
Index: TypeAlias = Annotated[int, _whole(0)]
Pair: TypeAlias = Annotated[tuple[int, int], _pair(1)]
OptionalPair: TypeAlias = Annotated[tuple[int, int] | None, _pair(1)]
Padding: TypeAlias = Annotated[tuple[int, int] | None, _pair(0)]
Real: TypeAlias = Annotated[float, _instance(int | float, "a number")]
LayerArgument: TypeAlias = Annotated[Layer, _instance(Layer, "the name of a layer")]
KernelRows: TypeAlias = Annotated[tuple[tuple[float, ...], ...], _kernel]


def bind(
    name: str, signature: Signature, values: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Match a call's arguments to the parameters and check them, or say how to write the call."""
    for key in keywords:
        if signature.parameters and key not in signature.parameters:
            raise InputError(f"{name} has no '{key}'. {suggest(key, signature.parameters)}")
    try:
        bound = signature.bind(*values, **keywords)
    except TypeError as error:
        usage = ", ".join(signature.parameters)
        raise InputError(f"{name}: {error}. Write it as {name}({usage}).") from error
    for key, value in bound.arguments.items():
        parameter = signature.parameters[key]
        for convert in getattr(parameter.annotation, "__metadata__", ()):
            try:
                is_many = parameter.kind is parameter.VAR_POSITIONAL
                bound.arguments[key] = tuple(map(convert, value)) if is_many else convert(value)
            except ValueError as error:
                given = f"cannot be {value}" if isinstance(value, int | float) else "is wrong"
                raise InputError(f"{name}: '{key}' {given}. Give {error}.") from error
    bound.apply_defaults()
    return bound.arguments
