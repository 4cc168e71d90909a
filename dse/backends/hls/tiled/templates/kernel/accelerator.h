// The top function. Every pointer is the start of the same block of memory.
#ifndef DSE_ACCELERATOR_H
#define DSE_ACCELERATOR_H

#include "job.h"
#include "types.h"

void accelerator({{ ports.declare("load") }},
                 {{ ports.declare("store", "operand") }},
                 Job job, Scaling scaling);

#endif
