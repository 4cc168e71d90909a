"""The map memory, which keeps maps on chip between layers.

Neighbouring words lie in different banks, and each port has the next bank in each cycle. So ports
never collide, and a burst moves a word a cycle once its first word's bank has come round.
"""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.axi import BURST_BITS, read_bus, write_bus
from dse.backends.rtl.gateware.library import Library
from dse.backends.rtl.gateware.parts import choose, delayed, flag, ram, register
from dse.engines.core.hardware import CoreHardware, bits_for

# From a port's turn to its word.
_READ_CYCLES = 6


def probe_signature(design: CoreHardware) -> wiring.Signature:
    """A word on its way into the map memory, for a test bench or a logic analyser."""
    members = {"valid": 1, "word": 32, "data": design.word_bits}
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


class MapMemory(wiring.Component):
    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            {
                "reads": In(read_bus(design.word_bits)).array(design.tp),
                "writes": In(write_bus(design.word_bits)).array(design.tp),
                "probes": Out(probe_signature(design)).array(design.tp),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design = Module(), self.design
        self._m, banks = m, design.map_banks
        self._bank_bits = banks.bit_length() - 1
        # Port p has bank p + turn.
        self._turn = Signal(self._bank_bits, name="turn")
        m.d.sync += self._turn.eq(self._turn + 1)
        rows = [self._read(index, bus) for index, bus in enumerate(self.reads)]
        writes = [self._write(index, bus) for index, bus in enumerate(self.writes)]
        words = [
            self._bank(library, bank, *(self._to_bank(bank, x) for x in (rows, writes)))
            for bank in range(banks)
        ]
        for port, bus in enumerate(self.reads):
            choices = [words[(port + turn - _READ_CYCLES + 1) % banks] for turn in range(banks)]
            m.d.comb += bus.rdata.eq(choose(m, f"word{port}", self._turn, choices))
        return m

    def _burst(self, port: int, bus: Any, prefix: str, is_ready: Value | int) -> tuple[Value, ...]:
        """Follow a port's bursts. Return if a word may move, does, and ends one, and where."""
        m, design, name = self._m, self.design, f"{prefix}{port}"
        address, length, valid, ready = (
            getattr(bus, prefix + pin) for pin in ("addr", "len", "valid", "ready")
        )
        bits = self._bank_bits + design.page_address_bits + bits_for(design.map_pages)
        word = Signal(bits, name=f"{name}_word", reset_less=True)
        left = Signal(BURST_BITS, name=f"{name}_left", reset_less=True)
        is_last, is_open = (Signal(name=f"{name}_{x}") for x in ("is_last", "is_open"))
        has_turn = is_open & (word[: self._bank_bits] == (self._turn + port)[: self._bank_bits])
        moves = has_turn & is_ready
        m.d.comb += ready.eq(~is_open | moves & is_last)
        with m.If(ready):
            m.d.sync += word.eq(address >> design.word_bytes.bit_length() - 1)
            m.d.sync += [left.eq(length), is_last.eq(length == 0), is_open.eq(valid)]
        with m.Elif(moves):
            # No burst crosses a multiple of its length.
            m.d.sync += word[:BURST_BITS].eq(word + 1)
            m.d.sync += [left.eq(left - 1), is_last.eq(left == 1)]
        return has_turn, moves, moves & is_last, word

    def _read(self, port: int, bus: Any) -> Value:
        m = self._m
        _, moves, ends, word = self._burst(port, bus, "ar", 1)
        marks = Cat(moves, ends)
        for cycle in range(_READ_CYCLES):
            marks = flag(m, f"read{port}_marks{cycle}", marks)
        m.d.comb += Cat(bus.rvalid, bus.rlast).eq(marks)
        return register(m, f"read{port}_row", word[self._bank_bits :])

    def _write(self, port: int, bus: Any) -> Value:
        m, probe = self._m, self.probes[port]
        has_turn, moves, ends, word = self._burst(port, bus, "aw", bus.wvalid)
        m.d.comb += [
            bus.wready.eq(has_turn),
            bus.bvalid.eq(flag(m, f"write{port}_ends", ends)),
            probe.valid.eq(flag(m, f"write{port}_moves", moves)),
            probe.word.eq(register(m, f"write{port}_word", word)),
            probe.data.eq(register(m, f"write{port}_data", bus.wdata)),
        ]
        return Cat(probe.valid, probe.data, probe.word[self._bank_bits : len(word)])

    def _to_bank(self, bank: int, offers: list[Value]) -> Value:
        """Return the offer of the port that had this bank in the cycle before."""
        banks = self.design.map_banks
        offers = [*offers, *[Cat(0)] * (banks - len(offers))]
        choices = [offers[(bank - turn + 1) % banks] for turn in range(banks)]
        return choose(self._m, f"bank{bank}_offer", self._turn, choices)

    def _bank(self, library: Library, bank: int, row: Value, write: Value) -> Value:
        m, design, bits = self._m, self.design, self.design.page_address_bits
        data, write_row = write[1:][: design.word_bits], write[1 + design.word_bits :]
        words = []
        for page in range(design.map_pages):
            name = f"bank{bank}_page{page}"
            writing = write[0] & (write_row[bits:] == page), write_row[:bits], data
            word = ram(m, library, name, writing, row[:bits], 1, design.map_in_uram)
            words.append(register(m, f"{name}_word", word))
        return choose(m, f"bank{bank}_word", delayed(m, f"bank{bank}_page", row[bits:], 2), words)
