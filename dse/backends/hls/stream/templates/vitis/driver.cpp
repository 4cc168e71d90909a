// The calls of one frame. On a board, the units of a strip run at the same time.
#include "filter.h"
#include "frame.h"

void run_frame(Frame& frame) {
    for (int strip = 0; strip < STRIPS; ++strip)
        for (int unit = 0; unit < COMPUTE_UNITS; ++unit) {
            const Band band(strip, unit);
            filter(
{% for stage in filter.inputs + filter.outputs %}
                frame.mem_{{ stage.name }}.row(band.{{ "first_kept_row" if stage.sources else "first_row" }}),
{% endfor %}
{% for name in vectors.coefficients %}
                frame.given_{{ name }},
{% endfor %}
                band.first_row,
                band.skipped_words);
        }
}
