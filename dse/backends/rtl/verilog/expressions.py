"""Amaranth's values as Verilog expressions.

Amaranth's operators never overflow, while Verilog's take their width and sign from what surrounds
them. So every net is unsigned, every operand of logic has exactly the result's width, and each
sum, product and shift is the whole right side of an assignment.
"""

from itertools import count, groupby

from amaranth.hdl import ClockSignal, Const, ResetSignal, Signal, Value
from amaranth.hdl._ast import Concat, Operator, Slice, SwitchValue

_ARITHMETIC = {"+", "-", "*", "<<", ">>"}
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_REDUCTIONS = {"b": "|", "r|": "|", "r&": "&"}
_CASTS = {"s", "u"}
# The reserved words of Verilog and SystemVerilog that the gateware uses as names.
_KEYWORDS = {"input"}


def declared(name: str, bits: int) -> str:
    return f"[{bits - 1}:0] {name}" if bits > 1 else name


def constant(value: int, bits: int) -> str:
    return f"{bits}'h{value & (1 << bits) - 1:x}"


class Expressions:
    """The names in one module, and the wires that its expressions need."""

    def __init__(self) -> None:
        # Values cannot be hashed. These tables keep each alive, so that its id stays its own.
        self.signals: dict[int, tuple[Signal, str]] = {}
        self._shapes: dict[int, tuple[int, bool, Value]] = {}
        self.wires: dict[tuple[str, int], str] = {}
        self._wired: dict[int, str] = {}
        self._taken = set(_KEYWORDS)

    def unique(self, wish: str) -> str:
        name = wish = wish.lstrip("$").replace("__", "_")
        if name in self._taken:
            name = next(x for n in count(1) if (x := f"{wish}_{n}") not in self._taken)
        self._taken.add(name)
        return name

    def name(self, signal: Signal, wish: str = "") -> str:
        if id(signal) not in self.signals:
            self.signals[id(signal)] = signal, self.unique(wish or signal.name)
        return self.signals[id(signal)][1]

    def width(self, value: Value) -> int:
        return self._shape(value)[0]

    def text(self, value: Value) -> str:
        """Return an expression that stands alone, as a condition or on a pin."""
        return self._sized(value, max(1, self.width(value))).removeprefix("(").removesuffix(")")

    def assigned(self, value: Value, bits: int) -> str:
        """Return the right side of an assignment to that many bits."""
        if type(value) is Operator and value.operator in _ARITHMETIC:
            return self._arithmetic(value)
        return self._sized(value, bits).removeprefix("(").removesuffix(")")

    def _shape(self, value: Value) -> tuple[int, bool, Value]:
        if not (found := self._shapes.get(id(value))):
            shape = value.shape()
            found = self._shapes[id(value)] = shape.width, shape.signed, value
        return found

    def _sized(self, value: Value, bits: int) -> str:
        """Return the value cut or extended to that many bits."""
        width, is_signed, _ = self._shape(value)
        if type(value) is Const:
            return constant(value.value, bits)
        if bits <= width:
            return _joined(self._select(value, 0, bits))
        more = bits - width
        above = self._select(value, width - 1, width) * more if is_signed else [constant(0, more)]
        return _joined(self._select(value, 0, width) + above)

    def _select(self, value: Value, start: int, stop: int) -> list[str]:
        """Return the pieces that make up these bits, from the lowest."""
        kind = type(value)
        if start >= stop:
            return []
        if kind is Signal:
            name = self.name(value)
        elif kind is Slice:
            return self._select(value.value, value.start + start, value.start + stop)
        elif kind is Const:
            return [constant(value.value >> start, stop - start)]
        elif kind is Concat:
            pieces = []
            for part in value.parts:
                width = self.width(part)
                pieces += self._select(part, max(start, 0), min(stop, width))
                start, stop = start - width, stop - width
            return pieces
        elif kind is ClockSignal or kind is ResetSignal:
            return ["clk" if kind is ClockSignal else "rst"]
        elif (operator := getattr(value, "operator", None)) in _CASTS:
            return self._select(value.operands[0], start, stop)
        elif start or operator in _ARITHMETIC or id(value) in self._wired:
            name = self._wire(value)
        else:
            return [f"({self._logic(value, stop)})"]
        if stop - start == self.width(value):
            return [name]
        return [f"{name}[{start}]" if stop - start == 1 else f"{name}[{stop - 1}:{start}]"]

    def _wire(self, value: Value) -> str:
        if id(value) not in self._wired:
            bits = self.width(value)
            key = self.assigned(value, bits), bits
            if key not in self.wires:
                self.wires[key] = self.unique(f"n{len(self.wires)}")
            self._wired[id(value)] = self.wires[key]
        return self._wired[id(value)]

    def _logic(self, value: Value, bits: int) -> str:
        """Return the lowest bits of a choice, a comparison or a bitwise operator."""
        match value:
            case Operator(operator="~", operands=(operand,)):
                return f"~{self._sized(operand, bits)}"
            case Operator(operator="&" | "|" | "^" as operator, operands=(left, right)):
                return f"{self._sized(left, bits)} {operator} {self._sized(right, bits)}"
            case Operator(operator=operator, operands=operands) if operator in _COMPARISONS:
                return f" {operator} ".join(self._numbers(operands))
            case Operator(operator=operator, operands=(operand,)) if operator in _REDUCTIONS:
                if width := self.width(operand):
                    return _REDUCTIONS[operator] + self._sized(operand, width)
                return constant(operator == "r&", 1)
            case SwitchValue(test=test, cases=(((zeros,), off), (None, on))) if set(zeros) <= {"0"}:
                choice = self._sized(test if len(zeros) == 1 else test.bool(), 1)
                return f"{choice} ? {self._sized(on, bits)} : {self._sized(off, bits)}"
        raise NotImplementedError(f"no Verilog for {value!r}")

    def _arithmetic(self, value: Operator) -> str:
        operator, operands = value.operator, value.operands
        if len(operands) == 1:
            return f"{operator}{self._numbers(operands)[0]}"
        if operator in ("<<", ">>"):
            (number,), (amount,) = self._numbers(operands[:1]), self._numbers(operands[1:])
            return f"{number} {operator.replace('>>', '>>>')} {amount}"
        return f" {operator} ".join(self._numbers(operands))

    def _numbers(self, values: tuple[Value, ...]) -> list[str]:
        """Return operands that keep their values, however far Verilog widens them."""
        shapes = [self._shape(value) for value in values]
        if any(is_signed for _, is_signed, _ in shapes):
            return [f"$signed({self._sized(x, bits + (not signed))})" for bits, signed, x in shapes]
        texts = (self._sized(value, max(1, bits)) for bits, _, value in shapes)
        # Braces stop the widening from reaching the operands of logic.
        return [f"{{{text[1:-1]}}}" if text[0] == "(" else text for text in texts]


def _joined(pieces: list[str]) -> str:
    if len(pieces) == 1:
        return pieces[0]
    runs = [(piece, len(list(run))) for piece, run in groupby(reversed(pieces))]
    texts = [piece if times == 1 else f"{{{times}{{{piece}}}}}" for piece, times in runs]
    return texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}"
