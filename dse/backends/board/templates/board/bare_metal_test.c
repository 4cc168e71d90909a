/* The self-test without an operating system. It prints to the UART. */
#include <stdio.h>

#include "design.h"
#include "driver.h"

/* The assembler looks for the file along the include path. */
__asm__(".pushsection .rodata\nmodel_start:\n.incbin \"" DSE_MODEL_PATH "\"\nmodel_end:\n.popsection");
extern const uint8_t model_start[], model_end[];

int main(void) {
    dse_network *network;
    const char *row;
    if (dse_open(&network, dse_board_open(), model_start, model_end - model_start) || dse_self_test(network, 5, &row)) {
        printf("FAIL: %s\n", dse_error());
        return 1;
    }
    printf("PASS: every output matches\n%s%s", DSE_TIMING_HEADER, row);
    return 0;
}
