// From a detector's raw maps to its best candidates, without computing the model file's outputs.
//
// The threshold is turned into a bar on the stored integers, which are tested in vectors as they
// lie. Only what clears it is scored, and only the best scores have their boxes decoded.
#ifndef DSE_DECODER_H
#define DSE_DECODER_H

#include <limits>

#include "planes.h"
#include "reductions.h"

// Where the raw values of one anchor lie, for each cell of a map.
struct Head {
    // The functions of a box's values in which its corners are linear: of its centre, then its size.
    enum Coding { LINEAR, LINEAR_EXP, LINEAR_SQUARE, SIGMOID_EXP, SIGMOID_SQUARE, DISTRIBUTION };
    // The first two have no objectness. BACKGROUND is a softmax that class 0 leads.
    enum Scoring { SIGMOID, BACKGROUND, OBJECTNESS, SQUASHED, REGION, GAUSSIAN };

    int cells;
    int boxes, box_channel, box_step;
    Coding coding;
    float size_gain;
    int scores, score_channel, classes;
    Scoring scoring;
    int first_row, row_step;
    // For each cell, what each of a box's four features, and then the number 1, adds to its corners.
    const float *anchors;
};

struct Candidate {
    int class_index;
    float score;
    // Left, top, right and bottom.
    Quad box;
};

template <typename Map>
class Decoder {
public:
    // A head's `boxes` and `scores` count from `maps`. With `most` at 0, all that pass are candidates.
    Decoder(const Map *maps, float min_score, size_t most) : maps(maps), least(min_score), most(most ? most : SIZE_MAX / 2) {}

    void screen(const Head &head) {
        const int first = head.score_channel;
        if (head.scoring == Head::BACKGROUND) return screen_against_background(head);
        if (head.scoring == Head::SIGMOID) return screen_logits(head);
        scan(head, first - 1, first, [&](int, int cell) { score_classes(head, cell); });
    }

    // The best first. Equal scores keep the order of the file's outputs.
    std::vector<Candidate> candidates() {
        keep_best();
        std::sort(passed.begin(), passed.end());
        std::vector<Candidate> found;
        found.reserve(passed.size());
        for (const Passed &each : passed) {
            const Quad corners = box(*each.head, each.cell);
            if (std::isfinite(total(corners))) found.push_back({each.class_index, each.score(), corners});
        }
        return found;
    }

private:
    typedef typename Map::Value Value;
    typedef Value Values __attribute__((vector_size(16)));
    static constexpr int WIDTH = sizeof(Values) / sizeof(Value), LANES = Map::LANES;
    typedef decltype(Values{} < Values{}) Mask;
    // The bars repeat after PERIOD values, which are PARTS vectors.
    static constexpr int PERIOD = std::max(WIDTH, LANES), PARTS = PERIOD / WIDTH;
    // A chunk is tested at once, by the maxima of its columns. An in-order core needs four to stay busy.
    static constexpr int COLUMNS = std::max(4, PARTS), ROW = COLUMNS * WIDTH, CHUNK = 16 * ROW;

    // The least value that may pass in each lane of a plane, and the lanes that hold scores.
    struct Bars {
        Values least[PARTS];
        Mask wanted[PARTS];

        Mask cleared(Values x, int column) const { return (x >= least[column % PARTS]) & wanted[column % PARTS]; }
    };

    struct Passed {
        // The inverted bits of the score, and then the row, so that the best is the least.
        uint64_t rank;
        int class_index, cell;
        const Head *head;

        float score() const { return Quad(BitQuad{~uint32_t(rank >> 32)})[0]; }
        bool operator<(const Passed &other) const { return rank != other.rank ? rank < other.rank : class_index < other.class_index; }
    };

    const Map *maps;
    float least;
    size_t most;
    std::vector<Passed> passed;
    Floats room, powers;
    Lines bins;

    static float sigmoid(float x) { return unary::sigmoid(splat(x))[0]; }

    // Returns a raw value below which no score reaches `score`. It errs low, by more than rounding can.
    static float raw_bar(const Head &head, float score) {
        if (head.scoring == Head::SQUASHED) return 0.9f * score;
        score = std::min(0.999f * score, 0.999f);
        return score > 0 ? std::log(score / (1 - score)) : -INFINITY;
    }

    static Bars stored_bars(const Map &map, int plane, int first, int end, float raw) {
        constexpr float LOWEST = std::numeric_limits<Value>::lowest(), HIGHEST = std::numeric_limits<Value>::max();
        Value least[PERIOD];
        std::conditional_t<Map::HAS_FLOATS, int32_t, Value> wanted[PERIOD];
        for (int at = 0; at < PERIOD; at++) {
            const int channel = plane + at % LANES;
            wanted[at] = -((channel >= first) & (channel < end));
            least[at] = Map::HAS_FLOATS ? raw : 0;
        }
        if constexpr (!Map::HAS_FLOATS) {
            int32_t levels[std::max(4, LANES)];
#pragma GCC unroll 4
            for (int at = 0; at < LANES; at += 4) {
                // An idle lane's scale is zero, and in this order its NaN overflows nothing below.
                const Quad exact = raw / load(map.scales + plane + at) + float(map.zero);
                const Quad level = smaller(larger(splat(LOWEST), exact), splat(HIGHEST));
                // Counted from the lowest, the conversion rounds down.
                const IntQuad whole = __builtin_convertvector(level - LOWEST, IntQuad) + int(LOWEST);
                std::memcpy(levels + at, &whole, sizeof whole);
            }
#pragma GCC unroll 16
            for (int at = 0; at < PERIOD; at++) least[at] = Value(levels[at % LANES]);
        }
        Bars bars;
        std::memcpy(bars.least, least, sizeof least), std::memcpy(bars.wanted, wanted, sizeof wanted);
        return bars;
    }

    static Values vector_at(const Value *from) {
        Values x;
        std::memcpy(&x, from, sizeof x);
        return x;
    }

    static Values greater(Values a, Values b) { return a < b ? b : a; }

    // Calls visit(channel, cell) for each value of these channels that clears the bar.
    template <typename Visit>
    void scan(const Head &head, int first, int end, Visit visit) {
        const Map &map = maps[head.scores];
        const int size = head.cells * LANES;
        float barred = least, raw = raw_bar(head, least);
        for (int plane = first / LANES * LANES; plane < end; plane += LANES) {
            if (barred != least) raw = raw_bar(head, barred = least);
            const Bars bars = stored_bars(map, plane, first, end, raw);
            const Value *values = map.place(plane, 0);
            // Walks down the lanes whose maxima cleared the bar, for at most 64 rows that lie `step` apart.
            const auto look_closer = [&](Mask cleared, int column, int start, int rows, int step) __attribute__((always_inline)) {
                each_lane(cleared, [&](int lane) __attribute__((always_inline)) {
                    const Value bar = bars.least[column % PARTS][lane];
                    const unsigned top = start + column * WIDTH + lane;
                    const Value *below = values + top;
                    uint64_t passing = 0;
#pragma GCC unroll 16
                    for (int row = 0; row < rows; row++) passing |= uint64_t(below[row * step] >= bar) << row;
                    for (; passing; passing &= passing - 1) {
                        const unsigned place = top + __builtin_ctzll(passing) * step;
                        visit(plane + place % LANES, place / LANES);
                    }
                });
            };
            int start = 0;
            for (; start + CHUNK <= size; start += CHUNK) {
                Values tops[COLUMNS];
#pragma GCC unroll 256
                for (int at = 0; at < CHUNK / WIDTH; at++) {
                    const Values x = vector_at(values + start + at * WIDTH);
                    tops[at % COLUMNS] = at < COLUMNS ? x : greater(tops[at % COLUMNS], x);
                }
                Mask cleared[COLUMNS], some = {};
#pragma GCC unroll 16
                for (int column = 0; column < COLUMNS; column++) some |= cleared[column] = bars.cleared(tops[column], column);
                if (__builtin_expect(any(some), false))
                    for (int column = 0; column < COLUMNS; column++) look_closer(cleared[column], column, start, CHUNK / ROW, ROW);
            }
            const int whole = size / PERIOD * PERIOD;
            for (int part = 0; part < PARTS && start < whole; part++) {
                Values top = vector_at(values + start + part * WIDTH);
                for (int at = start + PERIOD; at < whole; at += PERIOD) top = greater(top, vector_at(values + at + part * WIDTH));
                look_closer(bars.cleared(top, part), part, start, (whole - start) / PERIOD, PERIOD);
            }
            for (int place = whole; place < size; place++)
                if (const int lane = place - whole; bars.wanted[0][lane] && values[place] >= bars.least[0][lane])
                    visit(plane + lane % LANES, place / LANES);
        }
    }

    // Calls visit(lane) for each lane in which a comparison held.
    template <typename Visit>
    __attribute__((always_inline)) static void each_lane(Mask mask, Visit visit) {
        constexpr int BITS = 8 * sizeof(Value);
        if (!any(mask)) return;
        for (int half = 0; half < 2; half++)
            for (uint64_t bits = Halves(mask)[half] & ~0ull / ((1ull << BITS) - 1); bits; bits &= bits - 1)
                visit((64 * half + __builtin_ctzll(bits)) / BITS);
    }

    // What clears the bar is scored four at a time.
    void screen_logits(const Head &head) {
        const int first = head.score_channel;
        int cells[4], classes[4], count = 0;
        float logits[4] = {};
        const auto score = [&] {
            const Quad scores = unary::sigmoid(load(logits));
            for (int at = 0; at < count; at++) add(head, cells[at], classes[at], scores[at]);
            count = 0;
        };
        scan(head, first, first + head.classes, [&, &map = maps[head.scores]](int channel, int cell) {
            cells[count] = cell, classes[count] = channel - first, logits[count] = map.real(channel, cell);
            if (++count == 4) score();
        });
        if (count) score();
    }

    // A class's share is at most the sigmoid of its lead over the background.
    void screen_against_background(const Head &head) {
        const float lead = raw_bar(head, least);
        for (int cell = 0; cell < head.cells; cell++) {
            const float *logits = maps[head.scores].read_pixel(head.score_channel, head.classes, cell, room);
            IntQuad cleared = {};
            each_quad(head.classes - 1, [&, bar = logits[0] + lead](size_t at, int count) { cleared |= load(logits + 1 + at, count) >= bar; });
            if (!any(cleared)) continue;
            const float share = 1 / exponentials(logits, head.classes);
            for (int index = 1; index < head.classes; index++) add(head, cell, index, powers[index] * share);
        }
    }

    void score_classes(const Head &head, int cell) {
        const Map &map = maps[head.scores];
        float weight = map.real(head.score_channel - 1, cell);
        if (head.scoring != Head::SQUASHED) weight = sigmoid(weight);
        if (head.scoring == Head::GAUSSIAN)
            weight *= 1 - total(unary::sigmoid(load(map.read_pixel(head.box_channel + 1, 7, cell, room), 4, 2))) / 4;
        const float *values = map.read_pixel(head.score_channel, head.classes, cell, room);
        const bool are_logits = head.scoring == Head::OBJECTNESS || head.scoring == Head::GAUSSIAN;
        if (head.scoring == Head::REGION) weight /= exponentials(values, head.classes), values = powers.data();
        const float bar = are_logits ? raw_bar(head, least / weight) : 0.9f * least / weight;
        for (int at = 0; at < head.classes; at += 4) {
            const int count = std::min(4, head.classes - at);
            const Quad x = load(values + at, count);
            if (!any(x >= bar)) continue;
            const Quad scores = weight * (are_logits ? unary::sigmoid(x) : x);
            for (int lane = 0; lane < count; lane++) add(head, cell, at + lane, scores[lane]);
        }
    }

    // Sets `powers` to a softmax's numerators, and returns their sum.
    float exponentials(const float *logits, int size) {
        Quad tops = splat(-INFINITY), sums = {};
        each_quad(size, [&](size_t at, int count) { tops = larger(tops, load(logits + at, count)); });
        powers.assign(size + 3, 0);
        transform(logits, powers.data(), size, [top = std::max({tops[0], tops[1], tops[2], tops[3]})](Quad x) { return unary::exp(x - top); });
        for (int at = 0; at < size; at += 4) sums += load(&powers[at]);
        return total(sums);
    }

    void add(const Head &head, int cell, int class_index, float score) {
        if (score >= least && score > 0) keep(head, cell, class_index, score);
    }

    // Its box is fetched while the scan goes on.
    __attribute__((noinline)) void keep(const Head &head, int cell, int class_index, float score) {
        maps[head.boxes].prefetch_pixel(head.box_channel, 4 * head.box_step, cell);
        __builtin_prefetch(head.anchors + 20 * cell), __builtin_prefetch(head.anchors + 20 * cell + 16);
        const uint64_t rank = uint64_t(~BitQuad(splat(score))[0]) << 32 | uint32_t(head.first_row + cell * head.row_step);
        passed.push_back({rank, class_index, cell, &head});
        if (passed.size() == 2 * most) keep_best();
    }

    // The threshold rises to the worst score that is left, so a crowded frame takes little more time.
    void keep_best() {
        if (passed.size() <= most) return;
        std::nth_element(passed.begin(), passed.begin() + most - 1, passed.end());
        passed.resize(most);
        least = passed.back().score();
    }

    Quad features(const Head &head, int cell) {
        const int step = head.box_step;
        const float *raw = maps[head.boxes].read_pixel(head.box_channel, 4 * step, cell, room);
        const Quad x = load(raw, 4, step);
        const IntQuad is_size = {0, 0, -1, -1};
        switch (head.coding) {
            case Head::LINEAR: return x;
            case Head::LINEAR_EXP: return is_size ? unary::exp(head.size_gain * x) : x;
            case Head::LINEAR_SQUARE: return is_size ? x * x : x;
            case Head::SIGMOID_EXP: return is_size ? unary::exp(head.size_gain * x) : unary::sigmoid(x);
            case Head::SIGMOID_SQUARE: return unary::sigmoid(x) * (is_size ? unary::sigmoid(x) : splat(1));
            case Head::DISTRIBUTION: break;
        }
        return distances(raw, step);
    }

    // Each side's distance is the mean of its bins' numbers, under a softmax.
    Quad distances(const float *logits, int count) {
        // Bins that fill up the last four weigh nothing.
        bins.resize((count + 3) / 4 * 4);
        std::fill(bins.begin() + count, bins.end(), splat(-INFINITY));
        load_rows(logits, count, bins.data(), count);
        const Quad most = folded<larger>(bins, -INFINITY);
        // Summing the running sums from the last bin down weighs each bin by its number.
        Quad sum = {}, moment = {};
        for (const Quad *x = bins.data() + bins.size(); x != bins.data();) {
            x -= 4;
            const Quad a = bin_weight(x[0] - most), b = bin_weight(x[1] - most), c = bin_weight(x[2] - most), d = bin_weight(x[3] - most);
            const Quad upper = c + d;
            moment += 4 * sum + 2 * upper + (b + d), sum += a + b + upper;
        }
        return moment / sum;
    }

    // e^x for x up to 0, within 4e-6 of itself. The polynomial meets 2^r at Chebyshev's nodes of [-1/2, 1/2].
    __attribute__((always_inline)) static Quad bin_weight(Quad x) {
        const Quad power = larger(x * 1.44269504f, splat(-120)), shifted = power + ROUNDER, r = power - (shifted - ROUNDER);
        const Quad near = 1 + r * (0.69312105f + r * (0.24022349f + r * (0.05592198f + r * 0.00966637f)));
        return Quad(BitQuad(near) + (BitQuad(shifted) << 23));
    }

    Quad box(const Head &head, int cell) {
        const float *anchor = head.anchors + 20 * cell;
        const Quad x = features(head, cell);
        return load(anchor + 16) + x[0] * load(anchor) + x[1] * load(anchor + 4) + x[2] * load(anchor + 8) + x[3] * load(anchor + 12);
    }
};

#endif
