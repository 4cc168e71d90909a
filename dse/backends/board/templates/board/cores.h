// Starts the cores, and sees them finish, through their registers.
#ifndef DSE_CORES_H
#define DSE_CORES_H

#include <exception>
#include <optional>
#include <string>

#include "design.h"
#include "driver.h"

struct Failure {
    dse_status status;
    std::string message;
};

inline void require(bool holds, dse_status status, const char *message) {
    if (!holds) throw Failure{status, message};
}

inline void require(bool holds, dse_status status, const std::string &message) { require(holds, status, message.c_str()); }

// Returns how an action failed, if it did.
template <typename Action>
std::optional<Failure> failure_of(Action action) {
    try {
        action();
        return std::nullopt;
    } catch (const Failure &failure) {
        return failure;
    } catch (const std::exception &cause) {
        return Failure{DSE_BOARD_FAILED, std::string("the host failed, most likely for lack of memory: ") + cause.what()};
    }
}

// What some runs of a core have added up to.
struct Counters {
    uint64_t saturations = 0, cycles = 0;
    double seconds = 0;
};

class Core {
public:
    Core(const dse_board &board, uint32_t first_register) : board(board), first_register(first_register) {}

    void check() const {
        require_idle();
        write(DSE_FINGERPRINT_REGISTER, DSE_FINGERPRINT);
        require_hardware(read(DSE_FINGERPRINT_REGISTER) == DSE_FINGERPRINT);
    }

    void require_idle() const {
        require(!(read(DSE_STATUS) & DSE_STATUS_BUSY), DSE_TIMED_OUT,
                "the core is still busy with an earlier run. Load the bitstream again.");
    }

    void start(uint64_t image_address, uint32_t entry) {
        if (is_late) require_idle();
        for (uint32_t base : DSE_BASES) {
            write(base, uint32_t(image_address));
            write(base + 4, uint32_t(image_address >> 32));
        }
        write(DSE_FINGERPRINT_REGISTER, DSE_FINGERPRINT);
        write(DSE_ENTRY, entry);
        write(DSE_STATUS, DSE_STATUS_DONE);
        started = board.seconds();
        write(DSE_START, 1);
    }

    // A core that keeps its weights takes them in a run of their own. It takes them again if another
    // model has run since, or the bitstream was loaded again.
    void keep_weights(uint64_t image_address, uint32_t entry, double timeout_s) {
        if (has_taken_weights && ran_last(image_address)) return;
        has_taken_weights = false;
        check();
        start(image_address, entry);
        for (Counters unused; !has_finished(timeout_s, unused);) continue;
        has_taken_weights = true;
    }

    // Looks once. If the run has ended, it adds to `counters`.
    bool has_finished(double timeout_s, Counters &counters) {
        // The time comes first, so that a process that was kept waiting still sees the end.
        const double waited = board.seconds() - started;
        const uint32_t status = read(DSE_STATUS);
        is_late = !(status & DSE_STATUS_DONE) && !(waited <= timeout_s);
        if (is_late)
            throw Failure{DSE_TIMED_OUT, "the core did not finish in " + std::to_string(timeout_s) +
                                             " s. Check its clock and ports, and load the bitstream again."};
        if (!(status & DSE_STATUS_DONE)) return false;
        counters.seconds += board.seconds() - started;
        require(!(status & DSE_STATUS_BUS_ERROR), DSE_BUS_FAULT,
                "the memory answered the core with an error. Check that its ports reach the buffer's address.");
        require_hardware(read(DSE_STEPS) > 0);
        counters.saturations += read(DSE_SATURATIONS);
        if (DSE_CYCLES) counters.cycles += read(DSE_CYCLES);
        return true;
    }

    // Whether its last run timed out, so that it may still be writing.
    bool is_late = false;

private:
    const dse_board &board;
    const uint32_t first_register;
    double started = 0;
    bool has_taken_weights = false;

    uint32_t read(uint32_t offset) const { return board.read(first_register + offset); }
    void write(uint32_t offset, uint32_t value) const { board.write(first_register + offset, value); }

    bool ran_last(uint64_t image_address) const {
        for (uint32_t base : DSE_BASES)
            if ((uint64_t(read(base + 4)) << 32 | read(base)) != image_address) return false;
        return true;
    }

    static void require_hardware(bool holds) {
        require(holds, DSE_WRONG_HARDWARE, "the fabric holds another design. Load this project's bitstream.");
    }
};

#endif
