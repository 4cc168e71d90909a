// A card whose kernel is the C one, behind the few calls of XRT that the driver makes. Each buffer
// has memory of its own on the card, and a run happens only when it is waited for.
#pragma once
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "filter.h"
#include "planes.h"

int made;

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };
enum ert_cmd_state { ERT_CMD_STATE_COMPLETED = 4, ERT_CMD_STATE_TIMEOUT = 8 };

namespace xrt {

inline void require(bool holds, const char* what) {
    if (!holds) throw std::runtime_error(what);
}

struct uuid {};

struct device {
    explicit device(unsigned) { ++made; }
    uuid load_xclbin(const std::string&) { return {}; }
};

struct bo {
    std::shared_ptr<std::vector<char>> card, own;
    char* host = nullptr;
    size_t size = 0, offset = 0;
    int group = 0;

    bo() = default;
    bo(const device&, size_t size, int group)
        : card(new std::vector<char>(size, 0x5a)), own(new std::vector<char>(size)), host(own->data()), size(size), group(group) {
        ++made;
    }
    bo(const device& on, void* user, size_t size, int group) : bo(on, size, group) {
        host = static_cast<char*>(user);
        require(uintptr_t(user) % 4096 == 0, "a user's pointer must start a page");
    }
    bo(const bo& parent, size_t part, size_t start) : bo(parent) {
        ++made;
        require((offset = start) + (size = part) <= parent.size, "a sub-buffer must lie in its parent");
    }
    void write(const void* from) { std::memcpy(host + offset, from, size); }
    void sync(xclBOSyncDirection way) {
        if (way == XCL_BO_SYNC_BO_TO_DEVICE) std::memcpy(card->data() + offset, host + offset, size);
        else std::memcpy(host + offset, card->data() + offset, size);
    }
    template <typename Value>
    operator Value*() const { return reinterpret_cast<Value*>(card->data() + offset); }
};

// Every argument of every unit has a bank of its own.
struct kernel {
    int unit;
    kernel(const device&, const uuid&, const std::string& name) : unit(std::stoi(name.substr(15))) {
        require(name == "filter:{filter_" + std::to_string(unit) + "}" && unit && unit <= COMPUTE_UNITS, "no such unit");
        ++made;
    }
    int group_id(int argument) const { return 100 * unit + argument; }
};

struct run {
    kernel unit;
    std::map<int, bo> buffers;
    std::map<int, int> numbers;
    bool is_started = false;

    explicit run(const kernel& unit) : unit(unit) { ++made; }
    void set_arg(int index, int number) { numbers[index] = number; }
    void set_arg(int index, const bo& buffer) {
        require(buffer.group == unit.group_id(index) && !is_started, "a buffer is in the wrong bank");
        buffers[index] = buffer;
    }
    void start() { is_started = true; }
    ert_cmd_state wait(std::chrono::milliseconds limit) {
        require(is_started && limit.count(), "it would wait for ever");
        if (std::getenv("HANGS")) return ERT_CMD_STATE_TIMEOUT;
        is_started = false;
#define INDEX(name) index_##name,
#define BUFFER(name) buffers.at(index_##name),
        enum { INPUTS(INDEX) OUTPUTS(INDEX) COEFFICIENTS(INDEX) FIRST_ROW, SKIPPED_WORDS };
        filter(INPUTS(BUFFER) OUTPUTS(BUFFER) COEFFICIENTS(BUFFER) numbers.at(FIRST_ROW), numbers.at(SKIPPED_WORDS));
        return ERT_CMD_STATE_COMPLETED;
    }
};

}  // namespace xrt
