// Drains a finished tile. On each port, reading residuals, requantising and writing are a dataflow.
#ifndef DSE_STORE_H
#define DSE_STORE_H

#include "requantize.h"
#include "step.h"

{% set tables_parameter = "const Tables tables, " if table_stages else "" %}
{% set tables = "tables, " if table_stages else "" %}

template <int PORT>
void read_constants(const Word *memory, const Job &job, const Step &step, Constants constants) {
#pragma HLS INLINE
    const int start = job.constants.base + port_start(job.constants, step.constants, PORT);
    int plane = 0, part = 0;
    PROBE(burst(probe::OPERAND, PORT));
constant_words:
    for (int i = 0; i < job.constants.words_per_burst; i++) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.constant_words }}
        PROBE(word(probe::OPERAND, PORT));
        const Word word = memory[start + i];
    constant_lanes:
        for (int lane = 0; lane < LANES; lane++) {
#pragma HLS UNROLL
            constants[plane][part][lane] = get_lane(word, lane);
        }
        plane += wraps(part, CONSTANT_WORDS);
    }
}
{% if adds %}

template <int PORT>
void read_residuals(const Word *memory, const Job &job, int offset, hls::stream<Word> &residuals) {
#pragma HLS INLINE off
    const Map &map = job.output;
    if (!job.has_residual) return;
    Bursts bursts = {job.residual + offset, job.residual + offset, 0};
residual_bursts:
    for (int burst = 0; burst < map.bursts; burst++, bursts.advance(map)) {
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.output_bursts }}
        PROBE(burst(probe::OPERAND, PORT));
    residual_words:
        for (int i = 0; i < map.words_per_burst; i++) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.output_words }}
            PROBE(word(probe::OPERAND, PORT));
            residuals.write(memory[bursts.start + i]);
        }
    }
}

{% endif %}
// Takes one word of accumulators a cycle. A 2 x 2 pool keeps the greatest of four.
template <int PORT>
void requantize_tile(const Job &job, const Scaling &scaling, bool is_pooled,
                     const Constants constants, const Accumulators accumulators,
                     {{ tables_parameter }}{{ "hls::stream<Word> &residuals, " if adds }}hls::stream<Word> &results) {
#pragma HLS INLINE off
    const Map &map = job.output;
    Place place = {0, 0};
    int plane = 0, pixel = 0, column = 0, corner = 0;
    Word result = Word();
requantize_trips:
    while (plane < map.planes) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.requantize_trips }}
        PROBE(requantize());
        const int address = place.base + pixel + (corner & 1) + (corner & 2 ? job.columns.tile : 0);
{% if adds %}
        const Word residual = job.has_residual ? residuals.read() : Word();
{% endif %}
    requantize_lanes:
        for (int lane = 0; lane < LANES; lane++) {
#pragma HLS UNROLL
            const Total accumulator = accumulators[address][place.bank * LANES + lane];
            const Value value = requantize(accumulator, {{ "get_lane(residual, lane)" if adds else "0" }}, job, scaling,
                                           constants[plane], {{ tables }}lane);
            if (corner == 0 || value > get_lane(result, lane)) set_lane(result, lane, value);
        }
        if (!wraps(corner, is_pooled ? 4 : 1)) continue;
        results.write(result);
        pixel += is_pooled ? 2 : 1;
        if (is_pooled && wraps(column, job.columns.tile >> 1)) pixel += job.columns.tile;
        if (pixel < map.slice_words) continue;
        pixel = 0;
        plane++;
        place.advance(map.banks, map.slice_words);
    }
}

template <int PORT>
void write_results(Word *memory, const Map &map, int offset, hls::stream<Word> &results) {
#pragma HLS INLINE off
    Bursts bursts = {map.base + offset, map.base + offset, 0};
output_bursts:
    for (int burst = 0; burst < map.bursts; burst++, bursts.advance(map)) {
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.output_bursts }}
        PROBE(burst(probe::OUTPUT, PORT));
    output_words:
        for (int i = 0; i < map.words_per_burst; i++) {
#pragma HLS PIPELINE II=1
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.output_words }}
            PROBE(word(probe::OUTPUT, PORT));
            memory[bursts.start + i] = results.read();
        }
    }
}

template <int PORT>
void store_port(Word *memory, {{ "const Word *residual_memory, " if adds }}const Job &job, const Scaling &scaling,
                bool is_pooled, const Map &map, int offset, const Constants constants,
                {{ tables_parameter }}const Accumulators accumulators) {
#pragma HLS DATAFLOW
    hls::stream<Word> results;
#pragma HLS STREAM variable=results depth=16
{% if adds %}
    hls::stream<Word> residuals;
#pragma HLS STREAM variable=residuals depth=16
    read_residuals<PORT>(residual_memory, job, offset, residuals);
{% endif %}
    requantize_tile<PORT>(job, scaling, is_pooled, constants, accumulators, {{ tables }}{{ "residuals, " if adds }}results);
    write_results<PORT>(memory, map, offset, results);
}

// The test for an idle port stays in here, so that the ports' calls run side by side.
template <int PORT>
void store_share(Word *memory, const Word *operands, const Job &job, const Scaling &scaling,
                 const Step &step, {{ tables_parameter }}const Accumulators accumulators) {
#pragma HLS INLINE off
    if (PORT >= job.output.ports) return;
{% set first_arguments = "memory, " ~ ("operands, " if adds else "") ~ "job, scaling" %}
    static Constants constants;
#pragma HLS ARRAY_RESHAPE variable=constants complete dim=2
#pragma HLS ARRAY_RESHAPE variable=constants complete dim=3
{{ bind_storage("constants", buffers.constants.storage) }}
    read_constants<PORT>(operands, job, step, constants);
{% if pools %}
    // The map and its pool take turns on the same hardware.
output_maps:
    for (int is_pooled = !job.writes_output; is_pooled <= job.writes_pooled; is_pooled++) {
#pragma HLS LOOP_TRIPCOUNT min=1 max=2
        const Map map = is_pooled ? job.pooled : job.output;
        const int offset = port_start(map, is_pooled ? step.pooled : step.output, PORT);
        store_port<PORT>({{ first_arguments }}, is_pooled, map, offset, constants, {{ tables }}accumulators);
    }
{% else %}
    const int offset = port_start(job.output, step.output, PORT);
    store_port<PORT>({{ first_arguments }}, false, job.output, offset, constants, {{ tables }}accumulators);
{% endif %}
}

static void store({{ ports.declare("store", "operand") }},
                  const Job &job, const Scaling &scaling, const Step &step,
                  {{ "const Tables tables[OUTPUT_PORTS], " if table_stages }}const Accumulators accumulators[OUTPUT_PORTS]) {
#pragma HLS INLINE off
    if (!step.is_valid || !step.ends_tile) return;
{% for port in range(design.output_ports) %}
    store_share<{{ port }}>(store{{ port }}, operand{{ port }}, job, scaling, step, {{ "tables[%d], " % port if table_stages }}accumulators[{{ port }}]);
{% endfor %}
}

#endif
