// What programs need on the CPU. on_gpu.h is its counterpart.
#pragma once
#include <new>
#include <stdlib.h>
#include <sys/mman.h>

#include "flags.h"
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

template <typename T> void decode(char* to, const char* message, size_t size) {
    T table[256];
    memcpy(table, message, sizeof table);
    for (size_t k = 0; k < size; k++) ((T*)to)[k] = table[uint8_t(message[sizeof table + k])];
}

inline void set_flags(char* flags, size_t stride, size_t columns, size_t rows, const char* places, size_t count) {
    for (size_t row = 0; row < rows; row++) memset(flags + row * stride, 0, columns);
    for (uint32_t place; count--; places += sizeof place) {
        memcpy(&place, places, sizeof place);
        flags[place / uint32_t(columns) * stride + place % uint32_t(columns)] = 1;
    }
}

inline size_t find_flags(const char* flags, size_t stride, size_t columns, size_t rows, std::vector<int32_t>& found) {
    static std::vector<char> adjacent;
    adjacent.resize(rows * columns);
    found.resize(rows * columns);
    copy_rows(adjacent.data(), columns, flags, stride, columns, rows);
    return find_set(adjacent.data(), rows * columns, found.data());
}

// The function that runs steps of a network.
inline auto stepping(Network& network, Clock& clock) {
#ifdef EVOLBRIAN_SSE2
    _mm_setcsr(_mm_getcsr() | 0x8040);  // a decaying current would reach denormals, which are slow
#endif
    return [&](int64_t first, int64_t steps) {
        for (int64_t step = first; step < first + steps; step++) {
            clock.timestep[0] = step;
            clock.t[0] = step * clock.dt[0];
            for (const auto& object : network.objects)
                if (object.second) object.second();
        }
    };
}

}
