// What the kernel does in C simulation, for the test bench to hold against the schedule.
#ifndef DSE_PROBE_H
#define DSE_PROBE_H

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace probe {

struct Traffic {
    int64_t bursts = 0, words = 0;
    // The word with which the burst under way goes on; or none, for one that has yet to start.
    int64_t next = -1;
};

// Stands for a pointer. Whatever the kernel reads or writes through it is counted.
struct Port {
    std::vector<Word> *memory;
    Traffic *traffic;

    Word &operator[](int64_t index) const {
        if (uint64_t(index) >= memory->size()) throw std::runtime_error("an access lies outside the image");
        traffic->bursts += index != traffic->next;
        traffic->words++, traffic->next = index + 1;
        return (*memory)[index];
    }
};

struct Counts {
    int64_t compute_trips = 0, store_trips = 0;
    // The fewest trips of one pipelined run between two updates of an accumulator.
    int64_t least_distance = INT64_MAX;
    // Two units of one step that were given the same buffer, and so could not overlap.
    std::string sharers;
};

extern Counts counts;
extern std::map<const void *, std::string> users;
extern int64_t now, drained, updated[1 << SUM_ADDRESS_BITS];

void ends_step();

inline void burst(Port port) { port.traffic->next = -1; }
inline void compute_trip() { counts.compute_trips++, now++; }
// The first array stands for all, which take the same trips if they work.
inline void store_trip(int array) { counts.store_trips += array == 0; }
inline void drains() { drained = now; }

inline void update(int address, bool writes = true) {
    if (!writes) return;
    if (updated[address] > drained) counts.least_distance = std::min(counts.least_distance, now - updated[address]);
    updated[address] = now;
}

inline void uses(const std::string &unit, const void *buffer) {
    const auto found = users.emplace(buffer, unit);
    if (!found.second) counts.sharers = found.first->second + " and " + unit;
}

}  // namespace probe

#endif
