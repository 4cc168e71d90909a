"""The value of an expression: arithmetic, comparisons, lists and names, and nothing else."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from dse.files.errors import InputError, suggest
from dse.graph import Layer, Shape

MAX_NUMBER = 2**53

_MOST_HINTS = 200

_OPERATIONS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """Return a number, a tuple, or whatever a name stands for."""
    match node:
        case ast.Constant(int() | float() as value):
            return _bounded(value)
        case ast.Name() | ast.Attribute():
            return _look_up(node, names)
        case ast.List(items) | ast.Tuple(items):
            return _table(tuple(evaluate(item, names) for item in items))
        case ast.Subscript(whole, position):
            return _item(evaluate(whole, names), number(position, names))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return number(operand, names) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BoolOp(joint, terms):
            combine = all if isinstance(joint, ast.And) else any
            return combine(number(term, names) for term in terms)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATIONS
        ):
            try:
                return _bounded(_OPERATIONS[type(op)](number(left, names), number(right, names)))
            except ZeroDivisionError as error:
                raise InputError(f"'{quote(node)}' divides by zero. Correct it.") from error
    raise InputError(
        f"'{quote(node)}' is not a value. Use numbers, names, [lists], + - * / // % and "
        "comparisons, and give each layer a line or a | of its own."
    )


def number(node: ast.expr, names: Mapping[str, Any]) -> float:
    value = evaluate(node, names)
    if not isinstance(value, int | float):
        raise InputError(f"'{quote(node)}' is not a number. Put one here.")
    return value


def quote(node: ast.AST) -> str:
    return ast.unparse(node)[:60]


def _look_up(node: ast.Name | ast.Attribute, names: Mapping[str, Any]) -> Any:
    name = node.id if isinstance(node, ast.Name) else ast.unparse(node)
    if name in names:
        return names[name]
    owner, _, axis = name.rpartition(".")
    if axis in Shape._fields and isinstance(layer := names.get(owner), Layer):
        return getattr(layer.output_shape, axis)
    known = [key for key in names if key.rpartition(".")[0] == owner] or list(names)
    hint = suggest(name, known[:_MOST_HINTS])
    raise InputError(f"'{name}' is not defined above this line. {hint}")


def _bounded(value: float) -> float:
    if not abs(value) <= MAX_NUMBER:
        raise InputError(f"a number is over the limit of {MAX_NUMBER:,}. Check it.")
    return value


def _table(items: tuple[Any, ...]) -> tuple[Any, ...]:
    are_rows = all(isinstance(item, tuple) and item for item in items)
    if not all(isinstance(item[0] if are_rows else item, int | float) for item in items):
        raise InputError("a list holds only numbers, or rows of numbers. Correct it.")
    return items


def _item(items: Any, index: float) -> Any:
    if not isinstance(items, tuple) or index not in range(len(items)):
        raise InputError(f"there is no item [{index}]. Give a list that long; items count from 0.")
    return items[int(index)]
