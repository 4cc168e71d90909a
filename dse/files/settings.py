"""Validated TOML: platforms, designs, pipelines and studies are all read through here."""

import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from dse.files.arguments import as_builtins
from dse.files.bundled import Kind, bundled
from dse.files.errors import InputError, suggest
from dse.files.text import parse_toml

FORMAT_VERSION = 1
# Keys that stored files may hold, and their names today.
RENAMED_KEYS = {
    "host.handover_ns_per_byte": "overhead_ns_per_byte",
    "datapath.fills_sums": "presets_accumulators",
    "datapath.sum_bits": "accumulator_bits",
}


class Settings(BaseModel):
    """A TOML table: frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **table: Any) -> None:
        with _explained(type(self), type(self).__name__):
            super().__init__(**as_builtins(table))

    # Without this mark pydantic would call it for inner tables too, whose errors would then lack
    # the outer keys.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_typed(cls, value: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(value)
        except ValidationError:
            for reading in _other_readings(value):
                with suppress(ValidationError):
                    return check(reading)
            raise


def _other_readings(value: Any) -> Iterator[Any]:
    """A word may be in capitals, a number in quotes, and a list without its brackets."""
    if isinstance(value, str):
        yield _parse_value(value.lower())
        words = [word.strip() for word in value.split(",") if word.strip()]
        value = [value] if any(" " in word for word in words) else words
        yield value
    if isinstance(value, list | tuple):
        yield [_parse_value(item.lower()) if isinstance(item, str) else item for item in value]
    elif isinstance(value, dict):
        yield {k: _parse_value(v) if isinstance(v, str) else v for k, v in value.items()}
    else:
        yield [value]


SettingsT = TypeVar("SettingsT", bound=Settings)


def read_toml(path: Path) -> dict[str, Any]:
    """Return a file's tables with keys in lower case, once its format version is checked."""
    table = parse_toml(path)
    if not table:
        raise InputError(f"{path}: the file has no settings. Start from a copy of a bundled one.")
    version = table.pop("format", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(
            f"{path}: format is {version!r}, but this dse reads format {FORMAT_VERSION}. "
            "Upgrade dse, or correct the number."
        )
    return table


def lineage(
    path: Path, key: str, *kinds: Kind, table: dict[str, Any] | None = None
) -> dict[Path, dict[str, Any]]:
    """Return the tables that a file inherits from, the oldest first, and then its own.

    Each names its parent under `key`: a bundled file of these kinds, or a path from its own folder.
    A title is not inherited. `table` stands in for the file's contents.
    """
    tables = {path: read_toml(path) if table is None else table}
    while name := str(tables[path].pop(key, "")):
        known = {stem: file for kind in kinds for stem, file in bundled(kind).items()}
        parent = known.get(name.lower(), path.parent / name)
        if not os.path.isfile(parent):  # noqa: PTH113
            fix = "Check the path." if Path(name).suffix else suggest(name, known)
            raise InputError(f"{path}: unknown {key} '{name}'. {fix}")
        if any(map(parent.samefile, filter(Path.exists, tables))):
            raise InputError(f"{path}: {key} '{name}' forms a cycle with this file. Name another.")
        path = parent
        tables[path] = read_toml(path)
        tables[path].pop("title", None)
    return dict(reversed(tables.items()))


def to_toml(table: Mapping[str, Any]) -> str:
    """Return the text of a file that `read_toml` reads back."""
    import tomlkit

    return tomlkit.dumps({"format": FORMAT_VERSION, **table})


def validate(schema: type[SettingsT], table: Mapping[str, Any], source: object) -> SettingsT:
    """Check a table against its schema; `source` is the file or option that errors name."""
    with _explained(schema, source):
        return schema.model_validate(table)


@contextmanager
def _explained(schema: type[Settings], source: object) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            hint = suggest(str(fault["loc"][-1]), _keys_at(schema, fault["loc"][:-1]))
            problem = f"unknown key '{key}'. {hint}"
        elif fault["type"] == "missing":
            problem = f"'{key}' is missing. Add it."
        else:
            rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should")
            subject = "" if isinstance(fault["input"], dict) else f" cannot be {fault['input']!r}"
            rule += "" if rule.endswith((".", "?")) else "."
            problem = f"'{key}'{subject}. {rule}" if key else rule
        raise InputError(f"{source}: {problem}") from error


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` laid over it; a dotted key reaches into a table."""
    result = dict(base)
    for dotted_key, value in changes.items():
        key, dot, rest = dotted_key.partition(".")
        change = {rest: value} if dot else value
        if isinstance(change, Mapping):
            inner = result.get(key)
            change = {RENAMED_KEYS.get(f"{key}.{name}", name): v for name, v in change.items()}
            change = merged(inner if isinstance(inner, Mapping) else {}, change)
        result[key] = change
    return result


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `KEY=VALUE` texts into a dictionary; a value is TOML, or else a bare word."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as tn=8.")
        changes[key.lower()] = _parse_value(text)
    return changes


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _keys_at(schema: type[BaseModel], location: Iterable[str | int]) -> list[str]:
    for part in location:
        if part in schema.model_fields:
            schema = _schema_within(schema.model_fields[str(part)].annotation) or schema
    return list(schema.model_fields)


def _schema_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_schema_within, get_args(annotation))), None)
