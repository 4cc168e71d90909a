/* Stands in for AMD's standalone library: its registers and caches are the simulated board's. */
#include <stdint.h>

typedef intptr_t INTPTR;
typedef uintptr_t UINTPTR;
typedef uint64_t XTime;
#define COUNTS_PER_SECOND 666666687 / 2

uint32_t Xil_In32(UINTPTR address);
void Xil_Out32(UINTPTR address, uint32_t value);
void Xil_DCacheFlushRange(INTPTR address, uint32_t bytes);
void Xil_DCacheInvalidateRange(INTPTR address, uint32_t bytes);
void XTime_GetTime(XTime *now);
