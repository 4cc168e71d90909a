// {{ result.graph.name | plain }}: the memory map, and the steps of one frame.
#ifndef DSE_NETWORK_H
#define DSE_NETWORK_H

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
};

const std::vector<Tensor> TENSORS = {
{% for name, tensor in accelerator.tensors.items() %}
    /* {{ loop.index0 }} */ {{ "{" ~ name | c_string }}, {{ "{%d, %d, %d}" % tensor.shape }}, {{ tensor.on_host | lower }}, {{ tensor.address }}{{ "}" }},
{% endfor %}
};
// One of the model file's inputs or outputs, under its name and in its shape.
struct Terminal {
    const char *name;
    int tensor;  // -1 for a constant
    std::vector<size_t> shape;
    std::vector<int> order;  // the file's axes as the tensor nests them, the outermost first
    std::vector<float> constant;
};

{% for list, terminals in [("INPUTS", result.graph.input_terminals), ("OUTPUTS", result.graph.output_terminals)] %}
const std::vector<Terminal> {{ list }} = {
{% for each in terminals %}
    {{ "{" ~ each.name | c_string }}, {{ tensor_index[each.layer] if each.layer else -1 }}, {{ braces(each.shape) }}, {{ braces(each.order) }}, {{ braces(each.constant) ~ "}" }},
{% endfor %}
};
{% endfor %}

// The fields are those of kernel/job.h; the lines after the first are its inner structs, in order.
const std::vector<Job> JOBS = {
{% for call in accelerator.calls %}
    // {{ call.operation.head.name | plain }}: {{ call.operation.layers | map(attribute="op") | join(", ") }}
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
{% for step in accelerator.lowered.steps %}
{% set start = "{" ~ step.layer.name | c_string ~ ", " ~ indices(step.targets) %}
{% if step.operations %}
    {{ start }}, {{ count.jobs }}, {{ step.operations | length }}, {}, nullptr},
{% set count.jobs = count.jobs + step.operations | length %}
{% else %}
    {{ start }}, 0, 0, {{ indices(step.layer.inputs) }},
     [](const Arrays &in, Array &out) { {{ host_statement(step.layer) }}; }},
{% endif %}
{% endfor %}
};

#endif
