/* The board without an operating system, on AMD's standalone library.
 *
 * The memory comes from the heap, whose addresses are physical there. Raise _HEAP_SIZE in the
 * linker script to hold it, and the host's own arrays. */
#include <malloc.h>

#include "board.h"
#include "design.h"
#include "sleep.h"
#include "xil_cache.h"
#include "xil_io.h"
/* Vitis 2023.2 moved the timer. */
#ifdef SDT
#include "xiltimer.h"
#else
#include "xtime_l.h"
#endif

static uint8_t *memory;

static void *allocate(size_t bytes, uint64_t *physical_address) {
    memory = memalign(4096, bytes);
    *physical_address = (UINTPTR)memory;
    return memory;
}

static int flush(size_t offset, size_t bytes) {
    Xil_DCacheFlushRange((INTPTR)(memory + offset), bytes);
    return 0;
}

static int invalidate(size_t offset, size_t bytes) {
    Xil_DCacheInvalidateRange((INTPTR)(memory + offset), bytes);
    return 0;
}

static uint32_t read_register(uint32_t offset) { return Xil_In32(DSE_CONTROL_ADDRESS + offset); }

static void write_register(uint32_t offset, uint32_t value) { Xil_Out32(DSE_CONTROL_ADDRESS + offset, value); }

static double seconds(void) {
    XTime now;
    XTime_GetTime(&now);
    return (double)now / (COUNTS_PER_SECOND);
}

const dse_board *dse_board_open(void) {
    static const dse_board board = {"bare metal", allocate, read_register, write_register, flush, invalidate, seconds};
    /* Boot code that was made for another design may have narrowed the ports. */
    static const uint32_t widths[][3] = DSE_PORT_WIDTHS;
    for (size_t at = 0; at < sizeof widths / sizeof *widths; at++)
        Xil_Out32(widths[at][0], (Xil_In32(widths[at][0]) & ~widths[at][1]) | widths[at][2]);
    usleep(1); /* Some releases of the library start the timer at the first sleep. */
    return &board;
}
