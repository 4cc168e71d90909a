// Memory words, accumulators and buffers.
#ifndef DSE_TYPES_H
#define DSE_TYPES_H

#include "config.h"

#ifdef DSE_PLAIN_TYPES
#include "../host/plain_types.h"
#else
#include <ap_int.h>
#include <hls_stream.h>

typedef ap_uint<LANES * BITS> Word;
{% if design.is_float %}
typedef float Accumulator;
{% else %}
typedef ap_int<ACCUMULATOR_BITS> Accumulator;
typedef ap_int<BITS + 1> HeldPixel;
{% endif %}

union Lane {
    Value value;
    uint{{ design.precision.bits }}_t bits;
};

inline Value get_lane(const Word &word, int index) {
#pragma HLS INLINE
    Lane lane;
    lane.bits = word.range(BITS * index + BITS - 1, BITS * index).to_uint();
    return lane.value;
}

inline void set_lane(Word &word, int index, Value value) {
#pragma HLS INLINE
    Lane lane;
    lane.value = value;
    word.range(BITS * index + BITS - 1, BITS * index) = lane.bits;
}
#endif

// An accumulator outside its buffer.{{ "" if design.is_float else " Synthesis keeps only ACCUMULATOR_BITS of it." }}
typedef {{ "float" if design.is_float else "int64_t" }} Total;

// Each port's share of the buffers. A layer with more planes than banks stacks them in slices.
typedef Value Inputs[INPUT_DEPTH][INPUT_BANKS][LANES];
typedef Value Weights[WEIGHT_DEPTH][PORT_COLUMNS][TN];
typedef Value Constants[CONSTANT_DEPTH][CONSTANT_WORDS][LANES];
typedef Accumulator Accumulators[ACCUMULATOR_DEPTH][PORT_COLUMNS];
{% if table_stages %}
typedef Value Tables[TABLES][LANES][TABLE_POINTS];
{% endif %}

// The testbench counts what the kernel does, to compare it with the simulated schedule.
#if defined(DSE_PROBE) && !defined(__SYNTHESIS__)
#include "../host/probe.h"
#define PROBE(event) probe::event
#else
#define PROBE(event)
#endif

#endif
