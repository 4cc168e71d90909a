// The counters of a Winograd layer. For each part of the kernel, tiles flow through five stages:
// read, transform rows, transform columns and multiply, transform rows, transform columns and add.
// A stage that transforms rows runs a row behind the one before, and one for columns a tile behind.
#ifndef DSE_WINOGRAD_WALK_H
#define DSE_WINOGRAD_WALK_H

#include "walk.h"

// Along one axis, up to PART_TAPS of the kernel's taps that lie a stride apart.
struct Part {
    int phase, first, taps;

    int positions() const {
#pragma HLS INLINE
        return TILE + taps - 1;
    }

    void count_taps(const Axis &axis) {
#pragma HLS INLINE
        taps = 0;
    part_taps:
        for (int i = 0; i < PART_TAPS; i++) {
#pragma HLS UNROLL
            taps += first + i * axis.stride < axis.kernel;
        }
    }

    // Returns the carry.
    bool advance(const Axis &axis) {
#pragma HLS INLINE
        first += PART_TAPS * axis.stride;
        if (first < axis.kernel) return false;
        const bool is_last = wraps(phase, least(axis.stride, axis.kernel));
        first = phase;
        return is_last;
    }
};

// TILE x TILE outputs of one pair of slices.
struct Tile {
    bool is_valid;
    Slice input_slice, output_slice;
    int top, left;              // of its outputs
    int input_top, input_left;  // from the first input of the part
    int slice_accumulator, row_accumulator;     // addresses of the first accumulators of its slice and of its row of tiles

    void advance(const Job &job) {
#pragma HLS INLINE
        left += TILE;
        input_left += TILE * job.columns.stride;
        if (left < job.columns.tile) return;
        left = input_left = 0;
        top += TILE;
        input_top += TILE * job.rows.stride;
        row_accumulator += TILE * job.columns.tile;
        if (top < job.rows.tile) return;
        top = input_top = 0;
        output_slice.advance(job, job.output.slices, job.weights.slice_words);
        row_accumulator = slice_accumulator = output_slice.index ? slice_accumulator + job.output.slice_words : 0;
        if (output_slice.index) return;
        input_slice.advance(job, job.mode == MIX ? job.input.slices : 1, job.weights.taps);
        if (input_slice.index == 0) is_valid = false;
    }
};

// The two stages of one transform. They are at the same row, of tiles that follow one another.
struct Stage {
    int row;
    bool is_odd;  // which half of the tile buffer is filling
    Tile filling, full;

    // Follows the stage ahead, which has just finished `row_ahead` of `tile_ahead`.
    void follow(int row_ahead, const Tile &tile_ahead) {
#pragma HLS INLINE
        row = row_ahead;
        if (row != 0) return;
        is_odd = !is_odd;
        full = filling;
        filling = tile_ahead;
    }
};

// In a Winograd layer, each field of `Walker` shows the stage that the compute loop reads it for.
struct WinogradWalker : Walker {
    Part down, across;
    Tile reading;
    Stage before_array, after_array;
    int place, reading_row;       // every stage is at the same place in its row
    int input_row, input_column;  // from the first input of the tile that is being read
    int weight, first_weight, next_first_weight;
    int accumulator_offset;  // of the row that is being added

    void start(const Job &job, const Step &step) {
#pragma HLS INLINE
        Walker::start(job, step);
        if (job.walk != WINOGRAD) return;
        start_part(job);
        show(step);
    }

    bool ends_row() const {
#pragma HLS INLINE
        return place == across.positions() - 1;
    }

    // A tile may hang over the edge.
    bool has_output(const Job &job) const {
#pragma HLS INLINE
        if (job.walk != WINOGRAD) return Walker::has_output();
        const Tile &tile = after_array.full;
        return tile.is_valid && after_array.row < least(TILE, job.rows.tile - tile.top) &&
               place < least(TILE, job.columns.tile - tile.left);
    }

    void advance(const Job &job, const Step &step) {
#pragma HLS INLINE
        if (job.walk != WINOGRAD) return Walker::advance(job, step);
        const bool ends_part = ends_row() && after_array.row == down.positions() - 1 &&
                               after_array.full.is_valid && !after_array.filling.is_valid;
        weight += WEIGHT_WORDS;
        input_column += job.columns.stride;
        if (wraps(place, across.positions())) next_row(job);
        if (ends_part) {
            is_done = across.advance(job.columns) && down.advance(job.rows);
            start_part(job);
        }
        show(step);
    }

private:
    void start_part(const Job &job) {
#pragma HLS INLINE
        down.count_taps(job.rows);
        across.count_taps(job.columns);
        reading = Tile();
        reading.is_valid = true;
        before_array = after_array = Stage();
        before_array.row = down.positions() - 1;
        after_array.row = down.positions() - 2;
        reading_row = input_row = 0;
        weight = first_weight = next_first_weight;
    }

    void next_row(const Job &job) {
#pragma HLS INLINE
        after_array.follow(before_array.row, before_array.full);
        accumulator_offset = after_array.row ? accumulator_offset + job.columns.tile : 0;
        before_array.follow(reading_row, reading);
        if (before_array.row == 0) {
            next_first_weight = weight;
            weight = first_weight;
        }
        input_column = 0;
        input_row += job.rows.stride;
        if (!wraps(reading_row, down.positions())) return;
        input_row = 0;
        reading.advance(job);
    }

    void show(const Step &step) {
#pragma HLS INLINE
        const Tile &multiplying = before_array.full, &adding = after_array.full;
        row.position = step.rows.first + down.first + reading.input_top + input_row;
        column.position = step.columns.first + across.first + reading.input_left + input_column;
        input_slice = reading.input_slice;
        output_slice = reading.output_slice;
        input_slice.weights = multiplying.input_slice.weights + weight;
        output_slice.weights = multiplying.output_slice.weights;
        output_slice.index = adding.output_slice.index;
        accumulator = adding.row_accumulator + adding.left + accumulator_offset + place;
        is_later_pass = first_weight != 0 || adding.input_slice.index != 0;
    }
};

#endif
