// The calls of one frame, for C simulation and co-simulation.
#include "filter.h"
#include "frame.h"
#include "heap.h"

void* allocate_shared(std::size_t bytes) { return allocate_pages(bytes); }
void free_shared(void* memory) { free_pages(memory); }

void run_frame(Frame& frame) {
    for (int strip = 0; strip < STRIPS; ++strip)
        for (int unit = 0; unit < COMPUTE_UNITS; ++unit) {
            const Band band(strip, unit);
            filter(
{% for stage in filter.inputs + filter.outputs %}
                &frame.mem_{{ stage.name }}.words[frame.mem_{{ stage.name }}.first_word(band)],
{% endfor %}
{% for name in vectors.coefficients %}
                frame.given_{{ name }},
{% endfor %}
                band.first_row,
                band.skipped_words);
        }
}
