// What the kernel does in C simulation, counted from inside its loops.
#ifndef DSE_PROBE_H
#define DSE_PROBE_H

#include "../kernel/config.h"

namespace probe {

enum Mover { INPUT, WEIGHTS, RESIDUAL, OUTPUT, MOVERS };
const int PORTS = INPUT_PORTS > OUTPUT_PORTS ? INPUT_PORTS : OUTPUT_PORTS;

struct Counts {
    int64_t compute_trips, finish_trips;
    // Updates of a sum sooner than the DEPENDENCE pragma promises.
    int64_t early_updates;
    int64_t bursts[MOVERS][PORTS], words[MOVERS][PORTS];
};

extern Counts counts;
extern int64_t now, safe_from[SUM_DEPTH];

inline void run(Mover mover, int port) { counts.bursts[mover][port]++; }
inline void word(Mover mover, int port) { counts.words[mover][port]++; }
inline void finish() { counts.finish_trips++; }

inline void trip() {
    counts.compute_trips++;
    now++;
}

inline void update(int sum) {
    counts.early_updates += now < safe_from[sum];
    safe_from[sum] = now + SUM_DISTANCE;
}

}  // namespace probe

#endif
