{% extends "dse.backends.hls.tiled:kernel/accelerator.cpp" %}
{% block weight_pragmas %}
{% if design.words_per_weight > 1 %}
#pragma HLS ARRAY_PARTITION variable=weights_{{ side }} cyclic factor={{ design.words_per_weight }} dim=2
{% endif %}
{% endblock %}
