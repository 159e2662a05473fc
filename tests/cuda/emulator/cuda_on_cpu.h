// Enough of CUDA to run a brian2cuda project on the CPU. It checks the kernels' logic and the
// host code around them. It cannot show races, limits of real devices, or speed.
#pragma once
#ifdef THRUST_INCLUDED
#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/system_error.h>
#include <thrust/unique.h>
#endif

#include <assert.h>
#include <chrono>
#include <fstream>
#include <functional>
#include <inttypes.h>
#include <math.h>
#include <random>
#include <string.h>
#include <ucontext.h>
#include <utility>
#include <vector>

#define __CUDACC__
#define CURAND_H_
#define __threadfence()
#define __global__
#define __host__
#define __device__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
    unsigned x, y = 1, z = 1;
    dim3(unsigned x = 1) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(8) float2 {
    float x, y;
};

// The threads of a block are fibres, which take turns at each barrier.
namespace emulator {

struct Barrier {
    unsigned live = 0, waiting = 0, round = 0;
    void release_if_complete() {
        if (waiting && waiting == live) waiting = 0, round++;
    }
};
struct Fibre {
    ucontext_t context;
    char stack[1 << 16];
    bool is_running;
};

inline Fibre fibres[1024], *current;
inline ucontext_t scheduler;
inline Barrier block_barrier, warp_barriers[32];
inline unsigned long long offered[32][2][32];
inline unsigned next_thread;
inline std::function<void()> kernel;
inline char shared_memory[48 << 10];

inline void wait_at(Barrier& barrier) {
    const unsigned round = barrier.round, thread = threadIdx.x;
    barrier.waiting++;
    barrier.release_if_complete();
    while (barrier.round == round) swapcontext(&current->context, &scheduler);
    threadIdx.x = thread;
}

// What each lane of the warp offered. All 32 must take part, as a full mask promises.
inline const unsigned long long* exchange(unsigned long long value) {
    Barrier& barrier = warp_barriers[threadIdx.x / 32];
    unsigned long long* values = offered[threadIdx.x / 32][barrier.round % 2];
    values[threadIdx.x % 32] = value;
    assert(barrier.live == 32);
    wait_at(barrier);
    return values;
}

inline void run_threads() {
    while (next_thread < blockDim.x) {
        const unsigned thread = threadIdx.x = next_thread++;
        kernel();
        for (Barrier* barrier : {&block_barrier, &warp_barriers[thread / 32]}) {
            barrier->live--;
            barrier->release_if_complete();
        }
    }
    current->is_running = false;
}

inline void launch(std::function<void()> call, dim3 blocks, dim3 threads, size_t shared_bytes = 0) {
    assert(blocks.x > 0 && threads.x > 0 && threads.x <= 1024);
    kernel = call, gridDim = blocks, blockDim = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks.x; blockIdx.x++) {
        block_barrier = {threads.x};
        for (unsigned first = 0; first < threads.x; first += 32) warp_barriers[first / 32] = {std::min(32u, threads.x - first)};
        int started = next_thread = 0;
        while (next_thread < threads.x) {
            current = &fibres[started++];
            getcontext(&current->context);
            current->context.uc_stack = {current->stack, 0, sizeof current->stack};
            current->context.uc_link = &scheduler;
            current->is_running = true;
            makecontext(&current->context, run_threads, 0);
            swapcontext(&scheduler, &current->context);
        }
        while (block_barrier.live)
            for (current = fibres; current != fibres + started; current++)
                if (current->is_running) swapcontext(&scheduler, &current->context);
    }
}

// mma.m16n8k16, with the layout that the PTX manual gives. Lane 4g + c holds the rows g and g + 8
// of a and of the sums, column g of b, and along the other axis 2c, 2c + 1, 2c + 8 and 2c + 9.
inline void multiply(float* sums, const uint32_t* a, const uint32_t* b) {
    static struct { float a[16][16], b[16][8]; } operands[32][2];
    Barrier& barrier = warp_barriers[threadIdx.x / 32];
    auto& shared = operands[threadIdx.x / 32][barrier.round % 2];
    const auto half = [](uint32_t word, int k) {
        const int bits = word >> 16 * k & 0xFFFF, exponent = bits >> 10 & 31, sign = bits >> 15 ? -1 : 1;
        return exponent == 31 ? NAN : ldexpf(sign * (bits % 1024 + 1024 * !!exponent), exponent + !exponent - 25);
    };
    const int g = threadIdx.x % 32 / 4, c = threadIdx.x % 4;
    for (int k = 0; k < 8; k++) shared.a[g + k / 2 % 2 * 8][2 * c + k % 2 + k / 4 * 8] = half(a[k / 2], k % 2);
    for (int k = 0; k < 4; k++) shared.b[2 * c + k % 2 + k / 2 * 8][g] = half(b[k / 2], k % 2);
    exchange(0);
    for (int k = 0; k < 4; k++)
        for (int n = 0; n < 16; n++) sums[k] += shared.a[g + k / 2 * 8][n] * shared.b[n][2 * c + k % 2];
}

inline std::mt19937 generator;

}

inline void __syncthreads() { emulator::wait_at(emulator::block_barrier); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned long long* votes = emulator::exchange(vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane] << lane;
    return bits;
}
inline unsigned __shfl_xor_sync(unsigned, unsigned value, int mask) {
    const unsigned long long* values = emulator::exchange(value);
    return values[threadIdx.x % 32 ^ mask];
}
inline void __syncwarp() { emulator::exchange(0); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return (uint64_t(high) << 32 | low) << shift % 32 >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
    unsigned result = 0;
    for (int k = 0; k < 4; k++) result |= ((uint64_t(high) << 32 | low) >> 8 * (picks >> 4 * k & 7) & 255) << 8 * k;
    return result;
}
template <typename T> T __ldg(const T* place) { return *place; }
template <typename T, typename U> T atomicAdd(T* place, U value) { return std::exchange(*place, *place + value); }
template <typename T, typename U, typename V> T atomicCAS(T* place, U expected, V value) {
    return std::exchange(*place, *place == expected ? value : *place);
}
template <typename To, typename From> To same_bits(From value) { return *(To*)&value; }
#define __float_as_int same_bits<int>
#define __int_as_float same_bits<float>
#define __double_as_longlong same_bits<long long>
#define __longlong_as_double same_bits<double>
template <typename A, typename B> auto min(A a, B b) { return a < b ? a : b; }
template <typename A, typename B> auto max(A a, B b) { return a > b ? a : b; }

enum cudaError { cudaSuccess, cudaErrorInvalidValue };
typedef cudaError cudaError_t;
enum { cudaMemcpyDefault, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
struct cudaDeviceProp {
    int multiProcessorCount = 1, maxThreadsPerBlock = 1024, maxThreadsPerMultiProcessor = 512;
    int sharedMemPerBlock = 48 << 10, warpSize = 32;
};
struct cudaFuncAttributes {
    int maxThreadsPerBlock = 1024, numRegs = 0, sharedSizeBytes = 0, localSizeBytes = 0, constSizeBytes = 0;
};
#define cudaSetDevice(...) cudaSuccess
#define cudaDeviceSetLimit(...) cudaSuccess
#define cudaDeviceSynchronize() cudaSuccess
#define cudaGetDeviceProperties(...) cudaSuccess
#define cudaDeviceGetAttribute(multiprocessors, ...) (*(multiprocessors) = 2, cudaSuccess)
#define cudaFuncGetAttributes(...) cudaSuccess
#define cudaGetLastError() cudaSuccess
#define cudaProfilerStop() cudaSuccess
#define cudaGetErrorString(...) "invalid value"
#define cudaOccupancyMaxPotentialBlockSize(blocks, threads, ...) (*(blocks) = 1, *(threads) = 128, cudaSuccess)
#define cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, ...) (*(blocks) = 1, cudaSuccess)
#define cudaMemGetInfo(free, total) (*(free) = *(total) = 1 << 30, cudaSuccess)
#define cudaMemcpyToSymbol(symbol, from, bytes, ...) cudaMemcpy(&(symbol), from, bytes, 0)
#define cudaMemcpyFromSymbol(to, symbol, bytes, ...) cudaMemcpy(to, &(symbol), bytes, 0)
#define cudaMemsetAsync cudaMemset

// Fresh device memory holds rubbish, so that reading it shows.
template <typename T> cudaError cudaMalloc(T** place, size_t bytes) {
    *place = (T*)memset(malloc(bytes + !bytes), 0xFF, bytes);
    return cudaSuccess;
}
inline cudaError cudaFree(void* memory) { return free(memory), cudaSuccess; }
inline cudaError cudaMemset(void* to, int value, size_t bytes) { return memset(to, value, bytes), cudaSuccess; }
inline cudaError cudaMemcpy(void* to, const void* from, size_t bytes, int) { return memcpy(to, from, bytes), cudaSuccess; }
inline cudaError cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t bytes, size_t rows, int) {
    for (size_t row = 0; row < rows; row++) memcpy((char*)to + row * to_pitch, (char*)from + row * from_pitch, bytes);
    return bytes <= to_pitch && bytes <= from_pitch ? cudaSuccess : cudaErrorInvalidValue;
}
inline cudaError cudaMemset2DAsync(void* to, size_t pitch, int value, size_t bytes, size_t rows) {
    for (size_t row = 0; row < rows; row++) memset((char*)to + row * pitch, value, bytes);
    return bytes <= pitch ? cudaSuccess : cudaErrorInvalidValue;
}

enum curandStatus_t {
    CURAND_STATUS_SUCCESS, CURAND_STATUS_VERSION_MISMATCH, CURAND_STATUS_NOT_INITIALIZED,
    CURAND_STATUS_ALLOCATION_FAILED, CURAND_STATUS_TYPE_ERROR, CURAND_STATUS_OUT_OF_RANGE,
    CURAND_STATUS_LENGTH_NOT_MULTIPLE, CURAND_STATUS_DOUBLE_PRECISION_REQUIRED, CURAND_STATUS_LAUNCH_FAILURE,
    CURAND_STATUS_PREEXISTING_FAILURE, CURAND_STATUS_INITIALIZATION_FAILED, CURAND_STATUS_ARCH_MISMATCH,
    CURAND_STATUS_INTERNAL_ERROR
};
typedef int curandGenerator_t, curandState;
template <typename T, typename Law> curandStatus_t draw(T* values, size_t count, Law law) {
    for (size_t k = 0; k < count; k++) values[k] = law(emulator::generator);
    return CURAND_STATUS_SUCCESS;
}
#define curand_init(...)
#define curandCreateGenerator(...) CURAND_STATUS_SUCCESS
#define curandDestroyGenerator(...) CURAND_STATUS_SUCCESS
#define curandSetGeneratorOffset(...) CURAND_STATUS_SUCCESS
#define curandSetPseudoRandomGeneratorSeed(...) CURAND_STATUS_SUCCESS
#define curandGenerateUniform(_, values, count) draw(values, count, std::uniform_real_distribution<>())
#define curandGenerateNormal(_, values, count, ...) draw(values, count, std::normal_distribution<>(__VA_ARGS__))
#define curandGeneratePoisson(_, values, count, mean) draw(values, count, std::poisson_distribution<>(mean))
#define curandGenerateUniformDouble curandGenerateUniform
#define curandGenerateNormalDouble curandGenerateNormal
