"""Run a .net file's statements, expanding blocks and includes into layers."""

import ast
import os
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

from dse.errors import InputError, suggest
from dse.files.bundled import data_folder
from dse.graph import Graph, Layer, Op, Precision, Shape
from dse.graph.builder import GraphBuilder
from dse.importers.net.arguments import Count, bind
from dse.importers.net.expressions import evaluate, number, quote
from dse.importers.net.operators import OPERATORS, Site
from dse.importers.net.syntax import Statement, read_statements
from dse.importers.place import located

MAX_NESTING = 16
# Characters of statements, counted each time that a block or a repeat runs them.
MAX_EXPANDED_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Block:
    signature: Signature
    body: list[Statement]


@dataclass(frozen=True)
class Scope:
    """What names mean here, and the labels that lead here, such as `stage1.expand`."""

    names: ChainMap[str, Any]
    label: str = ""
    depth: int = 0

    def within(self, label: str) -> "Scope":
        return Scope(self.names, ".".join(filter(None, (self.label, label))), self.depth)

    def nested(self, names: ChainMap[str, Any]) -> "Scope":
        if self.depth == MAX_NESTING:
            raise RecursionError
        return Scope(names, self.label, self.depth + 1)


class Interpreter:
    def __init__(self, input_shape: Shape | None) -> None:
        self._input_shape = input_shape
        self._builder = GraphBuilder()
        self._last: Layer | None = None
        self._precision: Precision | None = None
        self._outputs: list[Layer] = []
        self._globals = ChainMap[str, Any]({}, {**OPERATORS, "input": _input, "output": _output})
        # Values from `include ... with`, until a `let` takes them.
        self._overrides: dict[str, Any] = {}
        self._expanded_characters = 0

    def read(self, path: Path) -> Graph:
        try:
            self._run(read_statements(path), Scope(self._globals))
        except RecursionError as error:
            raise InputError(
                f"{path}: nested too deeply; blocks and includes may go {MAX_NESTING} deep. "
                "Check that none uses itself, and split any very long line."
            ) from error
        return replace(self._builder.finish(path.stem, self._outputs), precision=self._precision)

    def _run(self, statements: list[Statement], scope: Scope) -> None:
        for statement in statements:
            with located(statement.place):
                self._spend(statement)
                self._execute(statement, scope)

    def _spend(self, statement: Statement) -> None:
        self._expanded_characters += len(statement.code) + 20
        if self._expanded_characters > MAX_EXPANDED_CHARACTERS:
            raise InputError(
                f"the model expands to over {MAX_EXPANDED_CHARACTERS:,} characters, the limit. "
                "Repeat less."
            )

    def _execute(self, statement: Statement, scope: Scope) -> None:
        name, tree = statement.name, statement.tree
        match statement.kind:
            case "let":
                is_overridden = name in self._overrides and scope.names is self._globals
                value = self._overrides.pop(name) if is_overridden else evaluate(tree, scope.names)
                _define(scope, name, value)
            case "block":
                _define(scope, name, Block(_block_signature(tree, scope), statement.body))
            case "precision":
                self._precision = _precision(name)
            case "include":
                self._include(statement, scope)
            case "if" | "repeat":
                count = number(tree, scope.names)
                for _ in range(bool(count) if statement.kind == "if" else _times(count)):
                    self._spend(statement.body[0])
                    self._execute(statement.body[0], scope)
            case _:
                inner = self._chain(tree, scope.within(name))
                if name:
                    _label(scope, name, self._source(), inner)

    def _include(self, statement: Statement, scope: Scope) -> None:
        values, changes = _arguments(statement.tree, scope)
        if values:
            raise InputError("write what follows 'with' as name=value, name=value.")
        self._overrides = changes | self._overrides
        self._run(read_statements(_find(statement)), scope.nested(scope.names))
        for name in changes.keys() & self._overrides.keys():
            known = [key for key, value in scope.names.items() if isinstance(value, _VARIABLES)]
            raise InputError(f"{statement.name} has no variable '{name}'. {suggest(name, known)}")

    def _chain(self, node: ast.expr, scope: Scope) -> dict[str, Any]:
        """Add the steps of `a | b | c`; return the labels inside any blocks among them."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return self._chain(node.left, scope) | self._chain(node.right, scope)
        callee = node.func if isinstance(node, ast.Call) else node
        step, name = evaluate(callee, scope.names), quote(callee)
        if isinstance(step, Layer) and callee is node:
            self._last = step
        elif isinstance(step, Block):
            arguments = bind(name, step.signature, *_arguments(node, scope))
            names = self._globals.new_child({"source": self._last, **arguments})
            self._run(step.body, scope.nested(names))
            return dict(names.maps[0])
        elif callable(step):
            arguments = bind(name, _signature(step), *_arguments(node, scope))
            self._last = self._apply(step, self._layer_name(scope, name), arguments)
        else:
            raise InputError(f"'{name}' is not an operator or a block. Rename it, or use one.")
        return {}

    def _apply(self, operator: Callable[..., Any], name: str, arguments: dict[str, Any]) -> Layer:
        if operator is _input:
            shape = self._input_shape if self._last is None else None
            return self._builder.add(name, Op.INPUT, [], shape or _input(None, **arguments))
        if operator is _output:
            self._outputs.append(self._source())
            return self._source()
        site = Site(self._builder, name, self._source())
        layer: Layer = operator(site, *arguments.pop("layers", ()), **arguments)
        return layer

    def _layer_name(self, scope: Scope, operator: str) -> str:
        """The first layer under a label takes its name, and the others add their operator."""
        is_free = scope.label and scope.label not in self._builder
        return scope.label if is_free else scope.within(operator).label

    def _source(self) -> Layer:
        if self._last is None:
            raise InputError("there is no input yet. Start with input(channels, height, width).")
        return self._last


_VARIABLES = (int, float, tuple)


def _input(at: None, channels: Count, height: Count = 1, width: Count = 1) -> Shape:
    return Shape(channels, height, width)


def _output(at: None) -> None:
    """Marks the last layer as a result, even if other layers read it."""


@cache
def _signature(operator: Callable[..., Any]) -> Signature:
    _, *parameters = signature(operator).parameters.values()
    return Signature(parameters)


def _arguments(node: ast.expr, scope: Scope) -> tuple[list[Any], dict[str, Any]]:
    if not isinstance(node, ast.Call):
        return [], {}
    values = [evaluate(value, scope.names) for value in node.args]
    return values, {str(item.arg): evaluate(item.value, scope.names) for item in node.keywords}


def _block_signature(node: ast.expr, scope: Scope) -> Signature:
    values, keywords = (node.args, node.keywords) if isinstance(node, ast.Call) else ([], [])
    defaults = [(quote(value), Parameter.empty) for value in values]
    defaults += [(str(item.arg), evaluate(item.value, scope.names)) for item in keywords]
    kind = Parameter.POSITIONAL_OR_KEYWORD
    try:
        return Signature([Parameter(name, kind, default=value) for name, value in defaults])
    except ValueError as error:
        raise InputError(f"{error}. Write it as block name(first, second=1).") from error


def _define(scope: Scope, name: str, value: Any) -> None:
    if name in scope.names.maps[0]:
        raise InputError(f"'{name}' is already defined. Choose another name.")
    scope.names[name] = value


def _label(scope: Scope, name: str, layer: Layer, inner: dict[str, Any]) -> None:
    """A label may move to a later layer. It may not hide a variable or a block."""
    if isinstance(scope.names.get(name), Layer):
        scope.names[name] = layer
    else:
        _define(scope, name, layer)
    scope.names.update({f"{name}.{key}": value for key, value in inner.items()})


def _precision(name: str) -> Precision:
    if name not in list(Precision):
        raise InputError(f"unknown precision '{name}'. {suggest(name, Precision)}")
    return Precision(name)


def _times(count: float) -> int:
    if count < 0 or count != int(count):
        raise InputError(f"cannot repeat {count} times. Give a whole number, 0 or more.")
    return int(count)


def _find(statement: Statement) -> Path:
    """Look beside the including file, then among the bundled models."""
    name = statement.name.strip("\"'")
    for folder in (statement.path.parent, data_folder("models")):
        path = folder / (name if name.endswith(".net") else f"{name}.net")
        # Unlike Path.is_file, this does not raise for an impossible name.
        if os.path.isfile(path) and not path.samefile(statement.path):  # noqa: PTH113
            return path
    raise InputError(f"no file '{name}' beside this one or among the bundled models. Check it.")
