// A frame in the host's memory, and how it is cut into bands.
#ifndef DSE_FRAME_H
#define DSE_FRAME_H

#include <algorithm>
#include <cstddef>
#include <vector>

#include "pixels.h"

// One input or output: FRAME_ROWS rows of ROW_WORDS words, with the image in the top left corner.
template <typename Stored>
struct Plane {
    const char* name;
    int channels, rows, columns;
    std::vector<Stored> words;

    Plane(const char* name, int channels, int rows, int columns)
        : name(name), channels(channels), rows(rows), columns(columns),
          words(std::size_t(FRAME_ROWS) * ROW_WORDS) {}

    Stored* row(int y) { return &words[std::size_t(y) * ROW_WORDS]; }

    auto at(int y, int x, int channel) -> decltype(words[0].word.at[0][0]) {
        return row(y)[x / PIXELS_PER_CLOCK].word.at[x % PIXELS_PER_CLOCK][channel];
    }
};

struct Frame {
{% for stage in filter.inputs + filter.outputs %}
    Plane<stored_{{ stage.name }}> mem_{{ stage.name }}{"{{ stage.name }}", {{ stage.layer.output_shape | join(", ") }}};
{% endfor %}
{% for name, numbers in vectors.coefficients.items() %}
    // Test values: each output channel's weights, then the biases, then a right shift of the accumulators.
    coefficient_t given_{{ name }}[{{ numbers | length }}] = {
        {{ numbers | join(", ") | wordwrap(88) | indent(8) }}};
{% endfor %}
};

// All bands are of one size, so those at the bottom may overlap.
struct Band {
    int first_kept_row, first_row, skipped_words;

    Band(int strip, int unit)
        : first_kept_row(
              std::min((strip * COMPUTE_UNITS + unit) * KEPT_ROWS, FRAME_ROWS - KEPT_ROWS)),
          first_row(
              std::min(std::max(first_kept_row - HALO_ROWS_ABOVE, 0), FRAME_ROWS - BAND_ROWS)),
          skipped_words((first_kept_row - first_row) * ROW_WORDS) {}
};

// Fills the frame's outputs from its inputs.
void run_frame(Frame& frame);

#endif
