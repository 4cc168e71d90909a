// A frame in the host's memory, and how it is cut into bands.
#ifndef DSE_FRAME_H
#define DSE_FRAME_H

#include <algorithm>
#include <cstddef>
#include <vector>

#include "pixels.h"

// All bands are of one size, so those at the bottom may overlap.
struct Band {
    int index, first_kept_row, first_row, skipped_words;

    Band(int strip, int unit)
        : index(strip * COMPUTE_UNITS + unit),
          first_kept_row(std::min(index * KEPT_ROWS, FRAME_ROWS - KEPT_ROWS)),
          first_row(
              std::min(std::max(first_kept_row - HALO_ROWS_ABOVE, 0), FRAME_ROWS - BAND_ROWS)),
          skipped_words((first_kept_row - first_row) * ROW_WORDS) {}
};

// This many words of any size fill whole cache lines, and DMA needs the same alignment.
const std::size_t ALIGNED_WORDS = 64;

inline std::size_t aligned(std::size_t words) {
    return (words + ALIGNED_WORDS - 1) / ALIGNED_WORDS * ALIGNED_WORDS;
}

// The driver gives memory that the device reaches with no copy on the host. It starts on a page.
void* allocate_shared(std::size_t bytes);
void free_shared(void* memory);

template <typename Value>
struct Shared {
    typedef Value value_type;
    Shared() {}
    template <typename Other>
    Shared(const Shared<Other>&) {}
    Value* allocate(std::size_t count) { return static_cast<Value*>(allocate_shared(count * sizeof(Value))); }
    void deallocate(Value* values, std::size_t) { free_shared(values); }
    bool operator==(const Shared&) const { return true; }
    bool operator!=(const Shared&) const { return false; }
};

// One input or output: FRAME_ROWS rows of ROW_WORDS words, with the image in the top left corner.
// An input's rows follow each other. So do those of an output's band, but each band starts aligned.
template <typename Stored>
struct Plane {
    const char* name;
    bool is_output;
    int channels, rows, columns;
    std::vector<Stored, Shared<Stored> > words;

    Plane(const char* name, bool is_output, int channels, int rows, int columns)
        : name(name), is_output(is_output), channels(channels), rows(rows), columns(columns),
          words(is_output ? aligned(KEPT_WORDS) * STRIPS * COMPUTE_UNITS
                          : aligned(std::size_t(FRAME_ROWS) * ROW_WORDS)) {}

    // The words that one call reads or writes.
    std::size_t first_word(const Band& band) const {
        return is_output ? aligned(KEPT_WORDS) * band.index : std::size_t(band.first_row) * ROW_WORDS;
    }
    std::size_t band_words() const { return is_output ? KEPT_WORDS : BAND_WORDS; }

    Stored* row(int y) {
        if (!is_output) return &words[std::size_t(y) * ROW_WORDS];
        const Band band(0, y / KEPT_ROWS);
        return &words[first_word(band) + std::size_t(y - band.first_kept_row) * ROW_WORDS];
    }

    auto at(int y, int x, int channel) -> decltype(words[0].word.at[0][0]) {
        return row(y)[x / PIXELS_PER_CLOCK].word.at[x % PIXELS_PER_CLOCK][channel];
    }
};

struct Frame {
{% for stage in filter.inputs + filter.outputs %}
    Plane<stored_{{ stage.name }}> mem_{{ stage.name }}{"{{ stage.name }}", {{ "true" if stage.sources else "false" }}, {{ stage.layer.output_shape | join(", ") }}};
{% endfor %}
{% for name, numbers in vectors.coefficients.items() %}
    // Test values: each output channel's weights, then the biases, then a right shift of the
    // accumulators, from 0 to {{ 2 * design.precision.bits - 1 }} bits. The biases are added after the shift.
    coefficient_t given_{{ name }}[{{ numbers | length }}] = {
        {{ numbers | join(", ") | wordwrap(88) | indent(8) }}};
{% endfor %}
};

// Fills the frame's outputs from its inputs. The device stays open from one call to the next, and
// a failure throws std::runtime_error. One thread at a time may call it.
void run_frame(Frame& frame);

#endif
