// The Winograd transforms, which take one value and give one in every trip.
// They only shift and add. A value on the way may wrap; the outputs are exact all the same.
#ifndef DSE_TRANSFORM_H
#define DSE_TRANSFORM_H

#include "winograd_walk.h"

#ifdef DSE_PLAIN_TYPES
typedef int64_t HeldOperand;
typedef int64_t HeldProduct;
#else
typedef ap_int<OPERAND_BITS> HeldOperand;
typedef ap_int<PRODUCT_BITS> HeldProduct;
#endif

// Unsigned, so that wrapping is defined.
typedef uint64_t Wrapping;

// The low WIDTH bits, as a signed number. Synthesis drops whatever only feeds the others.
template <int WIDTH>
int64_t low_bits(Wrapping x) {
#pragma HLS INLINE
    return int64_t(x << (64 - WIDTH)) >> (64 - WIDTH);
}

// One input of a chain of adders, each of which adds or subtracts.
struct Addend {
    bool is_negative;
    Wrapping size;

    Wrapping value() const {
#pragma HLS INLINE
        return (is_negative ? ~size : size) + is_negative;
    }
};
{% for name, chain in passes.items() %}
{% set places = range(chain.choices | length) %}

// {{ "B^T" if loop.first else "A^T, times %d," % design.form.scale }} of F(TILE, taps).
struct {{ name }} {
    static Wrapping row_times(int taps, int row, const Wrapping x[POSITIONS]) {
#pragma HLS INLINE
        Addend {% for place in places %}a{{ place }} = {}{{ ";" if loop.last else ", " }}{% endfor %}

        switch (taps * POSITIONS + row) {
{% for (taps, row), terms in chain.rows | dictsort %}
        case {{ taps }} * POSITIONS + {{ row }}:
{% for place, (sign, operand) in terms | dictsort %}
            a{{ place }} = {{ "{" }}{{ (sign < 0) | lower }}, x[{{ operand.tap }}]{{ " << %d" % operand.shift if operand.shift }}{{ "}" }};
{% endfor %}
            break;
{% endfor %}
        }
        return {% for place in places %}a{{ place }}.value(){{ ";" if loop.last else " + " }}{% endfor %}

    }
};
{% endfor %}

// Transforms the row before the one that `x` belongs to, and the columns of the tile before that.
template <typename Matrix, int WIDTH, typename Held, int COUNT>
int64_t transform(const WinogradWalker &at, const Stage &stage, Held rows[2][POSITIONS][COUNT],
                  Held tiles[TILE_DEPTH][POSITIONS][COUNT], int lane, int64_t x) {
#pragma HLS INLINE
    const int filling = at.place + (stage.is_odd ? POSITIONS : 0);
    const int full = at.place + (stage.is_odd ? 0 : POSITIONS);
    Wrapping row[POSITIONS];
#pragma HLS ARRAY_PARTITION variable=row complete dim=1
    Wrapping column[POSITIONS];
#pragma HLS ARRAY_PARTITION variable=column complete dim=1
transform_taps:
    for (int i = 0; i < POSITIONS; i++) {
#pragma HLS UNROLL
        row[i] = int64_t(rows[1][i][lane]);
        column[i] = int64_t(tiles[full][i][lane]);
        if (i == at.place) rows[0][i][lane] = low_bits<WIDTH>(x);
        if (at.ends_row()) rows[1][i][lane] = rows[0][i][lane];
    }
    tiles[filling][stage.row][lane] =
        low_bits<WIDTH>(Matrix::row_times(at.across.taps, at.place, row));
    return low_bits<WIDTH>(Matrix::row_times(at.down.taps, stage.row, column));
}

// Divides by {{ design.form.scale }} x {{ design.form.scale }}, which always leaves no remainder.
inline Total unscale(int64_t scaled) {
#pragma HLS INLINE
    Wrapping x = scaled >> {{ scale_shift }};
{% if division %}
    // These steps multiply by the inverse of the odd factor, in arithmetic that wraps.
{% endif %}
{% for step in division %}
    x {{ "+" if step.sign > 0 else "-" }}= x << {{ step.shift }};
{% endfor %}
    return low_bits<PRODUCT_BITS - {{ scale_shift }}>(x);
}

#endif
