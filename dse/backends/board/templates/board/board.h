/* What a driver needs of a system. It knows nothing of the model. */
#ifndef DSE_BOARD_H
#define DSE_BOARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *name;
    /* Returns physically contiguous memory that starts on a 4 KiB page, or NULL. It is asked once. */
    void *(*allocate)(size_t bytes, uint64_t *physical_address);
    /* Offsets count from design.h's DSE_CONTROL_ADDRESS. */
    uint32_t (*read)(uint32_t offset);
    void (*write)(uint32_t offset, uint32_t value);
    /* Both take whole cache lines of that memory, may cover more, and return 0 on success. */
    int (*flush)(size_t offset, size_t bytes);
    int (*invalidate)(size_t offset, size_t bytes);
    double (*seconds)(void);
} dse_board;

/* In linux.c, bare_metal.c or simulated.cpp. On failure it says why and returns NULL. */
const dse_board *dse_board_open(void);

#ifdef __cplusplus
}
#endif

#endif
