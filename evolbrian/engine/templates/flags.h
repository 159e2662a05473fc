// From one byte a neuron to a list of the neurons that fired.
#pragma once
#include <stdint.h>
#include <string.h>
#if defined(__SSE2__) && !defined(__CUDACC__)
#include <emmintrin.h>
#define EVOLBRIAN_SSE2
#endif

namespace evolbrian {

// Bit k tells whether flags[k], which is 0 or 1, is set.
inline uint64_t bits_of_64(const char* flags) {
    uint64_t bits = 0;
#ifdef EVOLBRIAN_SSE2
    for (int k = 0; k < 64; k += 16) {
        const __m128i bytes = _mm_loadu_si128((const __m128i*)(flags + k));
        bits |= uint64_t(_mm_movemask_epi8(_mm_slli_epi64(bytes, 7))) << k;
    }
#else
    for (int k = 0; k < 64; k += 8) {
        uint64_t word;
        memcpy(&word, flags + k, 8);
        bits |= (word * 0x0102040810204080ull >> 56) << k;  // gathers the lowest bit of each byte
    }
#endif
    return bits;
}

// Writes first + k to `found` for each set flags[k], and returns how many there are.
// `found` has room for `capacity` values, of which those past the result may be overwritten.
inline int find_set(const char* flags, int count, int first, int32_t* found, int capacity) {
    int total = 0, k = 0;
    for (; k + 64 <= count && total + 64 <= capacity; k += 64) {
        uint64_t bits = bits_of_64(flags + k);
        int32_t* next = found + total;
        total += __builtin_popcountll(bits);
        // Four at a time, needed or not: a branch for each spike would be mispredicted.
        do {
            for (int spare = 0; spare < 4; spare++) {
                *next++ = first + k + __builtin_ctzll(bits | 1ull << 63);
                bits &= bits - 1;
            }
        } while (bits);
    }
    for (; k < count; k++)
        if (flags[k]) found[total++] = first + k;
    return total;
}

}
