// One pipelined loop for every kind of layer, so that all of them share the multipliers.
#ifndef DSE_COMPUTE_H
#define DSE_COMPUTE_H

{% block includes %}
#include "array.h"
{% endblock %}

const Pixel LOWEST = {{ "-3.40282347e38f" if design.is_float else "-(1 << BITS)" }};

// Reads one pixel of TN channels, less its zero point. Padding and empty banks give `blank`.
inline void fetch(const Job &job, Value zero, const Step &step, const Walker &at,
                  const Inputs inputs[INPUT_PORTS], Pixel pixel[TN]) {
#pragma HLS INLINE
    const Slice slice = job.mode == MIX ? at.input_slice : at.output_slice;
    const bool is_inside =
        at.row.is_inside(job.rows, step.rows) && at.column.is_inside(job.columns, step.columns);
    const int offset = address_of(at.row.input(), job.columns.loaded, at.column.input());
    const int address = is_inside ? slice.inputs + offset : 0;
    const Pixel blank = job.mode == MAX ? LOWEST : 0;
fetch_rows:
    for (int n = 0; n < TN; n++) {
#pragma HLS UNROLL
        const int port = n / PORT_ROWS, bank = n % PORT_ROWS / LANES;
        const bool is_filled = port < job.input.ports && slice.planes_before + bank < job.input.planes;
        const Pixel value = inputs[port][address][bank][n % LANES]{{ "" if design.is_float else " - zero" }};
        pixel[n] = is_inside && is_filled ? value : blank;
    }
}

static void compute(const Job &job, const Scaling &scaling, const Step &step,
                    const Inputs inputs[INPUT_PORTS], const Weights weights[OUTPUT_PORTS],
                    Accumulators accumulators[OUTPUT_PORTS]) {
#pragma HLS INLINE off
    if (!step.is_valid) return;
{% if slides %}
    const bool slides = job.walk == SLIDE;
    static HeldPixel lines[LINE_WORDS][SIDE - 1][SLIDING_CHANNELS];
#pragma HLS ARRAY_PARTITION variable=lines complete dim=2
#pragma HLS ARRAY_PARTITION variable=lines complete dim=3
{{ bind_storage("lines", buffers.lines.storage) }}
    static Window window;
#pragma HLS ARRAY_PARTITION variable=window.pixels complete dim=1
#pragma HLS ARRAY_PARTITION variable=window.weights complete dim=1
{% endif %}
{% block walker %}
    Walker at = Walker();
{% endblock %}
compute_trips:
    for (at.start(job, step); !at.is_done; at.advance(job, step)) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min={{ accumulator_distance }} max={{ most.trips }}
#pragma HLS DEPENDENCE variable=accumulators inter RAW distance={{ accumulator_distance }} true
{% if slides %}
#pragma HLS DEPENDENCE variable=lines inter RAW distance=3 true
{% endif %}
        PROBE(trip());
        Pixel pixel[TN];
#pragma HLS ARRAY_PARTITION variable=pixel complete dim=1
        fetch(job, scaling.source_zero, step, at, inputs, pixel);

        const int tap_row = at.row.tap() + at.primed_row;
        const int tap_column = at.column.tap() + at.primed_column;
        const bool has_tap = tap_row < job.rows.kernel && tap_column < job.columns.kernel;
        const int tap = address_of(tap_row, job.columns.kernel, tap_column);
        const int address =
            has_tap && job.mode != MAX ? at.output_slice.weights + at.input_slice.weights + tap : 0;
{% if slides %}
        if (at.is_priming)
            prime(window, weights, address, has_tap);
        else if (slides)
            slide(window, lines, at.column.output, pixel);
{% endif %}

        Product products[DSP_COLUMNS * PACKING][TN];
#pragma HLS ARRAY_PARTITION variable=products complete dim=0
{% block multiply %}
        if (!at.has_output()) continue;
        multiply(pixel, weights, address, {{ "slides, window, " if slides }}products);
{% endblock %}

        PROBE(update(at.accumulator));
        const bool is_fresh = step.starts_tile && !at.is_later_pass;
    accumulate_columns:
        for (int m = 0; m < TM; m++) {
#pragma HLS UNROLL
            const int port = m / PORT_COLUMNS, column = m % PORT_COLUMNS;
            const bool is_paired = port < PAIRED_PORTS && column < PAIRED_COLUMNS;
            const Total before = is_fresh ? Total(0) : Total(accumulators[port][at.accumulator][column]);
            Total term = add_column(products[m]);
{% if slides %}
            if (is_paired && slides) term = add_window(products, port * PAIRED_COLUMNS + column);
{% endif %}
{% if scales %}
            // A vector's zero point is 0 or the least value, so taking it away is a shift.
            if (is_paired && job.is_scaling && scaling.operand_zero)
                term += Total(pixel[port * PORT_ROWS + column]) * (1 << (BITS - 1));
{% endif %}
{% block term %}{% endblock %}
            Total after = before + term;
            if (is_paired && job.mode == MAX) {
                const Total value = pixel[port * PORT_ROWS + column];
                after = is_fresh || value > before ? value : before;
            }
            accumulators[port][at.accumulator][column] = after;
        }
    }
}

#endif
