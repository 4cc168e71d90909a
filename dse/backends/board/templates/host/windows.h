// The host's layers that slide a window.
#ifndef DSE_WINDOWS_H
#define DSE_WINDOWS_H

#include "arrays.h"

// Each pair is rows, then columns. The padding is that of the top and the left.
struct HostWindow {
    int kernel[2], stride[2], dilation[2], padding[2];

    // Calls visit(tap, row, column) for the taps of the window at (y, x) that lie inside `image`.
    template <typename Visit>
    void each_tap(const Array &image, int y, int x, Visit visit) const {
        for (int tap = 0; tap < kernel[0] * kernel[1]; tap++) {
            const int row = y * stride[0] - padding[0] + tap / kernel[1] * dilation[0];
            const int column = x * stride[1] - padding[1] + tap % kernel[1] * dilation[1];
            if (image.holds(row, column)) visit(tap, row, column);
        }
    }
};

inline void maxpool(const Array &in, Array &out, const HostWindow &window) {
    out.fill([&](int c, int y, int x) {
        double most = -INFINITY;
        window.each_tap(in, y, x, [&](int, int row, int column) { most = std::max(most, in.at(c, row, column)); });
        return most;
    });
}

inline void avgpool(const Array &in, Array &out, const HostWindow &window, bool counts_padding = false) {
    out.fill([&](int c, int y, int x) {
        double sum = 0, count = 0;
        window.each_tap(in, y, x, [&](int, int row, int column) { sum += in.at(c, row, column), count++; });
        return sum / (counts_padding ? window.kernel[0] * window.kernel[1] : count);
    });
}

// Calls visit(output channel, input channel, its taps) for each pair of channels of a group.
template <typename Visit>
void each_pair(const Array &in, const Array &weights, const Array &out, int groups, Visit visit) {
    const int inputs = in.shape.channels / groups, outputs = out.shape.channels / groups;
    const size_t taps = weights.values.size() / out.shape.channels / inputs;
    for (int m = 0; m < out.shape.channels; m++)
        for (int n = 0; n < inputs; n++)
            visit(m, m / outputs * inputs + n, &weights.values[(size_t(m) * inputs + n) * taps]);
}

inline void conv(const Array &in, const Array &weights, const Array &bias, Array &out,
                 const HostWindow &window, int groups) {
    out.fill([&](int c, int, int) { return bias.values[c]; });
    each_pair(in, weights, out, groups, [&](int m, int n, const double *taps) {
        double *sum = &out.values[m * out.shape.pixels()];
        for (int y = 0; y < out.shape.height; y++)
            for (int x = 0; x < out.shape.width; x++, sum++)
                window.each_tap(in, y, x, [&](int tap, int row, int column) { *sum += taps[tap] * in.at(n, row, column); });
    });
}

inline void conv_transpose(const Array &in, const Array &weights, const Array &bias, Array &out,
                           const HostWindow &window, int groups) {
    out.fill([&](int c, int, int) { return bias.values[c]; });
    each_pair(in, weights, out, groups, [&](int m, int n, const double *taps) {
        double *sums = &out.values[m * out.shape.pixels()];
        for (int y = 0; y < in.shape.height; y++)
            for (int x = 0; x < in.shape.width; x++)
                window.each_tap(out, y, x, [&](int tap, int row, int column) {
                    sums[row * out.shape.width + column] += taps[tap] * in.at(n, y, x);
                });
    });
}

// The number of inputs that an output mixes along each axis.
enum Interpolation { NEAREST = 1, LINEAR = 2, CUBIC = 4 };

inline double resize_weight(Interpolation kind, double distance, double a) {
    if (kind != CUBIC) return kind == LINEAR ? 1 - distance : 1;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return a * (distance - 1) * (distance - 2) * (distance - 2);
}

// Output i of an axis samples the input at i * step + offset. `grid` has both for rows and columns,
// and then may have the coefficient of Keys' cubic, and whether taps outside the map count for nothing.
inline void resize(const Array &in, Array &out, Interpolation kind, Line grid) {
    const int last[] = {in.shape.height - 1, in.shape.width - 1};
    if (grid.empty()) {
        const double rows = 1.0 * in.shape.height / out.shape.height;
        const double columns = 1.0 * in.shape.width / out.shape.width, centre = kind == NEAREST ? 0 : 0.5;
        grid = {rows, (rows - 1) * centre, columns, (columns - 1) * centre};
    }
    if (grid.size() == 4) grid.insert(grid.end(), {-0.75, 0});
    const auto mix = [&](int axis, int output, auto value_at) {
        const double position = output * grid[2 * axis] + grid[2 * axis + 1];
        const int first = int(std::floor(position + 1e-9)) - (kind == CUBIC);
        double sum = 0, total = 0;
        for (int at = first; at < first + kind; at++) {
            const int inside = std::min(std::max(at, 0), last[axis]);
            const double weight = grid[5] && inside != at ? 0 : resize_weight(kind, std::fabs(position - at), grid[4]);
            sum += weight * value_at(inside), total += weight;
        }
        return grid[5] ? sum / total : sum;
    };
    out.fill([&](int c, int y, int x) {
        return mix(1, x, [&](int column) { return mix(0, y, [&](int row) { return in.at(c, row, column); }); });
    });
}

#endif
