// What programs need on the CPU. on_gpu.h is its counterpart.
#pragma once
#include <new>
#include <stdlib.h>
#include <sys/mman.h>

#include "vectors.h"
#include "halves.h"
#include "propagate.h"

#if defined(__clang__)
#define EVOLBRIAN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define EVOLBRIAN_INDEPENDENT _Pragma("GCC ivdep")
#endif

// Brian2 allocates its arrays with new[]. Aligned, a vector never straddles two cache lines;
// on huge pages, a tile of weights spreads evenly over the cache.
void* operator new[](size_t bytes) {
    const size_t huge_page = 2 << 20, alignment = bytes >= huge_page / 4 ? huge_page : 64;
    bytes = (bytes / alignment + 1) * alignment;
    void* memory = aligned_alloc(alignment, bytes);
    if (!memory) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (alignment == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}
void operator delete[](void* memory) noexcept { free(memory); }
void operator delete[](void* memory, size_t) noexcept { free(memory); }

namespace evolbrian {

template <typename T> bool all_finite(const char* data, size_t size) {
    const T* values = (const T*)data;
    int finite = 1;
    for (size_t k = 0; k < size; k++) finite &= values[k] - values[k] == 0;
    return finite;
}

inline void copy_rows(char* to, size_t to_stride, const char* from, size_t from_stride, size_t bytes, size_t rows) {
    for (size_t row = 0; row < rows; row++) memcpy(to + row * to_stride, from + row * from_stride, bytes);
}

inline void prepare_device() {
#ifdef EVOLBRIAN_SSE2
    _mm_setcsr(_mm_getcsr() | 0x8040);  // a decaying current would reach denormals, which are slow
#endif
}

}
