"""Check the arguments of the public functions against their annotations."""

import inspect
import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from dse.files.errors import InputError


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function, taking any path, NumPy's numbers and a dict for a table of settings.

    An argument of another type raises `InputError`.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        try:
            bound = signature.bind(*positional, **named)
        except TypeError as error:
            raise InputError(f"{function.__name__}: {error}.") from error
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is not parameter.VAR_KEYWORD:
                place = f"{function.__name__}: {name}"
                bound.arguments[name] = _converted(value, parameter.annotation, place)
        return function(*bound.args, **bound.kwargs)

    call.__module__ = "dse"  # Where pickle will find it.
    return call


def as_builtins(value: Any) -> Any:
    """Return a value with Python's own numbers, lists and text in place of NumPy's and paths."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: as_builtins(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset, range):
        return [as_builtins(item) for item in value]
    return value.tolist() if type(value).__module__ == "numpy" else value


def _converted(value: Any, annotation: Any, place: str) -> Any:
    options = _options(annotation)
    is_table = isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
    if isinstance(value, os.PathLike) and Path in options:
        value = Path(os.fsdecode(value))
    if is_table and Mapping[str, Any] in options:
        return as_builtins(value)
    if _fits(value, annotation):
        return value
    if _fits(simple := as_builtins(value), annotation):
        return simple
    if is_table and (schemas := [each for each in options if hasattr(each, "model_validate")]):
        return schemas[0](**value)
    wanted = " or ".join(name for option in options for name in _names(option))
    raise InputError(f"{place} cannot be {reprlib.repr(value)}. Give {wanted}.")


def _options(annotation: Any) -> Sequence[Any]:
    if isinstance(annotation, str):
        return annotation.split(" | ")
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]


def _fits(value: Any, annotation: Any) -> bool:
    has_null = isinstance(value, str | Path) and "\0" in str(value)  # No file's name has one.
    return not has_null and any(_is_a(value, option) for option in _options(annotation))


def _is_a(value: Any, option: Any) -> bool:
    kind, inner = get_origin(option) or option, get_args(option)
    if isinstance(kind, str):  # A class that the function's module imports only for mypy.
        return type(value).__name__ == kind.replace("None", "NoneType")
    if kind is Literal:
        return isinstance(value, str) and value in inner
    if kind is Mapping:
        return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)
    if kind is Sequence or kind is tuple or hasattr(kind, "_fields"):  # The last is a `Shape`.
        item_type = inner[0] if inner else int
        return isinstance(value, list | tuple) and all(_fits(item, item_type) for item in value)
    if kind in (bool, int, float):
        return type(value) in (bool, int, kind)
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)


def _names(option: Any) -> list[str]:
    if get_origin(option) is Literal:
        return list(map(repr, get_args(option)))
    return [] if option is NoneType else [getattr(option, "__name__", str(option))]
