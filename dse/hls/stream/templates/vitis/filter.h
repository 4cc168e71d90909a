#ifndef DSE_FILTER_H
#define DSE_FILTER_H

#include "pixels.h"

// Filters one band. Inputs point at its first row, and outputs at the first row that it keeps.
void filter(
{% for stage in filter.inputs + filter.outputs %}
    {{ "" if stage.sources else "const " }}stored_{{ stage.name }}* mem_{{ stage.name }},
{% endfor %}
{% for name, numbers in vectors.coefficients.items() %}
    const coefficient_t given_{{ name }}[{{ numbers | length }}],
{% endfor %}
    int first_row,
    int skipped_words);

#endif
