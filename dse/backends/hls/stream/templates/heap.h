// Frames in the ordinary heap, for a driver that needs them aligned but not contiguous.
#ifndef DSE_HEAP_H
#define DSE_HEAP_H

#include <cstdlib>
#include <new>

#ifdef _WIN32
#include <malloc.h>

inline void* allocate_pages(std::size_t bytes) {
    if (void* memory = _aligned_malloc(bytes, 4096)) return memory;
    throw std::bad_alloc();
}

inline void free_pages(void* memory) { _aligned_free(memory); }
#else
inline void* allocate_pages(std::size_t bytes) {
    void* memory;
    if (posix_memalign(&memory, 4096, bytes)) throw std::bad_alloc();
    return memory;
}

inline void free_pages(void* memory) { std::free(memory); }
#endif

#endif
