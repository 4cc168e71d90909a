// The sizes of: {{ result.design.summary | plain }}.
#ifndef DSE_PRAGMAS_H
#define DSE_PRAGMAS_H

{% for key, value in sizes.items() %}
#define DSE_{{ key | identifier | upper }} {{ value }}
{% endfor %}

#endif
