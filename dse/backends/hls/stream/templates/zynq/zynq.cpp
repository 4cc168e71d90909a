// The driver for a Zynq, under Linux or on bare metal. Frames lie in contiguous memory, which the
// kernel reads and writes past the processor's cache.
#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>

#include "board.h"
#include "design.h"
#include "frame.h"
// The registers' offsets, as the HLS tool wrote them in make synth.
#include "xfilter_hw.h"

#define OFFSET(name) XFILTER_CONTROL_ADDR_##name
#define BITS(name) XFILTER_CONTROL_BITS_##name

namespace {

const std::size_t PAGE_BYTES = 4096;
const std::uint32_t AP_START = 1, AP_DONE = 2, AP_IDLE = 4;

class Zynq {
    const dse_board* board = dse_board_open();
    std::uint64_t physical_address = 0;
    char* memory = nullptr;
    // The bytes of each plane in use, by its offset.
    std::map<std::size_t, std::size_t> taken;

    void write(int unit, std::uint32_t offset, std::uint32_t value) {
        board->write(unit * UNIT_BYTES + offset, value);
    }

    std::uint32_t control(int unit) { return board->read(unit * UNIT_BYTES + OFFSET(AP_CTRL)); }

    std::size_t offset_of(const void* place) { return static_cast<const char*>(place) - memory; }

    template <typename Stored>
    void point(int unit, std::uint32_t offset, int bits, Plane<Stored>& plane, const Band& band) {
        const std::uint64_t address = physical_address + offset_of(&plane.words[plane.first_word(band)]);
        if (bits <= 32 && (physical_address + SHARED_BYTES - 1) >> 32)
            throw std::runtime_error("The kernel's addresses have 32 bits. Put the memory below 4 GiB.");
        write(unit, offset, address);
        if (bits > 32) write(unit, offset + 4, address >> 32);
    }

    // An array's values are packed into the registers, the first lowest.
    void give(int unit, std::uint32_t offset, const void* values, std::size_t bytes) {
        for (std::size_t at = 0; at < bytes; at += 4) {
            std::uint32_t word = 0;
            std::memcpy(&word, static_cast<const char*>(values) + at, std::min<std::size_t>(4, bytes - at));
            write(unit, offset + at, word);
        }
    }

    template <typename Stored>
    void maintain(int (*operation)(std::size_t, std::size_t), Plane<Stored>& plane) {
        if (operation(offset_of(plane.words.data()), sizeof(Stored) * plane.words.size()))
            throw std::runtime_error("The cache could not be maintained.");
    }

    void start(Frame& frame, int strip, int unit) {
        const Band band(strip, unit);
        // Reading also clears an ap_done that an earlier program left.
        if (!(control(unit) & AP_IDLE))
            throw std::runtime_error("Unit " + std::to_string(unit) + " is not idle. Reload the bitstream.");
{% for stage in filter.inputs + filter.outputs %}
{% set register = "MEM_%s_DATA" % stage.name | upper %}
        point(unit, OFFSET({{ register }}), BITS({{ register }}), frame.mem_{{ stage.name }}, band);
{% endfor %}
{% for name in vectors.coefficients %}
        give(unit, OFFSET(GIVEN_{{ name | upper }}_BASE), frame.given_{{ name }}, sizeof frame.given_{{ name }});
{% endfor %}
        write(unit, OFFSET(FIRST_ROW_DATA), band.first_row);
        write(unit, OFFSET(SKIPPED_WORDS_DATA), band.skipped_words);
        write(unit, OFFSET(AP_CTRL), AP_START);
    }

    void wait(int unit) {
        const double deadline = board->seconds() + TIMEOUT_S;
        // The time is taken first, so that a process that was suspended looks once more.
        for (bool is_late = false; !is_late;) {
            is_late = board->seconds() > deadline;
            if (control(unit) & AP_DONE) return;
        }
        throw std::runtime_error("Unit " + std::to_string(unit) + " timed out. Reload the bitstream.");
    }

  public:
    Zynq() {
        if (!board) throw std::runtime_error("The board could not be opened.");
        memory = static_cast<char*>(board->allocate(SHARED_BYTES, &physical_address));
        if (!memory)
            throw std::runtime_error("There are no " + std::to_string(SHARED_BYTES) + " bytes of contiguous memory.");
    }

    void* allocate(std::size_t bytes) {
        bytes = (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
        std::size_t offset = 0;
        for (const auto& plane : taken)
            if (offset + bytes > plane.first) offset = plane.first + plane.second;
        if (offset + bytes > SHARED_BYTES)
            throw std::runtime_error("The contiguous memory is full. Raise FRAMES, or keep fewer frames.");
        taken[offset] = bytes;
        return memory + offset;
    }

    void free(void* plane) { taken.erase(offset_of(plane)); }

    void run(Frame& frame) {
        // The outputs are flushed too: a dirty line would later be written over the results.
{% for stage in filter.inputs + filter.outputs %}
        maintain(board->flush, frame.mem_{{ stage.name }});
{% endfor %}
        for (int strip = 0; strip < STRIPS; ++strip) {
            for (int unit = 0; unit < COMPUTE_UNITS; ++unit) start(frame, strip, unit);
            for (int unit = 0; unit < COMPUTE_UNITS; ++unit) wait(unit);
        }
{% for stage in filter.outputs %}
        maintain(board->invalidate, frame.mem_{{ stage.name }});
{% endfor %}
    }
};

Zynq& zynq() {
    static Zynq opened;
    return opened;
}

}  // namespace

void* allocate_shared(std::size_t bytes) { return zynq().allocate(bytes); }
void free_shared(void* memory) { zynq().free(memory); }
void run_frame(Frame& frame) { zynq().run(frame); }
