{% import "stages.j2" as stages with context %}
{% macro head(name, arguments, channels, unit) %}
SINGLE_WORK_ITEM kernel void {{ name }}{{ unit }}(
    {{ arguments | join(",\n    ") }}
{% for channel in channels %}
    AS_BUFFER(word_{{ channel.writer.name }}, ch_{{ channel.name }}{{ unit }})
{% endfor %}
) {
{%- endmacro %}
// {{ result.graph.name | plain }}: {{ design.summary | plain }}.
#include "pixels.h"

#ifdef CHANNELS_AS_BUFFERS
// For devices without channels: each is a buffer of a whole band, and the kernels run in turn.
#define SINGLE_WORK_ITEM
#define CHANNEL(type, name, words)
#define AS_BUFFER(type, name) , global type* restrict name
#define READ(name, index) name[index]
#define WRITE(name, index, word) name[index] = word
#else
#pragma OPENCL EXTENSION cl_intel_channels : enable
#define SINGLE_WORK_ITEM __attribute__((max_global_work_dim(0)))
#define CHANNEL(type, name, words) channel type name __attribute__((depth(words)));
#define AS_BUFFER(type, name)
#define READ(name, index) read_channel_intel(name)
#define WRITE(name, index, word) write_channel_intel(name, word)
#endif
{% for number in range(design.compute_units) %}
{% set unit = "_%d" % number %}

{% for name, writer, _ in filter.channels %}
CHANNEL(word_{{ writer.name }}, ch_{{ name }}{{ unit }}, DEPTH_{{ name | upper }})
{% endfor %}
{% for stage in filter.inputs %}

{{ head("load_" ~ stage.name, ["int first_word", "global const stored_%s* restrict mem_%s" % (stage.name, stage.name)], filter.channels_of(stage), unit) }}
{{ stages.load(stage, unit) }}
}
{% endfor %}
{% for stage in filter.computed %}
{% set given = ["global const coefficient_t* restrict given_" ~ stage.name] if stage.recipe.coefficients else [] %}

{{ head("stage_" ~ stage.name, ["int first_row"] + given, filter.channels_of(stage), unit) }}
{{ stages.compute(stage, unit) }}
}
{% endfor %}
{% for channel in filter.channels if not channel.reader %}
{% set name = channel.writer.name %}

{{ head("store_" ~ name, ["int skipped_words", "global stored_%s* restrict mem_%s" % (name, name)], [channel], unit) }}
{{ stages.store(channel.writer, unit) }}
}
{% endfor %}
{% endfor %}
