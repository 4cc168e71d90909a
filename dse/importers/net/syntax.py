"""Split a .net file into statements. Python's parser reads expressions; nothing is executed."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from dse.files.bundled import data_folder
from dse.files.errors import InputError
from dse.files.text import read_text
from dse.graph.builder import MAX_LAYERS, check_layer_count
from dse.importers.place import located

FORMAT_VERSION = 1
MAX_STATEMENT_CHARACTERS = 20_000

_NAME = r"[a-z_][a-z0-9_]*"
# The first that matches decides the kind of statement.
_FORMS = {
    kind: re.compile(pattern, re.IGNORECASE)
    for kind, pattern in {
        "format": r"format ?[ =] ?(?P<name>[0-9]+)",
        "precision": r"precision ?[ =] ?(?P<name>\w+)",
        "let": rf"let (?P<name>{_NAME}) ?=(?P<code>.+)",
        "include": r"include (?P<name>.+?)(?: with (?P<code>.+))?",
        "block": rf"block (?P<name>{_NAME}) ?(?:\((?P<code>.*)\))? ?:?",
        "end": r"end",
        "if": r"if (?P<code>[^:]+): ?(?P<rest>.+)",
        "repeat": r"repeat (?P<code>[^:]+): ?(?P<rest>.+)",
        "layers": rf"(?:(?P<name>{_NAME}) ?=)?(?P<code>.+)",
    }.items()
}


@dataclass
class Statement:
    path: Path
    line: int
    kind: str
    name: str
    code: str
    body: list["Statement"] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"{self.path}: line {self.line}"

    @cached_property
    def tree(self) -> ast.expr:
        """The code as an expression; where it may be a list or empty, as a call's arguments."""
        is_list = self.kind in ("block", "include", "precision")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(f"_({self.code})" if is_list else self.code, mode="eval").body
        except (SyntaxError, ValueError, MemoryError) as error:
            raise InputError(
                f"cannot read '{self.code[:60]}'. Write layers as in "
                "'name = conv(16, 3) | relu', and put # before a title or comment."
            ) from error


def read_statements(path: Path) -> list[Statement]:
    """Return the statements at the top of a file. A block holds its own."""
    top: list[Statement] = []
    block = None
    lines = list(islice(_logical_lines(path), MAX_LAYERS + 1))
    with located(path):
        check_layer_count(len(lines))
    for line, text in lines:
        statement = _parse(path, line, text)
        if statement.kind == "format":
            _check_format(statement)
        elif statement.kind == "end":
            if block is None:
                raise InputError(f"{statement.place}: this 'end' closes no block. Remove it.")
            block = None
        elif block and statement.kind in ("block", "include"):
            break
        else:
            (block.body if block else top).append(statement)
            block = statement if statement.kind == "block" else block
    if block:
        raise InputError(f"{block.place}: block '{block.name}' is not closed. Add a line 'end'.")
    return top


def find_included(statement: Statement) -> Path:
    """Look beside the including file, then among the bundled models."""
    name = statement.name.strip("\"'")
    for folder in (statement.path.parent, data_folder("models")):
        path = folder / (name if name.lower().endswith(".net") else f"{name}.net")
        # Unlike Path.is_file, this does not raise for an impossible name.
        if os.path.isfile(path) and not path.samefile(statement.path):  # noqa: PTH113
            return path
    raise InputError(f"no file '{name}' beside this one or among the bundled models. Check it.")


def _logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Join lines while a bracket is open or a line ends in |; drop comments and extra spaces."""
    words: list[str] = []
    start = depth = length = 0
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not (code := line.partition("#")[0].strip()):
            continue
        if not words:
            start, depth, length = number, 0, 0
        words += code.split()
        depth += sum(map(code.count, "([")) - sum(map(code.count, ")]"))
        if (length := length + len(code)) > MAX_STATEMENT_CHARACTERS:
            raise InputError(
                f"{path}: line {start}: the statement is over {MAX_STATEMENT_CHARACTERS:,} "
                "characters, the limit. Close its brackets, or split it."
            )
        if depth <= 0 and not code.endswith("|"):
            yield start, " ".join(words)
            words = []
    if words:
        raise InputError(f"{path}: line {start}: the statement never ends. Close its brackets.")


def _parse(path: Path, line: int, text: str, is_nested: bool = False) -> Statement:
    """What follows an `if` or a `repeat` can only be layers."""
    kinds = ["layers"] if is_nested else _FORMS
    kind, match = next((kind, match) for kind in kinds if (match := _FORMS[kind].fullmatch(text)))
    name, code, rest = (match.groupdict().get(key) or "" for key in ("name", "code", "rest"))
    body = [_parse(path, line, rest, is_nested=True)] if rest else []
    name = name if kind == "include" else name.lower()
    return Statement(path, line, kind, name, code.strip().lower(), body)


def _check_format(statement: Statement) -> None:
    if statement.name != str(FORMAT_VERSION):
        raise InputError(
            f"{statement.place}: format is {statement.name}, but this dse reads format "
            f"{FORMAT_VERSION}. Upgrade dse."
        )
