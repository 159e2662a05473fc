// Event-driven propagation on the CPU. Spikes come in ascending order and are summed in that
// order, so a trial's result does not depend on its batch.
#ifndef EVOLBRIAN_PROPAGATE_H
#define EVOLBRIAN_PROPAGATE_H
#include <stddef.h>
#include <stdint.h>
#include <string.h>

namespace evolbrian {

// Adds `Width` columns of the chosen rows of a tile to `target`, summing in registers.
template <typename T, int Tile, int Width> struct Columns {
    static const int lanes = vector_bytes / sizeof(T);
    static const int width = Width < lanes * vector_registers ? Width : lanes * vector_registers;
    static const int vectors = (width + lanes - 1) / lanes;

    template <typename W>
    static inline void add(T* target, const W* tile, const int32_t* spike, const int32_t* end, int first) {
        typedef typename Vector<T, lanes>::type V;
        V sums[vectors] = {};
        EVOLBRIAN_UNROLL
        for (int k = 0; k < vectors; k++) EVOLBRIAN_PREFETCH(target + k * lanes);
        for (const int32_t* next = spike; next != end; next++) {
            const W* row = tile + size_t(*next - first) * Tile;
            if (sizeof(W) < sizeof(T)) {  // full-width rows leave the cache no time for this
                const W* later = tile + size_t((end - next > 3 ? next[3] : *next) - first) * Tile;
                EVOLBRIAN_UNROLL
                for (int k = 0; k < width; k += 64 / sizeof(W)) EVOLBRIAN_PREFETCH(later + k);
            }
            EVOLBRIAN_UNROLL
            for (int k = 0; k < vectors; k++) sums[k] += Weights<W>::load(row + k * lanes);
        }
        EVOLBRIAN_UNROLL
        for (int k = 0; k < width / lanes; k++) *(V*)(target + k * lanes) += sums[k];
        const V last = sums[vectors - 1];
        Run<T, width % lanes>::add(target + width / lanes * lanes, (const T*)&last);
        Columns<T, Tile, Width - width>::add(target + width, tile + width, spike, end, first);
    }
};
template <typename T, int Tile> struct Columns<T, Tile, 0> {
    template <typename W> static inline void add(T*, const W*, const int32_t*, const int32_t*, int) {}
};

template <int Inputs, int Outputs, int Tile, int Width, typename W, typename T>
inline void dense_tile(const int32_t* spikes, const int* ends, int trials, const W* tile, T* target) {
    for (int trial = 0, begin = 0; trial < trials; trial++, target += Outputs) {
        if (ends[trial] <= begin) continue;
        Columns<T, Tile, Width>::add(target, tile, spikes + begin, spikes + ends[trial], trial * Inputs);
        begin = ends[trial];
    }
}

// A tile serves every trial before the next is read, so weights come from the cache.
template <int Inputs, int Outputs, int Tile, int Trials, typename W, typename T>
void dense(const int32_t* spikes, int count, const W* weights, T* target) {
    if (!count) return;
    static int ends[Trials];
    const int trials = spikes[count - 1] / Inputs + 1;
    memset(ends, 0, trials * sizeof(int));
    for (int k = 0; k < count; k++) ends[unsigned(spikes[k]) / Inputs] = k + 1;
    for (int k = 0; k < Outputs / Tile; k++, weights += size_t(Inputs) * Tile, target += Tile)
        dense_tile<Inputs, Outputs, Tile, Tile>(spikes, ends, trials, weights, target);
    if (Outputs % Tile)
        dense_tile<Inputs, Outputs, Tile, Outputs % Tile>(spikes, ends, trials, weights, target);
}

template <typename G, typename T>
void conv(const int32_t* spikes, int count, const T* weights, T* target) {
    typedef typename G::Rows Rows;
    typedef typename G::Columns Across;
    const int filters = G::filters / G::groups, kernel_row = Across::taps * filters;
    for (int k = 0; k < count; k++) {
        const typename G::Spike spike(spikes[k]);
        const T* kernel = weights + size_t(spike.channel) * Rows::taps * kernel_row;
        T* map = target + size_t(spike.trial) * G::outputs + spike.channel / (G::channels / G::groups) * filters;
        // Away from the edges, a whole kernel row lands on adjacent neurons.
        const int leftmost = int(spike.column) - Across::source(0, Across::taps - 1);
        if (G::groups == 1 && Across::is_contiguous && leftmost >= 0 && leftmost + Across::taps <= Across::out)
            Rows::each_window(spike.row, [=](unsigned row, unsigned tap) {
                Run<T, kernel_row>::add(map + (row * Across::out + leftmost) * G::filters, kernel + tap * kernel_row);
            });
        else
            Rows::each_window(spike.row, [=](unsigned row, unsigned row_tap) {
                Across::each_window(spike.column, [=](unsigned column, unsigned tap) {
                    Run<T, filters>::add(map + (row * Across::out + column) * G::filters,
                                         kernel + row_tap * kernel_row + (Across::taps - 1 - tap) * filters);
                });
            });
    }
}

// Calls visit(target neuron, output position) for each pooling window that holds the spike.
template <typename G, typename Visit> inline void each_pool(int32_t index, Visit visit) {
    const typename G::Spike spike(index);
    G::Rows::each_window(spike.row, [=](unsigned row, unsigned) {
        G::Columns::each_window(spike.column, [=](unsigned column, unsigned) {
            const unsigned position = row * G::Columns::out + column;
            visit(spike.trial * G::outputs + position * G::filters + spike.channel, position);
        });
    });
}

template <typename G, typename T>
void average_pool(const int32_t* spikes, int count, const T* weights, T* target) {
    for (int k = 0; k < count; k++)
        each_pool<G>(spikes[k], [=](unsigned neuron, unsigned position) { target[neuron] += weights[position]; });
}

// Finds the highest count of every window of one trial anew, a vector of channels at a time.
template <typename G, typename T>
void scan_windows(const T* weights, T* __restrict target, const int32_t* __restrict counts, int32_t* __restrict leaders) {
    for (int position = 0; position < G::outputs / G::channels; position++) {
        int32_t highest[G::channels] = {};
        for (int tap = 0; tap < G::Rows::taps * G::Columns::taps; tap++) {
            const int source = G::seen(position, tap, 0);
            if (source < 0) continue;
            const int32_t* seen = counts + source;
            for (int k = 0; k < G::channels; k++) highest[k] = seen[k] > highest[k] ? seen[k] : highest[k];
        }
        const T weight = weights[position];
        for (int k = 0; k < G::channels; k++) {
            target[k] += T(highest[k] - leaders[k]) * weight;  // a count rises by at most one
            leaders[k] = highest[k];
        }
        target += G::channels;
        leaders += G::channels;
    }
}

// Passes on a spike when it raises the highest count in a window.
template <typename G, typename T>
void max_pool(const int32_t* spikes, int count, const T* weights, T* target, int32_t* counts, int32_t* leaders) {
    const size_t trials = count ? spikes[count - 1] / G::inputs + 1 : 0, lanes = G::channels < 16 ? G::channels : 16;
    // Following one spike costs about as much as 16 vector operations of a scan.
    if (G::channels_last && 16 * lanes * count > trials * G::outputs * G::Rows::taps * G::Columns::taps) {
        for (int k = 0; k < count; k++) counts[spikes[k]]++;
        for (size_t trial = 0; trial < trials; trial++)
            scan_windows<G>(weights, target + trial * G::outputs, counts + trial * G::inputs, leaders + trial * G::outputs);
        return;
    }
    for (int k = 0; k < count; k++) {
        const int32_t own = ++counts[spikes[k]];
        each_pool<G>(spikes[k], [=](unsigned neuron, unsigned position) {
            const bool leads = own > leaders[neuron];
            leaders[neuron] += leads;
            target[neuron] += leads * weights[position];
        });
    }
}

}
#endif
