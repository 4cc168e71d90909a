// The TN x TM multipliers and their adder trees.
#ifndef DSE_ARRAY_H
#define DSE_ARRAY_H

#include "walk.h"

{% if design.precision.bits == 8 %}
// Two columns share each DSP, as in AMD's WP486: one operand holds both of their weights.
const int PACKING = 2;
{% else %}
const int PACKING = 1;
{% endif %}
const int DSP_COLUMNS = (TM + PACKING - 1) / PACKING;
{% if slides %}
const int SLIDING_CHANNELS = PAIRED_PORTS * PAIRED_COLUMNS;
const int WINDOW_TAPS = SIDE * SIDE;

// The operands of the first nine multipliers for each channel, while a window slides.
struct Window {
    Pixel pixels[SLIDING_CHANNELS * WINDOW_TAPS];
    Value weights[SLIDING_CHANNELS * WINDOW_TAPS];
};
{% endif %}

inline void multiply(const Operand pixel[TN], const Weights weights[OUTPUT_PORTS], int address,
                     {{ "bool slides, const Window &window, " if slides }}{% block parameters %}{% endblock %}Product products[DSP_COLUMNS * PACKING][TN]) {
#pragma HLS INLINE
multiply_columns:
    for (int m = 0; m < TM; m += PACKING) {
#pragma HLS UNROLL
    multiply_rows:
        for (int n = 0; n < TN; n++) {
#pragma HLS UNROLL
            Pixel input = pixel[n];
            Value weight = weights[m / PORT_COLUMNS][address][m % PORT_COLUMNS][n];
{% if slides %}
            const int unit = m / PACKING * TN + n;
            if (slides && unit < SLIDING_CHANNELS * WINDOW_TAPS) {
                input = window.pixels[unit];
                weight = window.weights[unit];
            }
{% endif %}
{% block wide_multipliers %}{% endblock %}
{% if design.precision.bits == 8 %}
            const int next = least(m + 1, TM - 1);
            const Value upper = weights[next / PORT_COLUMNS][address][next % PORT_COLUMNS][n];
            const Wide product = (upper * 65536 + weight) * input;
{{ bind_dsp("product") }}
            products[m][n] = int16_t(product);
            products[m + 1][n] = (product + 32768) >> 16;
{% elif design.is_float %}
            products[m][n] = input * weight;
{% else %}
            const Wide product = input * weight;
{{ bind_dsp("product") }}
            products[m][n] = product;
{% endif %}
        }
    }
}

{% if design.is_float %}
// Written as a tree, because the tools may not reorder float additions.
template <int COUNT>
Total add_tree(const Wide *terms) {
#pragma HLS INLINE
    return add_tree<COUNT / 2>(terms) + add_tree<COUNT - COUNT / 2>(terms + COUNT / 2);
}

template <>
inline Total add_tree<1>(const Wide *terms) {
#pragma HLS INLINE
    return terms[0];
}

inline Total add_column(const Product products[TN]) {
#pragma HLS INLINE
    return add_tree<TN>(products);
}
{% else %}
inline Total add_column(const Product products[TN]) {
#pragma HLS INLINE
    Total total = 0;
add_rows:
    for (int n = 0; n < TN; n++) {
#pragma HLS UNROLL
        total += products[n];
    }
    return total;
}
{% endif %}
{% if slides %}

inline Total add_window(const Product products[DSP_COLUMNS * PACKING][TN], int channel) {
#pragma HLS INLINE
    Total total = 0;
add_taps:
    for (int tap = 0; tap < WINDOW_TAPS; tap++) {
#pragma HLS UNROLL
        const int unit = channel * WINDOW_TAPS + tap;
        total += products[unit / TN * PACKING][unit % TN];
    }
    return total;
}

// Shifts the next weight into every channel's window.
inline void prime(Window &window, const Weights weights[OUTPUT_PORTS], int address, bool exists) {
#pragma HLS INLINE
prime_taps:
    for (int unit = 0; unit < SLIDING_CHANNELS * WINDOW_TAPS; unit++) {
#pragma HLS UNROLL
        const int channel = unit / WINDOW_TAPS;
        const int port = channel / PAIRED_COLUMNS, column = channel % PAIRED_COLUMNS;
        if (unit % WINDOW_TAPS < WINDOW_TAPS - 1)
            window.weights[unit] = window.weights[unit + 1];
        else
            window.weights[unit] = exists ? weights[port][address][column][port * PORT_ROWS + column] : 0;
    }
}

// Moves every channel's window one pixel to the right.
inline void slide(Window &window, HeldPixel lines[LINE_WORDS][SIDE - 1][SLIDING_CHANNELS], int x,
                  const Pixel pixel[TN]) {
#pragma HLS INLINE
slide_channels:
    for (int channel = 0; channel < SLIDING_CHANNELS; channel++) {
#pragma HLS UNROLL
        const Pixel newest = pixel[channel / PAIRED_COLUMNS * PORT_ROWS + channel % PAIRED_COLUMNS];
    slide_rows:
        for (int y = 0; y < SIDE; y++) {
#pragma HLS UNROLL
            const Pixel entering = y < SIDE - 1 ? Pixel(lines[x][y][channel]) : newest;
            if (y > 0) lines[x][y - 1][channel] = entering;
            const int left = channel * WINDOW_TAPS + y * SIDE;
            window.pixels[left] = window.pixels[left + 1];
            window.pixels[left + 1] = window.pixels[left + 2];
            window.pixels[left + 2] = entering;
        }
    }
}
{% endif %}

#endif
