{% extends "dse.backends.hls.tiled:kernel/array.h" %}
{% block parameters %}bool transforms, {% endblock %}
{% block wide_multipliers %}
            if (m % PORT_COLUMNS < WIDE_PORT_COLUMNS{{ " || (m + 1) % PORT_COLUMNS < WIDE_PORT_COLUMNS" if design.words_per_weight > 1 and design.lanes == 1 }}) {
                const Operand operand = transforms ? pixel[n] : input;
            multiply_wide:
                for (int k = m; k < least(m + PACKING, TM); k++) {
#pragma HLS UNROLL
                    const int port = k / PORT_COLUMNS, column = k % PORT_COLUMNS;
{% if design.words_per_weight > 1 %}
                    const Value low = k == m ? weight : weights[port][address][column][n];
                    const Value high = weights[port][address | 1][column][n];
                    const int16_t factor = transforms ? high * 256 + uint8_t(low) : low;
{% else %}
                    const int16_t factor = weight;
{% endif %}
                    if ((port * WIDE_PORT_COLUMNS + column) * TN + n < SOFT_MULTIPLIERS) {
                        const Product in_luts = operand * factor;
{{ bind_luts("in_luts") }}
                        products[k][n] = in_luts;
                    } else {
                        const Product in_dsps = operand * factor;
{{ bind_dsp("in_dsps") }}
                        products[k][n] = in_dsps;
                    }
                }
                continue;
            }
{% endblock %}
