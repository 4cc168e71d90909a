"""Winograd's transforms, on tiles that pass one position a cycle."""

from collections.abc import Sequence
from itertools import zip_longest

from amaranth import Cat, Const, Module, Mux, Value, signed

from dse.backends.rtl.gateware.parts import choose, delayed, flag, register
from dse.engines.core.filters import (
    AxisTransform,
    input_filter,
    inverse_factors,
    output_filter,
    scale_shift,
)
from dse.engines.winograd.form import Form

# The position along both axes in a direct layer. It is past every row of the matrices.
DIRECT = 7
POSITION_BITS = 3


def positions_for(
    m: Module, name: str, axis: AxisTransform, form: Form, x: Value, y: Value
) -> Value:
    """Return what a transform needs to know, given the position of the value that enters it."""
    across = delayed(m, f"{name}_x", x, axis.lag - 1)
    down = delayed(m, f"{name}_y", y, axis.cycles(1) + axis.lag * form.side - 1)
    return Cat(across, down)


def transform_inputs(m: Module, form: Form, value: Value, positions: Value) -> Value:
    axis, growth = input_filter(form), form.input_growth_bits
    bits = len(value) + (growth + 1) // 2, len(value) + growth
    return _both_axes(m, axis, form, value, positions, bits)


def transform_outputs(m: Module, form: Form, value: Value, positions: Value, bits: int) -> Value:
    """The result fits `bits`, so whatever overflows on the way cancels."""
    shift = scale_shift(form)
    value = _both_axes(m, output_filter(form), form, value, positions, (bits + shift,) * 2) >> shift
    factors = inverse_factors(form)
    for stage, factor in enumerate(factors, 1):
        scaled = value.shift_left(abs(factor).bit_length() - 1)
        total = value + scaled if factor > 0 else value - scaled
        value = (flag if stage == len(factors) else register)(m, f"divided{stage}", total[:bits])
    return value[:bits].as_signed()


def _both_axes(
    m: Module,
    axis: AxisTransform,
    form: Form,
    value: Value,
    positions: Value,
    bits: tuple[int, ...],
) -> Value:
    value = _filter(m, "across", axis, 1, value, positions[:POSITION_BITS], bits[0])
    return _filter(m, "down", axis, form.side, value, positions[POSITION_BITS:], bits[1])


def _filter(
    m: Module, name: str, axis: AxisTransform, spacing: int, value: Value, row: Value, bits: int
) -> Value:
    """`row` comes a cycle early, so that it is decoded into registers."""
    taps = [value]
    for tap in range(axis.taps):
        taps.append(delayed(m, f"{name}_tap{tap + 1}", taps[-1], spacing))

    def decoded(what: str, settings: Sequence[int]) -> Value:
        width = max(1, max(settings).bit_length())
        return choose(m, f"{name}_{what}", row, [Const(each, width) for each in settings])

    # Each is a value, with whether it counts negatively in each row.
    terms: list[tuple[Value, list[bool]]] = []
    for index, (column, sources) in enumerate(zip(axis.columns, axis.sources, strict=True)):
        source = decoded(f"source{index}", [sources.index(x[:2]) if x else 0 for x in column])
        is_unused = decoded(f"is_unused{index}", [x is None for x in column])
        choices = [taps[tap].shift_left(shift) for tap, shift in sources]
        for bit in source:
            pairs = zip_longest(choices[::2], choices[1::2])
            choices = [even if odd is None else Mux(bit, odd, even) for even, odd in pairs]
        width = min(bits, len(choices[0]))
        term = register(m, f"{name}_term{index}", Mux(is_unused, 0, choices[0]), signed(width))
        terms.append((term, [bool(x and x.is_negative) for x in column]))
    for level in range(1, axis.adder_cycles):
        totals = []
        for index, (first, signs) in enumerate(terms[::2]):
            total = first
            for second, others in terms[2 * index + 1 :][:1]:
                opposed = [sign != other for sign, other in zip(signs, others, strict=True)]
                early = delayed(m, f"{name}_opposed", decoded("is_opposed", opposed), level - 1)
                minus = flag(m, f"{name}_minus", early)
                flipped = (second.as_unsigned() ^ minus.replicate(len(second))).as_signed()
                total = (Cat(1, first).as_signed() + Cat(minus, flipped).as_signed()) >> 1
                total = total[: min(bits, max(len(first), len(second)) + 1)].as_signed()
            totals.append((register(m, f"{name}_sum{level}_{index}", total), signs))
        terms = totals
    return terms[0][0]
