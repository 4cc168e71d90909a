// Nested counters, and the addresses that move with them. A pipelined loop runs a whole nest.
#ifndef DSE_LOOPS_H
#define DSE_LOOPS_H

#include <algorithm>

#include "step.h"

// Counts `last + 1` moves and starts again. It stops at -1, so its sign bit is a registered "last"
// flag, and all that must fit one clock is a narrow subtraction and a choice.
template <int WIDTH>
struct Countdown {
    ap_int<WIDTH + 1> first, left;

    explicit Countdown(ap_uint<WIDTH> last) : first(int(last) - 1), left(first) {}

    bool ends(bool moves) {
#pragma HLS INLINE
        const bool restarts = moves & (left < 0);
        const ap_int<WIDTH + 1> lower = left - int(moves);
        left = restarts ? first : lower;
        return restarts;
    }
};

// The place of a word in a round of COUNT.
template <int COUNT, int WIDTH>
struct Place {
    Countdown<WIDTH> countdown;

    explicit Place(int count = COUNT) : countdown(count - 1) {}

    bool ends(bool moves) { return countdown.ends(moves); }
    // Only for a round of all COUNT places.
    bool is_at(int place) const { return countdown.left == COUNT - 2 - place; }
};

// The last LENGTH values, the newest first.
template <typename Item, int LENGTH>
struct Delay {
    Item items[LENGTH];

    Delay() {
#pragma HLS INLINE
#pragma HLS ARRAY_PARTITION variable=items complete dim=1
#ifndef __SYNTHESIS__  // The first values are never used, and a shift register cannot be cleared.
        std::fill_n(items, LENGTH, Item());
#endif
    }

    Item shift(const Item &item) {
#pragma HLS INLINE
        const Item oldest = items[LENGTH - 1];
    delay:
        for (int index = LENGTH - 1; index > 0; index--) {
#pragma HLS UNROLL
            items[index] = items[index - 1];
        }
        items[0] = item;
        return oldest;
    }
};
{% for name, nest in nests.items() %}

// Whether a trip is the last of each loop, and of all those inside it.
struct {{ name }}Ends {
    bool {{ nest | join(", ") }};

    // What a value gains after this trip: the entry of the innermost loop that has not ended.
    template <typename Number, typename Walk>
    void advance(Number &value, const Walk &walk) const {
#pragma HLS INLINE
        Number gain = walk.{{ nest | last }};
{% for level in (nest | list)[-2::-1] %}
        if (!{{ level }}) gain = walk.{{ level }};
{% endfor %}
        value = value + gain;
    }
};

struct {{ name }}Nest {
{% for level, bits in nest.items() %}
    Countdown<{{ bits }}> {{ level }};
{% endfor %}

    template <typename Lasts>
    explicit {{ name }}Nest(const Lasts &last)
{% for level in nest %}
        {{ ":" if loop.first else " " }} {{ level }}(last.{{ level }}){{ " {}" if loop.last else "," }}
{% endfor %}

    {{ name }}Ends next() {
#pragma HLS INLINE
        {{ name }}Ends ends;
{% for level in nest %}
        ends.{{ level }} = {{ level }}.ends({{ "true" if loop.first else "ends." ~ loop.previtem }});
{% endfor %}
        return ends;
    }
};
{% endfor %}

// The first word of a burst. Its index is a plain int, from which the tool infers bursts best.
inline int64_t word_at(ap_uint<32> address) { return uint32_t(address) / WORD_BYTES; }

#endif
