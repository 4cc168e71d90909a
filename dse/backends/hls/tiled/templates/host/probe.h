// What the kernel does in C simulation, counted from inside its loops.
#ifndef DSE_PROBE_H
#define DSE_PROBE_H

#include "../kernel/config.h"

namespace probe {

enum Mover { INPUT, WEIGHTS, OPERAND, OUTPUT, MOVERS };
const int PORTS = INPUT_PORTS > OUTPUT_PORTS ? INPUT_PORTS : OUTPUT_PORTS;

struct Counts {
    int64_t compute_trips, requantize_trips;
    // Updates of an accumulator sooner than the DEPENDENCE pragma promises.
    int64_t early_updates;
    int64_t bursts[MOVERS][PORTS], words[MOVERS][PORTS];
};

extern Counts counts;
extern int64_t now, safe_from[ACCUMULATOR_DEPTH];

inline void burst(Mover mover, int port) { counts.bursts[mover][port]++; }
inline void word(Mover mover, int port) { counts.words[mover][port]++; }
inline void requantize() { counts.requantize_trips++; }

inline void trip() {
    counts.compute_trips++;
    now++;
}

inline void update(int accumulator) {
    counts.early_updates += now < safe_from[accumulator];
    safe_from[accumulator] = now + ACCUMULATOR_DISTANCE;
}

}  // namespace probe

#endif
