"""The store: accumulators go through the lanes and the pool, and out to memory, a word a cycle."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.axi import Bursts, request_block, send, write_bus
from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.load import constant_write, unit_ports
from dse.backends.rtl.gateware.loops import Countdown, Nest, counter
from dse.backends.rtl.gateware.parts import choose, delayed, fifo, flag, lanes_of, register
from dse.backends.rtl.gateware.requantize import PLANE_LEAD_CYCLES, StoreLane
from dse.engines.core.hardware import CoreHardware

# From a trip of the loops to its accumulators at the lanes.
_READ_CYCLES = 4


class StoreUnit(wiring.Component):
    """It leaves the accumulators to the array two cycles after `must_wait`."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            unit_ports(design, "store")
            | {
                "base": In(32),
                "bus": Out(write_bus(design.word_bits)),
                "must_wait": In(1),
                "constants": In(constant_write(design)),
                "accumulator_address": Out(design.accumulator_address_bits),
                "accumulators": In(design.tm * design.built_accumulator_bits),
                "has_residual": In(1),
                "residual": In(design.word_bits),
                "takes_residual": Out(1),
                "saturates": Out(1),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design, step = Module(), self.design, self.descriptor
        start = self.start & step.is_on
        # Nothing stalls past the loops: a trip starts only if the FIFO will have room for its word.
        advance = Signal()
        has_room = Signal()
        nest = Nest(m, "loop", step.last, start, advance)
        needs_residual = step.has_residual & design.has("residual")
        m.d.comb += advance.eq(~nest.valid | has_room & (self.has_residual | ~needs_residual))
        moves = nest.valid & advance
        m.d.comb += self.takes_residual.eq(moves & needs_residual)
        values, saturates = self._lanes(m, library, *self._read_accumulators(m, nest, start, moves))

        depth = _READ_CYCLES + design.lane_cycles
        is_valid = moves
        for cycle in range(depth):
            is_valid = flag(m, f"is_valid_{cycle + 1}", is_valid)
        ends_pool = delayed(m, "ends_pool", nest.ends["pool_y"], depth)
        m.d.sync += self.saturates.eq(is_valid & saturates)
        word = self._pool(m, values, is_valid, ends_pool)
        push = flag(m, "push", is_valid & ends_pool)
        words = fifo(m, library, "words", design.write_fifo_words, push, word)
        promised = Signal(range(design.write_fifo_words + 1))
        adds, sent = flag(m, "adds", moves & nest.ends["pool_y"]), flag(m, "sent", words.ready)
        m.d.sync += promised.eq(promised + adds - sent)
        m.d.sync += has_room.eq((promised <= design.write_fifo_words - 3) & ~self.must_wait)

        bursts = Bursts(m, self.bus, "aw", self.base, len(step.block.words))
        spans = request_block(m, bursts, step.block, step.block.address, start)
        is_unanswered = send(m, library, self.bus, bursts, words)
        has_spans = Signal()
        m.d.sync += [
            has_spans.eq(start | has_spans & ~spans.is_done),
            self.busy.eq(start | has_spans | bursts.is_busy | is_unanswered),
        ]
        return m

    def _read_accumulators(
        self, m: Module, nest: Nest, start: Value, moves: Value
    ) -> tuple[Value, Value]:
        """Return a word's accumulators, and where their plane's numbers are."""
        design, step = self.design, self.descriptor
        ends_plane = moves & nest.ends["row"]
        ends_slice = ends_plane & Countdown(m, "bank", step.last_bank, start, ends_plane).is_last
        bank = counter(m, "bank", int(design.output_banks), start | ends_slice, ends_plane)
        first = step.first_record if design.shares_planes else 0
        plane = counter(m, "plane", design.tile_planes, start, ends_plane, first)
        offset = Signal(design.accumulator_address_bits, reset_less=True)
        with m.If(start | ends_slice):
            m.d.sync += offset.eq(Mux(start, 0, offset + step.slice_words))
        address = register(m, "address", nest.walk("pixel", step.accumulator) + offset, len(offset))
        m.d.comb += self.accumulator_address.eq(address)
        banks = lanes_of(self.accumulators, design.lanes * design.built_accumulator_bits)
        accumulators = choose(m, "accumulators", delayed(m, "bank", bank, _READ_CYCLES - 1), banks)
        return accumulators, Cat(
            delayed(m, "plane", plane, _READ_CYCLES - PLANE_LEAD_CYCLES), step.half
        )

    def _lanes(
        self, m: Module, library: Library, accumulators: Value, plane: Value
    ) -> tuple[list[Value], Value]:
        design, step, constants = self.design, self.descriptor, self.constants
        residuals = delayed(m, "residual", self.residual, _READ_CYCLES)
        shared = {name: getattr(step, name) for name in ("first", "add", "second", "has_residual")}
        for name in ("is_point", "is_channel", "ends_record", "record", "index"):
            shared[name] = getattr(constants, name)
        lanes = [
            instantiate(
                m,
                library,
                f"lane{index}",
                "dse_store_lane",
                StoreLane,
                design,
                **shared,
                plane=plane,
                constant=constants.word.word_select(index, design.bits),
                accumulator=accumulators.word_select(index, design.built_accumulator_bits),
                residual=residuals.word_select(index, design.bits),
            )
            for index in range(design.lanes)
        ]
        return [lane.value for lane in lanes], Cat(lane.saturates for lane in lanes).any()

    def _pool(self, m: Module, values: list[Value], is_valid: Value, ends_pool: Value) -> Value:
        """Without a pool, every value is the first and the last of its square."""
        is_first = Signal(init=1)
        peaks = [Signal.like(x, name=f"peak{n}", reset_less=True) for n, x in enumerate(values)]
        with m.If(is_valid):
            m.d.sync += is_first.eq(ends_pool)
            for peak, value in zip(peaks, values, strict=True):
                m.d.sync += peak.eq(Mux(is_first | (value > peak), value, peak))
        return Cat(peaks)
