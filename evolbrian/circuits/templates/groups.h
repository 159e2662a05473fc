// Loops over cells, events and recordings. Each `body` is generated from Brian2's statements.
#pragma once
#include "functions.h"

#define EVOLBRIAN_BODY __attribute__((always_inline))
#ifdef __clang__
#define EVOLBRIAN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define EVOLBRIAN_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace evolbrian {

// Brian2's layout: the cells that fired, and in the last place their number.
struct Events {
    int32_t* cells;
    int64_t capacity;
    int32_t& count() const { return cells[capacity]; }
};

// Appends the places of the flags that are set. Flags are 0 or -1, with room for 64 more.
__attribute__((noinline)) inline void collect(int8_t* flags, int32_t first, int size, Events events) {
    memset(flags + size, 0, 64);
    int32_t* out = events.cells + events.count();
    for (int k = 0; k < size; k += 64) {
#ifdef __AVX512BW__
        typedef char Bytes __attribute__((vector_size(64)));
        for (uint64_t set = __builtin_ia32_cvtb2mask512(*(Bytes*)(flags + k)); set; set &= set - 1)
            *out++ = first + k + __builtin_ctzll(set);
#else
        uint64_t words[8], any = 0;
        memcpy(words, flags + k, 64);
        for (uint64_t word : words) any |= word;
        for (int j = 0; any && j < 8; j++)
            for (uint64_t set = words[j] & 0x0101010101010101; set; set &= set - 1)
                *out++ = first + k + 8 * j + __builtin_ctzll(set) / 8;
#endif
    }
    events.count() = out - events.cells;
}

template <bool IsIndependent, typename Body> EVOLBRIAN_INLINE void each(int64_t size, Body body) {
    if constexpr (IsIndependent) {
        EVOLBRIAN_INDEPENDENT
        for (int64_t k = 0; k < size; k++) body(k);
    } else {
        for (int64_t k = 0; k < size; k++) body(k);
    }
}

// A tile of flags, each as wide as a double. One byte in a loop makes the compiler take 64 cells at a
// time, which hides latency, but up to 31 one by one. So a costly body has no bytes of its own, and
// each_cell gives it a loop with bytes for the bulk, and one without for the rest.
template <int Size = TILE> struct WideFlags {
    uint8_t* const bytes;
    bool is_written = false;
    alignas(64) int64_t wide[Size];

    WideFlags(uint8_t* bytes) : bytes(bytes) {}
    __attribute__((noinline)) void start(int64_t first, int size) {
        const uint8_t* from = bytes + first;
        each<true>(size, [&](int64_t k) EVOLBRIAN_BODY { wide[k] = from[k]; });
    }
    __attribute__((noinline)) void finish(int64_t first, int size) {
        uint8_t* to = bytes + first;
        if (is_written) each<true>(size, [&](int64_t k) EVOLBRIAN_BODY { to[k] = wide[k]; });
    }
};

// `body(cell, place in its tile)` returns the condition of `events`, if there are any. Each of
// `tiles` is scratch space that it uses.
template <bool IsIndependent, bool IsCostly, typename Body, typename... Tiles>
EVOLBRIAN_INLINE void each_cell(int64_t cells, Events events, Body body, Tiles&... tiles) {
    alignas(64) int8_t flags[TILE + 64];
    if (events.cells) events.count() = 0;
    for (int64_t first = 0; first < cells; first += TILE) {
        const int64_t size = cells - first < TILE ? cells - first : TILE, bulk = IsCostly ? size & -64 : size;
        (tiles.start(first, size), ...);
        each<IsIndependent>(bulk, [&](int64_t k) EVOLBRIAN_BODY { flags[k] = body(first + k, k) ? -1 : 0; });
        if constexpr (IsCostly) {
            alignas(64) int64_t rest[64];
            each<IsIndependent>(size - bulk, [&](int64_t k) EVOLBRIAN_BODY {
                rest[k] = body(first + bulk + k, bulk + k) ? -1 : 0;
            });
            for (int64_t k = bulk; k < size; k++) flags[k] = rest[k - bulk];
            asm volatile("" : : "r"(flags) : "memory");  // keeps the bytes even with no events
        }
        (tiles.finish(first, size), ...);
        if (events.cells) collect(flags, first, size, events);
    }
}

// `body(cell)` for the events of the cells from `start` to `stop`.
template <typename Body> EVOLBRIAN_INLINE void each_event(Events events, int64_t start, int64_t stop, Body body) {
    for (int32_t k = 0, count = events.count(); k < count; k++)
        if (const int64_t cell = events.cells[k]; cell >= start && cell < stop) body(cell);
}

// Moves the cells that are not active behind the others and out of the count; gives their number.
inline int32_t hide(Events events, const uint8_t* is_active) {
    int32_t kept = 0, count = events.count();
    for (int32_t k = 0; k < count; k++)
        if (const int32_t cell = events.cells[k]; is_active[cell])
            events.cells[k] = events.cells[kept], events.cells[kept++] = cell;
    return count - (events.count() = kept);
}

// Sums `term(synapse)` by target. Costly terms go first, in a vector loop; scattering cannot.
template <bool IsCostly, typename T, typename Term>
EVOLBRIAN_INLINE void sum_by_target(int64_t synapses, const int32_t* targets, T* sums, Term term) {
    if (!IsCostly) {
        _Pragma("GCC unroll 4")
        for (int64_t k = 0; k < synapses; k++) sums[targets[k]] += term(k);
        return;
    }
    alignas(64) T terms[TILE];
    for (int64_t first = 0; first < synapses; first += TILE) {
        const int64_t size = synapses - first < TILE ? synapses - first : TILE;
        each<true>(size, [&](int64_t k) EVOLBRIAN_BODY { terms[k] = term(first + k); });
        for (int64_t k = 0; k < size; k++) sums[targets[first + k]] += terms[k];
    }
}

// A SpikeGeneratorGroup: `cells` fire in `steps`, which are sorted; `next` is the first not yet sent.
inline void generate(Events events, const int32_t* cells, const int32_t* steps, int64_t size,
                     int32_t& next, int64_t step, int64_t period) {
    if (period > 0) {
        step %= period;
        if (next > 0 && next <= size && steps[next - 1] >= step) next = 0;
    }
    int32_t count = 0;
    for (; next < size && steps[next] <= step && count < events.capacity; next++)
        events.cells[count++] = cells[next];
    events.count() = count;
}

// The rows of a monitor's buffers. Python empties them at a pause.
struct Recorder {
    int64_t rows, full;  // past `full` there is room for one more step

    EVOLBRIAN_INLINE int64_t add_row(Loop& loop) {
        if (rows >= full) loop.must_pause = 1;
        return rows++;
    }
};

}
