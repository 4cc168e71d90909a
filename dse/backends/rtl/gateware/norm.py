"""The norm unit, which computes what `dse.compiler.norms` defines as a loader's words go by.

Words come plane by plane, so what is known of each pixel waits in small memories. A step may only
measure, and then passes no word on.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dse.backends.rtl.gateware.library import Library, instantiate
from dse.backends.rtl.gateware.loops import Countdown, counter
from dse.backends.rtl.gateware.parts import (
    delayed,
    descriptor_signature,
    flag,
    lanes_of,
    ram,
    register,
    rom,
)
from dse.compiler.norms import log_table, power_table
from dse.compiler.program.descriptors import norm_layout
from dse.engines.core.hardware import NORM_FUNCTIONS, NORM_PIXELS, CoreHardware
from dse.engines.core.tokens import norm_cycles
from dse.engines.tiled.activations import NormWidths

# The cycles, from a word's arrival, in which a lane has its product and then its power.
_PRODUCT, _POWER = 6, 12
_POWER_CYCLES, _LOG_CYCLES = 5, 8


class _Word(NamedTuple):
    """What is known of the word in one stage of the pipeline."""

    is_valid: Value
    is_first: Value
    is_last: Value
    pixel: Value


class NormLane(wiring.Component):
    """One channel. Its one multiplier serves for means, squares, exponents and scaling."""

    def __init__(self, design: CoreHardware) -> None:
        self.design, widths = design, design.norm_widths
        super().__init__(
            {
                "step": In(descriptor_signature(norm_layout(design))),
                # In cycle 2.
                "value": In(signed(design.bits)),
                "is_used": In(1),
                "centre": In(signed(widths.centred)),
                # In cycle 3, and in cycle 6.
                "factor": In(widths.gain),
                "level": In(signed(widths.level)),
                "term": Out(signed(widths.term)),
                "result": Out(design.bits),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design, step = Module(), self.design, self.step
        widths, bits = design.norm_widths, design.bits
        centred = Mux(self.is_used, self.value.shift_left(widths.fraction) - self.centre, 0)
        centred = flag(m, "centred", centred[: widths.centred].as_signed())
        squares = register(m, "squares", step.finds_total & ~step.is_softmax & design.has("norm"))
        factor = register(m, "factor", Mux(squares, centred, self.factor), signed(widths.gain + 1))
        product = register(m, "product", register(m, "operand", centred) * factor)
        half = Mux(squares, 0, 1 << widths.point - 1)
        product = register(m, "rounded", product + half, product.shape())
        scaled = product[widths.point :].as_signed()
        fits = scaled[bits - 1 :].all() | ~scaled[bits - 1 :].any()
        result = Mux(fits, scaled[:bits], Cat((~scaled[-1]).replicate(bits - 1), scaled[-1]))
        term = Mux(squares, product, scaled)
        if design.has("softmax"):
            is_hidden = ~self.is_used | (self.value == -(1 << bits - 1))
            is_hidden = delayed(m, "is_hidden", is_hidden, _PRODUCT - 1)
            level = register(m, "level", self.level - scaled)
            power = _power(m, library, level, is_hidden, widths.power, widths)
            share = register(m, "share", power[widths.power - bits - 1 :] + 1)[1:]
            share = Mux(share[bits], (1 << bits) - 1, share[:bits]) ^ 1 << bits - 1
            is_softmax = step.is_softmax | (not design.has("norm"))
            result, term = Mux(is_softmax, share, result), Mux(is_softmax, power, term)
        m.d.comb += self.result.eq(register(m, "held_result", result, bits))
        m.d.comb += self.term.eq(register(m, "held_term", term, self.term.shape()))
        return m


class NormUnit(wiring.Component):
    """`is_done` pulses when a step that measures has left nothing in the pipeline."""

    def __init__(self, design: CoreHardware) -> None:
        self.design = design
        super().__init__(
            {
                "step": In(descriptor_signature(norm_layout(design))),
                "start": In(1),
                "has_word": In(1),
                "word": In(design.word_bits),
                "has_result": Out(1),
                "result": Out(design.word_bits),
                "is_done": Out(1),
            }
        )

    def elaborate(self, library: Library) -> Module:
        m, design, step = Module(), self.design, self.step
        self._m, self._library, self._levels = m, library, design.lanes.bit_length() - 1
        has_word, word = flag(m, "arrives", self.has_word), register(m, "arrived", self.word)
        ends_plane = has_word & Countdown(m, "pixel", step.last_pixel, self.start, has_word).is_last
        is_last = Countdown(m, "plane", step.last_plane, self.start, ends_plane).is_last
        is_first = Signal(reset_less=True)
        m.d.sync += is_first.eq(self.start | is_first & ~ends_plane)
        pixel = counter(m, "pixel", NORM_PIXELS, self.start | ends_plane, has_word)
        self._words = [_Word(has_word, is_first, is_last, pixel)]
        drain, draining = norm_cycles(design, "") - 1, Signal(name="draining")
        drained = counter(m, "drained", drain, ~draining, draining) == drain - 1
        m.d.sync += draining.eq(ends_plane & is_last & step.measures | draining & ~drained)
        m.d.sync += self.is_done.eq(draining & drained)

        values = lanes_of(word, design.bits)
        in_last = register(m, "in_last", Cat(step.last_lane >= n for n in range(design.lanes)))
        used = Mux(is_last, in_last, -1)[: design.lanes]
        # For each function: the cycle of its results, whether there is one, and the result.
        results: dict[str, tuple[int, Value, Value]] = {}
        peak = None
        if design.has("softmax") or design.has("argmax"):
            cycle, peak = self._peak(values, used)
            at = self._at(cycle)
            index = peak[-design.bits :] ^ 1 << design.bits - 1
            results["argmax"] = cycle, at.is_valid & at.is_last, index
        if design.has("softmax") or design.has("norm"):
            scaled = self._scale(values, used, peak)
            for name, cycle in {"norm": _PRODUCT + 1, "softmax": _POWER + 2}.items():
                results[name] = cycle, self._at(cycle).is_valid, scaled
        for name in filter(design.has, NORM_FUNCTIONS):
            cycle, is_valid, result = results[name]
            assert cycle + 1 == norm_cycles(design, name), "the schedule knows the pipeline's depth"
            with m.If(getattr(step, f"is_{name}")):
                m.d.comb += self.has_result.eq(is_valid & ~step.measures)
                m.d.comb += self.result[: len(result)].eq(result)
        return m

    def _at(self, cycle: int) -> _Word:
        while len(self._words) <= cycle:
            self._words.append(self._next(f"word{len(self._words)}", self._words[-1]))
        return self._words[cycle]

    def _next(self, name: str, word: _Word, cycles: int = 1) -> _Word:
        is_valid, rest = word.is_valid, delayed(self._m, name, Cat(word[1:]), cycles)
        for _ in range(cycles):
            is_valid = flag(self._m, f"{name}_is_valid", is_valid)
        return _Word(is_valid, rest[0], rest[1], rest[2:])

    def _peak(self, values: list[Value], used: Value) -> tuple[int, Value]:
        """Return a cycle, and in it a pixel's greatest value so far, followed by its index."""
        m, design, bits = self._m, self.design, self.design.bits

        def greater(first: Value, second: Value) -> Value:
            return Mux(second[:bits].as_signed() > first[:bits].as_signed(), second, first)

        least, index_bits = Const(1 << bits - 1, bits), bits * design.has("argmax")
        lanes = [
            Cat(register(m, f"candidate{n}", Mux(used[n], x, least), bits), Const(n, self._levels))
            for n, x in enumerate(values)
        ]
        best = _tree(m, "best", [x[: bits + index_bits] for x in lanes], greater)
        at = self._at(self._levels)
        opens_plane = at.is_valid & (at.pixel == 0)
        plane = counter(m, "index", 2**bits, opens_plane & at.is_first, opens_plane)
        best = Cat(best, plane)[: bits + index_bits]
        peak = self._running("peak", at, least, len(best), lambda so_far: greater(so_far, best))
        return self._levels + 2, peak

    def _scale(self, values: list[Value], used: Value, peak: Value | None) -> Value:
        """Add the lanes, and what finds each pixel's centre and factor. Return their results."""
        m, design, step, library = self._m, self.design, self.step, self._library
        widths, is_softmax = design.norm_widths, step.is_softmax & design.has("softmax")
        centre = Signal(widths.centred)
        factor = Signal(widths.gain)
        level = Mux(step.measures, 0, delayed(m, "level", factor[: widths.level], 3))
        shared = {
            "step": step,
            "centre": register(
                m, "centre", Mux(step.has_centre, centre, step.zero << widths.fraction)
            ),
            "factor": register(m, "gain", Mux(step.measures | is_softmax, step.gain, factor)),
            "level": register(m, "held_level", level),
        }
        lanes = []
        for index, value in enumerate(values):
            own = {"value": value, "is_used": used[index]}
            inputs = shared | {name: delayed(m, f"{name}{index}", x, 2) for name, x in own.items()}
            lanes.append(
                instantiate(m, library, f"lane{index}", "dse_norm_lane", NormLane, design, **inputs)
            )
        terms = _tree(m, "terms", [lane.term for lane in lanes], lambda a, b: a + b)
        early, late = (self._at(cycle + self._levels - 1) for cycle in (_PRODUCT, _POWER))
        at = _Word(*(Mux(is_softmax, *pair) for pair in zip(late, early, strict=True)))
        at = self._next("summed", at)
        total = self._running(
            "total", at, step.initial, widths.total, lambda so_far: so_far + terms
        )
        at = self._next("totalled", at, 2)

        found, new = at, total[widths.gain - widths.point :]
        if peak is not None and design.has("softmax"):
            pairs = zip(self._at(self._levels + 2), at, strict=True)
            found = _Word(*(Mux(is_softmax, *pair) for pair in pairs))
            new = Mux(is_softmax, peak[: design.bits].as_signed() << widths.fraction, new)
        write = found.is_valid & step.measures & ~step.finds_total, found.pixel, new[: len(centre)]
        m.d.comb += centre.eq(ram(m, library, "centres", write, self._at(0).pixel))

        log = _log(m, library, total, widths)
        new = register(m, "divisor", Mux(is_softmax, log, log >> 1) + step.offset)
        if design.has("norm"):
            power = _power(m, library, new, Const(0), widths.gain, widths)
            new = Mux(is_softmax, delayed(m, "divisor", new, _POWER_CYCLES), power)
        cycles = _LOG_CYCLES + 1 + _POWER_CYCLES * design.has("norm")
        assert _POWER + self._levels + 2 + cycles <= norm_cycles(design, "")
        at = self._next("divided", at, cycles)
        m.d.comb += (written := Signal.like(factor, name="new_factor")).eq(new)
        write = at.is_valid & step.finds_total, at.pixel, written
        m.d.comb += factor.eq(ram(m, library, "factors", write, self._at(1).pixel))
        return Cat(lane.result for lane in lanes)

    def _running(
        self, name: str, at: _Word, initial: Value, bits: int, update: Callable[[Value], Value]
    ) -> Value:
        """Return a pixel's new value, two cycles after `at`. `update` runs in the cycle between.

        A plane of one or two pixels comes round before the memory is written, and bypasses it.
        """
        m, step = self._m, self.step
        new, before = (Signal(bits, name=f"{name}_{x}", reset_less=True) for x in ("new", "before"))
        source = register(m, f"{name}_wait", Mux(step.last_pixel > 1, 2, step.last_pixel[0]))
        source = register(m, f"{name}_source", Mux(at.is_first, 3, source))
        updating = self._next(f"{name}_updating", at)
        writing = self._next(f"{name}_writing", updating)
        held = ram(m, self._library, f"{name}s", (writing.is_valid, writing.pixel, new), at.pixel)
        so_far = Mux(source[1], Mux(source[0], initial, held), Mux(source[0], before, new))
        with m.If(updating.is_valid):
            m.d.sync += [new.eq(update(so_far[:bits])), before.eq(new)]
        return new


def _tree(
    m: Module, name: str, values: Sequence[Value], join: Callable[[Any, Any], Value]
) -> Value:
    """Join neighbours, a level a cycle."""
    while len(values) > 1:
        pairs = enumerate(zip(values[::2], values[1::2], strict=True))
        values = [flag(m, f"{name}{len(values)}_{n}", join(*pair)) for n, pair in pairs]
    return values[0]


def _log(m: Module, library: Library, x: Value, widths: NormWidths) -> Value:
    """Move the highest one to the top, halving the shift each cycle. Look up what follows it."""
    x, whole = Cat(1, x[1:], Const(0, 64 - len(x))), Const(0, 0)
    for shift in (32, 16, 8, 4, 2, 1):
        is_high, kept = x[-shift:].any(), shift + widths.log_fraction
        x = register(
            m, f"log_by{shift}", Mux(is_high, x[-kept:], Cat(Const(0, kept), x[:-shift])[-kept:])
        )
        whole = register(m, f"log_whole{shift}", Cat(is_high, whole))
    fraction = rom(m, library, "logs", log_table(widths), x[:-1], widths.log_fraction)
    return register(m, "log", Cat(fraction, register(m, "log_whole", whole)))


def _power(
    m: Module, library: Library, level: Value, is_zero: Value, bits: int, widths: NormWidths
) -> Value:
    """Return 2^(bits - level), five cycles later."""
    point = widths.log_fraction
    is_zero = delayed(m, "power_is_zero", is_zero | ~level[-1] & level[point + 5 :].any(), 3)
    level = register(m, "power_level", Mux(level[-1], 0, level[: point + 5]))
    mantissa = rom(m, library, "powers", power_table(widths), level[:point], widths.mantissa)
    mantissa = register(m, "mantissa", mantissa).shift_left(bits - widths.mantissa)
    whole = delayed(m, "power_whole", level[point:], 2)
    coarse = register(m, "coarse", Mux(is_zero, 0, mantissa >> (whole[2:] << 2)))
    return register(m, "power", coarse >> register(m, "fine", whole[:2]))
