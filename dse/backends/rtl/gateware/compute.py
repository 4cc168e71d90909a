"""The array of multipliers, with the buffers on its three sides.

Rows are input channels and columns output channels. A column adds its products in a chain, as DSP
blocks cascade, so each row runs one cycle behind the row before.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.load import input_write, unit_ports, weight_write
from dse.backends.rtl.gateware.loops import Nest, counter
from dse.backends.rtl.gateware.parts import (
    Library,
    delayed,
    flag,
    instantiate,
    lanes_of,
    ram,
    register,
)
from dse.backends.rtl.gateware.winograd import (
    DIRECT,
    POSITION_BITS,
    positions_for,
    transform_inputs,
    transform_outputs,
)
from dse.engines.core.filters import input_filter, output_filter
from dse.engines.core.hardware import CoreHardware

# From an input's address to the value without its zero point.
_READ_CYCLES = 3


class InputLane(wiring.Component):
    """Takes one channel from its memory's output to the edge of the array."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            {
                "stored": In(signed(design.bits)),
                "zero": In(signed(design.bits)),
                "is_inside": In(1),
                "positions": In(2 * POSITION_BITS),
                "operand": Out(signed(design.operand_bits)),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m = Module()
        centred = register(m, "fetched", self.stored) - self.zero
        value = register(m, "centred", Mux(self.is_inside, centred, 0), centred.shape())
        if form := self.design.form:
            value = transform_inputs(m, form, value, self.positions)
        m.d.comb += self.operand.eq(value)
        return m


class Column(wiring.Component):
    """One output channel: its multipliers, its output transform and its accumulator."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            {
                "operand": In(signed(design.operand_bits)).array(design.tn),
                "weight": In(signed(design.weight_bits)).array(design.tn),
                "positions": In(2 * POSITION_BITS),
                "is_max": In(1),
                # The sum starts again, from `earlier`.
                "restarts": In(1),
                "earlier": In(design.built_accumulator_bits),
                "total": Out(design.built_accumulator_bits),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design = Module(), self.design
        value = None
        for row, pair in enumerate(zip(self.operand, self.weight, strict=True)):
            operand, weight = (register(m, f"{x.name}_held", x) for x in pair)
            product = register(m, f"product{row}", operand * weight)
            chained = product if value is None else value + product
            value = register(m, f"chain{row}", chained, signed(design.chain_bits))
        if form := design.form:
            value = transform_outputs(m, form, value, self.positions, design.column_bits)
        value = register(m, "value", value)

        total = Signal(design.built_accumulator_bits, reset_less=True)
        m.d.sync += total.eq(Mux(self.is_max, 0, Mux(self.restarts, self.earlier, total) + value))
        # A max pool's inputs have lost the least integer, so none is below zero or its padding.
        peak = Signal(design.bits, reset_less=True)
        so_far, new = Mux(self.restarts, self.earlier[: design.bits], peak), value[: design.bits]
        m.d.sync += peak.eq(Mux(self.is_max, Mux(new > so_far, new, so_far), 0))
        m.d.comb += self.total.eq(total | peak)
        return m


class ComputeUnit(wiring.Component):
    """The store reads the half of the accumulators that is not in use, two cycles after it asks."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            unit_ports(design, "compute")
            | {
                "inputs": In(input_write(design)),
                "weights": In(weight_write(design)).array(design.weight_ports),
                "store_half": In(1),
                "store_address": In(design.accumulator_address_bits),
                "store_accumulators": Out(design.tm * design.built_accumulator_bits),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design, step = Module(), self.design, self.descriptor
        start = self.start & step.is_on
        nest = Nest(m, "loop", step.last, start)
        x, y = self._tile_position(m, nest)
        operands = self._operands(m, library, nest, x, y)
        # The cycle in which the first row's operand reaches the columns, and their chains end.
        entry = _READ_CYCLES + design.input_transform_cycles
        chained = entry + design.tn + 2
        weights = self._weights(m, library, nest.walk("weight_address", step.weight), entry)
        positions = 0
        if form := design.form:
            late = (delayed(m, f"chained_{each.name}", each, chained) for each in (x, y))
            positions = positions_for(m, "outputs", output_filter(form), form, *late)
        columns = []
        for index in range(design.tm):
            column = instantiate(m, library, f"column{index}", "dse_column", Column(design))
            for row in range(design.tn):
                m.d.comb += column.operand[row].eq(operands[row])
                m.d.comb += column.weight[row].eq(weights[row][index])
            m.d.comb += [column.positions.eq(positions), column.is_max.eq(step.is_max)]
            columns.append(column)
        written = chained + design.output_transform_cycles + 2
        assert written == design.compute_cycles, "the schedule knows the pipeline's depth"
        self._accumulate(m, library, nest, columns, Cat(x, y), written)

        draining = Signal()
        drained = counter(m, "drained", written, ~draining, draining) == written - 1
        m.d.sync += draining.eq(nest.is_done | draining & ~drained)
        m.d.sync += self.busy.eq(start | self.busy & ~(draining & drained))
        return m

    def _tile_position(self, m: Module, nest: Nest) -> tuple[Signal, Signal]:
        x, y = (Signal(POSITION_BITS, name=name, reset_less=True) for name in ("tile_x", "tile_y"))
        with m.If(~self.descriptor.is_transformed):
            m.d.sync += [x.eq(DIRECT), y.eq(DIRECT)]
        with m.Elif(~nest.valid | nest.ends["tap_y"]):
            m.d.sync += [x.eq(0), y.eq(0)]
        with m.Elif(nest.ends["tap_x"]):
            m.d.sync += [x.eq(0), y.eq(y + 1)]
        with m.Else():
            m.d.sync += x.eq(x + 1)
        return x, y

    def _operands(self, m: Module, library: Library, nest: Nest, x: Value, y: Value) -> list[Value]:
        design, step, write = self.design, self.descriptor, self.inputs
        address = nest.walk("input_address", step.input)
        in_rows = register(m, "in_rows", nest.walk("y", step.y) < step.rows)
        in_columns = register(m, "in_columns", nest.walk("x", step.x) < step.columns)
        is_inside = register(m, "is_inside", in_rows & in_columns)
        positions = 0
        if form := design.form:
            late = (delayed(m, f"read_{each.name}", each, _READ_CYCLES) for each in (x, y))
            positions = positions_for(m, "inputs", input_filter(form), form, *late)
        words = [
            ram(m, library, f"inputs{bank}", (chosen, write.address, write.word), address)
            for bank, chosen in enumerate(write.banks)
        ]
        operands = []
        for row, stored in enumerate(lanes_of(Cat(words), design.bits)):
            lane = instantiate(m, library, f"row{row}", "dse_input_lane", InputLane(design))
            m.d.comb += [lane.stored.eq(stored), lane.zero.eq(step.zero)]
            m.d.comb += [lane.is_inside.eq(is_inside), lane.positions.eq(positions)]
            operands.append(delayed(m, f"skewed{row}", lane.operand, row))
        return operands

    def _weights(
        self, m: Module, library: Library, address: Value, entry: int
    ) -> list[list[Value]]:
        design, rows = self.design, []
        address = delayed(m, "weight_address", address, entry - 2)
        for row in range(design.tn):
            port, place = divmod(row, design.tn // design.weight_ports)
            write = self.weights[port]
            address = register(m, f"row{row}_weight_address", address)
            diagonal, others = (
                lanes_of(x, design.weight_bits) for x in (write.diagonal, write.others)
            )
            words = []
            for bank, chosen in enumerate(write.columns):
                data = Cat(
                    (diagonal if bank * design.lanes + lane == row else others)[lane]
                    for lane in range(design.lanes)
                )
                writing = chosen & write.rows[place], write.address, data
                words.append(ram(m, library, f"weights{row}_{bank}", writing, address))
            rows.append(lanes_of(Cat(words), design.weight_bits))
        return rows

    def _accumulate(
        self, m: Module, library: Library, nest: Nest, columns: list[Any], at: Value, written: int
    ) -> None:
        """A direct layer sums a pixel in the columns' registers. Winograd adds slice by slice."""
        design, step = self.design, self.descriptor
        is_first_slice = Signal(reset_less=True)
        with m.If(~nest.valid | nest.ends["tap_y"]):
            m.d.sync += is_first_slice.eq(~nest.valid | nest.ends["input_slice"])
        restarts = register(m, "follows_end", ~nest.valid | nest.ends["input_slice"])
        writes, is_new = nest.ends["input_slice"], step.is_first
        if form := design.form:
            is_output = (at[:POSITION_BITS] < form.tile) & (at[POSITION_BITS:] < form.tile)
            restarts |= step.is_transformed
            writes = Mux(step.is_transformed, is_output, writes)
            is_new &= is_first_slice
        read_address = delayed(m, "sum_address", nest.walk("sum_address", step.sum), written - 3)
        write_address = delayed(m, "sum_write_address", read_address, 3)
        writes = delayed(m, "writes", nest.valid & writes, written - 1)
        restarts = flag(m, "restarts", delayed(m, "restarts", restarts, written - 2))
        is_new = delayed(m, "is_new", is_new, written - 2)
        halves = []
        for half in range(2):
            is_mine = register(m, f"computes_on{half}", self.busy & (step.half == half))
            write = flag(m, f"writes{half}", writes & is_mine), write_address
            address = Mux(is_mine, read_address, self.store_address)
            totals = Cat(column.total for column in columns)
            halves.append(ram(m, library, f"accumulators{half}", (*write, totals), address))
        earlier = register(m, "earlier", Mux(is_new, 0, Mux(step.half, *halves[::-1])))
        stored = register(m, "stored", Mux(self.store_half, *halves[::-1]))
        m.d.comb += self.store_accumulators.eq(stored)
        for column, value in zip(
            columns, lanes_of(earlier, design.built_accumulator_bits), strict=True
        ):
            m.d.comb += [column.earlier.eq(value), column.restarts.eq(restarts)]
