// Weights that were stored as float16 lose nothing in half the space. A dense layer then reads
// half as many cache lines, and gets the very same sums.
#ifndef EVOLBRIAN_HALVES_H
#define EVOLBRIAN_HALVES_H
#include <stddef.h>
#include <stdint.h>
#if defined(__GNUC__) && defined(__F16C__)
#include <immintrin.h>
#define EVOLBRIAN_HALVES
#endif

namespace evolbrian {

template <typename T> struct Weights {
    typedef typename Vector<T, vector_bytes / sizeof(T)>::type V;
    static inline V load(const T* row) { return *(const V*)row; }
};

// A narrower copy of the weights, or null if none is exact.
template <typename T> inline const T* narrowed(const T*, size_t) { return 0; }

#ifdef EVOLBRIAN_HALVES
struct Half {
    uint16_t bits;
};

template <> struct Weights<Half> {
#ifdef __AVX512F__
    static inline __m512 load(const Half* row) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)row)); }
#else
    static inline __m256 load(const Half* row) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)row)); }
#endif
};

inline const Half* narrowed(const float* weights, size_t count) {
    for (size_t k = 0; k < count; k++)
        if (_cvtsh_ss(_cvtss_sh(weights[k], 0)) != weights[k]) return 0;
    Half* halves = (Half*)aligned_zeros(count * sizeof(Half));
    for (size_t k = 0; halves && k < count; k++) halves[k].bits = _cvtss_sh(weights[k], 0);
    return halves;
}
#endif

}
#endif
