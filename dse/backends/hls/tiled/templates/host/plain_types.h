// Stand-ins for the vendor's types, with which the C simulation runs where they are not installed.
#ifndef DSE_PLAIN_TYPES_H
#define DSE_PLAIN_TYPES_H

#include <cassert>
#include <deque>

#include "../kernel/config.h"

struct Word {
    Value lanes[LANES];
};

{% if design.is_float %}
typedef float Accumulator;
{% else %}
typedef int64_t Accumulator;
typedef Pixel HeldPixel;
{% endif %}

inline Value get_lane(const Word &word, int index) { return word.lanes[index]; }
inline void set_lane(Word &word, int index, Value value) { word.lanes[index] = value; }

namespace hls {
template <typename Item>
class stream {
    std::deque<Item> items;

public:
    ~stream() { assert(items.empty()); }
    void write(const Item &item) { items.push_back(item); }
    Item read() {
        assert(!items.empty());
        const Item item = items.front();
        items.pop_front();
        return item;
    }
};
}  // namespace hls

#endif
