// The registers that the host writes for one call. Addresses and lengths count words.
#ifndef DSE_JOB_H
#define DSE_JOB_H

#include "config.h"

enum Mode {
    MIX,        // every output channel sums over the input channels of its group
    DEPTHWISE,  // each channel is weighted alone; also averages, scales, adds and copies
    MAX,
};

// How the array walks over a tile.
enum Walk {
    TAPS,    // one tap of the window at a time
    SPREAD,  // a transposed convolution, without the taps that meet zeros
    GLOBAL,  // the window is the whole map, which arrives in pieces
    SLIDE,   // 3 x 3 taps at a time, through line buffers
{% block walks %}{% endblock %}
};

enum ActivationUnit { CLAMP, LEAKY, TABLE };

{% for struct in structs %}
// {{ struct.summary }}
struct {{ struct.name }} {
{% for field in struct.fields %}
{% if field.comment %}
    // {{ field.comment }}
{% endif %}
    {{ field.type }} {{ field.name }};
{% endfor %}
};

{% endfor %}
enum Rounding { {{ roundings | join(", ") | upper }} };

// One stage of the store: a slope below zero, the zero point, a clamp, and then any table.
struct Activation {
    int32_t rounding;
    Wide slope;{{ "" if design.is_float else "  // in units of 2^-%d; the first stage has its slope in its multipliers" % slope_bits }}
    Wide zero;
    Wide low;
    Wide high;
    Wide table_gain;  // places in the table for each unit of input
};

// The registers that depend on the trained values. `make weights` writes them.
struct Scaling {
    // Of what the array reads, and of a vector that scales or gates it.
    int32_t source_zero, operand_zero;
    // input = (map - map_zero) * (gate - operand_zero) / 2^gate_shift + source_zero
    int32_t map_zero, gate_shift;
    // sum = (value * main_multiplier + residual * residual_multiplier + offset) / 2^add_shift
    int32_t main_multiplier, residual_multiplier, add_shift;
    uint32_t offset_low;
    int32_t offset_high;
    Activation first;
    Activation second;
};

#endif
