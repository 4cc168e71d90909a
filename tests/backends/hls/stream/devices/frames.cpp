// Filters three pictures through a driver, in two frames, and holds each against the C kernel's
// result. The test compiles the project's C driver with its three functions renamed.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "frame.h"
#include "planes.h"

void run_in_c(Frame& frame);
// The objects that the stand-in device has made.
extern int made;

static void draw(Frame& frame) {
#define FILL(plane) \
    for (auto& stored : frame.plane.words) \
        for (auto& pixel : stored.word.at) \
            for (auto& value : pixel) value = std::rand() % 256;
    INPUTS(FILL)
#define CHANGE(given) frame.given[0] += 1;
    COEFFICIENTS(CHANGE)
}

template <typename Stored>
static std::vector<long> values(Plane<Stored>& plane) {
    std::vector<long> found;
    for (int y = 0; y < plane.rows; ++y)
        for (int x = 0; x < plane.columns; ++x)
            for (int channel = 0; channel < plane.channels; ++channel) found.push_back(plane.at(y, x, channel));
    return found;
}

static void check(Frame& frame) {
    draw(frame);
    std::vector<std::vector<long>> found, expected;
    run_frame(frame);
#define FOUND(plane) found.push_back(values(frame.plane));
    OUTPUTS(FOUND)
    run_in_c(frame);
#define EXPECTED(plane) expected.push_back(values(frame.plane));
    OUTPUTS(EXPECTED)
    std::printf("%s %d\n", found == expected ? "right" : "wrong", made);
}

int main() try {
    Frame first;
    check(first);
    check(first);
    for (int again = 0; again < 3; ++again) {
        Frame other;
        check(other);
    }
} catch (const std::exception& error) {
    std::puts(error.what());
    return 2;
}
