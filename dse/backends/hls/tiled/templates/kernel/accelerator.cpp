// {{ design.summary | plain }}, {{ design.precision }}. One call runs one layer.
#include "accelerator.h"

#include "compute.h"
#include "load.h"
#include "store.h"
{% set loaded = ["ping", "pong"][:buffers.inputs.copies] %}
{% set summed = ["ping", "pong"][:buffers.accumulators.copies] %}
{% set loaders, storers = ports.names("load"), ports.names("store", "operand") %}
{% set tables = "tables, " if table_stages else "" %}
{% macro filled(side) %}inputs_{{ side }}, weights_{{ side }}{% endmacro %}
{% macro overlap(side, other, accumulators, other_accumulators) %}
{% if design.ping_pong == "all" %}
overlap({{ loaders }}, {{ storers }}, job, scaling,
                    at, next, loading, computing, storing,
                    {{ filled(side) }}, {{ filled(other) }},
                    {{ tables }}accumulators_{{ accumulators }}, accumulators_{{ other_accumulators }});
{%- else %}
overlap({{ loaders }}, job, scaling, at, next, loading, computing,
                    {{ filled(side) }}, {{ filled(other) }}, accumulators_ping);
{%- endif %}
{% endmacro %}
{% if design.ping_pong != "none" %}

// These calls share no data, so they start together; the last to finish ends the step.
{% if design.ping_pong == "all" %}
static void overlap({{ ports.declare("load") }},
                    {{ ports.declare("store", "operand") }},
                    const Job &job, const Scaling &scaling, Position &at, Step &next,
                    const Step &loading, const Step &computing, const Step &storing,
{% else %}
static void overlap({{ ports.declare("load") }}, const Job &job, const Scaling &scaling,
                    Position &at, Step &next, const Step &loading, const Step &computing,
{% endif %}
                    Inputs next_inputs[INPUT_PORTS], Weights next_weights[OUTPUT_PORTS],
                    const Inputs inputs[INPUT_PORTS],
                    const Weights weights[OUTPUT_PORTS],
{% if design.ping_pong == "all" %}
                    {{ "const Tables tables[OUTPUT_PORTS], " if table_stages }}Accumulators accumulators[OUTPUT_PORTS], const Accumulators finished[OUTPUT_PORTS]) {
{% else %}
                    Accumulators accumulators[OUTPUT_PORTS]) {
{% endif %}
#pragma HLS INLINE off
    locate(job, at, next);
    load({{ loaders }}, job, scaling, loading, next_inputs, next_weights);
    compute(job, scaling, computing, inputs, weights, accumulators);
{% if design.ping_pong == "all" %}
    store({{ storers }}, job, scaling, storing, {{ tables }}finished);
{% endif %}
}
{% endif %}

void accelerator({{ ports.declare("load") }},
                 {{ ports.declare("store", "operand") }},
                 Job job, Scaling scaling) {
{% for port in ports %}
#pragma HLS INTERFACE m_axi port={{ port.name }} offset=slave bundle={{ port.bundle }} depth={{ memory_words }} {{ port.limits }}
#pragma HLS INTERFACE s_axilite port={{ port.name }} bundle=control
{% endfor %}
#pragma HLS INTERFACE s_axilite port=job bundle=control
#pragma HLS INTERFACE s_axilite port=scaling bundle=control
#pragma HLS INTERFACE s_axilite port=return bundle=control
{% if design.ping_pong != "none" %}
{{ allocation("function", "overlap", 1) }}
{% endif %}
{% for side in loaded %}

    static Inputs inputs_{{ side }}[INPUT_PORTS];
#pragma HLS ARRAY_PARTITION variable=inputs_{{ side }} complete dim=1
#pragma HLS ARRAY_PARTITION variable=inputs_{{ side }} complete dim=3
#pragma HLS ARRAY_RESHAPE variable=inputs_{{ side }} complete dim=4
{{ bind_storage("inputs_" ~ side, buffers.inputs.storage) }}
    static Weights weights_{{ side }}[OUTPUT_PORTS];
#pragma HLS ARRAY_PARTITION variable=weights_{{ side }} complete dim=1
#pragma HLS ARRAY_PARTITION variable=weights_{{ side }} complete dim=3
#pragma HLS ARRAY_PARTITION variable=weights_{{ side }} complete dim=4
{% block weight_pragmas scoped %}{% endblock %}
{{ bind_storage("weights_" ~ side, buffers.weights.storage) }}
{% endfor %}

{% for side in summed %}
    static Accumulators accumulators_{{ side }}[OUTPUT_PORTS];
#pragma HLS ARRAY_PARTITION variable=accumulators_{{ side }} complete dim=1
#pragma HLS ARRAY_PARTITION variable=accumulators_{{ side }} complete dim=3
{{ bind_storage("accumulators_" ~ side, buffers.accumulators.storage) }}
{% endfor %}
{% if table_stages %}

    static Tables tables[OUTPUT_PORTS];
#pragma HLS ARRAY_PARTITION variable=tables complete dim=1
#pragma HLS ARRAY_PARTITION variable=tables complete dim=2
#pragma HLS ARRAY_PARTITION variable=tables complete dim=3
{{ bind_storage("tables", buffers.tables.storage, "2P") }}
    load_tables(load0, job, tables);
{% endif %}

    Position at = Position();
{% if design.ping_pong == "none" %}
    Step next;
    locate(job, at, next);
steps:
    while (next.is_valid) {
#pragma HLS LOOP_TRIPCOUNT min=1 max={{ most.steps }}
        const Step step = next;
        locate(job, at, next);
        load({{ loaders }}, job, scaling, step, {{ filled("ping") }});
        compute(job, scaling, step, {{ filled("ping") }}, accumulators_ping);
        store({{ storers }}, job, scaling, step, {{ tables }}accumulators_ping);
    }
{% elif design.ping_pong == "inputs" %}
    Step next, loading, computing = Step();
    locate(job, at, loading);
    bool loads_ping = true;
steps:
    while (loading.is_valid || computing.is_valid) {
#pragma HLS LOOP_TRIPCOUNT min=2 max={{ most.steps + 1 }}
        if (loads_ping)
            {{ overlap("ping", "pong") }}
        else
            {{ overlap("pong", "ping") }}
        store({{ storers }}, job, scaling, computing, {{ tables }}accumulators_ping);
        loads_ping = !loads_ping;
        computing = loading;
        loading = next;
    }
{% else %}
    Step next, loading, computing = Step(), storing = Step();
    locate(job, at, loading);
    bool loads_ping = true, accumulators_in_ping = true;
steps:
    while (loading.is_valid || computing.is_valid || storing.is_valid) {
#pragma HLS LOOP_TRIPCOUNT min=3 max={{ most.steps + 2 }}
        if (loads_ping && accumulators_in_ping)
            {{ overlap("ping", "pong", "ping", "pong") }}
        else if (loads_ping)
            {{ overlap("ping", "pong", "pong", "ping") }}
        else if (accumulators_in_ping)
            {{ overlap("pong", "ping", "ping", "pong") }}
        else
            {{ overlap("pong", "ping", "pong", "ping") }}
        loads_ping = !loads_ping;
        if (computing.ends_tile) accumulators_in_ping = !accumulators_in_ping;
        storing = computing;
        computing = loading;
        loading = next;
    }
{% endif %}
}
