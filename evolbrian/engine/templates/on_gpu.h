// What programs need on the GPU. on_cpu.h is its counterpart.
#pragma once
#include <algorithm>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <vector>

#define CUDA_SAFE_CALL(call) evolbrian::check(call, #call)
#define CUDA_CHECK_ERROR(kernel) evolbrian::check(cudaGetLastError(), kernel)

namespace evolbrian {

inline void check(cudaError_t status, const char* what) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "The GPU reported \"%s\" at %s.\n", cudaGetErrorString(status), what);
    exit(1);
}

}

#include "tensor_cores.h"

namespace evolbrian {

// The steps that the code objects are to run, and the trials in use.
struct Stretch {
    int64_t first;
    int steps;
    unsigned trials;
    double dt;
} stretch;

int multiprocessors;

inline void prepare_device() {
    // With narrow pipes, the GPU would mostly wait for its input.
    for (int stream : {0, 1}) fcntl(stream, F_SETPIPE_SZ, 1 << 20);
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);  // every kernel will run
    CUDA_SAFE_CALL(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
}

// The blocks of a kernel that the device runs at once.
template <typename Kernel> unsigned resident_blocks(Kernel kernel, int threads) {
    int each;
    CUDA_SAFE_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, 0));
    return each * multiprocessors;
}

inline unsigned striding_blocks(size_t size) { return min(blocks_for(size), 8u * multiprocessors); }

template <typename T> void allocate(T*& array, size_t size) {
    CUDA_SAFE_CALL(cudaMalloc((void**)&array, size * sizeof(T)));
    CUDA_SAFE_CALL(cudaMemsetAsync(array, 0, size * sizeof(T)));
}

// Device memory that serves until the next call.
inline char* scratch(size_t bytes) {
    static char* memory = nullptr;
    static size_t size = 0;
    if (bytes > size) {
        CUDA_SAFE_CALL(cudaFree(memory));
        allocate(memory, size = 2 * bytes);
    }
    return memory;
}

// Lane k counts the spikes of step k, and their synapses.
struct Tally {
    unsigned long long spikes = 0, synapses = 0;

    // Each lane gives the steps at which its neuron fired, and gets the lanes that fired at its step.
    __device__ uint32_t add(uint32_t bits) {
        uint32_t low = 0xFFFF;
#pragma unroll
        for (int width = 16; width; width /= 2, low ^= low << width) {
            const uint32_t other = __shfl_xor_sync(~0u, bits, width);
            bits = lane() & width ? (bits & ~low) | (other >> width & low) : (bits & low) | (other << width & ~low);
        }
        spikes += __popc(bits);
        return bits;
    }
    template <typename FanOut> __device__ void add(uint32_t bits, FanOut fan_out) {
        for (uint32_t lanes = add(bits); lanes; lanes &= lanes - 1) synapses += fan_out(__ffs(lanes) - 1);
    }
    __device__ void report(int64_t* entry) const {
        if (spikes) atomicAdd((unsigned long long*)entry, spikes);
        if (synapses) atomicAdd((unsigned long long*)entry + 1, synapses);
    }
};

inline void copy_rows(char* to, size_t to_stride, const char* from, size_t from_stride, size_t bytes, size_t rows) {
    if (rows == 1 || (bytes == to_stride && bytes == from_stride))
        CUDA_SAFE_CALL(cudaMemcpy(to, from, rows * bytes, cudaMemcpyDefault));
    else CUDA_SAFE_CALL(cudaMemcpy2D(to, to_stride, from, from_stride, bytes, rows, cudaMemcpyDefault));
}

template <typename T> __global__ void find_not_finite(const T* values, size_t size, int* found) {
    for (size_t k = thread_number(); k < size; k += size_t(gridDim.x) * block_threads)
        if (!(values[k] - values[k] == 0)) *found = 1;
}

template <typename T> bool all_finite(const char* data, size_t size) {
    int found, *flag = (int*)scratch(sizeof found);
    CUDA_SAFE_CALL(cudaMemsetAsync(flag, 0, sizeof found));
    find_not_finite<T><<<striding_blocks(size), block_threads>>>((const T*)data, size, flag);
    CUDA_SAFE_CALL(cudaMemcpy(&found, flag, sizeof found, cudaMemcpyDeviceToHost));
    return !found;
}

template <typename T> __global__ void look_up(T* values, const T* table, size_t size) {
    if (thread_number() < size) values[thread_number()] = table[((const uint8_t*)(table + 256))[thread_number()]];
}

template <typename T> void decode(char* to, const char* message, size_t size) {
    char* copy = scratch(256 * sizeof(T) + size);
    CUDA_SAFE_CALL(cudaMemcpy(copy, message, 256 * sizeof(T) + size, cudaMemcpyHostToDevice));
    look_up<T><<<blocks_for(size), block_threads>>>((T*)to, (const T*)copy, size);
}

__global__ void raise_flags(char* flags, size_t stride, unsigned columns, const uint32_t* places, size_t count) {
    if (thread_number() < count) flags[places[thread_number()] / columns * stride + places[thread_number()] % columns] = 1;
}

inline void set_flags(char* flags, size_t stride, size_t columns, size_t rows, const char* places, size_t count) {
    CUDA_SAFE_CALL(cudaMemset2DAsync(flags, stride, 0, columns, rows));
    if (!count) return;
    char* copy = scratch(4 * count);
    CUDA_SAFE_CALL(cudaMemcpy(copy, places, 4 * count, cudaMemcpyHostToDevice));
    raise_flags<<<blocks_for(count), block_threads>>>(flags, stride, columns, (const uint32_t*)copy, count);
}

__global__ void gather_values(float* picked, const float* values, size_t width, unsigned columns, const uint32_t* places, size_t count) {
    const size_t k = thread_number();
    if (k < count) picked[k] = values[places[k] / columns * width + places[k] % columns];
}

inline void pick(float* to, const float* values, size_t width, uint32_t columns, const int32_t* places, size_t count) {
    if (!count) return;
    char* copy = scratch(8 * count);
    CUDA_SAFE_CALL(cudaMemcpy(copy, places, 4 * count, cudaMemcpyHostToDevice));
    gather_values<<<blocks_for(count), block_threads>>>((float*)copy + count, values, width, columns, (const uint32_t*)copy, count);
    CUDA_SAFE_CALL(cudaMemcpy(to, copy + 4 * count, 4 * count, cudaMemcpyDeviceToHost));
}

__global__ void pack_flags(const char* flags, size_t stride, unsigned columns, size_t size, uint32_t* words) {
    const unsigned k = thread_number();
    const uint32_t word = __ballot_sync(~0u, k < size && flags[k / columns * stride + k % columns]);
    if (k < size && lane() == 0) words[k / warp_lanes] = word;
}

// The flags come back as bits, which is an eighth of the traffic.
inline size_t find_flags(const char* flags, size_t stride, size_t columns, size_t rows, int32_t* found) {
    static std::vector<uint32_t> words;
    words.resize((rows * columns + warp_lanes - 1) / warp_lanes);
    uint32_t* packed = (uint32_t*)scratch(4 * words.size());
    pack_flags<<<blocks_for(rows * columns), block_threads>>>(flags, stride, columns, rows * columns, packed);
    CUDA_SAFE_CALL(cudaMemcpy(words.data(), packed, 4 * words.size(), cudaMemcpyDeviceToHost));
    size_t total = 0;
    for (size_t k = 0; k < words.size(); k++)
        for (uint32_t bits = words[k]; bits; bits &= bits - 1) found[total++] = warp_lanes * k + __builtin_ctz(bits);
    return total;
}

}
