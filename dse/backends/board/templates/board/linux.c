/* The board under Linux: registers through UIO, and contiguous memory from u-dma-buf
 * (github.com/ikwzm/udmabuf). linux.dtso declares both. They are held until the process ends. */
#define _DEFAULT_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "board.h"
#include "design.h"

/* What stands before /dev and /sys. */
#ifndef DSE_ROOT
#define DSE_ROOT ""
#endif
#define UIO DSE_ROOT "/sys/class/uio/"
#define BUFFER DSE_ROOT "/sys/class/u-dma-buf/dse/"

static volatile uint32_t *registers;

/* Returns 0 if the file holds no number. */
static unsigned long long read_number(const char *path, const char *format) {
    unsigned long long number = 0;
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, format, &number) != 1) perror(path);
    if (file) fclose(file);
    return number;
}

static int write_number(const char *path, size_t number) {
    const int file = open(path, O_WRONLY | O_TRUNC);
    const int has_failed = file < 0 || dprintf(file, "%zu", number) < 0;
    if (has_failed) perror(path);
    if (file >= 0) close(file);
    return has_failed;
}

/* The file stays open, and its lock keeps a second program away. */
static void *mapped(const char *path, size_t bytes) {
    void *memory = MAP_FAILED;
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) perror(path);
    else if (flock(file, LOCK_EX | LOCK_NB)) fprintf(stderr, "%s: it is open already.\n", path);
    else if ((memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) perror(path);
    if (memory == MAP_FAILED && file >= 0) close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Without O_SYNC the buffer is cached, which makes the host's layers several times as fast. */
static void *allocate(size_t bytes, uint64_t *physical_address) {
    *physical_address = read_number(BUFFER "phys_addr", "%llx");
    const int fits = *physical_address && read_number(BUFFER "size", "%llu") >= bytes;
    return fits ? mapped(DSE_ROOT "/dev/dse", bytes) : NULL;
}

static int synchronize(const char *owner, int direction, size_t offset, size_t bytes) {
    return write_number(BUFFER "sync_offset", offset) || write_number(BUFFER "sync_size", bytes) ||
           write_number(BUFFER "sync_direction", direction) || write_number(owner, 1);
}

enum { TO_DEVICE = 1, FROM_DEVICE = 2 };

static int flush(size_t offset, size_t bytes) { return synchronize(BUFFER "sync_for_device", TO_DEVICE, offset, bytes); }

static int invalidate(size_t offset, size_t bytes) { return synchronize(BUFFER "sync_for_cpu", FROM_DEVICE, offset, bytes); }

static uint32_t read_register(uint32_t offset) { return registers[offset / 4]; }

static void write_register(uint32_t offset, uint32_t value) { registers[offset / 4] = value; }

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

const dse_board *dse_board_open(void) {
    static const dse_board board = {"Linux", allocate, read_register, write_register, flush, invalidate, seconds};
    char device[sizeof DSE_ROOT + 64] = "";
    glob_t maps = {0};
    glob(UIO "uio*/maps/map0/addr", 0, NULL, &maps);
    for (size_t at = 0; at < maps.gl_pathc; at++) {
        const char *name = maps.gl_pathv[at] + strlen(UIO);
        if (read_number(maps.gl_pathv[at], "%llx") == DSE_CONTROL_ADDRESS)
            snprintf(device, sizeof device, "%s/dev/%.*s", DSE_ROOT, (int)strcspn(name, "/"), name);
    }
    globfree(&maps);
    if (!*device)
        fprintf(stderr, "No UIO device lies at %#x. Load linux.dtbo, and uio_pdrv_genirq with of_id=generic-uio.\n",
                DSE_CONTROL_ADDRESS);
    else if (!registers) registers = mapped(device, DSE_CONTROL_BYTES);
    return registers ? &board : NULL;
}
