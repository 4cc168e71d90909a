// Stand-ins for the vendor's types, with which the C simulation runs where they are not installed.
#ifndef DSE_PLAIN_TYPES_H
#define DSE_PLAIN_TYPES_H

#include <cassert>
#include <cstdint>
#include <deque>
#include <type_traits>

// Keeps the low WIDTH bits of what it is given, as the hardware's register does.
template <int WIDTH, bool IS_SIGNED>
class PlainInteger {
    using Wide = std::conditional_t<(WIDTH + !IS_SIGNED > 64), __int128, int64_t>;
    using Bits = std::conditional_t<(sizeof(Wide) > 8), unsigned __int128, uint64_t>;
    std::conditional_t<(WIDTH < 32), int32_t, Wide> held = 0;

    __attribute__((always_inline)) static Wide wrapped(Bits bits) {
        const int spare = 8 * sizeof(Wide) - WIDTH;
        return IS_SIGNED ? Wide(bits << spare) >> spare : Wide(bits << spare >> spare);
    }

public:
    static const int width = WIDTH;

    PlainInteger() = default;
    template <typename Number>
    __attribute__((always_inline)) PlainInteger(const Number &number) : held(wrapped(Bits(+number))) {}
    __attribute__((always_inline)) operator Wide() const { return held; }

    // A negative built-in integer may not be shifted to the left.
    template <typename Amount>
    Wide operator<<(const Amount &amount) const { return Wide(Bits(held) << int(amount)); }
};

template <int WIDTH>
using ap_int = PlainInteger<WIDTH, true>;
template <int WIDTH>
using ap_uint = PlainInteger<WIDTH, false>;

template <int WIDTH, int COUNT>
struct Lanes {
    struct Word {
        ap_int<WIDTH> lanes[COUNT];
    };

    static int32_t get(const Word &word, int lane) { return word.lanes[lane]; }
    static void set(Word &word, int lane, int32_t value) { word.lanes[lane] = value; }
};

namespace hls {
template <typename Item>
class stream {
    std::deque<Item> items;

public:
    ~stream() { assert(items.empty()); }
    void write(Item item) { items.push_back(item); }
    Item read() {
        assert(!items.empty());
        const Item item = items.front();
        items.pop_front();
        return item;
    }
};
}  // namespace hls

#endif
