{% extends "dse.backends.hls.tiled:kernel/compute.h" %}
{% block includes %}
{{ super() -}}
#include "transform.h"
{% endblock %}

{% block walker %}
{% for side, type, count in [("input", "HeldOperand", "TN"), ("output", "HeldProduct", "WIDE_COLUMNS")] %}
    static {{ type }} {{ side }}_rows[2][POSITIONS][{{ count }}];
#pragma HLS ARRAY_PARTITION variable={{ side }}_rows complete dim=0
    static {{ type }} {{ side }}_tiles[TILE_DEPTH][POSITIONS][{{ count }}];
#pragma HLS ARRAY_PARTITION variable={{ side }}_tiles complete dim=2
#pragma HLS ARRAY_PARTITION variable={{ side }}_tiles complete dim=3
{{ bind_storage(side ~ "_tiles", buffers[side ~ "_tiles"].storage) }}
{% endfor %}
    const bool transforms = job.walk == WINOGRAD;
    WinogradWalker at = WinogradWalker();
{% endblock %}

{% block multiply %}
        Operand operands[TN];
#pragma HLS ARRAY_PARTITION variable=operands complete dim=1
    transform_inputs:
        for (int n = 0; n < TN; n++) {
#pragma HLS UNROLL
            operands[n] = pixel[n];
            if (transforms)
                operands[n] = transform<InputMatrix, OPERAND_BITS>(
                    at, at.before_array, input_rows, input_tiles, n, pixel[n]);
        }
        multiply(operands, weights, address, {{ "slides, window, " if slides }}transforms, products);

        Total outputs[WIDE_COLUMNS];
#pragma HLS ARRAY_PARTITION variable=outputs complete dim=1
    transform_outputs:
        for (int k = 0; k < WIDE_COLUMNS; k++) {
#pragma HLS UNROLL
            const int m = k / WIDE_PORT_COLUMNS * PORT_COLUMNS + k % WIDE_PORT_COLUMNS;
            outputs[k] = 0;
            if (transforms)
                outputs[k] = unscale(transform<OutputMatrix, PRODUCT_BITS>(
                    at, at.after_array, output_rows, output_tiles, k, add_column(products[m])));
        }
        if (!at.has_output(job)) continue;
{% endblock %}

{% block term %}
            if (transforms && column < WIDE_PORT_COLUMNS)
                term = outputs[port * WIDE_PORT_COLUMNS + column];
{% endblock %}
