// Aligned, a vector never straddles two cache lines; on huge pages, a tile of weights spreads
// evenly over the cache.
#ifndef EVOLBRIAN_ALIGNED_H
#define EVOLBRIAN_ALIGNED_H
#include <stdint.h>
#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

namespace evolbrian {

// Memory for the life of the program, or null.
inline void* aligned_zeros(size_t bytes) {
    const size_t huge_page = 2 << 20, alignment = bytes >= huge_page / 4 ? huge_page : 64;
    bytes = (bytes / alignment + 1) * alignment;
    const uintptr_t start = (uintptr_t)calloc(bytes + alignment, 1);
    void* memory = (void*)((start + alignment - 1) / alignment * alignment);
#ifdef MADV_HUGEPAGE
    if (memory && alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

}
#endif
