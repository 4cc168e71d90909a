{% import "stages.j2" as stages with context %}
{% macro streams(stage, typed) -%}
{% for channel in filter.channels_of(stage) -%}
{{ "hls::stream<word_%s>& " % channel.writer.name if typed else "" }}ch_{{ channel.name }}{{ (",\n    " if typed else ", ") if not loop.last else "" }}
{%- endfor %}
{%- endmacro %}
// {{ result.graph.name | plain }}: {{ design.summary | plain }}.
#include "filter.h"

#include <hls_stream.h>

#define READ(channel, index) channel.read()
#define WRITE(channel, index, word) channel.write(word)

// In C, line buffers can be too large for the stack.
#ifdef __SYNTHESIS__
#define BUFFER
#else
#define BUFFER static
#endif
{% for stage in filter.inputs %}

static void load_{{ stage.name }}(
    const stored_{{ stage.name }}* mem_{{ stage.name }},
    {{ streams(stage, true) }}) {
{{ stages.load(stage) }}
}
{% endfor %}
{% for stage in filter.computed %}

static void stage_{{ stage.name }}(
{% if stage.recipe.coefficients %}
    const coefficient_t given_{{ stage.name }}[{{ stage.recipe.coefficients }}],
{% endif %}
{% if stage.is_stencil %}
    int first_row,
{% endif %}
    {{ streams(stage, true) }}) {
{{ stages.compute(stage) }}
}
{% endfor %}
{% for stage in filter.outputs %}

static void store_{{ stage.name }}(
    stored_{{ stage.name }}* mem_{{ stage.name }},
    int skipped_words,
    hls::stream<word_{{ stage.name }}>& ch_{{ stage.name }}_to_memory) {
{{ stages.store(stage) }}
}
{% endfor %}

{% include "vitis/signature.j2" %} {
{% for stage in filter.inputs + filter.outputs %}
{% set way, words = ("write", kernel.kept_words) if stage.sources else ("read", kernel.band_words) %}
#pragma HLS INTERFACE m_axi port=mem_{{ stage.name }} offset=slave bundle=gmem{{ loop.index0 }} depth={{ words }} max_{{ way }}_burst_length={{ burst_words }} num_{{ way }}_outstanding={{ outstanding }}
#pragma HLS INTERFACE s_axilite port=mem_{{ stage.name }} bundle=control
    AS_ONE_WORD(mem_{{ stage.name }})
{% endfor %}
{% for name, numbers in vectors.coefficients.items() %}
{% if system == "alveo" %}
{# XRT passes only scalars and buffers. #}
#pragma HLS INTERFACE m_axi port=given_{{ name }} offset=slave bundle=given{{ loop.index0 }} depth={{ numbers | length }}
{% endif %}
#pragma HLS INTERFACE s_axilite port=given_{{ name }} bundle=control
{% endfor %}
{% for name in ("first_row", "skipped_words", "return") %}
#pragma HLS INTERFACE s_axilite port={{ name }} bundle=control
{% endfor %}
#pragma HLS DATAFLOW
{% for name, writer, _ in filter.channels %}
    hls::stream<word_{{ writer.name }}> ch_{{ name }}("{{ name }}");
    PRAGMA(HLS STREAM variable=ch_{{ name }} depth=DEPTH_{{ name | upper }})
    AS_ONE_WORD(ch_{{ name }})
{% endfor %}

{% for stage in filter.inputs %}
    load_{{ stage.name }}(mem_{{ stage.name }}, {{ streams(stage, false) }});
{% endfor %}
{% for stage in filter.computed %}
    stage_{{ stage.name }}({{ "given_%s, " % stage.name if stage.recipe.coefficients else "" }}{{ "first_row, " if stage.is_stencil else "" }}{{ streams(stage, false) }});
{% endfor %}
{% for stage in filter.outputs %}
    store_{{ stage.name }}(mem_{{ stage.name }}, skipped_words, ch_{{ stage.name }}_to_memory);
{% endfor %}
}
