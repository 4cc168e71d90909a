// The host's layers that work along one axis of an (outer, axis, inner) view of their input.
#ifndef DSE_REDUCTIONS_H
#define DSE_REDUCTIONS_H

#include "arrays.h"

template <typename Function>
void along_axis(const Array &in, Array &out, const Shape &view, Function function) {
    const Array viewed = {view, in.values};
    Line line(view.height);
    for (int outer = 0; outer < view.channels; outer++) {
        for (int inner = 0; inner < view.width; inner++) {
            for (int at = 0; at < view.height; at++) line[at] = viewed.at(outer, at, inner);
            const Line found = function(line);
            for (size_t at = 0; at < found.size(); at++)
                out.values[(outer * found.size() + at) * view.width + inner] = found[at];
        }
    }
}

template <typename Function>
Line mapped(Line x, Function function) {
    std::transform(x.begin(), x.end(), x.begin(), function);
    return x;
}

namespace reduce {
inline Line sum(const Line &x) { return {std::accumulate(x.begin(), x.end(), 0.0)}; }
inline Line mean(const Line &x) { return {sum(x)[0] / x.size()}; }
inline Line product(const Line &x) { return {std::accumulate(x.begin(), x.end(), 1.0, binary::multiply)}; }
inline Line argmax(const Line &x) { return {double(std::max_element(x.begin(), x.end()) - x.begin())}; }
inline Line argmin(const Line &x) { return {double(std::min_element(x.begin(), x.end()) - x.begin())}; }
inline Line max(const Line &x) { return {x[size_t(argmax(x)[0])]}; }
inline Line min(const Line &x) { return {x[size_t(argmin(x)[0])]}; }

inline Line argtop(const Line &x, double count) {
    Line order(x.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return x[a] > x[b]; });
    order.resize(size_t(count));
    return order;
}

inline Line top(const Line &x, double count) {
    return mapped(argtop(x, count), [&](size_t at) { return x[at]; });
}
}  // namespace reduce

namespace normalize {
inline Line squares(const Line &x) { return mapped(x, [](double v) { return v * v; }); }

inline Line softmax(const Line &x) {
    const double most = reduce::max(x)[0];
    const Line powers = mapped(x, [&](double v) { return std::exp(v - most); });
    const double sum = reduce::sum(powers)[0];
    return mapped(powers, [&](double v) { return v / sum; });
}

inline Line log_softmax(const Line &x) {
    const double offset = reduce::max(x)[0] - std::log(reduce::max(softmax(x))[0]);
    return mapped(x, [&](double v) { return v - offset; });
}

inline Line layer(const Line &x, double epsilon = 1e-5) {
    const double mean = reduce::mean(x)[0];
    const Line centred = mapped(x, [&](double v) { return v - mean; });
    const double deviation = std::sqrt(reduce::mean(squares(centred))[0] + epsilon);
    return mapped(centred, [&](double v) { return v / deviation; });
}

inline Line l2(const Line &x) {
    const double norm = std::max(std::sqrt(reduce::sum(squares(x))[0]), 1e-12);
    return mapped(x, [&](double v) { return v / norm; });
}

inline Line positive_share(const Line &x) {
    const double sum = reduce::sum(mapped(x, unary::relu))[0] + 1e-4;
    return mapped(x, [&](double v) { return unary::relu(v) / sum; });
}

inline Line lrn(const Line &x, double size = 5, double alpha = 1e-4, double beta = 0.75, double bias = 1,
                double left_out = -1) {
    const int count = int(size), length = int(x.size());
    Line y = x;
    for (int at = 0; at < length; at++) {
        double sum = 0 <= left_out && left_out < length ? -std::pow(x[int(left_out)], 2) : 0;
        for (int near = std::max(at - (count - 1) / 2, 0); near <= std::min(at + count / 2, length - 1); near++)
            sum += x[near] * x[near];
        y[at] /= std::pow(bias + alpha * sum / count, beta);
    }
    return y;
}
}  // namespace normalize

#endif
