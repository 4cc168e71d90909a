#ifndef DSE_ACCELERATOR_H
#define DSE_ACCELERATOR_H

#include "types.h"

// Runs the program from the step at byte `entry` to the next that is marked as the last. Every
// pointer is the start of the memory image. With another design's fingerprint it runs no step.
void accelerator({{ declared_pointers }},
                 uint32_t fingerprint, uint32_t entry, uint32_t &steps, uint32_t &saturations);

#endif
