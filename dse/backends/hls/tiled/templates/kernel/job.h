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
// The function of one value that one stage of the store applies.
struct Activation {
    // LEAKY: the slope below zero{{ ". TABLE: points for each unit of input" if design.is_float else ", in units of 2^-16" }}.
    Wide slope;
    Wide low;
    Wide high;
};

// The registers that depend on the trained values. `make weights` writes them.
struct Scaling {
    // Right shifts that bring an accumulator, and a residual, to the format in which they are added.
    int32_t shift;
    int32_t residual_shift;
    // Brings the product of an input and its gate to the format that the weights expect.
    int32_t gate_shift;
    Activation first;
    Activation second;
};

#endif
