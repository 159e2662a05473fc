// Portable vectors: compiler extensions where they exist, else plain loops.
#ifndef EVOLBRIAN_VECTORS_H
#define EVOLBRIAN_VECTORS_H

namespace evolbrian {

#if defined(__AVX512F__)
const int vector_bytes = 64, vector_registers = 16;
#elif defined(__AVX__)
const int vector_bytes = 32, vector_registers = 8;
#else
const int vector_bytes = 16, vector_registers = 8;
#endif

#if defined(__GNUC__)
#define EVOLBRIAN_UNROLL _Pragma("GCC unroll 32")
#define EVOLBRIAN_PREFETCH(address) __builtin_prefetch(address)
template <typename T, int Lanes> struct Vector {
    typedef T type __attribute__((vector_size(Lanes * sizeof(T)), aligned(sizeof(T)), may_alias));
};
#else
#define EVOLBRIAN_UNROLL
#define EVOLBRIAN_PREFETCH(address)
template <typename T, int Lanes> struct Vector {
    struct type {
        T lanes[Lanes];
        void operator+=(const type& other) {
            for (int k = 0; k < Lanes; k++) lanes[k] += other.lanes[k];
        }
    };
};
#endif

// target[0..Count) += source[0..Count), in the widest vectors that fit.
template <typename T, int Count, int Lanes = vector_bytes / sizeof(T)> struct Run {
    static inline void add(T* target, const T* source) {
        typedef typename Vector<T, Lanes>::type V;
        const int whole = Count / Lanes * Lanes;
        EVOLBRIAN_UNROLL
        for (int k = 0; k < whole; k += Lanes) *(V*)(target + k) += *(const V*)(source + k);
        Run<T, Count - whole, Lanes / 2>::add(target + whole, source + whole);
    }
};
template <typename T, int Count> struct Run<T, Count, 1> {
    static inline void add(T* target, const T* source) {
        if (Count) *target += *source;
    }
};

}
#endif
