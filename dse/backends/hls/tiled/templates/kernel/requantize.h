// Turns one accumulator into one output value: requantise, activate, add the residual, activate again.
#ifndef DSE_REQUANTIZE_H
#define DSE_REQUANTIZE_H

#include "job.h"
#include "types.h"

template <typename Number>
Number clamp(Number x, Number low, Number high) {
#pragma HLS INLINE
    return x < low ? low : x > high ? high : x;
}
{% if design.is_float %}
{% if table_stages %}

// Zero lies at the middle point. Past either end, the last straight line carries on.
inline Wide look_up(Wide x, const Activation &activation, const Value points[TABLE_POINTS]) {
#pragma HLS INLINE
    const float position = x * activation.table_gain + TABLE_POINTS / 2;
    const int index = int(clamp<float>(position, 0, TABLE_POINTS - 2));
    const float left = points[index];
    return left + (points[index + 1] - left) * (position - index);
}
{% endif %}
{% else %}

template <int WIDTH>
Total saturate(Total x) {
#pragma HLS INLINE
    return clamp(x, -(Total(1) << (WIDTH - 1)), (Total(1) << (WIDTH - 1)) - 1);
}

// The low WIDTH bits, signed or not. They change no value, but show synthesis how wide it is.
template <int WIDTH>
Total as_signed(Total x) {
#pragma HLS INLINE
    return Total(uint64_t(x) << (64 - WIDTH)) >> (64 - WIDTH);
}

template <int WIDTH>
Total as_unsigned(Total x) {
#pragma HLS INLINE
    return x & ((Total(1) << WIDTH) - 1);
}

inline Total round_shift(Total x, int shift, int rounding = HALF_UP) {
#pragma HLS INLINE
    Total half = (Total(1) << shift) >> 1;
{% if widths.is_exact %}
    if (rounding == FLOOR) half = 0;
    if (half && rounding == HALF_EVEN) half -= 1 - (x >> shift & 1);
    if (half && rounding == HALF_AWAY) half -= x < 0;
    if (half && rounding == HALF_TOWARD_ZERO) half -= x > 0;
{% endif %}
    return (x + half) >> shift;
}

{% if widths.is_exact %}
// ONNX's runtimes hold a product in a float, so one within half a float's step of a tie is a tie.
inline Total as_float_tie(Total product) {
#pragma HLS INLINE
    const int point = MULTIPLIER_BITS + GUARD_BITS;
    const Total tie = ((product >> point) * 2 + 1) * (Total(1) << (point - 1));
    const Total size = tie < 0 ? -tie : tie;
    Total half_step = 0;
leading_one:
    for (int bit = point - 1; bit < point + ADDEND_BITS; bit++) {
#pragma HLS UNROLL
        if (size >> bit & 1) half_step = Total(1) << (bit - 24);
    }
    return product >= tie - half_step && product <= tie + half_step ? tie : product;
}

{% endif %}
// One of a channel's constants. It is wider than a lane, so lies in COUNT parts, the lowest first.
template <int FIRST, int COUNT>
Total constant(const Value parts[CONSTANT_WORDS][LANES], int lane) {
#pragma HLS INLINE
    uint64_t bits = 0;
constant_parts:
    for (int part = 0; part < COUNT; part++) {
#pragma HLS UNROLL
        bits |= uint64_t(uint{{ widths.value }}_t(parts[FIRST + part][lane])) << (BITS * part);
    }
    return as_signed<BITS * COUNT>(bits);
}

inline Total rescale(Total accumulator, const Value constants[CONSTANT_WORDS][LANES], int lane,
                     int rounding) {
#pragma HLS INLINE
{% for name in ("bias", "shift", "positive", "negative") %}
    const Total {{ name }} = constant<{{ constant_words[:loop.index0] | sum }}, {{ constant_words[loop.index0] }}>(constants, lane);
{% endfor %}
    const Total biased = accumulator{{ " * (1 << %d)" % widths.bias_fraction if widths.bias_fraction }} + bias;
    // What would not survive a shift to the left saturates first, so that 64 bits hold it.
    const int left = shift < 0 ? int(-shift) : 0, right = shift < 0 ? 0 : int(shift);
    const Total reach = (Total(1) << (SHIFTED_BITS - 1) >> left) + 1;
    const Total moved = Total(uint64_t(clamp(biased >> right, -reach, reach)) << left);
    const Total shifted = as_signed<SHIFTED_BITS>(saturate<SHIFTED_BITS>(moved));
    Total product = shifted * as_unsigned<MULTIPLIER_BITS>(shifted < 0 ? negative : positive);
{% if widths.is_exact %}
    if (rounding == HALF_EVEN) product = as_float_tie(product);
{% endif %}
    return round_shift(product, MULTIPLIER_BITS + GUARD_BITS, rounding);
}
{% if adds %}

inline Total add_residual(Wide x, Value residual, const Scaling &scaling) {
#pragma HLS INLINE
    const Total offset = Total(uint64_t(scaling.offset_high) << 32 | scaling.offset_low);
    const Total sum = as_signed<ADDEND_BITS>(x) * as_unsigned<MULTIPLIER_BITS>(scaling.main_multiplier) +
                      residual * as_unsigned<MULTIPLIER_BITS>(scaling.residual_multiplier) +
                      as_signed<48>(offset);
    return saturate<SUM_BITS>(round_shift(sum, scaling.add_shift & 63, scaling.second.rounding));
}
{% endif %}
{% if table_stages %}

inline Wide look_up(Wide x, const Activation &activation, const Value points[TABLE_POINTS]) {
#pragma HLS INLINE
{% if widths.value == 8 %}
    return points[x + 128];
{% else %}
    // The high bits of a value choose a straight line, and the low bits a place on it.
    const int line = 1 << {{ line_bits }};
    const unsigned position = (activation.table_gain == 1 ? x : x * line) + (1 << (BITS - 1));
    const Wide left = points[position / line], rise = points[position / line + 1] - left;
    return left + Wide(round_shift(rise * int(position % line), {{ line_bits }}));
{% endif %}
}
{% endif %}
{% endif %}
{% macro activate(stage) %}
{% if stage in leaky_stages and design.is_float %}
    if (job.{{ stage }}_unit == LEAKY && x < 0) x *= scaling.{{ stage }}.slope;
{% elif stage in leaky_stages and stage == "second" %}
    if (job.second_unit == LEAKY && x < 0)
        x = Wide(round_shift(as_signed<SUM_BITS>(x) * as_unsigned<{{ slope_bits + 1 }}>(scaling.second.slope), {{ slope_bits }}));
{% endif %}
    x = clamp(x{{ "" if design.is_float else " + scaling.%s.zero" % stage }}, scaling.{{ stage }}.low, scaling.{{ stage }}.high);
{% if stage in table_stages %}
    if (job.{{ stage }}_unit == TABLE) x = look_up(x, scaling.{{ stage }}, tables[{{ table_stages.index(stage) }}][lane]);
{% endif %}
{% endmacro %}

inline Value requantize(Total accumulator, Value residual, const Job &job, const Scaling &scaling,
                        const Value constants[CONSTANT_WORDS][LANES], {{ "const Tables tables, " if table_stages }}int lane) {
#pragma HLS INLINE
{% if design.is_float %}
    Wide x = accumulator + constants[0][lane];
{% else %}
    Wide x = Wide(rescale(accumulator, constants, lane, scaling.first.rounding));
{% endif %}
{{ activate("first") -}}
{% if adds %}
    if (!job.has_residual) return Value(x);
    x = {{ "x + residual" if design.is_float else "Wide(add_residual(x, residual, scaling))" }};
{{ activate("second") -}}
{% endif %}
    return Value(x);
}

#endif
