"""One component as a Verilog module: its ports, nets, registers, memories and instances."""

from collections.abc import Iterator, Sequence
from typing import Any

from amaranth.hdl import Cat, ClockDomain, Const, Fragment, Instance, Mux, Signal, Value
from amaranth.hdl._ast import Assign, Concat, Slice, Switch
from amaranth.lib.memory import Memory

from dse.backends.rtl.gateware.library import Library, Part, resized
from dse.backends.rtl.verilog.expressions import Expressions, constant, declared

# What may drive a signal. Only one of them does, and one that nothing drives keeps its first value.
_INPUT, _LOGIC, _REGISTER, _MEMORY, _INSTANCE = "input", "logic", "register", "memory", "instance"


def module_text(part: Part, library: Library) -> str:
    """A component with no clock domain of its own gains the inputs `clk` and `rst`."""
    return _Module(part, Fragment.get(part.component, library)).text(part.kind)


class _Module:
    def __init__(self, part: Part, fragment: Fragment) -> None:
        if unknown := set(fragment.statements) - {"comb", "sync"}:
            raise NotImplementedError(f"no Verilog for the clock domains {unknown}")
        self._fragment, self._values = fragment, Expressions()
        self._drivers: dict[int, str] = {}
        # What each combinational signal is, after the statements so far.
        self._logic: dict[int, Value] = {}
        domain = fragment.domains.get("sync") or ClockDomain("sync")
        clocking = [("clk", True, domain.clk), ("rst", True, domain.rst)]
        own = [(pin.name, pin.is_input, pin.signal) for pin in part.pins]
        for name, _, signal in clocking + own:
            if self._values.name(signal, name) != name:
                raise ValueError(f"{part.kind} cannot have a port named {name}")
        self._ports = own if fragment.domains else clocking + own
        for _, is_input, signal in self._ports:
            if is_input:
                self._drive(signal, _INPUT)

    def text(self, name: str) -> str:
        values, statements = self._values, self._fragment.statements
        self._fold(statements.get("comb", ()), None)
        blocks = [[*self._always(statements.get("sync", ()))]]
        for part, part_name, _ in self._fragment.subfragments:
            write = self._instance if isinstance(part, Instance) else self._memory
            blocks.append([*write(values.unique(part_name), part)])
        assignments = []
        for key, value in self._logic.items():
            signal, target = values.signals[key]
            assignments.append(f"assign {target} = {values.assigned(value, values.width(signal))};")

        nets, ports = {}, []
        for key, (signal, net) in values.signals.items():
            if bits := values.width(signal):
                driver, first = self._drivers.get(key), constant(signal.init, bits)
                kind = "reg" if driver in (_REGISTER, _MEMORY) else "wire"
                nets[key] = f"{kind} {declared(net, bits)}" + f" = {first}" * (driver == _REGISTER)
                if not driver:
                    assignments.append(f"assign {net} = {first};")
        for _, is_input, signal in self._ports:
            if id(signal) in nets:
                ports.append(f"  {'input' if is_input else 'output'} {nets.pop(id(signal))}")
        wires = [f"wire {declared(x, bits)} = {text};" for (text, bits), x in values.wires.items()]
        blocks = [[f"{net};" for net in nets.values()], wires, assignments, *blocks]
        body = "\n\n".join("  " + "\n  ".join(block) for block in blocks if block)
        return f"module {name} (\n" + ",\n".join(ports) + f"\n);\n{body}\nendmodule\n"

    def _drive(self, target: Value, driver: str) -> list[tuple[Signal, int, int]]:
        """Note what drives a target. Return its signals from the lowest, each with its bits."""
        if type(target) is Concat:
            return [each for part in target.parts for each in self._drive(part, driver)]
        signal = target.value if type(target) is Slice else target
        if type(signal) is not Signal:
            raise NotImplementedError(f"no Verilog for assigning to {target!r}")
        name, start = self._values.name(signal), 0 if signal is target else target.start
        if (other := self._drivers.setdefault(id(signal), driver)) != driver:
            raise ValueError(f"{name} is driven both as {other} and as {driver}")
        bits = self._values.width(target)
        return [(signal, start, start + bits)] if bits else []

    def _fold(self, statements: Sequence[Any], condition: Value | None) -> None:
        """Give each combinational signal one expression, in which later assignments win."""
        for statement in statements:
            if type(statement) is Assign:
                self._assign(statement, condition)
                continue
            remaining = condition
            for matches, body in _branches(statement):
                self._fold(body, _both(remaining, matches))
                remaining = None if matches is None else _both(remaining, ~matches)

    def _assign(self, statement: Assign, condition: Value | None) -> None:
        targets, done = self._drive(statement.lhs, _LOGIC), 0
        for signal, start, stop in targets:
            value, bits = statement.rhs, stop - start
            if signal is not statement.lhs or condition is not None:
                old = resized(self._logic.get(id(signal), Const(signal.init)), len(signal))
                new = resized(value, done + bits)[done:]
                new = new if condition is None else Mux(condition, new, old[start:stop])
                value = Cat(old[:start], new, old[stop:])
            self._logic[id(signal)] = value
            done += bits

    def _always(self, statements: Sequence[Any]) -> Iterator[str]:
        lines = [*self._procedure(statements)]
        resets = [
            f"{name} <= {constant(signal.init, len(signal))};"
            for key, (signal, name) in self._values.signals.items()
            if self._drivers.get(key) == _REGISTER and not signal.reset_less and len(signal)
        ]
        if resets:
            lines += _block("if (rst)", resets)
        if lines:
            yield from _block("always @(posedge clk)", lines)

    def _procedure(self, statements: Sequence[Any]) -> Iterator[str]:
        values = self._values
        for statement in statements:
            if type(statement) is Assign:
                if self._drive(statement.lhs, _REGISTER):
                    bits = values.width(statement.lhs)
                    yield f"{values.text(statement.lhs)} <= {values.assigned(statement.rhs, bits)};"
            elif _is_table(statement):
                yield f"casez ({{{values.text(statement.test)}}})"
                for patterns, body, _ in statement.cases:
                    label = ", ".join(f"{len(x)}'b{x}" for x in patterns or ()) or "default"
                    lines = _block(f"{label.replace('-', '?')}:", [*self._procedure(body)])
                    yield from (f"  {line}" for line in lines)
                yield "endcase"
            else:
                for index, (matches, body) in enumerate(_branches(statement)):
                    test = "" if matches is None else f"if ({values.text(matches)})"
                    head = f"else {test}" if index else test
                    yield from _block(head.strip(), [*self._procedure(body)])

    def _instance(self, name: str, instance: Instance) -> Iterator[str]:
        connections = []
        for pin, (value, direction) in instance.ports.items():
            if direction == "o":
                self._drive(value, _INSTANCE)
            if self._values.width(value):
                connections.append(f"  .{pin}({self._values.text(value)})")
        yield f"{instance.type} {name} ("
        yield ",\n  ".join(connections)
        yield ");"

    def _memory(self, name: str, fragment: Fragment) -> Iterator[str]:
        """Only a ROM has contents. No word of a RAM is read before it is written."""
        memory, text = fragment.origins[0], self._values.text
        if not isinstance(memory, Memory):
            raise NotImplementedError(f"{name} must be added by `instantiate`")
        bits = memory.shape
        attributes = (f"{key} = {value!r}".replace("'", '"') for key, value in memory.attrs.items())
        yield f"(* {', '.join(attributes)} *)"
        yield f"reg {declared(name, bits)} [0:{memory.depth - 1}];"
        if not memory.write_ports:
            words = [f"{name}[{at}] = {constant(x, bits)};" for at, x in enumerate(memory.init)]
            yield from _block("initial", words)
        for port in memory.write_ports:
            yield f"always @(posedge clk) if ({text(port.en)})"
            yield f"  {name}[{text(port.addr)}] <= {text(port.data)};"
        for port in memory.read_ports:
            self._drive(port.data, _MEMORY)
            yield f"always @(posedge clk) if ({text(port.en)})"
            yield f"  {text(port.data)} <= {name}[{text(port.addr)}];"


def _is_table(switch: Switch) -> bool:
    """Whether it compares a number with constants. `If` and `Elif` each look at one bit."""
    patterns = (pattern for each, *_ in switch.cases for pattern in each or ())
    return any(pattern.replace("-", "") != "1" for pattern in patterns)


def _branches(switch: Switch) -> Iterator[tuple[Value | None, Sequence[Any]]]:
    """Give each case's condition, which is None for the default, and its statements."""
    for patterns, body, _ in switch.cases:
        if patterns is None:
            yield None, body
        elif len(patterns) == 1 and patterns[0].replace("-", "") == "1":
            yield switch.test[-1 - patterns[0].index("1")], body
        else:
            yield switch.test.matches(*patterns), body


def _both(first: Value | None, second: Value | None) -> Value | None:
    return second if first is None else first if second is None else first & second


def _block(head: str, lines: list[str]) -> list[str]:
    # Without `begin`, an inner `if` would take a following `else` for its own.
    if len(lines) == 1 and not lines[0].startswith("if "):
        return [f"{head} {lines[0]}".lstrip()]
    return [f"{head} begin".lstrip(), *(f"  {line}" for line in lines), "end"]
