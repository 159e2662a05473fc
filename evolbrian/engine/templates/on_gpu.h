// What programs need on the GPU. on_cpu.h is its counterpart.
#pragma once
#include "brianlib/cuda_utils.h"
#include "gather.h"

namespace evolbrian {

unsigned resident_blocks;

inline void prepare_device() {
    cudaDeviceProp device;
    CUDA_SAFE_CALL(cudaGetDeviceProperties(&device, 0));
    resident_blocks = device.multiProcessorCount * (device.maxThreadsPerMultiProcessor / block_threads);
}

// Enough blocks to fill the device, for a kernel whose threads stride over `size` items.
inline unsigned striding_blocks(size_t size) {
    return blocks_for(size) < resident_blocks ? blocks_for(size) : resident_blocks;
}

__device__ inline void add_from_warp(int64_t* total, unsigned long long value) {
    for (int distance = warp_lanes / 2; distance; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    if (threadIdx.x % warp_lanes == 0 && value) atomicAdd((unsigned long long*)total, value);
}

template <typename T> __global__ void find_not_finite(const T* values, size_t size, int* found) {
    for (size_t k = thread_number(); k < size; k += size_t(gridDim.x) * block_threads)
        if (!(values[k] - values[k] == 0)) *found = 1;
}

template <typename T> bool all_finite(const char* data, size_t size) {
    static int* flag = nullptr;
    if (!flag) CUDA_SAFE_CALL(cudaMalloc((void**)&flag, sizeof(int)));
    CUDA_SAFE_CALL(cudaMemsetAsync(flag, 0, sizeof(int)));
    find_not_finite<T><<<striding_blocks(size), block_threads>>>((const T*)data, size, flag);
    int found;
    CUDA_SAFE_CALL(cudaMemcpy(&found, flag, sizeof(int), cudaMemcpyDeviceToHost));
    return !found;
}

inline void copy_rows(char* to, size_t to_stride, const char* from, size_t from_stride, size_t bytes, size_t rows) {
    if (rows == 1) CUDA_SAFE_CALL(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    else CUDA_SAFE_CALL(cudaMemcpy2D(to, to_stride, from, from_stride, bytes, rows, cudaMemcpyDefault));
}

}
