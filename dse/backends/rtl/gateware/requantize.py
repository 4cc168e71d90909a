"""One lane of the store, which computes what `dse.compiler.arithmetic` defines."""

from itertools import pairwise
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.library import Library
from dse.backends.rtl.gateware.parts import (
    choose,
    delayed,
    descriptor_signature,
    flag,
    ram,
    register,
)
from dse.compiler.arithmetic import LINE_BITS, SLOPE_BITS, SUM_BITS
from dse.compiler.program.descriptors import step_layout
from dse.engines.core.hardware import CoreHardware
from dse.engines.core.memories import limbs
from dse.graph.passes.floats import Rounding

# A plane's numbers are asked for this many cycles before its accumulator arrives.
PLANE_LEAD_CYCLES = 1
_SHIFT_CYCLES = 5
_FLOAT_BITS = 24


class StoreLane(wiring.Component):
    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        store = step_layout(design)["store"]
        assert isinstance(store, dict)
        ports = {name: In(descriptor_signature(store[name])) for name in ("first", "add", "second")}
        ports |= {
            # This lane's part of a word of constants.
            "is_point": In(1),
            "is_channel": In(1),
            "ends_record": In(1),
            "record": In(range(2 * design.tile_planes)),
            "index": In(10),
            "constant": In(design.bits),
            "plane": In(range(2 * design.tile_planes)),
            "accumulator": In(signed(design.built_accumulator_bits)),
            "has_residual": In(1),
            "residual": In(signed(design.bits)),
            "value": Out(signed(design.bits)),
            "saturates": Out(1),
        }
        super().__init__(ports)

    def elaborate(self, library: Library) -> Module:
        m, design = Module(), self.design
        self._m, self._library, self._cycle = m, library, 0
        self._saturated: list[tuple[int, Value]] = []
        value = self._activate("first", self._requantize(), self.first, 0, design.has("table"))
        if design.has("residual"):
            before, plain = self._cycle, value[: design.bits].as_signed()
            added = self._add(value, delayed(m, "residual", self.residual, before - 1))
            value = self._activate("second", added, self.second, 1, design.has("residual_table"))
            plain = delayed(m, "plain", plain, self._cycle - before)
            value = self._stage("chosen", Mux(self.has_residual, value, plain))
        assert self._cycle == design.lane_cycles, (self._cycle, design.lane_cycles)
        flags = [delayed(m, "saturated", x, self._cycle - cycle) for cycle, x in self._saturated]
        m.d.comb += [self.value.eq(value), self.saturates.eq(Cat(flags).any())]
        return m

    def _stage(self, name: str, value: Value, shape: Any = None) -> Signal:
        """Register the main value, which moves the pipeline on."""
        self._cycle += 1
        return register(self._m, name, value, shape)

    def _requantize(self) -> Value:
        m, design, widths = self._m, self.design, self.design.widths
        parts = Signal(design.bits * (design.channel_words - 1), reset_less=True)
        with m.If(self.is_channel):
            m.d.sync += parts.eq(Cat(parts[design.bits :], self.constant))
        record = Cat(parts, self.constant)[: widths.bias + 8 + 2 * widths.multiplier]
        write = self.is_channel & self.ends_record, self.record, record
        record = ram(m, self._library, "channels", write, self.plane)
        bias, rest = record[: widths.bias].as_signed(), record[widths.bias :]
        accumulator = self.accumulator.shift_left(widths.bias_fraction)
        value = self._stage("biased", accumulator + bias)
        # The stored shift counts from the furthest shift to the left.
        amount = register(m, "amount", rest[:7])
        value = self._shift("shifted", value.shift_left(widths.shifted), amount, widths.shifted)
        both = delayed(m, "multipliers", rest[8:], self._cycle)
        multiplier = Mux(value[-1], both[widths.multiplier :], both[: widths.multiplier])
        value = self._multiply("scaled", value, multiplier, design.product_cycles)
        point = widths.multiplier + widths.guard
        value, *ties = self._near_tie(value, point) if widths.is_exact else (value, 0)
        return self._round("rounded", value[point - 1 :], self.first, *ties)

    def _add(self, value: Value, early: Value) -> Value:
        """The residual comes a cycle before the value."""
        m, design, add = self._m, self.design, self.add
        residual, factor = register(m, "residual_late", early), add.main_multiplier
        if design.has("residual_product"):
            factor = register(m, "factor", Mux(add.is_product, early - add.zero, factor))
        other = _product(m, "other", residual, add.multiplier, design.product_cycles)
        other = register(m, "offset", other + add.offset)
        value = self._multiply("main", value, factor, design.product_cycles)
        value = self._stage("total", self._stage("main_late", value) + other).shift_left(1)
        below = Cat(add.shift > bit for bit in range(len(value)))
        dropped = register(m, "dropped", value & register(m, "below", below))
        is_inexact = delayed(m, "is_inexact", dropped.any(), _SHIFT_CYCLES - 1)
        value = self._shift("aligned", value, add.shift, SUM_BITS + 2, is_steady=True)
        value = self._round("sum", value, self.second, is_inexact)
        value = self._stage(
            "limited", _saturated(value[:SUM_BITS], value[-1], value[SUM_BITS - 1 :])
        )
        if design.has("residual_slope"):
            slope = Mux(value[-1], add.slope, 1 << SLOPE_BITS)
            value = self._multiply("leaky", value, slope, 3)
            halves = value[SLOPE_BITS - 1 :].as_signed() + 1
            value = self._stage("sloped", halves >> 1, signed(SUM_BITS + 1))
        return value

    def _multiply(self, name: str, value: Value, multiplier: Value, cycles: int) -> Value:
        self._cycle += cycles
        return _product(self._m, name, value, multiplier, cycles)

    def _shift(
        self, name: str, value: Value, amount: Value, bits: int, is_steady: bool = False
    ) -> Value:
        """Shift right and saturate, two bits of the amount a cycle, from the highest."""
        m, sign = self._m, value[-1]
        overflows: Value = Const(0)
        for low in (6, 4, 2, 0):
            digit, kept = amount[low : low + 2], bits + 2**low - 1
            moved = [value.shift_right(index << low) for index in range(2 ** len(digit))]
            # Bits that no later stage can bring down must all be the sign.
            lost = [(x[kept - 1 :] ^ sign.replicate(len(x[kept - 1 :]))).any() for x in moved]
            wide = [Cat(x, sign.replicate(kept))[: min(kept, len(value))] for x in moved]
            value = choose(m, f"{name}_by{1 << low}", digit, wide).as_signed()
            lost = [each | overflows for each in lost]
            overflows = choose(m, f"{name}_overflows", digit, lost)
            sign = register(m, f"{name}_sign", sign)
            amount = amount if is_steady else register(m, f"{name}_amount", amount[:low])
            self._cycle += 1
        limit = Cat((~sign).replicate(bits - 1), sign)
        return self._stage(name, Mux(overflows, limit, value[:bits]), signed(bits))

    def _near_tie(self, product: Value, point: int) -> tuple[Value, Value, Value]:
        """To round to even, a product within half a float32's step of a tie is a tie.

        Return the product, whether it lies further above a tie than that, and if just below one.
        """
        m, whole = self._m, product[point:]
        size = whole ^ whole[-1].replicate(len(whole))
        # That half step is the lowest bit of `coarse`, and moves up as the whole part grows.
        least = point - 1 - _FLOAT_BITS
        steps = Cat(~size[bit:].any() for bit in range(_FLOAT_BITS))
        coarse = register(m, "coarse", steps).shift_left(least)
        product = self._stage("sized", product)
        fraction = product[: point - 1]
        is_even = self.first.rounding == Rounding.HALF_EVEN
        passes = register(m, "passes", (fraction & coarse.shift_left(1)).any())
        reaches = register(m, "reaches", (fraction & coarse).any())
        has_more = register(m, "has_more", (fraction & ~coarse).any())
        is_below = register(m, "is_below", (fraction | ~coarse).all())
        is_inexact = passes | Mux(is_even, reaches & has_more, reaches | has_more)
        return self._stage("tested", product), is_inexact, is_below

    def _round(
        self,
        name: str,
        halves: Value,
        activation: Any,
        is_inexact: Value,
        is_below: Value | int = 0,
    ) -> Value:
        """Round a count of halves. `is_inexact` if it lost something below its last half."""
        whole, goes_up = halves[1:].as_signed(), halves[0]
        if self.design.exact_requantizer:
            modes = {
                Rounding.HALF_UP: goes_up,
                Rounding.HALF_EVEN: Mux(goes_up, is_inexact | whole[0], is_below & whole[0]),
                Rounding.HALF_AWAY: goes_up & (is_inexact | ~whole[-1]),
                Rounding.FLOOR: Const(0),
                Rounding.HALF_TOWARD_ZERO: goes_up & (is_inexact | whole[-1]),
            }
            goes_up = choose(
                self._m, f"{name}_up", activation.rounding, [modes[x] for x in Rounding]
            )
            whole = self._stage(f"{name}_down", whole)
        return self._stage(name, whole + goes_up, signed(len(whole) + 1))

    def _activate(self, name: str, value: Value, stage: Any, table: int, has_table: bool) -> Value:
        m = self._m
        value = self._stage(f"{name}_zeroed", value + stage.zero)
        is_low = register(m, f"{name}_is_low", value < stage.low)
        is_high = register(m, f"{name}_is_high", value > stage.high)
        value = self._stage(f"{name}_compared", value, stage.low.shape())
        self._saturated.append(
            (self._cycle, is_low & stage.counts_low | is_high & stage.counts_high)
        )
        value = self._stage(name, Mux(is_high, stage.high, Mux(is_low, stage.low, value)))
        if not has_table:
            return value
        before = self._cycle
        writes = self.is_point & (self.record[0] == table)
        point = self._look_up(f"{name}_table", value[: self.design.bits], stage, writes)
        value = delayed(m, f"{name}_passed", value, self._cycle - before)
        return self._stage(f"{name}_activated", Mux(stage.has_table, point, value))

    def _look_up(self, name: str, value: Value, stage: Any, writes: Value) -> Value:
        m, bits = self._m, self.design.bits
        if bits == 8:
            write = writes, self.index[:8], self.constant
            self._cycle += 1
            point = ram(m, self._library, name, write, Cat(value[:-1], ~value[-1]))
            return self._stage(f"{name}_point", point.as_signed())
        # An entry holds both ends of a line, so it is written as the second arrives.
        previous = Signal(bits, name=f"{name}_previous", reset_less=True)
        entry = Signal(9, name=f"{name}_entry", reset_less=True)
        with m.If(self.is_point):
            m.d.sync += [previous.eq(self.constant), entry.eq(self.index)]
        write = writes & self.index.any(), entry, Cat(previous, self.constant)
        value = self._stage(f"{name}_at", Mux(stage.is_direct, value << LINE_BITS, value), bits)
        self._cycle += 1
        ends = ram(m, self._library, name, write, Cat(value[LINE_BITS:-1], ~value[-1]))
        ends = self._stage(f"{name}_ends", ends)
        start, end = ends[:bits].as_signed(), ends[bits:].as_signed()
        place = delayed(m, f"{name}_place", value[:LINE_BITS], 3)
        rise = self._multiply(f"{name}_rise", self._stage(f"{name}_slope", end - start), place, 3)
        start = delayed(m, f"{name}_start", start, 4)
        halves = Cat(1, start) + rise[LINE_BITS - 1 : LINE_BITS + bits]
        return self._stage(f"{name}_point", halves[1:], signed(bits))


def _saturated(low: Value, sign: Value, high: Value) -> Value:
    fits = high.all() | ~high.any()
    return Mux(fits, low, Cat((~sign).replicate(len(low) - 1), sign)).as_signed()


def _product(m: Module, name: str, value: Value, multiplier: Value, cycles: int) -> Value:
    """Multiply a signed value by a narrow one, in pieces that each fill one DSP block."""
    multiplier = register(m, f"{name}_multiplier", multiplier)
    shape, starts = signed(len(value) + len(multiplier)), limbs(len(value), len(multiplier))
    pieces = [value[start:end] for start, end in pairwise(starts)]
    products = []
    for index, piece in enumerate([*pieces, value[starts[-1] :].as_signed()]):
        product = register(m, f"{name}_limb{index}", piece) * multiplier
        products.append(delayed(m, f"{name}_product{index}", product, 2).shift_left(starts[index]))
    total = products[0]
    for stage in range(1, cycles - 2):
        for product in products[stage : stage + 1]:
            total += delayed(m, f"{name}_late", product, stage - 1)
        hold = flag if stage == cycles - 3 else register
        total = hold(m, f"{name}_sum", total[: shape.width].as_signed())
    return total[: shape.width].as_signed()
