// With no arguments, filters a test frame and checks every row against NumPy's result.
// With a file for each input and then each output, filters those: raw rows, channels interleaved.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>

#include "expected.h"
#include "frame.h"

template <typename Stored, typename Visit>
static void each_in_row(Plane<Stored>& plane, Visit visit) {
    for (int x = 0; x < plane.columns; ++x)
        for (int channel = 0; channel < plane.channels; ++channel) visit(x, channel);
}

template <typename Stored>
static void fill(Plane<Stored>& plane, int& earlier_channels) {
    for (int y = 0; y < plane.rows; ++y)
        each_in_row(plane, [&](int x, int channel) {
            const int move = earlier_channels + channel;
            plane.at(y, x, channel) = TILE[(y + move) % TILE_ROWS][(x + move) % TILE_COLUMNS];
        });
    earlier_channels += plane.channels;
}

static int listed_row(int y) {
    if (y < HALO_ROWS_ABOVE) return y;
    if (y >= HALO_ROWS_ABOVE + CUT_ROWS) return y - CUT_ROWS;
    return HALO_ROWS_ABOVE + (y - HALO_ROWS_ABOVE) % TILE_ROWS;
}

template <typename Stored>
static bool matches(Plane<Stored>& plane, const unsigned long long* expected) {
    for (int y = 0; y < plane.rows; ++y) {
        unsigned long long checksum = 0, power = 1;
        each_in_row(plane, [&](int x, int channel) {
            checksum += plane.at(y, x, channel) * (power *= CHECKSUM_FACTOR);
        });
        if (checksum != expected[listed_row(y)]) {
            std::printf("FAIL: %s differs in row %d\n", plane.name, y);
            return false;
        }
    }
    std::printf("%s: all %d rows match\n", plane.name, plane.rows);
    return true;
}

template <typename Stored>
static void copy(Plane<Stored>& plane, const char* path, std::ios::openmode mode) {
    std::fstream file(path, mode | std::ios::binary);
    const bool is_read = mode == std::ios::in;
    for (int y = 0; y < plane.rows; ++y)
        each_in_row(plane, [&](int x, int channel) {
            auto& value = plane.at(y, x, channel);
            if (is_read) file.read(reinterpret_cast<char*>(&value), sizeof value);
            else file.write(reinterpret_cast<char*>(&value), sizeof value);
        });
    if (is_read ? !file || file.peek() != EOF : !file.flush()) {
        std::fprintf(stderr, "%s: cannot %s it as %d rows of %d pixels with %d channels\n", path,
                     is_read ? "read" : "write", plane.rows, plane.columns, plane.channels);
        std::exit(2);
    }
}

static int check(Frame& frame) {
    int channels = 0;
{% for stage in filter.inputs %}
    fill(frame.mem_{{ stage.name }}, channels);
{% endfor %}
    run_frame(frame);
    bool passed = true;
{% for stage in filter.outputs %}
    passed &= matches(frame.mem_{{ stage.name }}, expected_{{ stage.name }});
{% endfor %}
    if (passed) std::puts("PASS");
    return !passed;
}

int main(int count, char** paths) try {
    Frame frame;
    if (count == 1) return check(frame);
    if (count != {{ 1 + filter.inputs | length + filter.outputs | length }}) {
        std::fputs("Give no files, or one each for: {{ (filter.inputs + filter.outputs) | join(" ", "name") }}\n", stderr);
        return 2;
    }
{% for stage in filter.inputs %}
    copy(frame.mem_{{ stage.name }}, *++paths, std::ios::in);
{% endfor %}
    run_frame(frame);
{% for stage in filter.outputs %}
    copy(frame.mem_{{ stage.name }}, *++paths, std::ios::out);
{% endfor %}
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
}
