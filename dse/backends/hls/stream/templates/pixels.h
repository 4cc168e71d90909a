// The words that stages pass on, and the arithmetic that they share.
#ifndef DSE_PIXELS_H
#define DSE_PIXELS_H

#include "pragmas.h"

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
{% set long = "long" if target == "opencl" else "long long" %}
typedef {{ long }} i64;
typedef unsigned {{ long }} u64;

// No partial result overflows this. The tools trim the bits that they can prove unused.
typedef i{{ wide_bits }} wide_t;
typedef i{{ design.precision.bits }} coefficient_t;

{% for stage in filter.stages %}
typedef struct { {{ "i" if stage.span.low < 0 else "u" }}{{ 8 * stage.value_bytes }} at[PIXELS_PER_CLOCK][{{ stage.channels }}]; } word_{{ stage.name }}; // {{ stage.span.low }} to {{ stage.span.high }}
{% endfor %}

// The same words, as they lie in memory.
{% for stage in filter.inputs + filter.outputs %}
{% set padding = kernel.stored_word_bytes(stage) - kernel.word_bytes(stage) %}
typedef struct { word_{{ stage.name }} word; {{ "u8 padding[%d]; " % padding if padding else "" }}} stored_{{ stage.name }};
{% endfor %}

static inline wide_t greater(wide_t a, wide_t b) { return a > b ? a : b; }
static inline wide_t lesser(wide_t a, wide_t b) { return a < b ? a : b; }
static inline wide_t absolute(wide_t a) { return a < 0 ? -a : a; }

// The next three round to the nearest whole number, and halves up.
static inline wide_t scale_down(wide_t a, wide_t bits) {
    return (a + ((wide_t)1 << bits >> 1)) >> bits;
}

static inline wide_t quotient(wide_t sum, wide_t count) {
    const wide_t twice = 2 * sum + count, divisor = 2 * greater(count, 1);
    return (twice < 0 ? twice - divisor + 1 : twice) / divisor;
}

static inline wide_t root(wide_t square, int bits) {
    INLINED
    wide_t found = 0, rest = greater(square, 0);
    {{ "UNROLLED " if target == "opencl" else "" }}for (int bit = bits - 1; bit >= 0; --bit) {{ "{ UNROLLED" if target == "vitis" else "{" }}
        const wide_t step = (2 * found + ((wide_t)1 << bit)) << bit;
        if (rest >= step) {
            rest -= step;
            found += (wide_t)1 << bit;
        }
    }
    return found + (rest > found);
}

#endif
