// Elementary functions in plain arithmetic, good to a few units in the last place.
// Unlike those of the C library, they vectorise and give the same bits on every machine.
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <type_traits>

#ifdef __CUDACC__
#define EVOLBRIAN_INLINE __host__ __device__ __forceinline__
#else
#define EVOLBRIAN_INLINE inline __attribute__((always_inline))
#endif

namespace evolbrian {

template <typename A, typename B> EVOLBRIAN_INLINE auto select(bool condition, A yes, B no) {
    return condition ? yes : no;
}

template <typename To, typename From> EVOLBRIAN_INLINE To reinterpret(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

// Arguments other than float, integers included, are computed in double.
template <typename X> using Real = std::conditional_t<std::is_same_v<X, float>, float, double>;

template <typename T> struct Format {
    static constexpr bool is_single = sizeof(T) == 4;
    typedef std::conditional_t<is_single, uint32_t, uint64_t> Bits;
    static constexpr int mantissa = is_single ? 23 : 52, bias = is_single ? 127 : 1023;
    // Adding this rounds to an integer, and leaves that integer in the low bits.
    static constexpr T rounder = T(Bits(3) << (mantissa - 1));
    // ln 2 in two parts, the first short enough that its multiples are exact.
    static constexpr T ln2_high = is_single ? 0.693359375 : 6.93147180369123816490e-01;
    static constexpr T ln2_low = is_single ? -2.12194440054690583e-4 : 1.90821492927058770002e-10;
};

// 1/K! + r/(K+1)! + ... up to the term in 1/Last!.
template <int K, int Last, typename T> EVOLBRIAN_INLINE T exp_series(T r, double factorial) {
    if constexpr (K == Last) return T(1 / factorial);
    else return T(1 / factorial) + r * exp_series<K + 1, Last>(r, factorial * (K + 1));
}

// 1/K + s/(K+2) + ... up to the term in 1/Last.
template <int K, int Last, typename T> EVOLBRIAN_INLINE T odd_series(T s) {
    if constexpr (K == Last) return T(1.0 / K);
    else return T(1.0 / K) + s * odd_series<K + 2, Last>(s);
}

// exp(x) = 2 * half_power * (1 + excess). Halving keeps the largest results from overflowing early.
template <typename T> struct Exponential {
    T half_power, excess;
    EVOLBRIAN_INLINE explicit Exponential(T x) {
        typedef Format<T> F;
        const T lowest = (1 - F::bias) * T(M_LN2), highest = (F::bias + 2) * T(M_LN2);
        x = x < lowest ? lowest : x > highest ? highest : x;  // these give 0 and infinity
        const T shifted = x * T(M_LOG2E) + F::rounder, k = shifted - F::rounder;
        const T r = x - k * F::ln2_high - k * F::ln2_low;
        half_power = reinterpret<T>((reinterpret<typename F::Bits>(shifted) + F::bias - 1) << F::mantissa);
        excess = r + r * r * exp_series<2, F::is_single ? 7 : 13>(r, 2);
    }
};

template <typename X> EVOLBRIAN_INLINE Real<X> exp(X x) {
    const Exponential<Real<X>> e(x);
    return e.half_power * (2 + 2 * e.excess);
}

template <typename X> EVOLBRIAN_INLINE Real<X> expm1(X x) {
    const Exponential<Real<X>> e(x);
    const Real<X> power = 2 * e.half_power;
    return x > 40 ? e.half_power * (2 + 2 * e.excess) : power * e.excess + (power - 1);
}

template <typename X> EVOLBRIAN_INLINE Real<X> exprel(X x) {
    const Real<X> ratio = evolbrian::expm1(x) / x;
    return x == 0 ? 1 : ratio;
}

template <typename X> EVOLBRIAN_INLINE Real<X> tanh(X x) {
    const Real<X> grown = evolbrian::expm1(x > 20 ? Real<X>(40) : 2 * Real<X>(x));
    return grown / (grown + 2);
}

template <typename X> EVOLBRIAN_INLINE Real<X> cosh(X x) {
    const Real<X> grown = evolbrian::exp(x < 0 ? -x : x);
    return (grown + 1 / grown) / 2;
}

template <typename X> EVOLBRIAN_INLINE Real<X> log(X argument) {
    typedef Real<X> T;
    typedef Format<T> F;
    typedef typename F::Bits Bits;
    // x = 2^k * m with m within a factor of sqrt(2) of 1, and log(m) = 2 atanh((m - 1)/(m + 1)).
    const T x = argument;
    const Bits bits = reinterpret<Bits>(x), one = reinterpret<Bits>(T(1));
    const Bits biased = (bits + one - reinterpret<Bits>(T(M_SQRT1_2))) >> F::mantissa;
    const T m = reinterpret<T>(bits + one - (biased << F::mantissa));
    const T k = reinterpret<T>(reinterpret<Bits>(T(F::rounder)) + biased) - F::rounder - F::bias;
    const T s = (m - 1) / (m + 1), tail = s * s * odd_series<3, F::is_single ? 9 : 21>(s * s);
    const T result = k * F::ln2_high + (2 * s + (2 * s * tail + k * F::ln2_low));
    return x > 0 ? (x < T(INFINITY) ? result : x) : x == 0 ? -T(INFINITY) : T(NAN);
}

}
