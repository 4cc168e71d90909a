"""One array of multipliers, with its input buffer and its accumulators.

Rows are input channels and columns output channels. A column adds its products in a chain, as DSP
blocks cascade, so each link runs one cycle behind the link before.

In a paired array a link takes two rows, by Winograd's identity for inner products:

    x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1

The sum of x0 x1 is the same for every column, and that of w0 w1 for every pixel. So each is found
once, and corrects many sums.
"""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.load import input_write
from dse.backends.rtl.gateware.loops import running_total
from dse.backends.rtl.gateware.parts import delayed, flag, lanes_of, ram, register
from dse.backends.rtl.gateware.winograd import POSITION_BITS, transform_inputs, transform_outputs
from dse.engines.core.hardware import CoreHardware

# From an input's address to the value without its zero point.
READ_CYCLES = 3
COORDINATE_BITS = 16


def walk_bits(design: CoreHardware) -> dict[str, int]:
    """The values that follow the loops, from a start that each array has for itself."""
    return {"input": design.input_address_bits, "y": COORDINATE_BITS, "x": COORDINATE_BITS}


def array_orders(design: CoreHardware) -> wiring.Signature:
    """What the compute unit tells every array alike, each in the cycle in which it is needed."""
    accumulator = design.accumulator_address_bits + 1
    members = {
        **dict.fromkeys(("start", "moves", "is_max", "is_folded"), 1),
        **{f"{name}_increment": bits for name, bits in walk_bits(design).items()},
        "rows": design.input_address_bits,
        # Each folded tap lies a column further on, so it leaves the patch a column sooner.
        **{f"columns{tap}": signed(COORDINATE_BITS) for tap in range(design.folded_taps)},
        "zero": signed(design.bits),
        **dict.fromkeys(("input_positions", "output_positions"), 2 * POSITION_BITS),
        # A sum starts again: from what the accumulators hold, unless it is new.
        **dict.fromkeys(("reads", "restarts", "is_new", "writes"), 1),
        **dict.fromkeys(("read_address", "write_address"), accumulator),
    }
    return wiring.Signature({name: Out(shape) for name, shape in members.items()})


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
        ports = {
            "operand": In(signed(design.operand_bits)).array(design.tn),
            "weight": In(signed(design.weight_bits)).array(design.tn),
            "positions": In(2 * POSITION_BITS),
            "is_max": In(1),
            # The sum starts again, from `earlier`.
            "restarts": In(1),
            "earlier": In(design.built_accumulator_bits),
            "total": Out(design.built_accumulator_bits),
        }
        if design.paired:
            # The chain starts from the weights' correction, and then loses the inputs'.
            shape = signed(design.chain_bits)
            ports |= {"weight_correction": In(shape), "input_correction": In(shape)}
            ports["chain"] = Out(shape)
        super().__init__(ports)

    def elaborate(self, library: Library) -> Module:
        m, design = Module(), self.design
        value = self._paired_sum(m) if design.paired else self._sum(m)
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

    def _sum(self, m: Module) -> Value:
        pairs = zip(self.operand, self.weight, strict=True)
        factors = [[register(m, f"{x.name}_held", x) for x in pair] for pair in pairs]
        return _chain(m, "chain", factors, self.design.chain_bits)

    def _paired_sum(self, m: Module) -> Value:
        """A DSP block's own adder makes the first factor. The second takes an adder of LUTs."""
        factors = []
        for row in range(0, self.design.tn, 2):
            (x0, x1), (w0, w1) = self.operand[row : row + 2], self.weight[row : row + 2]
            first = register(m, f"{x0.name}_held", x0) + register(m, f"{w1.name}_held", w1)
            second = register(m, f"sum{row}", x1 + w0)
            factors.append([register(m, f"first{row}", first), register(m, f"second{row}", second)])
        start = register(m, "weight_correction_held", self.weight_correction)
        m.d.comb += self.chain.eq(_chain(m, "chain", factors, len(start), start))
        return flag(m, "corrected", (self.chain - self.input_correction)[: len(start)].as_signed())


class Array(wiring.Component):
    """The store has the accumulators two cycles after it asks, unless the array `reads` then."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        ports = {
            "orders": In(array_orders(design)),
            **{f"first_{name}": In(bits) for name, bits in walk_bits(design).items()},
            "inputs": In(input_write(design)),
            "weight": In(signed(design.weight_bits)).array(design.tm, design.tn),
            "store_address": In(design.accumulator_address_bits + 1),
            "store_accumulators": Out(design.tm * design.built_accumulator_bits),
        }
        if design.paired:
            ports["weight_correction"] = In(signed(design.chain_bits)).array(design.tm)
            ports["chains"] = Out(design.tm * design.chain_bits)
        super().__init__(ports)

    def elaborate(self, library: Library) -> Module:
        m, design, orders = Module(), self.design, self.orders
        operands = self._operands(m, library)
        totals = Signal(len(self.store_accumulators))
        address = Mux(orders.reads, orders.read_address, self.store_address)
        held = ram(
            m, library, "accumulators", (orders.writes, orders.write_address, totals), address
        )
        m.d.comb += self.store_accumulators.eq(register(m, "stored", held))
        earlier = register(m, "earlier", Mux(orders.is_new, 0, held))
        shared = {"operand": operands, "positions": orders.output_positions}
        shared |= {"is_max": orders.is_max, "restarts": orders.restarts}
        if design.paired:
            shared["input_correction"] = self._input_correction(m, operands)
        columns = []
        for index, value in enumerate(lanes_of(earlier, design.built_accumulator_bits)):
            inputs = shared | {"weight": self.weight[index], "earlier": value}
            if design.paired:
                inputs["weight_correction"] = self.weight_correction[index]
            columns.append(
                instantiate(m, library, f"column{index}", "dse_column", Column, design, **inputs)
            )
        m.d.comb += totals.eq(Cat(column.total for column in columns))
        if design.paired:
            m.d.comb += self.chains.eq(Cat(column.chain for column in columns))
        return m

    def _operands(self, m: Module, library: Library) -> list[Value]:
        design, orders, write = self.design, self.orders, self.inputs
        address, y, x = (
            running_total(
                m,
                name,
                orders.start,
                getattr(self, f"first_{name}"),
                orders.moves,
                getattr(orders, f"{name}_increment"),
            )
            for name in walk_bits(design)
        )
        inside = self._inside(m, y, x.as_signed())
        entries = lanes_of(write.entry, design.word_bits)
        words = [
            ram(
                m,
                library,
                f"inputs{bank}",
                (chosen, write.address, entry),
                address,
                1,
                design.input_in_uram,
            )
            for bank, (chosen, entry) in enumerate(zip(write.banks, entries, strict=True))
        ]
        operands = []
        for row, stored in enumerate(x for word in words for x in lanes_of(word, design.bits)):
            tap = min(row // (design.fold_channels or design.tn), design.folded_taps - 1)
            inputs = {"stored": stored, "zero": orders.zero, "is_inside": inside[tap]}
            inputs["positions"] = orders.input_positions
            lane = instantiate(
                m, library, f"row{row}", "dse_input_lane", InputLane, design, **inputs
            )
            # A paired array's odd rows go straight into an adder.
            skew = row >> design.paired
            is_added = design.paired and row % 2 == 1 and skew > 0
            operand = delayed(m, f"skewed{row}", lane.operand, skew - is_added)
            operands.append(flag(m, f"skewed{row}", operand) if is_added else operand)
        return operands

    def _inside(self, m: Module, y: Value, x: Value) -> list[Value]:
        """Return whether each folded tap's input is in the patch. Between trips none is."""
        orders, taps = self.orders, range(self.design.folded_taps)
        in_rows = register(m, "in_rows", y < orders.rows) & flag(m, "is_trip", orders.moves)
        in_columns = [
            register(m, f"past_left{tap}", x >= -tap)
            & register(m, f"before_right{tap}", x < getattr(orders, f"columns{tap}"))
            for tap in taps
        ]
        return [
            register(m, f"is_inside{tap}", in_rows & Mux(orders.is_folded, own, in_columns[0]))
            for tap, own in enumerate(in_columns)
        ]

    def _input_correction(self, m: Module, operands: Sequence[Value]) -> Value:
        late = [delayed(m, f"late{row}", x, 2) for row, x in enumerate(operands)]
        pairs = list(zip(late[::2], late[1::2], strict=True))
        return _chain(m, "input_correction", pairs, self.design.chain_bits)


def _chain(
    m: Module, name: str, factors: Sequence[Sequence[Value]], bits: int, total: Value | None = None
) -> Value:
    """Add up products, of which each comes a cycle after the one before."""
    for link, (first, second) in enumerate(factors):
        product = register(m, f"{name}_product{link}", first * second)
        chained = product if total is None else total + product
        total = register(m, f"{name}{link}", chained, signed(bits))
    return total
