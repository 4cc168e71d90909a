"""The compute unit: the loops and the weights, which all of the arrays share."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.array import READ_CYCLES, Array, array_orders, walk_bits
from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.load import input_write, unit_ports, weight_write
from dse.backends.rtl.gateware.loops import Countdown, Nest, counter
from dse.backends.rtl.gateware.parts import delayed, flag, lanes_of, ram, register
from dse.backends.rtl.gateware.winograd import DIRECT, POSITION_BITS, positions_for
from dse.engines.core.filters import input_filter, output_filter
from dse.engines.core.hardware import CoreHardware


class ComputeUnit(wiring.Component):
    """The stores read the half of the accumulators that is not in use."""

    def __init__(self, design: CoreHardware) -> None:
        self.design, each = design, design.tp
        super().__init__(
            unit_ports(design, "compute")
            | {f"first_{name}": In(bits).array(each) for name, bits in walk_bits(design).items()}
            | {
                "inputs": In(input_write(design)).array(each),
                "weights": In(weight_write(design)).array(design.weight_ports),
                "store_address": In(design.accumulator_address_bits + 1).array(each),
                "store_accumulators": Out(design.tm * design.built_accumulator_bits).array(each),
                "stores_wait": Out(1),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design, step = Module(), self.design, self.descriptor
        orders = array_orders(design).create(path=("orders",))
        start = self.start & step.is_on
        nest = Nest(m, "loop", step.last, orders.start)
        address = nest.walk("weight_address", step.weight)
        # The cycle in which the first row's operand reaches the columns, and their chains end.
        entry = READ_CYCLES + design.input_transform_cycles
        chained = entry + design.chain_cycles
        self._is_correcting: Value | int = 0
        shared = {"orders": orders}
        if design.paired:
            chains = Signal(design.tm * design.chain_bits)
            address, shared["weight_correction"] = self._correct_weights(
                m, library, chains, start, orders, address, entry
            )
        else:
            m.d.comb += orders.start.eq(start)
        shared["weight"] = [*zip(*self._weights(m, library, address, entry), strict=True)]
        arrays = [self._array(m, library, index, shared) for index in range(design.tp)]
        if design.paired:
            m.d.comb += chains.eq(arrays[0].chains)
        x, y = self._tile_position(m, nest)
        self._read_inputs(m, nest, orders)
        if form := design.form:
            for name, axis, cycles in (
                ("input", input_filter(form), READ_CYCLES),
                ("output", output_filter(form), chained),
            ):
                late = (delayed(m, f"{name}_{each.name}", each, cycles) for each in (x, y))
                positions = positions_for(m, name, axis, form, *late)
                m.d.comb += getattr(orders, f"{name}_positions").eq(positions)
        written = chained + design.output_transform_cycles + 2
        assert written == design.compute_cycles, "the schedule knows the pipeline's depth"
        self._accumulate(m, nest, orders, Cat(x, y), written)

        draining = Signal()
        drained = counter(m, "drained", written, ~draining, draining) == written - 1
        m.d.sync += draining.eq(nest.is_done | draining & ~drained)
        m.d.sync += self.busy.eq(start | self.busy & ~(draining & drained))
        return m

    def _array(self, m: Module, library: Library, index: int, shared: dict[str, Any]) -> Any:
        own = "inputs", "store_address", *(f"first_{name}" for name in walk_bits(self.design))
        inputs = shared | {name: getattr(self, name)[index] for name in own}
        array = instantiate(m, library, f"array{index}", "dse_array", Array, self.design, **inputs)
        m.d.comb += self.store_accumulators[index].eq(array.store_accumulators)
        return array

    def _tile_position(self, m: Module, nest: Nest) -> tuple[Signal, Signal]:
        x, y = (Signal(POSITION_BITS, name=name, reset_less=True) for name in ("tile_x", "tile_y"))
        # A transform looks ahead, so it would bring the first inputs into a sweep of the weights.
        with m.If(~self.descriptor.is_transformed | self._is_correcting):
            m.d.sync += [x.eq(DIRECT), y.eq(DIRECT)]
        with m.Elif(~nest.valid | nest.ends["tap_y"]):
            m.d.sync += [x.eq(0), y.eq(0)]
        with m.Elif(nest.ends["tap_x"]):
            m.d.sync += [x.eq(0), y.eq(y + 1)]
        with m.Else():
            m.d.sync += x.eq(x + 1)
        return x, y

    def _read_inputs(self, m: Module, nest: Nest, orders: Any) -> None:
        design, step = self.design, self.descriptor
        for name in walk_bits(design):
            increment = nest.increment(name, getattr(step, name))
            m.d.comb += getattr(orders, f"{name}_increment").eq(increment)
        for tap in range(design.folded_taps):
            columns = register(m, f"columns{tap}", step.columns - tap) if tap else step.columns
            m.d.comb += getattr(orders, f"columns{tap}").eq(columns)
        m.d.comb += [
            orders.moves.eq(nest.valid),
            orders.rows.eq(step.rows),
            orders.zero.eq(step.zero),
            orders.is_max.eq(step.is_max),
            orders.is_folded.eq(step.is_folded if design.folded_taps > 1 else 0),
        ]

    def _weights(
        self, m: Module, library: Library, address: Value, entry: int
    ) -> list[list[Value]]:
        """A paired array adds to its weights at once, so a register follows the slow RAM."""
        design, rows = self.design, []
        address = delayed(m, "weight_address", address, entry - 2 - design.paired)
        for row in range(design.tn):
            port, place = divmod(row, design.tn // design.weight_ports)
            write = self.weights[port]
            if not (design.paired and row % 2):
                address = register(m, f"row{row}_weight_address", address)
            weights, is_chosen = [], write.rows[place]
            for bank, chosen in enumerate(write.columns):
                data = write.others
                if bank == row // design.lanes:
                    low = row % design.lanes * design.weight_bits
                    high = low + design.weight_bits
                    data = Cat(data[:low], write.diagonal[low:high], data[high:])
                writing = chosen & is_chosen, write.address, data
                word = ram(m, library, f"weights{row}_{bank}", writing, address)
                word = delayed(m, f"weights{row}_{bank}", word, design.paired)
                weights += lanes_of(word, design.weight_bits)
            rows.append(weights)
        return rows

    def _correct_weights(
        self,
        m: Module,
        library: Library,
        chains: Value,
        start: Value,
        orders: Any,
        address: Value,
        entry: int,
    ) -> tuple[Value, list[Value]]:
        """Before the loops start, sweep new weights with no inputs.

        A chain that starts from -1 then ends on the complement of the correction that it needs.
        Return the weights' address, and each column's correction.
        """
        design, step = self.design, self.descriptor
        begins, sweeps = start & step.has_new_weights, Signal(name="sweeps")
        self._is_correcting = begins | sweeps
        ends = sweeps & Countdown(m, "swept", step.last_entry, begins, sweeps).is_last
        m.d.sync += sweeps.eq(begins | sweeps & ~ends)
        swept = counter(m, "swept_address", 2 ** len(address), begins, sweeps, step.weight.start)
        is_corrected = delayed(m, "is_corrected", ends, design.chain_cycles - 2) & self.busy
        m.d.sync += orders.start.eq(start & ~step.has_new_weights | is_corrected)

        address = Mux(sweeps, swept, address)
        read_address = delayed(m, "correction_address", address, entry)
        is_swept = delayed(m, "is_swept", sweeps, entry + 1)
        write = (
            delayed(m, "corrects", is_swept, design.chain_cycles - 1),
            delayed(m, "corrected_address", read_address, design.chain_cycles),
            register(m, "new_corrections", ~chains),
        )
        held = ram(m, library, "corrections", write, read_address, 1, design.input_in_uram)
        held = register(m, "corrections_held", Mux(is_swept, -1, held), len(held))
        return address, lanes_of(held, design.chain_bits)

    def _accumulate(self, m: Module, nest: Nest, orders: Any, at: Value, written: int) -> None:
        """A direct layer sums a pixel in the columns' registers. Winograd adds slice by slice."""
        design, step = self.design, self.descriptor
        is_first_slice = Signal(reset_less=True)
        with m.If(~nest.valid | nest.ends["tap_y"]):
            m.d.sync += is_first_slice.eq(~nest.valid | nest.ends["input_slice"])
        restarts = register(m, "follows_end", ~nest.valid | nest.ends["input_slice"])
        writes, reads, is_new = nest.ends["input_slice"], restarts, step.is_first
        if form := design.form:
            is_output = (at[:POSITION_BITS] < form.tile) & (at[POSITION_BITS:] < form.tile)
            reads, writes = (Mux(step.is_transformed, is_output, x) for x in (reads, writes))
            restarts |= step.is_transformed
            is_new &= is_first_slice
        address = nest.walk("accumulator", step.accumulator)
        read_address = delayed(m, "read_address", Cat(address, step.half), written - 3)
        reads = delayed(m, "reads", nest.valid & reads & ~is_new, written - 5)
        writes = delayed(m, "writes", nest.valid & writes, written - 1)
        m.d.comb += [
            self.stores_wait.eq(reads),
            orders.reads.eq(flag(m, "reads", register(m, "will_read", reads))),
            orders.read_address.eq(read_address),
            orders.is_new.eq(flag(m, "is_new", delayed(m, "is_new", is_new, written - 3))),
            orders.restarts.eq(flag(m, "restarts", delayed(m, "restarts", restarts, written - 2))),
            orders.writes.eq(flag(m, "writes", writes)),
            orders.write_address.eq(delayed(m, "write_address", read_address, 3)),
        ]
