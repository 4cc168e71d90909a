// Fills the input and weight buffers. Each burst moves a word a cycle.
#ifndef DSE_LOAD_H
#define DSE_LOAD_H

{% if gates %}
#include "requantize.h"
{% endif %}
#include "step.h"

{% if gates %}
// Fetches one word of a squeeze-and-excitation gate for each of the port's planes.
template <int PORT>
void load_gates(const Word *memory, const Job &job, const Step &step, Word gates[GATE_DEPTH]) {
#pragma HLS INLINE
    const int start = job.gates.base + port_start(job.gates, step.gates, PORT);
    PROBE(burst(probe::INPUT, PORT));
gate_words:
    for (int i = 0; i < job.gates.words_per_burst; i++) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ buffers.gates.depth }}
        PROBE(word(probe::INPUT, PORT));
        gates[i] = memory[start + i];
    }
}

inline Value gated(Value value, Value gate, const Scaling &scaling) {
#pragma HLS INLINE
{% if design.is_float %}
    return value * gate;
{% else %}
    const Total product = Total(value - Value(scaling.map_zero)) * (gate - Value(scaling.operand_zero));
    return Value(saturate<BITS>(round_shift(product, scaling.gate_shift) + scaling.source_zero));
{% endif %}
}

{% endif %}
template <int PORT>
void load_inputs(const Word *memory, const Job &job, const Scaling &scaling, const Step &step,
                 Inputs inputs) {
#pragma HLS INLINE off
    const Map &map = job.input;
    if (PORT >= map.ports || step.has_inputs) return;
    const int start = map.base + port_start(map, step.input, PORT);
    Bursts bursts = {start, start, 0};
    Place place = {0, 0};
    int pixel = 0;
{% if gates %}
    static Word gates[GATE_DEPTH];
{{ bind_storage("gates", buffers.gates.storage) }}
    if (job.is_gated) load_gates<PORT>(memory, job, step, gates);
    int plane = 0;
{% endif %}
input_bursts:
    for (int burst = 0; burst < map.bursts; burst++, bursts.advance(map)) {
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.input_bursts }}
        PROBE(burst(probe::INPUT, PORT));
    input_words:
        for (int i = 0; i < map.words_per_burst; i++) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.input_words }}
            PROBE(word(probe::INPUT, PORT));
            const Word word = memory[bursts.start + i];
        input_lanes:
            for (int lane = 0; lane < LANES; lane++) {
#pragma HLS UNROLL
                Value value = get_lane(word, lane);
{% if gates %}
                if (job.is_gated) value = gated(value, get_lane(gates[plane], lane), scaling);
{% endif %}
                inputs[place.base + pixel][place.bank][lane] = value;
            }
            if (!wraps(pixel, map.slice_words)) continue;
            place.advance(map.banks, map.slice_words);
{% if gates %}
            plane++;
{% endif %}
        }
    }
}

// A block holds weights by output plane, input channel and tap.
template <int PORT>
void load_weights(const Word *memory, const Job &job, const Step &step, Weights weights) {
#pragma HLS INLINE off
    const Blocks &blocks = job.weights;
    if (PORT >= job.output.ports || job.mode == MAX || step.has_weights) return;
    const int start = blocks.base + least(step.weights + PORT * blocks.words, blocks.last_port);
    const bool mixes = job.mode == MIX;
    Place output = {0, 0}, input = {0, 0};
    int tap = 0, input_lane = 0, input_plane = 0, input_port = 0;
    PROBE(burst(probe::WEIGHTS, PORT));
weight_words:
    for (int i = 0; i < blocks.words; i++) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.weight_words }}
        PROBE(word(probe::WEIGHTS, PORT));
        const Word word = memory[start + i];
        const int address = output.base + input.base + tap;
        const int row = input_port * PORT_ROWS + input.bank * LANES + input_lane;
    weight_lanes:
        for (int lane = 0; lane < LANES; lane++) {
#pragma HLS UNROLL
            const int column = output.bank * LANES + lane;
            const Value weight = get_lane(word, lane);
        weight_rows:
            for (int n = 0; n < TN; n++) {
#pragma HLS UNROLL
                // Channels that stay apart have a diagonal matrix.
                const bool is_wanted = n == (mixes ? row : PORT * PORT_ROWS + column);
                if (is_wanted || !mixes) weights[address][column][n] = is_wanted ? weight : Value(0);
            }
        }
        if (!wraps(tap, blocks.taps)) continue;
        if (mixes) {
            if (!wraps(input_lane, LANES)) continue;
            input.advance(job.input.banks, blocks.taps);
            if (!wraps(input_plane, job.input.planes)) continue;
            input.bank = input.base = 0;
            if (!wraps(input_port, job.input.ports)) continue;
        }
        output.advance(job.output.banks, blocks.slice_words);
    }
}

// All ports fetch inputs side by side, then weights.
static void load({{ ports.declare("load") }}, const Job &job, const Scaling &scaling,
                 const Step &step, Inputs inputs[INPUT_PORTS], Weights weights[OUTPUT_PORTS]) {
#pragma HLS INLINE off
    if (!step.is_valid) return;
{% for port in range(design.input_ports) %}
    load_inputs<{{ port }}>(load{{ port }}, job, scaling, step, inputs[{{ port }}]);
{% endfor %}
{% for port in range(design.output_ports) %}
    load_weights<{{ port }}>(load{{ port }}, job, step, weights[{{ port }}]);
{% endfor %}
}
{% if table_stages %}

// Each lane of the store has its own copy of a table, so a word holds one point LANES times.
static void load_tables(const Word *memory, const Job &job, Tables tables[OUTPUT_PORTS]) {
#pragma HLS INLINE off
    int start = job.tables;
{% for stage in table_stages %}
    if (job.{{ stage }}_unit == TABLE) {
        PROBE(burst(probe::WEIGHTS, 0));
    {{ stage }}_points:
        for (int point = 0; point < TABLE_POINTS; point++) {
#pragma HLS PIPELINE II=1
            PROBE(word(probe::WEIGHTS, 0));
            const Word word = memory[start + point];
        {{ stage }}_copies:
            for (int copy = 0; copy < OUTPUT_PORTS * LANES; copy++) {
#pragma HLS UNROLL
                tables[copy / LANES][{{ loop.index0 }}][copy % LANES][point] = get_lane(word, copy % LANES);
            }
        }
{% if not loop.last %}
        start += TABLE_POINTS;
{% endif %}
    }
{% endfor %}
}
{% endif %}

#endif
