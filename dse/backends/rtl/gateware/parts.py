"""What every unit is made of: pipeline registers, memories and FIFOs."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.library import Library, instantiate
from dse.compiler.program.descriptors import Layout, StepField
from dse.engines.core.hardware import DEEPEST_LUT_RAM
from dse.engines.core.memories import block_widths


def register(m: Module, name: str, value: Value, shape: Shape | int | None = None) -> Signal:
    """Return the value a cycle later. Data has no reset, so it can move into DSPs and SRLs."""
    result = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    m.d.sync += result.eq(value)
    return result


def flag(m: Module, name: str, value: Value) -> Signal:
    """Return the value a cycle later, from a register that a reset clears.

    That also keeps it out of a shift register, whose output is too slow to feed an adder.
    """
    result = Signal(value.shape(), name=name)
    m.d.sync += result.eq(value)
    return result


def delayed(m: Module, name: str, value: Value, cycles: int) -> Value:
    assert cycles >= 0, f"{name} is needed before it exists"
    for cycle in range(cycles):
        value = register(m, f"{name}_{cycle + 1}", value)
    return value


def lanes_of(word: Value, bits: int) -> list[Value]:
    return [word[start : start + bits].as_signed() for start in range(0, len(word), bits)]


def choose(m: Module, name: str, index: Value, choices: Sequence[Value]) -> Signal:
    """Return a register that takes one of the values. Any index too large takes the last."""
    result = Signal(Cat(max(choices, key=len)).shape(), name=name, reset_less=True)
    with m.Switch(index):
        for number, choice in enumerate(choices[:-1]):
            with m.Case(number):
                m.d.sync += result.eq(choice)
        with m.Default():
            m.d.sync += result.eq(choices[-1])
    return result


def descriptor_signature(layout: Layout | StepField) -> Any:
    """Return the signature of whoever gives a descriptor, or the shape of one field."""
    if isinstance(layout, StepField):
        return Shape(layout.bits, layout.is_signed)
    return wiring.Signature({name: Out(descriptor_signature(x)) for name, x in layout.items()})


def forward(m: Module, target: Any, source: Any) -> None:
    """Drive a descriptor from another, which has its layout or a part of that."""
    for path, _, value in source.signature.flatten(source):
        m.d.comb += reduce(getattr, path, target).eq(value)


class Ram(wiring.Component):
    """One write port, and one read port that answers a cycle later. They never meet on a word."""

    def __init__(self, address_bits: int, bits: int, in_uram: bool) -> None:
        self.in_uram = in_uram
        super().__init__(
            {
                "write": In(1),
                "write_address": In(address_bits),
                "write_data": In(bits),
                "read": In(1),
                "read_address": In(address_bits),
                "read_data": Out(bits),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, depth, start = Module(), 2 ** len(self.read_address), 0
        style = "ultra" if self.in_uram else "block" if depth > DEEPEST_LUT_RAM else "distributed"
        attributes = {"ram_style": style, "no_rw_check": 1}
        # One array for each block leaves the tools no choice, and so no multiplexer after it.
        bits = len(self.read_data)
        for index, width in enumerate(block_widths(depth, bits) if style == "block" else [bits]):
            memory = Memory(shape=width, depth=depth, init=[], attrs=attributes)
            m.submodules[f"words{index}"] = memory
            writer = memory.write_port()
            reader = memory.read_port()
            m.d.comb += [
                writer.en.eq(self.write),
                writer.addr.eq(self.write_address),
                writer.data.eq(self.write_data[start : start + width]),
                reader.en.eq(self.read),
                reader.addr.eq(self.read_address),
                self.read_data[start : start + width].eq(reader.data),
            ]
            start += width
        return m


def ram(
    m: Module,
    library: Library,
    name: str,
    write: tuple[Value, Value, Value],
    read_address: Value,
    read: Value | int = 1,
    in_uram: bool = False,
) -> Value:
    """Add a memory, given its write port's enable, address and data. Return what it reads."""
    enable, address, data = write
    kind = f"dse_{'uram' if in_uram else 'ram'}_{2 ** len(address)}x{len(data)}"
    inputs = {"write": enable, "write_address": address, "write_data": data}
    inputs |= {"read": read, "read_address": read_address}
    size = len(address), len(data), in_uram
    return instantiate(m, library, name, kind, Ram, *size, **inputs).read_data


class Rom(wiring.Component):
    """A table, which answers a cycle later."""

    def __init__(self, words: Sequence[int], bits: int) -> None:
        self.words = words
        super().__init__({"address": In(range(len(words))), "data": Out(bits)})

    def elaborate(self, library: Library) -> Module:
        m, depth = Module(), len(self.words)
        attributes = {"rom_style": "block" if depth > DEEPEST_LUT_RAM else "logic"}
        m.submodules.words = memory = Memory(
            shape=len(self.data), depth=depth, init=self.words, attrs=attributes
        )
        reader = memory.read_port()
        m.d.comb += [reader.addr.eq(self.address), self.data.eq(reader.data)]
        return m


def rom(m: Module, library: Library, name: str, words: Any, address: Value, bits: int) -> Value:
    """Add a table that holds an array's words. Return what it reads."""
    kind = f"dse_rom_{name}"
    return instantiate(m, library, name, kind, Rom, words.tolist(), bits, address=address).data


class CreditFifo(wiring.Component):
    """Its writer keeps count of the room, so it has no ready signal to wait for."""

    def __init__(self, depth: int, bits: int) -> None:
        self.depth = depth
        super().__init__({"push": In(1), "data": In(bits), "out": Out(stream.Signature(bits))})

    def elaborate(self, library: Library) -> Module:
        m = Module()
        head = Signal(range(2 * self.depth))
        tail = Signal.like(head)
        has_more, takes = head != tail, self.out.ready | ~self.out.valid
        write = self.push, tail[:-1], self.data
        m.d.comb += self.out.payload.eq(ram(m, library, "entries", write, head[:-1], takes))
        with m.If(self.push):
            m.d.sync += tail.eq(tail + 1)
        with m.If(takes):
            m.d.sync += self.out.valid.eq(has_more)
        with m.If(takes & has_more):
            m.d.sync += head.eq(head + 1)
        return m


def fifo(m: Module, library: Library, name: str, depth: int, push: Value, data: Value) -> Any:
    """Add a FIFO, and return the stream that leaves it."""
    kind, size = f"dse_fifo_{depth}x{len(data)}", (depth, len(data))
    return instantiate(m, library, name, kind, CreditFifo, *size, push=push, data=data).out
