"""What names mean at one point of a .net file."""

import ast
from collections import ChainMap
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

from dse.files.errors import InputError
from dse.graph import Layer
from dse.importers.net.expressions import evaluate, quote
from dse.importers.net.syntax import Statement

MAX_NESTING = 16


@dataclass(frozen=True)
class Block:
    signature: Signature
    body: list[Statement]


@dataclass(frozen=True)
class Scope:
    names: ChainMap[str, Any]
    # The labels that lead here, such as `stage1.expand`.
    label: str = ""
    depth: int = 0

    def within(self, label: str) -> "Scope":
        return Scope(self.names, ".".join(filter(None, (self.label, label))), self.depth)

    def nested(self, names: ChainMap[str, Any]) -> "Scope":
        if self.depth == MAX_NESTING:
            raise RecursionError
        return Scope(names, self.label, self.depth + 1)

    def define(self, name: str, value: Any) -> None:
        if name in self.names.maps[0]:
            raise InputError(f"'{name}' is already defined. Choose another name.")
        self.names[name] = value

    def label_layer(self, name: str, layer: Layer, inner: dict[str, Any]) -> None:
        """A label may move to a later layer, but may not replace a variable or a block."""
        if isinstance(self.names.get(name), Layer):
            self.names[name] = layer
        else:
            self.define(name, layer)
        self.names.update({f"{name}.{key}": value for key, value in inner.items()})

    def arguments(self, call: ast.expr) -> tuple[list[Any], dict[str, Any]]:
        values, keywords = _parts(call)
        return [evaluate(value, self.names) for value in values], self._keywords(keywords)

    def signature(self, header: ast.expr) -> Signature:
        """Return a block's parameters, with their defaults worked out here."""
        names, keywords = _parts(header)
        required = [(quote(name), Parameter.empty) for name in names]
        defaults = [*required, *self._keywords(keywords).items()]
        kind = Parameter.POSITIONAL_OR_KEYWORD
        try:
            return Signature([Parameter(name, kind, default=value) for name, value in defaults])
        except ValueError as error:
            raise InputError(f"{error}. Write it as block name(first, second=1).") from error

    def _keywords(self, keywords: list[ast.keyword]) -> dict[str, Any]:
        values = {str(item.arg): evaluate(item.value, self.names) for item in keywords}
        if len(values) < len(keywords):
            raise InputError("an argument is given twice. Remove one.")
        return values


def _parts(node: ast.expr) -> tuple[list[ast.expr], list[ast.keyword]]:
    return (node.args, node.keywords) if isinstance(node, ast.Call) else ([], [])
