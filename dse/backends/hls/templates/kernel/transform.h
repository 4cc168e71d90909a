// Winograd's transforms for {{ design.form }}, on tiles that pass one position a trip.
//
// A row of a transform's matrix is a sum of delayed values, and the rows take turns on the same few
// adders. A direct layer takes one more row, which passes values on with the same delay.
#ifndef DSE_TRANSFORM_H
#define DSE_TRANSFORM_H

#include "loops.h"

const int TILE = {{ design.form.tile }}, SIDE = {{ design.form.side }};
// The position along both axes in a direct layer.
const int DIRECT = 7;

struct Position {
    ap_uint<3> x, y;
};
{% for name, axis in filters.items() %}

// One axis, along which neighbours are SPACING trips apart. Row u comes LAG positions after value u.
template <int IN, int OUT, int SPACING>
struct {{ name }}Axis {
    static const int LAG = {{ axis.lag }};
    Delay<ap_int<IN>, {{ axis.taps }} * SPACING> past;

    ap_int<OUT> next(ap_int<IN> value, ap_uint<3> row) {
#pragma HLS INLINE
{% for tap in axis.sources | sum(start=[]) | map("first") | unique | sort %}
        const ap_int<OUT> tap{{ tap }} = {{ "past.items[%d * SPACING - 1]" % tap if tap else "value" }};
{% endfor %}
        past.shift(value);
        ap_int<OUT> sum = 0, term;
        bool is_negative;
{% for column in axis.columns %}

{% for term in column[-1:] + column[:-1] %}
{% set chosen = "tap%d * %d" % (term.tap, 2 ** term.shift) if term else "0" %}
        {{ "if (row == %d) " % (loop.index0 - 1) if not loop.first }}term = {{ chosen }}, is_negative = {{ "true" if term and term.is_negative else "false" }};
{% endfor %}
        sum = sum + (term ^ -int(is_negative)) + int(is_negative);
{% endfor %}
        return sum;
    }
};
{% endfor %}

template <template <int, int, int> class Axis, int IN, int BETWEEN, int OUT>
struct Transform {
    static const int LAG = Axis<IN, OUT, 1>::LAG, TRIPS = LAG * (1 + SIDE);
    Axis<IN, BETWEEN, 1> across;
    Axis<BETWEEN, OUT, SIDE> down;

    ap_int<OUT> next(ap_int<IN> value, const Position &rows) {
#pragma HLS INLINE
        return down.next(across.next(value, rows.x), rows.y);
    }
};

// Given the position of the value that enters a transform, finds the row that each axis makes.
template <typename Kind>
struct Rows {
    Delay<ap_uint<3>, Kind::LAG> x;
    Delay<ap_uint<3>, Kind::TRIPS> y;

    Position next(const Position &entering) {
#pragma HLS INLINE
        const Position rows = {x.shift(entering.x), y.shift(entering.y)};
        return rows;
    }
};

// The output's matrices are scaled to whole numbers. Its result fits, so what overflows cancels.
const int SCALE_SHIFT = {{ scale_shift }}, SCALED_BITS = COLUMN_BITS + SCALE_SHIFT;
typedef Transform<InputAxis, BITS + 1, BITS + 1 + {{ (design.form.input_growth_bits + 1) // 2 }}, OPERAND_BITS> InputTransform;
typedef Transform<OutputAxis, CHAIN_BITS, SCALED_BITS, SCALED_BITS> OutputTransform;

inline ap_int<COLUMN_BITS> unscaled(ap_int<SCALED_BITS> scaled) {
#pragma HLS INLINE
    ap_int<COLUMN_BITS> value = scaled >> SCALE_SHIFT;
{% if inverse_shifts %}
    // An exact division by 9, since 1 / (1 + 8) = (1 - 8)(1 + 8^2)(1 + 8^4)... in modular arithmetic.
{% endif %}
{% for sign, shift in inverse_shifts %}
    value = value {{ sign }} ap_int<COLUMN_BITS>(value << {{ shift }});
{% endfor %}
    return value;
}

#endif
