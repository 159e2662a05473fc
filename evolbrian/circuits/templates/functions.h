// Brian2's operators and functions, where C++ has none with their meaning.
#pragma once
#include "loop.h"
#include "noise.h"

namespace evolbrian {

// Dividing an integer by zero gives 0, as in NumPy, and must not end the process.
template <typename A, typename B> EVOLBRIAN_INLINE auto floor_divide(A a, B b) {
    if constexpr (std::is_integral_v<decltype(a / b)>)
        return b == 0 ? 0 : b == -1 ? -a : a / b - (a % b != 0 && (a < 0) != (b < 0));
    else return floor(a / b);
}

template <typename A, typename B> EVOLBRIAN_INLINE auto modulo(A a, B b) {
    if constexpr (std::is_integral_v<decltype(a / b)>) return b == 0 ? 0 : a - b * floor_divide(a, b);
    else {
        const auto rest = fmod(a, b);
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
}

template <int Power, typename X> EVOLBRIAN_INLINE Real<X> power(X x) {
    if constexpr (Power < 0) return 1 / power<-Power>(x);
    else if constexpr (Power == 0) return 1;
    else if constexpr (Power % 2) return power<Power - 1>(x) * x;
    else return power<Power / 2>(x) * power<Power / 2>(x);
}

template <typename X, typename Low, typename High> EVOLBRIAN_INLINE auto clip(X x, Low low, High high) {
    const auto raised = x < low ? low : x;
    return raised > high ? high : raised;
}

template <typename X> EVOLBRIAN_INLINE X absolute(X x) {
    if constexpr (std::is_integral_v<X>) return x < 0 ? -x : x;
    else return fabs(x);
}

template <typename X> EVOLBRIAN_INLINE X sign(X x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

// (-1)^k sin(x - turns*pi), where `shifted` holds the whole number k in its low bits. Pi is in
// parts so short that their multiples are exact up to 1e8; beyond, x itself is as coarse.
EVOLBRIAN_INLINE double reduced_sine(double x, double turns, double shifted) {
    const double r = clip(x - turns * 0x1.921fb5p+1 - turns * 0x1.110b46p-25 - turns * 0x1.1a62633145c07p-53, -2.0, 2.0);
    return reinterpret<double>(reinterpret<uint64_t>(r * sine_series<1>(r * r)) ^ reinterpret<uint64_t>(shifted) << 63);
}

EVOLBRIAN_INLINE double sin(double x) {
    const double shifted = x * M_1_PI + Format<double>::rounder;
    return reduced_sine(x, shifted - Format<double>::rounder, shifted);
}

EVOLBRIAN_INLINE double cos(double x) {
    const double shifted = (x * M_1_PI + 0.5) + Format<double>::rounder;
    return reduced_sine(x, shifted - Format<double>::rounder - 0.5, shifted);
}

EVOLBRIAN_INLINE int64_t timestep(double t, double dt) { return (t + 1e-3 * dt) / dt; }

// `x` or zero. A branch on a neuron's refractoriness would be mispredicted for many a synapse.
template <typename X> EVOLBRIAN_INLINE X only_if(uint8_t flag, X x) {
    if constexpr (std::is_integral_v<X>) return x * flag;
    else return reinterpret<X>(reinterpret<typename Format<X>::Bits>(x) & -typename Format<X>::Bits(flag));
}

// Hidden from the compiler, which would turn a product with it into a branch.
EVOLBRIAN_INLINE int32_t zero_or_one(bool flag) {
    int32_t number = flag;
    asm("" : "+r"(number));
    return number;
}

struct Samples {  // a TimedArray
    const double* values;
    int64_t rows, columns;
    double fraction, fractions;  // its length, and how many make a sample

    EVOLBRIAN_INLINE double operator()(double t, int64_t column = 0) const {
        const double row = (t / fraction + 0.5) / fractions;
        const bool is_inside = column >= 0 && column < columns;
        const int64_t place = int64_t(row > 0 ? (row < rows ? row : rows - 1) : 0) * columns;
        const double value = values[is_inside ? place + column : 0];
        return is_inside ? value : NAN;
    }
};

struct Noise {  // one random call of the code, in one step
    uint32_t key_a, key_b, tick, site;

    Noise(const Loop& loop, int64_t site)
        : key_a(loop.key_a), key_b(loop.key_b + (loop.tick >> 32)), tick(loop.tick), site(site) {}
    EVOLBRIAN_INLINE uint32_t word(uint32_t place) const { return bits(key_a, key_b, place, tick, site); }
    EVOLBRIAN_INLINE double rand(uint32_t place) const { return fraction(word(place)); }
    EVOLBRIAN_INLINE double randn(uint32_t place) const { return normal(key_a, key_b, place, tick, site); }

    int64_t poisson(uint32_t place, double mean) const {
        if (!(mean > 0 && mean < 1e15)) return 0;
        if (mean < 30) return evolbrian::poisson(key_a, key_b, place, tick, site, mean);
        // Inversion outward from the mode, where the terms do not underflow.
        const int64_t mode = mean;
        int gamma_sign;
        double up = ::exp(mode * ::log(mean) - mean - lgamma_r(mode + 1.0, &gamma_sign)), down = up;
        double remaining = rand(place) - up;
        for (int64_t away = 1; remaining > 0 && up > 1e-30; away++) {
            if ((remaining -= up *= mean / (mode + away)) <= 0) return mode + away;
            if (away <= mode && (remaining -= down *= (mode - away + 1) / mean) <= 0) return mode - away;
        }
        return mode;
    }
};

enum { TILE = 1024 };  // cells that are worked on together, with scratch space on the stack

// A count is `least` plus the number of limits that a random word passes. If `spread` is not zero,
// it is a normal distribution that stands in for the counts, as in Brian2.
struct Table {
    const uint32_t* limits;
    int64_t size;  // a multiple of 4
    double least, spread;
};

struct Counts {
    Noise noise;
    Table table;

    __attribute__((noinline)) double operator()(uint32_t place) const {
        if (table.spread) return table.least + table.spread * noise.randn(place);
        const uint32_t word = noise.word(place);
        int64_t low = 0, high = table.size;
        while (low < high) {
            const int64_t middle = (low + high) / 2;
            if (word > table.limits[middle]) low = middle + 1;
            else high = middle;
        }
        return table.least + low;
    }
};

// The same draws, for a tile at a time. As a template, it is compiled only where it is used.
template <int Size = TILE> struct TileOfCounts {
    const Counts counts;
    alignas(64) double drawn[Size];

    TileOfCounts(Counts counts) : counts(counts) {}

    void finish(int64_t, int) {}
    __attribute__((noinline)) void start(uint32_t first, int size) {
        const Noise noise = counts.noise;
        const auto [limits, limit_count, least, spread] = counts.table;
        size = (size + 15) / 16 * 16;
        if (spread) {
            for (int k = 0; k < size; k++) drawn[k] = least + spread * noise.randn(first + k);
        } else if (limit_count > 256) {
            for (int k = 0; k < size; k++) drawn[k] = counts(first + k);
        } else {
            alignas(64) uint32_t words[Size];
            alignas(64) int32_t passed[Size];
            for (int k = 0; k < size; k++) words[k] = noise.word(first + k), passed[k] = 0;
            for (int64_t j = 0; j < limit_count; j += 4) {
                const uint32_t a = limits[j], b = limits[j + 1], c = limits[j + 2], d = limits[j + 3];
                uint32_t highest = 0;
                for (int k = 0; k < size; k++) {
                    passed[k] += (words[k] > a) + (words[k] > b) + (words[k] > c) + (words[k] > d);
                    highest = words[k] > highest ? words[k] : highest;
                }
                if (highest <= d) break;
            }
            for (int k = 0; k < size; k++) drawn[k] = least + passed[k];
        }
    }
};

}
