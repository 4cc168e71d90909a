// Turns one accumulator into one output value: rescale, activate, add the residual, activate again.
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
inline Wide rescale(Total x, int) {
#pragma HLS INLINE
    return x;
}
{% if leaky_stages %}

inline Wide leak(Wide x, Wide slope) {
#pragma HLS INLINE
    return x < 0 ? x * slope : x;
}
{% endif %}
{% if table_stages %}

// Zero lies at the middle point. Past either end, the last straight line carries on.
inline Wide look_up(Wide x, const Activation &activation, const Value points[TABLE_POINTS]) {
#pragma HLS INLINE
    const float position = x * activation.slope + TABLE_POINTS / 2;
    const int index = int(clamp<float>(position, 0, TABLE_POINTS - 2));
    const float left = points[index];
    return left + (points[index + 1] - left) * (position - index);
}
{% endif %}
{% else %}
// Shifts right and rounds halves up, or shifts left if `shift` is negative. Saturates.
inline Wide rescale(Total x, int shift) {
#pragma HLS INLINE
    const Total limit = Total(1) << (WIDE_BITS - 1);
    const Total shifted = shift > 0 ? ((x >> (shift - 1)) + 1) >> 1
                                    : Total(uint64_t(clamp(x, -limit, limit)) << -shift);
    return Wide(clamp(shifted, -limit, limit - 1));
}
{% if leaky_stages %}

inline Wide leak(Wide x, Wide slope) {
#pragma HLS INLINE
    // The cast and the mask change no value. They show synthesis that one DSP is wide enough.
    return x < 0 ? Wide((Total(Spared(x)) * (slope & 0x1ffff) + (1 << 15)) >> 16) : x;
}
{% endif %}
{% if table_stages %}

// The high bits of a value choose a straight line, and the low bits a place on it.
inline Wide look_up(Wide x, const Activation &, const Value points[TABLE_POINTS]) {
#pragma HLS INLINE
    const int half = 1 << (BITS - 1), line = 2 * half / (TABLE_POINTS - 1);
    const unsigned position = clamp(x, -half, half - 1) + half;
    const Wide left = points[position / line], rise = points[position / line + 1] - left;
    return left + ((rise * int(position % line) + line / 2) >> {{ [design.precision.bits - 9, 0] | max }});
}
{% endif %}
{% endif %}

inline Value requantize(Total accumulator, Value residual, const Job &job, const Scaling &scaling{{ ",\n                    const Tables tables, int lane" if table_stages }}) {
#pragma HLS INLINE
    Wide x = rescale(accumulator, scaling.shift);
{% for stage in ("first", "second") %}
{% if stage == "second" and adds %}
    if (job.has_residual) x += rescale(residual, scaling.residual_shift);
{% endif %}
{% if stage in leaky_stages %}
    if (job.{{ stage }}_unit == LEAKY) x = leak(x, scaling.{{ stage }}.slope);
{% endif %}
{% if stage in table_stages %}
    if (job.{{ stage }}_unit == TABLE) x = look_up(x, scaling.{{ stage }}, tables[{{ table_stages.index(stage) }}][lane]);
{% endif %}
    x = clamp(x, scaling.{{ stage }}.low, scaling.{{ stage }}.high);
{% endfor %}
    return Value(x);
}

#endif
