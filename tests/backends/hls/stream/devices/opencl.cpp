// Stands between the Intel host and a real OpenCL driver, through the linker's --wrap. It counts
// what is made, and prints each buffer's bank and each copy that could not use DMA.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdint>
#include <cstdio>

int made;

#define WRAP(Result, name, parameters, arguments, note) \
    extern "C" Result __real_##name parameters;         \
    extern "C" Result __wrap_##name parameters {        \
        note;                                           \
        return __real_##name arguments;                 \
    }

static void check_dma(const void* host, size_t offset, size_t bytes) {
    if (bytes >= 64 ? (uintptr_t(host) | offset | bytes) % 64 : uintptr_t(host) % 64) std::puts("unaligned");
}

WRAP(cl_context, clCreateContext, (void* a, cl_uint b, void* c, void* d, void* e, void* f), (a, b, c, d, e, f), ++made)
WRAP(cl_program, clCreateProgramWithSource, (void* a, cl_uint b, void* c, void* d, void* e), (a, b, c, d, e), ++made)
WRAP(cl_kernel, clCreateKernel, (void* a, void* b, void* c), (a, b, c), ++made)
WRAP(cl_command_queue, clCreateCommandQueue, (void* a, void* b, cl_ulong c, void* d), (a, b, c, d), ++made)
// PoCL knows no banks.
WRAP(cl_mem, clCreateBuffer, (void* a, cl_mem_flags flags, size_t bytes, void* d, void* e), (a, flags & 0xffff, bytes, d, e),
     ++made; std::fprintf(stderr, "bank %d\n", int(flags >> 16)))
#define COPY(name) \
    WRAP(cl_int, name, (void* a, void* b, cl_bool c, size_t offset, size_t bytes, void* host, cl_uint g, void* h, void* i), \
         (a, b, c, offset, bytes, host, g, h, i), check_dma(host, offset, bytes))
COPY(clEnqueueWriteBuffer)
COPY(clEnqueueReadBuffer)
