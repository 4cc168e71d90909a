// The layers that the host can run. Each fills `out`, whose shape is set.
#ifndef DSE_LAYERS_H
#define DSE_LAYERS_H

#include "arrays.h"
#include "detection.h"
#include "reductions.h"
#include "windows.h"

template <typename Function>
void each(const Array &in, Array &out, Function function) {
    std::transform(in.values.begin(), in.values.end(), out.values.begin(), function);
}

inline void combine(const Array &a, const Array &b, Array &out, double function(double, double)) {
    out.fill([&](int c, int y, int x) { return function(a.at(c, y, x), b.at(c, y, x)); });
}

// The step and the two ends of the range follow the input, and broadcast.
inline void quantize(const Arrays &in, Array &out, double rounded(double)) {
    out.fill([&](int c, int y, int x) {
        return quantize(in[0].at(c, y, x), rounded, in[1].at(c, y, x), in[2].at(c, y, x), in[3].at(c, y, x));
    });
}

// The quantisers that have no fixed step.
namespace format {
// Spreads 256 levels, one of them zero, over the frame's own range.
inline void dynamic(const Array &in, Array &out) {
    const double low = std::min(reduce::min(in.values)[0], 0.0), high = std::max(reduce::max(in.values)[0], 0.0);
    const double step = high > low ? (high - low) / 255 : 1, zero = std::nearbyint(-low / step);
    each(in, out, [&](double x) { return quantize(x, rounding::half_even, step, -zero * step, (255 - zero) * step); });
}

// Keeps 11 significant bits, none of them below 2^-24.
inline void float16(const Array &in, Array &out) {
    each(in, out, [](double x) {
        if (std::abs(x) >= 65520) return std::copysign(HUGE_VAL, x);
        const double step = std::ldexp(1.0, std::max(std::ilogb(x), -14) - 10);
        return std::nearbyint(x / step) * step;
    });
}
}  // namespace format

inline void batch_norm(const Arrays &in, Array &out) {
    out.fill([&](int c, int y, int x) { return in[0].at(c, y, x) * in[1].values[c] + in[2].values[c]; });
}

// An addend that does not broadcast is sampled, spread and cut, as in Darknet's shortcut.
inline double addend(const Array &in, const Shape &to, int c, int y, int x) {
    const Shape &from = in.shape;
    const auto fits = [](int size, int wanted) { return size == 1 || size == wanted; };
    if (fits(from.channels, to.channels) && fits(from.height, to.height) && fits(from.width, to.width))
        return in.at(c, y, x);
    const int skip = std::max(from.width / to.width, 1), spread = std::max(to.width / from.width, 1);
    const int row = y / spread * skip, column = x / spread * skip;
    const bool exists = c < from.channels && y % spread == 0 && x % spread == 0 && in.holds(row, column);
    return exists ? in.at(c, row, column) : 0;
}

inline void add(const Arrays &in, Array &out) {
    out.fill([&](int c, int y, int x) {
        double sum = 0;
        for (const Array &array : in) sum += addend(array, out.shape, c, y, x);
        return sum;
    });
}

// The weights are (output, input), and each input holds one value for each pixel of `out`.
inline void dense(const Arrays &in, Array &out) {
    const size_t pixels = out.shape.pixels(), inputs = in[0].values.size() / pixels;
    out.fill([&](int c, int y, int x) {
        const double *column = &in[0].values[y * out.shape.width + x];
        double sum = in[2].values[c];
        for (size_t n = 0; n < inputs; n++) sum += in[1].values[c * inputs + n] * column[n * pixels];
        return sum;
    });
}

inline void matmul(const Arrays &in, Array &out) {
    out.fill([&](int c, int y, int x) {
        double sum = 0;
        for (int k = 0; k < in[0].shape.width; k++) sum += in[0].at(c, y, k) * in[1].at(c, k, x);
        return sum;
    });
}

inline void slice(const Array &in, Array &out, int first_channel) {
    std::copy_n(&in.values[first_channel * in.shape.pixels()], out.values.size(), out.values.begin());
}

inline void concat(const Arrays &in, Array &out) {
    auto end = out.values.begin();
    for (const Array &part : in) end = std::copy(part.values.begin(), part.values.end(), end);
}

// The last array gives each output's place in the others, laid end to end; -1 takes `fill`.
inline void gather(const Arrays &in, Array &out, double fill) {
    Line values(1, fill);
    for (auto part = in.begin(); part + 1 != in.end(); ++part)
        values.insert(values.end(), part->values.begin(), part->values.end());
    each(in.back(), out, [&](double index) { return values[size_t(index + 1)]; });
}

#endif
