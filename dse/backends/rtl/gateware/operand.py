"""The loader that turns keys or values, which an earlier layer wrote, into weights.

A word of values is one key's weights for several columns, as the weight buffers want it. A word of
keys is one column's weights for several rows, so those are transposed, a square at a time.
"""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from dse.backends.rtl.gateware.axi import Bursts, receive, request_block
from dse.backends.rtl.gateware.library import Library
from dse.backends.rtl.gateware.load import operand_write, reader_ports, unit_ports
from dse.backends.rtl.gateware.loops import Countdown, counter
from dse.backends.rtl.gateware.parts import choose, flag, lanes_of, ram, register
from dse.engines.core.hardware import CoreHardware


class OperandReader(wiring.Component):
    """It writes through the weight loaders, while they are idle."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = unit_ports(design, "operand") | reader_ports(design)
        super().__init__(ports | {"write": Out(operand_write(design))})

    def elaborate(self, library: Library) -> Module:
        m, step, start = Module(), self.descriptor, self.start & self.descriptor.is_on
        bursts = Bursts(m, self.bus, "ar", self.base, len(step.block.words))
        request_block(m, bursts, step.block, step.block.address, start)
        has_word, word = self._masked(m, start, *receive(m, self.bus))
        if self.design.lanes > 1:
            has_word, word = self._transposed(m, library, has_word, word)
        done = self._place(m, start, has_word, word)
        m.d.sync += self.busy.eq(start | self.busy & ~done)
        return m

    def _masked(self, m: Module, start: Value, has_word: Value, word: Value) -> tuple[Value, Value]:
        """Rows with no term of the sum get zeros. So do planes after the last that is read."""
        step, fills = self.descriptor, Signal(name="fills")
        moves = has_word | fills
        ends_plane = moves & Countdown(m, "key", step.last_key, start, moves).is_last
        is_last = Countdown(m, "plane", step.last_plane, start, ends_plane).is_last
        is_last_read = Countdown(m, "read", step.block.last.plane, start, ends_plane).is_last
        with m.If(ends_plane):
            m.d.sync += fills.eq((fills | is_last_read) & ~is_last)
        restarts = start | ends_plane & ~step.is_transposed
        term = counter(
            m,
            "term",
            2 ** len(step.last_term),
            restarts,
            Mux(step.is_transposed, ends_plane, moves),
        )
        counts = register(m, "counts", (term >= step.first_term) & (term <= step.last_term))
        word = register(m, "masked", Mux(counts, register(m, "unmasked", word), 0))
        return flag(m, "has_masked", flag(m, "has_unmasked", moves)), word

    def _transposed(
        self, m: Module, library: Library, has_word: Value, word: Value
    ) -> tuple[Value, Value]:
        """Word i is stored turned by i lanes, so that one lane of them all can be read at once."""
        lanes, turns = self.design.lanes, self.descriptor.is_transposed
        bits = lanes.bit_length() - 1
        arrived, written, read = (Signal(bits + 2, name=x) for x in ("arrived", "written", "read"))
        m.d.sync += arrived.eq(arrived + has_word)
        has_word, word = self._turned(m, "in", has_word, word, Mux(turns, arrived[:bits], 0), -1)
        reads = written[bits:] != read[bits:]
        m.d.sync += [written.eq(written + has_word), read.eq(read + reads)]
        values = []
        for lane, value in enumerate(lanes_of(word, self.design.bits)):
            place = Mux(turns, lane - read[:bits], read[:bits])[:bits]
            address = register(m, f"square{lane}_address", Cat(place, read[bits:]))
            values.append(ram(m, library, f"square{lane}", (has_word, written, value), address))
        amount = register(m, "turn", register(m, "will_turn", Mux(turns, read[:bits], 0)))
        has_word = flag(m, "has_read", flag(m, "reads", reads))
        return self._turned(m, "out", has_word, Cat(values), amount, 1)

    def _turned(
        self, m: Module, name: str, has_word: Value, word: Value, amount: Value, way: int
    ) -> tuple[Value, Value]:
        """Rotate the lanes, by two bits of the amount a cycle."""
        lane_bits = way * self.design.bits
        while len(amount):
            digit, amount = amount[:2], register(m, f"{name}_amount", amount[2:])
            choices = [word.rotate_right(n * lane_bits) for n in range(2 ** len(digit))]
            word, has_word = choose(m, f"{name}_turned", digit, choices), flag(m, name, has_word)
            lane_bits *= 4
        return has_word, word

    def _place(self, m: Module, start: Value, has_word: Value, word: Value) -> Value:
        """Within a plane, values move down the rows and keys along the columns. Return if it ends.

        An entry is full when that inner side comes round, and a plane returns to its first entry.
        """
        design, step, write = self.design, self.descriptor, self.write
        ends_plane = has_word & Countdown(m, "placed", step.last_key, start, has_word).is_last
        is_last = Countdown(m, "placed_plane", step.last_plane, start, ends_plane).is_last
        lane = Signal(design.lanes, init=1)
        with m.If(has_word):
            m.d.sync += lane.eq(lane.rotate_left(1))
        ends_square = has_word & lane[-1]
        rows = Signal(design.input_banks, reset_less=True)
        columns = Signal(design.output_banks, reset_less=True)
        for banks, is_inner in ((rows, ~step.is_transposed), (columns, step.is_transposed)):
            with m.If(start | ends_plane & is_inner):
                m.d.sync += banks.eq(1)
            with m.Elif(Mux(is_inner, ends_square, ends_plane)):
                m.d.sync += banks.eq(banks.rotate_left(1))
        inner, outer = (
            Mux(step.is_transposed, *x) for x in ((columns[-1], rows[-1]), (rows[-1], columns[-1]))
        )
        address, first = (
            Signal.like(write.address, name=x, reset_less=True) for x in ("entry", "first")
        )
        with m.If(start):
            m.d.sync += [address.eq(step.buffer_address), first.eq(step.buffer_address)]
        with m.Elif(ends_plane & outer):
            m.d.sync += [address.eq(address + 1), first.eq(address + 1)]
        with m.Elif(ends_plane):
            m.d.sync += address.eq(first)
        with m.Elif(ends_square & inner):
            m.d.sync += address.eq(address + 1)
        m.d.comb += [
            write.is_on.eq(self.busy),
            write.rows.eq(Cat(Mux(bank, lane, 0) for bank in rows)),
            write.columns.eq(Mux(has_word, columns, 0)),
            write.address.eq(address),
            write.word.eq(word),
        ]
        return ends_plane & is_last
