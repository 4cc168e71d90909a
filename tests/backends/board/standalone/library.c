/* Link with --wrap=memalign. The boot code has left every HP port 32 bits wide. */
#include <stdio.h>

#include "board.h"
#include "xil_io.h"

const dse_board *dse_simulated_open(void);
void dse_simulated_attach(uint8_t *memory, size_t bytes, uint64_t physical_address);
void *__real_memalign(size_t alignment, size_t bytes);

static const dse_board *board;
static INTPTR heap;

__attribute__((constructor)) static void power_up(void) { board = dse_simulated_open(); }

void *__wrap_memalign(size_t alignment, size_t bytes) {
    heap = (INTPTR)__real_memalign(alignment, bytes);
    dse_simulated_attach((uint8_t *)heap, bytes, heap);
    return (void *)heap;
}

static int is_core(UINTPTR address) { return address >> 16 == 0x4000; }

uint32_t Xil_In32(UINTPTR address) { return is_core(address) ? board->read(address & 0xffff) : 0xf01; }

void Xil_Out32(UINTPTR address, uint32_t value) {
    if (is_core(address)) board->write(address & 0xffff, value);
    else printf("%lx = %x\n", (unsigned long)address, value);
}

void Xil_DCacheFlushRange(INTPTR address, uint32_t bytes) { board->flush(address - heap, bytes); }

void Xil_DCacheInvalidateRange(INTPTR address, uint32_t bytes) { board->invalidate(address - heap, bytes); }

void XTime_GetTime(XTime *now) { *now = board->seconds() * 333333343; }
