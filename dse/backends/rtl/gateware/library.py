"""The components that are written once, as Verilog modules, and instantiated many times."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from amaranth import Cat, ClockSignal, Const, Instance, Module, ResetSignal, Signal, Value
from amaranth.lib import wiring


class Pin(NamedTuple):
    name: str
    # The attributes and indices that lead to it.
    path: tuple[str | int, ...]
    is_input: bool
    signal: Signal


class Part:
    """A component, with its module's name and its ports."""

    def __init__(self, kind: str, component: wiring.Component) -> None:
        self.kind, self.component = kind, component
        self.pins = [
            Pin("_".join(map(str, path)), path, member.flow is wiring.In, signal)
            for path, member, signal in component.signature.flatten(component)
        ]


# The parts by their modules' names. It is what Amaranth calls the platform.
Library: TypeAlias = dict[str, Part]


def instantiate(
    m: Module,
    library: Library,
    name: str,
    kind: str,
    build: Callable[..., wiring.Component],
    /,
    *arguments: Any,
    **inputs: Any,
) -> Any:
    """Add an instance of the module `kind`, and return its ports.

    Only the first instance calls `build(*arguments)`. The ports in `inputs` are wired to those
    values, lists or interfaces, and the others get new signals.
    """
    if kind not in library:
        library[kind] = Part(kind, build(*arguments))
    part = library[kind]
    members = part.component.signature.members
    if unknown := inputs.keys() - members:
        raise TypeError(f"{kind} has no ports {unknown}")
    others = wiring.SignatureMembers({key: members[key] for key in members if key not in inputs})
    ports = SimpleNamespace(**inputs, **others.create(path=(name,)))
    connections = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
    for pin in part.pins:
        value: Any = ports
        for key in pin.path:
            value = value[key] if isinstance(key, int) else getattr(value, key)
        connections.append(
            ("i", pin.name, resized(value, len(pin.signal)))
            if pin.is_input
            else ("o", pin.name, value)
        )
    m.submodules[name] = Instance(kind, *connections)
    return ports


def resized(value: Value | int, bits: int) -> Value:
    """Cut or extend a value, as an assignment does."""
    if isinstance(value, int):
        return Const(value, bits)
    more = bits - len(value)
    if more <= 0:
        return value[:bits] if more else value
    return Cat(value, value[-1].replicate(more) if value.shape().signed else Const(0, more))
