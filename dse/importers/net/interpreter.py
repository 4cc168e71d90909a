"""Run a .net file's statements, expanding blocks and includes into layers."""

import ast
from collections import ChainMap
from collections.abc import Callable, Sized
from dataclasses import replace
from functools import cache
from inspect import Signature, signature
from pathlib import Path
from typing import Any

from dse.files.errors import InputError, suggest
from dse.graph import Graph, Layer, Op, Precision, Shape
from dse.graph.builder import GraphBuilder
from dse.importers.net.arguments import Count, bind
from dse.importers.net.expressions import evaluate, number, quote
from dse.importers.net.operators import OPERATORS, Site
from dse.importers.net.scope import MAX_NESTING, Block, Scope
from dse.importers.net.syntax import Statement, find_included, read_statements
from dse.importers.place import located

# Characters of statements, counted each time that a block or a repeat runs them.
MAX_EXPANDED_CHARACTERS = 1_500_000
_LEAST_CHARACTERS = 20


class Interpreter:
    def __init__(self, input_shape: Shape | None) -> None:
        self._input_shape = input_shape
        self._builder = GraphBuilder()
        self._last: Layer | None = None
        self._precision: Precision | None = None
        self._outputs: list[Layer] = []
        self._globals = ChainMap[str, Any]({}, _BUILT_IN)
        # Values from `include ... with`, until a `let` takes them.
        self._overrides: dict[str, Any] = {}
        self._expanded_characters = 0
        self._read = cache(read_statements)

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
                self._spend(statement.code)
                self._execute(statement, scope)

    def _spend(self, text: Sized) -> None:
        self._expanded_characters += len(text) + _LEAST_CHARACTERS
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
                scope.define(name, value)
            case "block":
                scope.define(name, Block(scope.signature(tree), statement.body))
            case "precision":
                self._precision = _precision(name)
            case "include":
                self._include(statement, scope)
            case "if" | "repeat":
                count = number(tree, scope.names)
                for _ in range(bool(count) if statement.kind == "if" else _times(count)):
                    self._spend(statement.body[0].code)
                    self._execute(statement.body[0], scope)
            case _:
                inner = self._chain(tree, scope.within(name))
                if name:
                    scope.label_layer(name, self._source(), inner)

    def _include(self, statement: Statement, scope: Scope) -> None:
        values, changes = scope.arguments(statement.tree)
        if values:
            raise InputError("write what follows 'with' as name=value, name=value.")
        self._overrides = changes | self._overrides
        self._run(self._read(find_included(statement)), scope.nested(scope.names))
        for name in changes.keys() & self._overrides.keys():
            known = [key for key, value in scope.names.items() if _is_variable(value)]
            raise InputError(f"{statement.name} has no variable '{name}'. {suggest(name, known)}")

    def _chain(self, node: ast.expr, scope: Scope, leads: bool = False) -> dict[str, Any]:
        """Add the steps of `a | b | c`; return the labels inside any blocks among them."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return self._chain(node.left, scope, leads=True) | self._chain(node.right, scope)
        callee = node.func if isinstance(node, ast.Call) else node
        step, name = evaluate(callee, scope.names), quote(callee)
        if isinstance(step, Layer) and not (leads and callee is node):
            # A label may share an operator's name, as in `relu = relu`.
            step = _BUILT_IN.get(name)
        if isinstance(step, Layer):
            self._last = step
        elif isinstance(step, Block):
            arguments = bind(name, step.signature, *scope.arguments(node))
            self._spend(arguments)
            names = self._globals.new_child({"source": self._last, **arguments})
            self._run(step.body, scope.nested(names))
            return dict(names.maps[0])
        elif callable(step):
            arguments = bind(name, _signature(step), *scope.arguments(node))
            self._last = self._apply(step, self._layer_name(scope, name), arguments)
        else:
            raise InputError(f"'{name}' is not an operator or a block. Use one here.")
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
        is_free = scope.label and scope.label not in self._builder.layers
        return scope.label if is_free else scope.within(operator).label

    def _source(self) -> Layer:
        if self._last is None:
            raise InputError("there is no input yet. Start with input(channels, height, width).")
        return self._last


def _input(at: None, channels: Count, height: Count = 1, width: Count = 1) -> Shape:
    return Shape(channels, height, width)


def _output(at: None) -> None:
    """Marks the last layer as a result, even if other layers read it."""


_BUILT_IN: dict[str, Any] = {**OPERATORS, "input": _input, "output": _output}


@cache
def _signature(operator: Callable[..., Any]) -> Signature:
    _, *parameters = signature(operator).parameters.values()
    return Signature(parameters)


def _precision(name: str) -> Precision:
    if name not in list(Precision):
        raise InputError(f"unknown precision '{name}'. {suggest(name, Precision)}")
    return Precision(name)


def _times(count: float) -> int:
    if count < 0 or count != int(count):
        raise InputError(f"cannot repeat {count} times. Give a whole number, 0 or more.")
    return int(count)


def _is_variable(value: Any) -> bool:
    return isinstance(value, int | float | tuple)
