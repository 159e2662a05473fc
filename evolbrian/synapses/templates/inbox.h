// Propagation on the GPU for a stretch of 32 steps at once. A neuron's spikes are the bits of one
// word. A warp sums the input of a tile of neurons, step by step, in shared memory.
#pragma once
#include "gather.h"

namespace evolbrian {

__device__ inline int lane() { return threadIdx.x % warp_lanes; }

// `Columns` channels at each of `Sites` sites, where a site is one position in one trial.
template <int Size, int Channels, int Sites, int Columns> struct Tile {
    static const int channels = Channels, sites = Sites, columns = Columns, neurons = Sites * Columns;
    static const int across = (Channels + Columns - 1) / Columns;
    unsigned sites_in_use, first_site, first_channel;

    static __host__ __device__ unsigned down(unsigned trials) { return (trials * (Size / Channels) + Sites - 1) / Sites; }
    static __host__ __device__ unsigned count(unsigned trials) { return down(trials) * across; }

    // Consecutive tiles have the same channels, and so share their weights in the cache.
    __device__ Tile(unsigned number, unsigned trials)
        : sites_in_use(trials * (Size / Channels)),
          first_site((across > 1 ? number % down(trials) : number) * Sites),
          first_channel(across > 1 ? number / down(trials) * Columns : 0) {}

    // The index in the group, or -1 where the tile overhangs.
    __device__ int neuron(unsigned item) const {
        const unsigned site = first_site + item / Columns, channel = first_channel + item % Columns;
        return site < sites_in_use && channel < Channels ? site * Channels + channel : -1;
    }
};

template <typename Tile, typename T> struct alignas(16) Inbox {
    // The padding spreads the rows that the tensor cores write over the banks.
    T at[warp_lanes][Tile::neurons + (Tile::columns > 1 ? 2 : 0)];

    __device__ void clear() {
        __syncwarp();
        for (int k = lane(); k < sizeof at / sizeof(uint4); k += warp_lanes) ((uint4*)at)[k] = uint4{};
        __syncwarp();
    }
};

// The dense counterpart of WindowField.
template <int Inputs, int Outputs, int Width> struct DenseField {
    static const int inputs = Inputs, outputs = Outputs, size = Inputs;
    unsigned neuron;

    __device__ explicit DenseField(unsigned neuron) : neuron(neuron) {}
    __device__ int source(int k) const { return k; }
    __device__ size_t weight(int k) const { return (size_t(neuron / Width) * Inputs + k) * Width + neuron % Width; }
};

// A thread for each neuron, which follows each spike that it sees.
template <typename Field, typename Tile, typename T>
__device__ inline void add_spikes(Inbox<Tile, T>& inbox, const Tile& tile, const uint32_t* fired, const T* weights) {
    const int together = Field::size <= 32 ? Field::size : 8;  // loads that are in flight at once
    for (int item = lane(); item < Tile::neurons; item += warp_lanes) {
        const int neuron = tile.neuron(item);
        if (neuron < 0) continue;
        const Field field(unsigned(neuron) % Field::outputs);
        const uint32_t* trial = fired + unsigned(neuron) / Field::outputs * Field::inputs;
        for (int first = 0; first < Field::size; first += together) {
            uint32_t words[together];
#pragma unroll
            for (int k = 0; k < together; k++) words[k] = word_seen(field, trial, first + k);
#pragma unroll
            for (int k = 0; k < together; k++) {
                if (!words[k]) continue;
                const T weight = weights[field.weight(first + k)];
                for (uint32_t steps = words[k]; steps; steps &= steps - 1) inbox.at[__ffs(steps) - 1][item] += weight;
            }
        }
    }
    __syncwarp();
}

// For analog input: what one neuron gets in each of `trials` consecutive trials.
template <typename Field, int Most>
__device__ inline void add_weighted(double (&sums)[Most], unsigned trials, unsigned neuron, const float* values, const double* weights) {
    const Field field(neuron);
    for (int k = 0; k < Field::size; k++) {
        const double weight = weights[field.weight(k)];
#pragma unroll
        for (unsigned trial = 0; trial < Most; trial++)
            if (trial < trials) sums[trial] += weight * word_seen(field, values + trial * Field::inputs, k);
    }
}

// Passes on a spike when it raises the highest count in a window. `counts` include the stretch.
template <typename Field, typename Tile, typename T>
__device__ inline void add_leading_spikes(
    Inbox<Tile, T>& inbox, const Tile& tile, const uint32_t* fired, const T* weights, const int32_t* counts) {
    for (int item = lane(); item < Tile::neurons; item += warp_lanes) {
        const int neuron = tile.neuron(item);
        if (neuron < 0) continue;
        const Field field(unsigned(neuron) % Field::outputs);
        const unsigned trial = unsigned(neuron) / Field::outputs * Field::inputs;
        const auto highest_without = [&](uint32_t steps) {
            int32_t highest = 0;
            for (int k = 0; k < Field::size; k++) {
                const int32_t count = word_seen(field, counts + trial, k) - __popc(word_seen(field, fired + trial, k) & steps);
                highest = count > highest ? count : highest;
            }
            return highest;
        };
        uint32_t steps = 0;
        for (int k = 0; k < Field::size; k++) steps |= word_seen(field, fired + trial, k);
        for (int32_t leader = highest_without(steps); steps;) {
            const int step = __ffs(steps) - 1;
            if (highest_without(steps &= steps - 1) > leader) leader++, inbox.at[step][item] += weights[field.weight(0)];
        }
    }
    __syncwarp();
}

}
