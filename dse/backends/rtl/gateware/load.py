"""The units that read memory: inputs, weights, residuals, and the program with its constants."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.axi import Bursts, read_bus, receive, request_block
from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.loops import Countdown, counter
from dse.backends.rtl.gateware.norm import NormUnit
from dse.backends.rtl.gateware.parts import (
    descriptor_signature,
    fifo,
    flag,
    lanes_of,
    register,
)
from dse.compiler.program.descriptors import step_layout
from dse.engines.core.hardware import (
    BURST_WORDS,
    RESIDUAL_FIFO_WORDS,
    CoreHardware,
)


def unit_ports(design: CoreHardware, name: str) -> dict[str, Any]:
    """A unit that is on is busy from the cycle after `start`."""
    descriptor = descriptor_signature(step_layout(design)[name])
    return {"descriptor": In(descriptor), "start": In(1), "busy": Out(1)}


def reader_ports(design: CoreHardware) -> dict[str, Any]:
    return {"base": In(32), "bus": Out(read_bus(design.word_bits))}


def input_write(design: CoreHardware) -> wiring.Signature:
    members = {"banks": design.input_banks, "address": design.input_address_bits}
    members["entry"] = design.tn * design.bits
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


def weight_write(design: CoreHardware) -> wiring.Signature:
    """A bank holds one word's columns of one row. It is written if both are chosen."""
    members = {
        "rows": design.tn // design.weight_ports,
        "columns": design.output_banks,
        "address": design.weight_address_bits,
        "diagonal": design.lanes * design.weight_bits,
        "others": design.lanes * design.weight_bits,
    }
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


def operand_write(design: CoreHardware) -> wiring.Signature:
    """One word for the weight loaders to write, in any of the array's rows."""
    members = {"is_on": 1, "rows": design.tn, "columns": design.output_banks}
    members |= {"address": design.weight_address_bits, "word": design.word_bits}
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


def constant_write(design: CoreHardware) -> wiring.Signature:
    """One word of a record: a point of a table, or part of a plane's numbers."""
    members = {
        "is_point": 1,
        "is_channel": 1,
        "ends_record": 1,
        "record": range(2 * design.tile_planes),
        "index": 10,
        "word": design.word_bits,
    }
    return wiring.Signature({name: Out(bits) for name, bits in members.items()})


def _stay_busy(m: Module, busy: Signal, start: Value, done: Value) -> None:
    m.d.sync += busy.eq(start | busy & ~done)


class InputReader(wiring.Component):
    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = unit_ports(design, "input") | reader_ports(design)
        super().__init__(ports | {"write": Out(input_write(design))})

    def elaborate(self, library: Library) -> Module:
        m, step, start = Module(), self.descriptor, self.start & self.descriptor.is_on
        bursts = Bursts(m, self.bus, "ar", self.base, len(step.block.words))
        request_block(m, bursts, step.block, step.block.address, start)
        has_word, word, is_measured = self._receive(m, library, start)
        ends_plane = has_word & Countdown(m, "pixel", step.last_pixel, start, has_word).is_last
        ends_slice = ends_plane & Countdown(m, "bank", step.last_bank, start, ends_plane).is_last
        done = ends_plane & Countdown(m, "plane", step.last_plane, start, ends_plane).is_last

        address = Signal(len(step.buffer_address), reset_less=True)
        slice_address = Signal.like(address)
        banks = Signal(self.design.input_banks, reset_less=True)
        with m.If(start):
            m.d.sync += [each.eq(step.buffer_address) for each in (address, slice_address)]
            m.d.sync += banks.eq(1)
        with m.Elif(ends_slice):
            m.d.sync += [address.eq(address + 1), slice_address.eq(address + 1), banks.eq(1)]
        with m.Elif(ends_plane):
            m.d.sync += [address.eq(slice_address), banks.eq(banks << 1)]
        with m.Elif(has_word):
            m.d.sync += address.eq(address + 1)
        m.d.sync += self.write.banks.eq(Mux(has_word, banks, 0))
        m.d.comb += [
            self.write.address.eq(register(m, "write_address", address)),
            self.write.entry.eq(register(m, "write_word", word).replicate(len(banks))),
        ]
        if self.design.folded_taps > 1:
            done = self._fold(m, start, has_word, word, done)
        _stay_busy(m, self.busy, start, done | is_measured)
        return m

    def _receive(self, m: Module, library: Library, start: Value) -> tuple[Value, Value, Value]:
        """Return whether a word has come, the word, and whether the norm unit ends the step."""
        if not self.design.has_norm_unit:
            return *receive(m, self.bus), Const(0)
        step, bus = self.descriptor.norm, self.bus
        is_on = register(m, "normalizes", step.is_norm | step.is_softmax | step.is_argmax)
        inputs = {"step": step, "start": start, "has_word": bus.rvalid & is_on, "word": bus.rdata}
        unit = instantiate(m, library, "norm", "dse_norm_unit", NormUnit, self.design, **inputs)
        has_word = flag(m, "has_word", Mux(is_on, unit.has_result, bus.rvalid))
        return has_word, register(m, "word", Mux(is_on, unit.result, bus.rdata)), unit.is_done

    def _fold(self, m: Module, start: Value, has_word: Value, word: Value, done: Value) -> Value:
        """Write the last few pixels to every bank, and go on until the very last is the oldest."""
        design, step, bits = (
            self.design,
            self.descriptor,
            self.design.fold_channels * self.design.bits,
        )
        flushing = Signal(design.folded_taps - 1)
        pixels = Signal(design.folded_taps * bits, reset_less=True)
        moves = has_word | flushing[0]
        m.d.sync += flushing.eq(Mux(done & step.is_folded, -1, flushing >> 1))
        with m.If(moves):
            m.d.sync += pixels.eq(Cat(pixels[bits:], word[:bits]))
        entries = 2 ** len(step.buffer_address)
        address = counter(m, "folded_address", entries, start, moves, step.buffer_address)
        address = register(m, "folded_write_address", address)
        with m.If(step.is_folded):
            m.d.sync += self.write.banks.eq(Mux(moves, -1, 0))
            m.d.comb += [self.write.address.eq(address), self.write.entry[: len(pixels)].eq(pixels)]
        return Mux(step.is_folded, flushing == 1, done)


class WeightReader(wiring.Component):
    """Fills its share of the array's rows, from the words at `address`."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = unit_ports(design, "weights") | reader_ports(design)
        if design.has("product"):
            ports["operand"] = In(operand_write(design))
        super().__init__(ports | {"address": In(32), "write": Out(weight_write(design))})

    def elaborate(self, library: Library) -> Module:
        m, step, start = Module(), self.descriptor, self.start & self.descriptor.is_on
        design, write = self.design, self.write
        bursts = Bursts(m, self.bus, "ar", self.base, len(step.words))
        m.d.comb += [bursts.valid.eq(start), bursts.address.eq(self.address)]
        m.d.comb += bursts.words.eq(step.words)
        has_word, word = receive(m, self.bus)
        left = Signal(len(step.words), reset_less=True)
        with m.If(start | has_word):
            m.d.sync += left.eq(Mux(start, step.words, left - 1))
        _stay_busy(m, self.busy, start, has_word & (left == 1))

        has_weights, weights = self._weights(m, has_word, word)
        rows = Signal(len(write.rows), reset_less=True)
        columns = Signal(len(write.columns), reset_less=True)
        diagonal_banks = min(design.input_banks, design.output_banks)
        ends_row = has_weights & Mux(step.is_diagonal, columns[diagonal_banks - 1], columns[-1])
        ends_entry = ends_row & rows[-1]
        with m.If(start | has_weights):
            m.d.sync += columns.eq(Mux(start | ends_row, 1, columns << 1))
        with m.If(start | ends_row):
            m.d.sync += rows.eq(Mux(step.is_diagonal, -1, Mux(start | rows[-1], 1, rows << 1)))
        depth = 2 ** len(write.address)
        address = counter(m, "entry", depth, start, ends_entry, step.buffer_address)
        columns = Mux(has_weights, columns, 0)
        if design.has("product"):
            given = self.operand
            word = Cat(
                (x + Const(0, signed(design.weight_bits)))[: design.weight_bits]
                for x in lanes_of(given.word, design.bits)
            )
            pairs = (given.rows[: len(rows)], rows), (given.address, address), (word, weights)
            rows, address, weights = (Mux(given.is_on, *pair) for pair in pairs)
            columns |= given.columns
        m.d.sync += write.columns.eq(columns)
        m.d.comb += [
            write.rows.eq(register(m, "write_rows", rows)),
            write.address.eq(register(m, "write_address", address)),
            write.diagonal.eq(register(m, "diagonal", weights)),
            write.others.eq(register(m, "others", Mux(step.is_diagonal, 0, weights))),
        ]
        return m

    def _weights(self, m: Module, has_word: Value, word: Value) -> tuple[Value, Value]:
        """Return whether a bank's weights are complete, and those weights."""
        design, step = self.design, self.descriptor
        lanes = lanes_of(word, design.bits)
        values = [lane - step.zero if design.has("scale") else lane for lane in lanes]
        if design.form and design.transformed_words > 1:
            is_high, low = Signal(name="is_high"), Signal.like(word, name="low_bytes")
            with m.If(has_word):
                m.d.sync += [is_high.eq(step.is_wide & ~is_high), low.eq(word)]
            wide = [Cat(pair).as_signed() for pair in zip(lanes_of(low, 8), lanes, strict=True)]
            values = [Mux(step.is_wide, *pair) for pair in zip(wide, values, strict=True)]
            has_word &= is_high | ~step.is_wide
        weights = [Signal(signed(design.weight_bits), name=f"lane{n}") for n in range(len(lanes))]
        m.d.comb += [weight.eq(value) for weight, value in zip(weights, values, strict=True)]
        return has_word, Cat(weights)


class Fetcher(wiring.Component):
    """Reads, in this order: the next step, and the stores' constants."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = unit_ports(design, "constants") | reader_ports(design)
        ports |= {
            "step_address": In(32),
            # Which word of the next step `write.word` is, if it is one.
            "is_step": Out(1),
            "write": Out(constant_write(design)),
        }
        super().__init__(ports)

    def elaborate(self, library: Library) -> Module:
        m, design, step, write = Module(), self.design, self.descriptor, self.write
        bursts = Bursts(m, self.bus, "ar", self.base, len(step.words))
        asks_constants = Signal()
        with m.If(self.start):
            m.d.comb += [bursts.valid.eq(1), bursts.address.eq(self.step_address)]
            m.d.comb += bursts.words.eq(design.step_words)
            m.d.sync += asks_constants.eq(step.is_on)
        with m.Elif(asks_constants):
            m.d.comb += [bursts.valid.eq(1), bursts.address.eq(step.address)]
            m.d.comb += bursts.words.eq(step.words)
            m.d.sync += asks_constants.eq(~bursts.ready)

        has_word, word = receive(m, self.bus)
        in_step = Signal()
        in_constants = Signal()
        is_step, is_constant = has_word & in_step, has_word & in_constants
        last_word = Const(design.step_words - 1)
        ends_step = is_step & Countdown(m, "step", last_word, self.start, is_step).is_last
        left = Signal(len(step.words), reset_less=True)
        with m.If(self.start | is_constant):
            m.d.sync += left.eq(Mux(self.start, step.words, left - 1))
        _stay_busy(m, in_step, self.start, ends_step)
        _stay_busy(m, in_constants, ends_step & step.is_on, is_constant & (left == 1))

        last_index = Mux(step.are_tables, design.widths.table_points - 1, design.channel_words - 1)
        ends_record = (
            is_constant & Countdown(m, "record", last_index, self.start, is_constant).is_last
        )
        index = counter(m, "index", 1024, self.start | ends_step | ends_record, has_word)
        record = counter(m, "record", 2 * design.tile_planes, self.start, ends_record, step.first)
        m.d.sync += [
            self.is_step.eq(is_step),
            write.is_point.eq(is_constant & step.are_tables),
            write.is_channel.eq(is_constant & ~step.are_tables),
            write.ends_record.eq(ends_record),
        ]
        m.d.comb += [
            self.busy.eq(in_step | in_constants | self.is_step),
            write.index.eq(register(m, "write_index", index)),
            write.record.eq(register(m, "write_record", record)),
            write.word.eq(register(m, "write_word", word)),
        ]
        return m


class ResidualReader(wiring.Component):
    """Reads a block of the shape that the store writes, a little ahead of it."""

    def __init__(self, design: CoreHardware) -> None:
        ports = unit_ports(design, "store") | reader_ports(design)
        del ports["busy"]
        super().__init__(ports | {"words": Out(stream.Signature(design.word_bits))})

    def elaborate(self, library: Library) -> Module:
        m, step = Module(), self.descriptor
        bursts = Bursts(m, self.bus, "ar", self.base, len(step.block.words))
        start = self.start & step.is_on & step.has_residual
        request_block(m, bursts, step.block, step.residual, start)
        words = fifo(m, library, "residuals", RESIDUAL_FIFO_WORDS, *receive(m, self.bus))
        m.d.comb += [
            self.words.valid.eq(words.valid),
            self.words.payload.eq(words.payload),
            words.ready.eq(self.words.ready),
        ]
        # Every word that was asked for is counted until it is used, so the FIFO never overflows.
        promised = Signal(range(RESIDUAL_FIFO_WORDS + 1))
        asked = register(m, "asked", Mux(bursts.issues, bursts.length + 1, 0))
        m.d.sync += promised.eq(promised + asked - flag(m, "used", self.words.ready))
        has_room = promised <= RESIDUAL_FIFO_WORDS - 2 * BURST_WORDS
        m.d.comb += bursts.is_allowed.eq(flag(m, "has_room", has_room))
        return m
