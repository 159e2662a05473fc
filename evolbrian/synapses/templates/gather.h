// Propagation on the GPU, a step at a time. Spikes are one byte a neuron, and each target gathers its own input.
// That needs no atomics, and sums in the order of the CPU kernels, so results are repeatable.
#ifndef EVOLBRIAN_GATHER_H
#define EVOLBRIAN_GATHER_H
#include <stddef.h>
#include <stdint.h>

namespace evolbrian {

const int block_threads = 256, warp_lanes = 32;

inline unsigned blocks_for(size_t threads) { return unsigned((threads + block_threads - 1) / block_threads); }

__device__ inline size_t thread_number() { return size_t(blockIdx.x) * block_threads + threadIdx.x; }

// A warp tests 32 candidates at once, and adds the row of weights of each that fired to `sums`.
// Lane k holds the columns k, k + 32, ... Returns whether any fired.
template <int Candidates, int Width, typename T, typename Fired, typename Row>
__device__ inline bool add_fired_rows(T* sums, int columns, Fired fired, Row row_of) {
    const int lane = threadIdx.x % warp_lanes;
    bool any = false;
    for (int first = 0; first < Candidates; first += warp_lanes) {
        unsigned bits = __ballot_sync(~0u, first + lane < Candidates && fired(first + lane));
        any |= bits != 0;
        for (; bits; bits &= bits - 1) {
            const T* row = row_of(first + __ffs(bits) - 1);
#pragma unroll
            for (int k = 0; k * warp_lanes < Width; k++)
                if (k * warp_lanes + lane < columns) sums[k] += row[k * warp_lanes + lane];
        }
    }
    return any;
}

// A warp for each tile and trial. Neighbouring warps share a tile, and so its cache lines.
template <int Inputs, int Outputs, int Tile, typename T>
__global__ void gather_dense(const char* __restrict__ fired, const T* __restrict__ weights, T* __restrict__ target, unsigned trials) {
    const size_t warp = thread_number() / warp_lanes, trial = warp % trials, tile = warp / trials;
    if (tile * Tile >= Outputs) return;
    const int columns = Outputs - tile * Tile < Tile ? Outputs - tile * Tile : Tile;
    T sums[(Tile + warp_lanes - 1) / warp_lanes] = {};
    if (!add_fired_rows<Inputs, Tile>(
            sums, columns, [=](int source) { return fired[trial * Inputs + source] != 0; },
            [=](int source) { return weights + (tile * Inputs + source) * Tile; }))
        return;
    const int lane = threadIdx.x % warp_lanes;
#pragma unroll
    for (int k = 0; k * warp_lanes < Tile; k++)
        if (k * warp_lanes + lane < columns) target[trial * Outputs + tile * Tile + k * warp_lanes + lane] += sums[k];
}

template <int Inputs, int Outputs, int Tile, typename T>
void dense(const char* fired, const T* weights, T* target, unsigned trials) {
    const size_t warps = size_t(trials) * ((Outputs + Tile - 1) / Tile);
    gather_dense<Inputs, Outputs, Tile, T><<<blocks_for(warps * warp_lanes), block_threads>>>(fired, weights, target, trials);
}

// The sources that one output position sees in one group of channels, in ascending order.
template <typename G> struct Patch {
    static const int depth = G::channels / G::groups, taps = G::Rows::taps * G::Columns::taps;
    static const int size = depth * taps, filters = G::filters / G::groups;
    int position, group;

    __device__ int channel(int k) const { return group * depth + (G::channels_last ? k % depth : k / taps); }
    __device__ int tap(int k) const { return G::channels_last ? k / depth : k % taps; }

    __device__ int source(int k) const { return G::seen(position, tap(k), channel(k)); }

    // Where its weights start. Kernel columns are stored reversed.
    __device__ size_t weights(int k) const {
        const int column = tap(k) % G::Columns::taps;
        return (size_t(channel(k)) * taps + tap(k) - column + G::Columns::taps - 1 - column) * filters;
    }
};

// What one neuron sees: `size` sources, each with the place of its weight.
template <typename G, bool IsPool> struct WindowField : Patch<G> {
    typedef Patch<G> P;
    static const int inputs = G::inputs, outputs = G::outputs;
    int filter;

    __device__ explicit WindowField(unsigned neuron)
        : P{int(neuron / G::filters), int(neuron % G::filters / P::filters)}, filter(neuron % P::filters) {}
    __device__ size_t weight(int k) const { return IsPool ? P::position : P::weights(k) + filter; }
};

// The value of source k in an array of one trial; 0 in the padding and past the field's end.
template <typename Field, typename T> __device__ inline T word_seen(const Field& field, const T* values, int k) {
    const int source = k < Field::size ? field.source(k) : -1;
    return source < 0 ? 0 : values[source];
}

// A warp for each output position and each `Width` filters of a group.
template <typename G, int Width, typename T>
__global__ void gather_conv(const char* __restrict__ fired, const T* __restrict__ weights, T* __restrict__ target, unsigned trials) {
    typedef Patch<G> P;
    const int parts = (P::filters + Width - 1) / Width, positions = G::outputs / G::filters;
    const size_t warp = thread_number() / warp_lanes, trial = warp / (size_t(parts) * G::groups * positions);
    if (trial >= trials) return;
    const P patch = {int(warp / (parts * G::groups) % positions), int(warp / parts % G::groups)};
    const int first = warp % parts * Width, lane = threadIdx.x % warp_lanes;
    const int columns = P::filters - first < Width ? P::filters - first : Width;
    target += trial * G::outputs + size_t(patch.position) * G::filters + patch.group * P::filters + first + lane;
    T sums[(Width + warp_lanes - 1) / warp_lanes];
#pragma unroll
    for (int k = 0; k * warp_lanes < Width; k++) sums[k] = k * warp_lanes + lane < columns ? target[k * warp_lanes] : 0;
    if (!add_fired_rows<P::size, Width>(
            sums, columns, [=](int k) { return word_seen(patch, fired + trial * G::inputs, k); },
            [=](int k) { return weights + patch.weights(k) + first; }))
        return;
#pragma unroll
    for (int k = 0; k * warp_lanes < Width; k++)
        if (k * warp_lanes + lane < columns) target[k * warp_lanes] = sums[k];
}

// A thread for each target: for pooling, and for groups too narrow to occupy a warp.
template <typename G, bool IsPool, typename T>
__global__ void gather_narrow(const char* __restrict__ fired, const T* __restrict__ weights, T* __restrict__ target, unsigned trials) {
    const size_t neuron = thread_number(), trial = neuron / G::outputs;
    if (trial >= trials) return;
    const WindowField<G, IsPool> field(neuron % G::outputs);
    for (int k = 0; k < Patch<G>::size; k++)
        if (word_seen(field, fired + trial * G::inputs, k)) target[neuron] += weights[field.weight(k)];
}

template <typename G, typename T> void conv(const char* fired, const T* weights, T* target, unsigned trials) {
    const int filters = Patch<G>::filters, width = filters < 128 ? filters : 128;
    const size_t warps = size_t(trials) * (G::outputs / filters) * ((filters + width - 1) / width);
    if (filters < 8)
        gather_narrow<G, false, T><<<blocks_for(size_t(trials) * G::outputs), block_threads>>>(fired, weights, target, trials);
    else
        gather_conv<G, width, T><<<blocks_for(warps * warp_lanes), block_threads>>>(fired, weights, target, trials);
}

template <typename G, typename T> void average_pool(const char* fired, const T* weights, T* target, unsigned trials) {
    gather_narrow<G, true, T><<<blocks_for(size_t(trials) * G::outputs), block_threads>>>(fired, weights, target, trials);
}

template <typename Word> __global__ void add_to_counts(const Word* fired, int32_t* counts, size_t size, bool is_start) {
    const size_t neuron = thread_number();
    if (neuron < size && (is_start || fired[neuron])) counts[neuron] = (is_start ? 0 : counts[neuron]) + __popc(fired[neuron]);
}

template <typename Word> void count_spikes(const Word* fired, int32_t* counts, size_t size, bool is_start) {
    add_to_counts<Word><<<blocks_for(size), block_threads>>>(fired, counts, size, is_start);
}

template <typename G, typename T>
__global__ void follow_leader(const T* weights, T* target, unsigned trials, const int32_t* counts, int32_t* leaders, bool is_start) {
    const size_t neuron = thread_number(), trial = neuron / G::outputs;
    if (trial >= trials) return;
    const Patch<G> patch = {int(neuron % G::outputs / G::filters), int(neuron % G::filters)};
    int32_t highest = 0;
    for (int k = 0; k < Patch<G>::size; k++) {
        const int32_t count = word_seen(patch, counts + trial * G::inputs, k);
        highest = count > highest ? count : highest;
    }
    if (highest > (is_start ? 0 : leaders[neuron])) target[neuron] += weights[patch.position];
    leaders[neuron] = highest;
}

template <typename G, typename T>
void max_pool(const char* fired, const T* weights, T* target, unsigned trials, int32_t* counts, int32_t* leaders, bool is_start) {
    count_spikes(fired, counts, size_t(trials) * G::inputs, is_start);
    follow_leader<G, T><<<blocks_for(size_t(trials) * G::outputs), block_threads>>>(weights, target, trials, counts, leaders, is_start);
}

// Flags from the spike list of any Brian2 group, whose length is stored at its end.
template <int GroupSize, int First, int Size> __global__ void mark_spikes(const int32_t* spikespace, char* fired) {
    const size_t k = thread_number();
    if (k >= size_t(spikespace[GroupSize])) return;
    const int neuron = spikespace[k] - First;
    if (neuron >= 0 && neuron < Size) fired[neuron] = 1;
}

template <int GroupSize, int First, int Size> void spikes_to_flags(const int32_t* spikespace, char* fired) {
    CUDA_SAFE_CALL(cudaMemsetAsync(fired, 0, Size));
    mark_spikes<GroupSize, First, Size><<<blocks_for(GroupSize), block_threads>>>(spikespace, fired);
}

}
#endif
