// What programs need on the CPU. on_gpu.h is its counterpart.
#pragma once
#include "aligned.h"
#include "buffer.h"
#include "flags.h"
#include "independent.h"
#ifdef EVOLBRIAN_PROJECTIONS
#include "vectors.h"
#include "halves.h"
#include "propagate.h"
#endif

namespace evolbrian {

inline void prepare_device() {
#ifdef EVOLBRIAN_SSE2
    _mm_setcsr(_mm_getcsr() | 0x8040);  // a decaying current would reach denormals, which are slow
#endif
}

template <typename T> void allocate(T*& array, size_t size) { array = (T*)granted(aligned_zeros(size * sizeof(T))); }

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

inline void pick(float* to, const float* values, size_t width, uint32_t columns, const int32_t* places, size_t count) {
    for (size_t k = 0; k < count; k++) to[k] = values[places[k] / columns * width + places[k] % columns];
}

inline size_t find_flags(const char* flags, size_t stride, size_t columns, size_t rows, int32_t* found) {
    static Buffer<char> adjacent;
    copy_rows(adjacent.reserve(rows * columns), columns, flags, stride, columns, rows);
    return find_set(adjacent.data, rows * columns, found);
}

}
