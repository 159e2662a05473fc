// From one byte a neuron to a list of the neurons that fired.
#pragma once
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#define EVOLBRIAN_SSE2
#ifdef EVOLBRIAN_PROJECTIONS  // elsewhere spikes are too few to repay the time that this takes to parse
#include <immintrin.h>
#define EVOLBRIAN_WIDE_FLAGS
#endif
#endif

namespace evolbrian {

// Bit k tells whether flags[k], which is 0 or 1, is set.
inline uint64_t bits_of_64(const char* flags) {
    uint64_t bits = 0;
#if defined(EVOLBRIAN_WIDE_FLAGS) && defined(__AVX512BW__)
    const __m512i bytes = _mm512_loadu_si512(flags);
    bits = _mm512_test_epi8_mask(bytes, bytes);
#elif defined(EVOLBRIAN_SSE2)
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

// Lists the set flags in `found`, which has room for `count` values, and returns their number.
inline int find_set(const char* flags, int count, int32_t* found) {
    int total = 0, k = 0;
    for (; k + 64 <= count; k += 64) {
        uint64_t bits = bits_of_64(flags + k);
        int32_t* next = found + total;
        total += __builtin_popcountll(bits);
#if defined(EVOLBRIAN_WIDE_FLAGS) && defined(__AVX512VBMI2__)
        const __m512i ramp = _mm512_set_epi64(0x3F3E3D3C3B3A3938, 0x3736353433323130, 0x2F2E2D2C2B2A2928,
            0x2726252423222120, 0x1F1E1D1C1B1A1918, 0x1716151413121110, 0x0F0E0D0C0B0A0908, 0x0706050403020100);
        __m512i places = _mm512_maskz_compress_epi8(bits, ramp);
        do {
            const __m512i widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(places));
            _mm512_storeu_si512(next, _mm512_add_epi32(widened, _mm512_set1_epi32(k)));
            places = _mm512_alignr_epi32(places, places, 4);
        } while ((next += 16) < found + total);
#else
        // Four at a time, needed or not: a branch for each spike would be mispredicted.
        do {
            for (int spare = 0; spare < 4; spare++) {
                *next++ = k + __builtin_ctzll(bits | 1ull << 63);
                bits &= bits - 1;
            }
        } while (bits);
#endif
    }
    for (; k < count; k++) {
        found[total] = k;
        total += flags[k];
    }
    return total;
}

}
