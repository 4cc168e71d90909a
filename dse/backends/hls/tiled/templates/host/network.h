// {{ result.graph.name | plain }}: the memory map, and the steps of one frame.
#ifndef DSE_NETWORK_H
#define DSE_NETWORK_H

#include <cfloat>

#include "../kernel/job.h"
#include "layers.h"

{% macro indices(names) %}{{ "{" }}{% for name in names %}{{ tensor_index[name] }}{{ ", " if not loop.last }}{% endfor %}{{ "}" }}{% endmacro %}
// Ties weights.bin to the tables below.
const int64_t FINGERPRINT = {{ accelerator.fingerprint }};

// The shared memory holds the maps, which take turns at the same addresses, then the weights.
const int64_t WEIGHTS_ADDRESS = {{ accelerator.weights_address }};
const int64_t MEMORY_WORDS = {{ memory_words }};
const int64_t HOST_FLOATS = {{ host_floats }};

struct Tensor {
    const char *name;
    Shape shape;
    // One that the kernel never touches stays with the host, and its address counts floats.
    bool on_host;
    int64_t address;
    // The host clamps what it writes to this range.
    double low = -FLT_MAX, high = FLT_MAX;
};

const std::vector<Tensor> TENSORS = {
{% for name, tensor in accelerator.tensors.items() %}
    /* {{ loop.index0 }} */ {{ "{" ~ name | c_string }}, {{ "{%d, %d, %d}" % tensor.shape }}, {{ tensor.on_host | lower }}, {{ tensor.address }}{{ limits(name) ~ "}" }},
{% endfor %}
};
const std::vector<int> INPUTS = {{ indices(inputs) }};
const std::vector<int> OUTPUTS = {{ indices(result.graph.outputs) }};

// The fields are those of kernel/job.h; the lines after the first are its inner structs, in order.
const std::vector<Job> JOBS = {
{% for call in accelerator.calls %}
    // {{ call.layers[0].name | plain }}: {{ call.layers | map(attribute="op") | join(", ") }}
    {{ initializer(call) }},
{% endfor %}
};

// A step is some calls of the kernel, or one layer on the host.
struct NetworkStep {
    const char *name;
    std::vector<int> targets;
    int first_job, jobs;
    std::vector<int> inputs;
    void (*on_host)(const Arrays &in, Array &out);
};

const std::vector<NetworkStep> STEPS = {
{% set count = namespace(jobs=0) %}
{% for step in accelerator.steps %}
{% set start = "{" ~ step.layer.name | c_string ~ ", " ~ indices(step.targets) %}
{% if step.calls %}
    {{ start }}, {{ count.jobs }}, {{ step.calls | length }}, {}, nullptr},
{% set count.jobs = count.jobs + step.calls | length %}
{% else %}
    {{ start }}, 0, 0, {{ indices(step.layer.inputs) }},
     [](const Arrays &in, Array &out) { {{ host_statement(step.layer) }}; }},
{% endif %}
{% endfor %}
};

#endif
