// A Zynq whose kernel is the C one: registers, and DRAM behind a write-back cache that the kernel
// does not see. A unit finishes only after it has been polled a few times.
#include <cstdlib>
#include <cstring>
#include <string>

#include "board.h"
#include "design.h"
#include "filter.h"
#include "planes.h"
#include "xfilter_hw.h"

int made;

namespace {

const uint64_t BASE = XFILTER_CONTROL_BITS_ADDRESS == 64 ? 0x810000000 : 0x10000000;
const size_t LINE = 64;
// What the processor sees, what it saw when each line was last clean, and what the kernel sees.
char *cached, *clean, *dram;
size_t size;
uint32_t registers[COMPUTE_UNITS][UNIT_BYTES / 4];
int polls_left[COMPUTE_UNITS];
double now;

bool has(const char* fault) { return std::getenv(fault); }

void write_back(size_t offset, size_t bytes) {
    for (size_t at = offset / LINE * LINE; at < offset + bytes; at += LINE)
        if (std::memcmp(cached + at, clean + at, LINE)) {
            std::memcpy(dram + at, cached + at, LINE);
            std::memcpy(clean + at, cached + at, LINE);
        }
}

void* allocate(size_t bytes, uint64_t* physical_address) {
    ++made;
    for (char** memory : {&cached, &clean, &dram})
        std::memset(*memory = static_cast<char*>(aligned_alloc(4096, size = bytes)), 0x5a, bytes);
    *physical_address = BASE;
    return cached;
}

int flush(size_t offset, size_t bytes) {
    write_back(offset, bytes);
    return has("CACHE_FAILS");
}

int invalidate(size_t offset, size_t bytes) {
    // The worst moment for the cache to evict its dirty lines.
    write_back(0, size);
    for (char* copy : {cached, clean}) std::memcpy(copy + offset, dram + offset, bytes);
    return 0;
}

struct Argument {
    void* place;
    template <typename Value>
    operator Value*() const { return static_cast<Value*>(place); }
};

void run(uint32_t* unit) {
    auto pointer = [&](int offset) {
        const uint64_t high = XFILTER_CONTROL_BITS_ADDRESS == 64 ? unit[offset / 4 + 1] : 0;
        const uint64_t place = (high << 32 | unit[offset / 4]) - BASE;
        if (place >= size) std::abort();
        return Argument{dram + place};
    };
#define POINTER(plane) pointer(OFFSET_##plane),
#define ARRAY(given) Argument{unit + OFFSET_##given / 4},
    filter(INPUTS(POINTER) OUTPUTS(POINTER) COEFFICIENTS(ARRAY) unit[XFILTER_CONTROL_ADDR_FIRST_ROW_DATA / 4],
           unit[XFILTER_CONTROL_ADDR_SKIPPED_WORDS_DATA / 4]);
}

// ap_start is bit 0, ap_done bit 1 and cleared by the read, and ap_idle bit 2.
uint32_t read(uint32_t offset) {
    const int unit = offset / UNIT_BYTES;
    if (offset % UNIT_BYTES || unit >= COMPUTE_UNITS) std::abort();
    if (has("BUSY")) return 0;
    if (!polls_left[unit]) return 4;
    if (has("HANGS") || --polls_left[unit]) return 1;
    run(registers[unit]);
    return 2 | 4;
}

void write(uint32_t offset, uint32_t value) {
    const int unit = offset / UNIT_BYTES;
    if (unit >= COMPUTE_UNITS || polls_left[unit]) std::abort();
    registers[unit][offset % UNIT_BYTES / 4] = value;
    if (offset % UNIT_BYTES == 0 && value & 1) polls_left[unit] = 3;
}

double seconds() { return now += 0.01; }

}  // namespace

const dse_board* dse_board_open() {
    static const dse_board board = {"stand-in", allocate, read, write, flush, invalidate, seconds};
    return &board;
}
