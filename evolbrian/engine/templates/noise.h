// The random numbers of noise.py, which explains them.
#pragma once
#include "elementary.h"

namespace evolbrian {

EVOLBRIAN_INLINE uint32_t mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x7FEB352Du;
    x = (x ^ x >> 15) * 0x846CA68Bu;
    return x ^ x >> 16;
}

EVOLBRIAN_INLINE uint32_t bits(uint32_t key_a, uint32_t key_b, uint32_t neuron, uint32_t step, uint32_t site) {
    return mix(mix(key_a + step * 0x9E3779B9u + site * 0x632BE5ABu) ^ (key_b + neuron * 0x85EBCA6Bu));
}

// (word + 0.5) / 2^32, through a signed integer, which every vector unit converts.
EVOLBRIAN_INLINE double fraction(uint32_t word) {
    return (int32_t(word ^ 0x80000000u) + 2147483648.5) * 0x1p-32;
}

template <typename... Key> EVOLBRIAN_INLINE float uniform(Key... key) {
    return int32_t(bits(key...) >> 8) * 0x1p-24f;
}

// 1 - s/((K+1)(K+2)) (1 - s/((K+3)(K+4)) ...), which for K = 1 is sin(x)/x at s = x*x.
template <int K> EVOLBRIAN_INLINE double sine_series(double s) {
    if constexpr (K > 19) return 1;
    else return 1 - s * (1.0 / ((K + 1) * (K + 2))) * sine_series<K + 2>(s);
}

template <typename... Key> EVOLBRIAN_INLINE double normal(uint32_t key_a, Key... key) {
    const uint32_t word = bits(key_a, key...);
    const double angle = M_PI * (fraction(mix(word ^ key_a)) - 0.5);
    return sqrt(-2 * evolbrian::log(fraction(word))) * angle * sine_series<1>(angle * angle);
}

EVOLBRIAN_INLINE double shared_normal(uint32_t key_a, uint32_t key_b, uint32_t neuron, uint32_t step, uint32_t site, int is_coarse) {
    const uint32_t word = bits(key_a, key_b, neuron, step >> (1 - is_coarse), site);
    const uint32_t eighths = (1 - is_coarse) * (7 - 6 * (step & 1));
    const double angle = M_PI_2 * (1 - fabs(4 * fraction(mix(word ^ key_a) + (eighths << 29)) - 2));
    return sqrt(-2 * evolbrian::log(fraction(word))) * angle * sine_series<1>(angle * angle);
}

EVOLBRIAN_INLINE double poisson(uint32_t key_a, uint32_t key_b, uint32_t neuron, uint32_t step, uint32_t site, double mean) {
    if (!(mean >= 0 && mean <= 700)) return NAN;
    double remaining = fraction(bits(key_a, key_b, neuron, step, site)), term = evolbrian::exp(-mean);
    int count = 0;
    while ((remaining -= term) > 0) term *= mean / ++count;
    return count;
}

}
