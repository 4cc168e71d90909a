// The host's arrays, and functions of one or two values.
#ifndef DSE_ARRAYS_H
#define DSE_ARRAYS_H

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

struct Shape {
    int channels, height, width;

    size_t pixels() const { return size_t(height) * width; }
    size_t size() const { return channels * pixels(); }
};

typedef std::vector<double> Line;

struct Array {
    Shape shape;
    Line values;

    // An axis of length one repeats.
    double at(int c, int y, int x) const {
        const size_t row = size_t(shape.channels > 1 ? c : 0) * shape.height + (shape.height > 1 ? y : 0);
        return values[row * shape.width + (shape.width > 1 ? x : 0)];
    }

    bool holds(int y, int x) const { return y >= 0 && y < shape.height && x >= 0 && x < shape.width; }

    // Sets every value to value_at(channel, row, column).
    template <typename Function>
    void fill(Function value_at) {
        double *next = values.data();
        for (int c = 0; c < shape.channels; c++)
            for (int y = 0; y < shape.height; y++)
                for (int x = 0; x < shape.width; x++) *next++ = value_at(c, y, x);
    }
};

typedef std::vector<Array> Arrays;

namespace unary {
using std::abs; using std::ceil; using std::cos; using std::erf; using std::exp;
using std::floor; using std::log; using std::sin; using std::sqrt; using std::tanh; using std::trunc;
inline double linear(double x) { return x; }
inline double relu(double x) { return std::max(x, 0.0); }
inline double leaky_relu(double x, double slope = 0.1) { return x > 0 ? x : slope * x; }
inline double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }
inline double swish(double x) { return x * sigmoid(x); }
inline double hard_sigmoid(double x, double slope = 1.0 / 6, double offset = 0.5) {
    return clip(slope * x + offset, 0, 1);
}
inline double hard_swish(double x) { return x * hard_sigmoid(x); }
inline double softplus(double x) { return relu(x) + std::log1p(exp(-abs(x))); }
inline double softsign(double x) { return x / (1 + abs(x)); }
inline double mish(double x) { return x * tanh(softplus(x)); }
inline double gelu(double x) { return 0.5 * x * (1 + erf(x / sqrt(2.0))); }
inline double gelu_tanh(double x) { return x * sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x)); }
inline double elu(double x, double alpha = 1) { return x > 0 ? x : alpha * std::expm1(x); }
inline double selu(double x, double alpha = 1.6732632, double gamma = 1.050701) {
    return gamma * elu(x, alpha);
}
inline double threshold(double x, double level) { return x > level; }
inline double power(double x, double exponent) { return std::pow(x, exponent); }
inline double sign(double x) { return (x > 0) - (x < 0); }
inline double round(double x) { return std::nearbyint(x); }
inline double hard_mish(double x) { return x * clip(x / 2 + 1, 0, 1); }
inline double ramp(double x) { return relu(x) + 0.1 * x; }
inline double loggy(double x) { return tanh(x / 2); }
inline double plse(double x) { return 0.01 * x + 0.115 * clip(x, -4, 4) + 0.5; }
inline double lhtan(double x) { return 0.001 * x + 0.999 * clip(x, 0, 1); }
inline double stair(double x) { return floor(x / 2) + relu(x - 2 * floor(x / 2) - 1); }
}  // namespace unary

namespace binary {
inline double add(double a, double b) { return a + b; }
inline double subtract(double a, double b) { return a - b; }
inline double multiply(double a, double b) { return a * b; }
inline double divide(double a, double b) { return a / b; }
inline double power(double a, double b) { return std::pow(a, b); }
inline double max(double a, double b) { return std::max(a, b); }
inline double min(double a, double b) { return std::min(a, b); }
inline double greater(double a, double b) { return a > b; }
inline double less(double a, double b) { return a < b; }
inline double equal(double a, double b) { return a == b; }
inline double quotient(double a, double b) { return std::trunc(a / b); }
inline double remainder(double a, double b) { return std::fmod(a, b); }
inline double modulo(double a, double b) {
    const double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
inline double mask(double a, double b) { return b != 0 ? a : 0; }
inline double second(double, double b) { return b; }
inline double prelu(double a, double b) { return unary::leaky_relu(a, b); }
inline double magnitude(double a, double b) { return std::abs(a) + std::abs(b); }
inline double direction(double a, double b) {
    return std::fmod(unary::round(std::atan2(b, a) / std::atan(1.0)) + 4, 4);
}
}  // namespace binary

// How a quantiser rounds a count of steps.
namespace rounding {
// Keeps a count that is whole, or a tie, on paper from missing that by a float's error.
inline double snapped(double x) {
    const double near = std::nearbyint(2 * x) / 2;
    return std::abs(x - near) <= std::ldexp(std::abs(x), -22) ? near : x;
}
inline double half_even(double x) { return std::nearbyint(x); }
inline double half_odd(double x) { return std::nearbyint(x + 1) - 1; }
inline double half_up(double x) { return std::floor(snapped(x) + 0.5); }
inline double half_away(double x) { return std::round(snapped(x)); }
inline double half_toward_zero(double x) { return std::copysign(std::ceil(std::abs(snapped(x)) - 0.5), x); }
inline double floor(double x) { return std::floor(snapped(x)); }
inline double ceil(double x) { return std::ceil(snapped(x)); }
inline double away(double x) { return std::copysign(ceil(std::abs(x)), x); }
inline double toward_zero(double x) { return std::trunc(snapped(x)); }
}  // namespace rounding

inline double quantize(double x, double rounded(double), double step, double low, double high) {
    return unary::clip(rounded(x / float(step)) * step, low, high);
}

#endif
