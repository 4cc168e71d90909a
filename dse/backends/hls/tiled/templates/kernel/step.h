// Cuts a job into steps of one size. A piece that would hang over an edge moves inwards instead.
#ifndef DSE_STEP_H
#define DSE_STEP_H

#include "job.h"
#include "types.h"

// Which piece comes next. The last field changes fastest.
struct Position {
    bool is_past_end;
    int filled;  // copies of the buffers that hold what this step would keep
    int group, output_piece, row, column, input_piece;
};

// A tile along one axis.
struct Span {
    int origin;  // its first output
    int window;  // the first input that is loaded for it
    int first;   // where the first tap of its first output lies, counted from `window`
    int lowest;  // inputs before this one were counted in an earlier piece of a global pool
    int phase;   // of a transposed convolution's stride
};

// Where a tile starts in a plane of a map, and where its piece's planes start.
struct Corner {
    int pixel, planes;
};

struct Step {
    bool is_valid, starts_tile, ends_tile;
    bool has_inputs, has_weights;  // from an earlier step
    Span rows, columns;
    Corner input, output, constants{{ ", pooled" if pools }}{{ ", gates" if gates }};
    int weights;  // where the piece's blocks start
};

inline int least(int a, int b) {
#pragma HLS INLINE
    return a < b ? a : b;
}

// Counts to `count` and wraps. Returns the carry.
inline bool wraps(int &counter, int count) {
#pragma HLS INLINE
    const bool is_last = counter == count - 1;
    counter = is_last ? 0 : counter + 1;
    return is_last;
}
{% if spreads %}

inline int over_stride(const Axis &axis, int position) {
#pragma HLS INLINE
    return (int64_t(position) * axis.reciprocal) >> {{ reciprocal_bits }};
}
{% endif %}

inline Span locate_span(const Job &job, const Axis &axis, int piece) {
#pragma HLS INLINE
    Span span;
    const int nominal = piece * axis.tile;
    span.origin = least(nominal, axis.swept - axis.tile);
    span.lowest = job.walk == GLOBAL ? nominal - span.origin : 0;
    span.phase = 0;
    int first = span.origin * axis.stride - axis.padding;
    int needed = first;
{% if spreads %}
    if (job.walk == SPREAD) {
        const int padded = span.origin + axis.padding;
        first = over_stride(axis, padded);
        span.phase = padded - first * axis.stride;
        needed = padded < axis.kernel ? 0 : over_stride(axis, padded - axis.kernel) + 1;
    }
{% endif %}
    span.window = needed < 0 ? 0 : least(needed, axis.source - axis.loaded);
    span.first = first - span.window;
    return span;
}

inline Corner corner_of(const Map &map, int group, int piece, int row, int column) {
#pragma HLS INLINE
    const Corner corner = {group * map.group_words + row * map.row_words + column,
                           piece * map.piece_words};
    return corner;
}

// Describes the step at `at`, and moves `at` on.
static void locate(const Job &job, Position &at, Step &step) {
#pragma HLS INLINE off
{{ allocation("operation", "mul", 2) }}
    const bool is_global = job.walk == GLOBAL;
    step.is_valid = !at.is_past_end;
    step.starts_tile = is_global ? at.row == 0 && at.column == 0 : at.input_piece == 0;
    step.rows = locate_span(job, job.rows, at.row);
    step.columns = locate_span(job, job.columns, at.column);

    const int piece = job.mode == MIX ? at.input_piece : at.output_piece;
    step.input = corner_of(job.input, at.group, piece, step.rows.window, step.columns.window);
{% if gates %}
    step.gates = corner_of(job.gates, at.group, piece, 0, 0);
{% endif %}
    const int top = is_global ? 0 : step.rows.origin, left = is_global ? 0 : step.columns.origin;
    step.output = corner_of(job.output, at.group, at.output_piece, top, left);
{% if pools %}
    step.pooled = corner_of(job.pooled, at.group, at.output_piece, top >> 1, left >> 1);
{% endif %}
    step.constants = corner_of(job.constants, at.group, at.output_piece, 0, 0);
    const int tile_row = at.group * job.output_pieces + at.output_piece;
    step.weights = (tile_row * job.input_pieces + at.input_piece) * job.weights.piece_words;
    step.has_inputs = job.keeps_inputs && at.filled == LOADED_COPIES;
    step.has_weights = job.keeps_weights && at.filled == LOADED_COPIES;

    const bool ends_sum = wraps(at.input_piece, job.input_pieces);
    const bool ends_map =
        ends_sum && wraps(at.column, job.columns.pieces) && wraps(at.row, job.rows.pieces);
    step.ends_tile = is_global ? ends_map : ends_sum;
    const bool ends_group = ends_map && wraps(at.output_piece, job.output_pieces);
    const bool is_stale = job.keeps_inputs ? ends_group : ends_map;
    at.filled = is_stale ? 0 : least(at.filled + 1, LOADED_COPIES);
    if (ends_group && wraps(at.group, job.groups)) at.is_past_end = true;
}

// Where one port's part of a tile starts, from the map's base. The last planes move inwards too.
inline int port_start(const Map &map, const Corner &corner, int port) {
#pragma HLS INLINE
    return corner.pixel + least(corner.planes + port * map.port_words, map.last_port);
}

// The bursts of adjacent words that make up one port's part of a tile.
struct Bursts {
    int start, plane_start, row;

    void advance(const Map &map) {
#pragma HLS INLINE
        if (wraps(row, map.bursts_per_plane))
            start = plane_start += map.plane_words;
        else
            start += map.row_words;
    }
};

// Where a port's planes lie in its banks: side by side, then in further slices.
struct Place {
    int bank, base;

    void advance(int banks, int slice_words) {
#pragma HLS INLINE
        if (wraps(bank, banks)) base += slice_words;
    }
};

#endif
