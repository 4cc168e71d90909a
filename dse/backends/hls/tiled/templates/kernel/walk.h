// The counters of the compute loop. A pass adds one tap of one input slice to every accumulator of the
// tile, so the same accumulator comes round only once a pass. A pass too short for that idles to its end.
#ifndef DSE_WALK_H
#define DSE_WALK_H

#include "step.h"

const int SIDE = 3;  // of the sliding window

// One axis: the place in the tile, and the place in the window.
struct Cursor {
    int output, position, phase;
    int wait;  // positions until a sliding window lies on an output
    int pass, pass_position, pass_tap;

    void restart(const Job &job, const Span &span) {
#pragma HLS INLINE
        output = 0;
        position = span.first;
        phase = span.phase;
        wait = job.walk == SLIDE ? SIDE - 1 : 0;
    }

    // Both return the carry.
    bool next_output(const Job &job, const Axis &axis, const Span &span) {
#pragma HLS INLINE
        if (wraps(output, axis.sweep)) {
            restart(job, span);
            return true;
        }
        if (job.walk == SPREAD) {
            position += wraps(phase, axis.stride);
        } else if (job.walk == SLIDE) {
            position++;
            wait = (wait ? wait : axis.stride) - 1;
        } else {
            position += axis.stride;
        }
        return false;
    }

    bool next_pass(const Job &job, const Axis &axis) {
#pragma HLS INLINE
        if (wraps(pass, axis.passes)) {
            pass_position = pass_tap = 0;
            return true;
        }
        const int taps = job.walk == SLIDE ? SIDE : 1;
        pass_position += job.walk == SPREAD ? -1 : job.walk == SLIDE ? SIDE : axis.dilation;
        pass_tap += job.walk == SPREAD ? axis.stride : job.walk == GLOBAL ? 0 : taps;
        return false;
    }

    int input() const {
#pragma HLS INLINE
        return position + pass_position;
    }

    int tap() const {
#pragma HLS INLINE
        return phase + pass_tap;
    }

    // False on padding, and on what a global pool has seen.
    bool is_inside(const Axis &axis, const Span &span) const {
#pragma HLS INLINE
        return input() >= span.lowest && input() < axis.loaded && tap() < axis.kernel;
    }
};

// One slice of the input banks.
struct Slice {
    int index, inputs, weights, planes_before;

    void advance(const Job &job, int slices, int weight_words) {
#pragma HLS INLINE
        const bool is_last = wraps(index, slices);
        inputs = is_last ? 0 : inputs + job.input.slice_words;
        weights = is_last ? 0 : weights + weight_words;
        planes_before = is_last ? 0 : planes_before + job.input.banks;
    }
};

struct Walker {
    Cursor row, column;
    Slice input_slice, output_slice;
    int accumulator;  // the address of the accumulator that is due
    int age;  // trips since the pass began
    // Before it sweeps a slice, a sliding window takes in its weights, one a trip.
    bool is_priming;
    int primed_row, primed_column;
    bool is_idle, is_later_pass, is_done;

    void start(const Job &job, const Step &step) {
#pragma HLS INLINE
        row.restart(job, step.rows);
        column.restart(job, step.columns);
        is_priming = job.walk == SLIDE;
    }

    bool has_output() const {
#pragma HLS INLINE
        return !is_idle && !is_priming && row.wait == 0 && column.wait == 0;
    }

    void advance(const Job &job, const Step &step) {
#pragma HLS INLINE
        accumulator += has_output();
        if (is_priming) {
            is_priming = !(wraps(primed_column, SIDE) && wraps(primed_row, SIDE));
        } else if (!is_idle && column.next_output(job, job.columns, step.columns) &&
                   row.next_output(job, job.rows, step.rows)) {
            output_slice.advance(job, job.output.slices, job.weights.slice_words);
            is_idle = output_slice.index == 0;
            is_priming = job.walk == SLIDE;
        }
        if (++age < ACCUMULATOR_DISTANCE || !is_idle) return;
        accumulator = age = 0;
        is_idle = false;
        is_later_pass = true;
        if (column.next_pass(job, job.columns) && row.next_pass(job, job.rows)) {
            input_slice.advance(job, job.mode == MIX ? job.input.slices : 1, job.weights.taps);
            is_done = input_slice.index == 0;
        }
    }
};

// The address of (row, column) in a buffer, with a multiplier no wider than the buffer needs.
inline int address_of({{ index_type }} row, {{ index_type }} columns, int column) {
#pragma HLS INLINE
    return row * columns + column;
}

#endif
