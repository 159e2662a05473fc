// Propagation as a matrix product: (32 steps x sources) times (sources x channels) at each site.
// Spikes are exact in float16, and intake.py splits the weights and lays them out. Sums are float32.
//
// In the product, lane 4g + c supplies the steps 4g to 4g + 3 of the sources 4c to 4c + 3 out of
// every 16, and receives those steps of the channels 2c and 2c + 1 out of every 8.
#pragma once
#include "inbox.h"

namespace evolbrian {

// Sources come in chunks of 64, so that each lane reads its part of one in a single load.
template <typename Field> struct Chunks {
    static const int sources = 64, count = (Field::size + sources - 1) / sources;
    static const int products = (Field::size + 15) / 16;
};

// Copies what each site sees to `patches`, as [site][chunk][8 steps][c][product][source].
template <typename Field, int Channels>
__global__ void pack_patches(const uint32_t* __restrict__ fired, uint32_t* __restrict__ patches, unsigned sites) {
    const unsigned quads = 4 * Chunks<Field>::products, positions = Field::outputs / Channels;
    for (unsigned k = thread_number(); k < sites * quads; k += gridDim.x * block_threads) {
        const unsigned site = k / quads, quad = k % quads;
        const Field field(site % positions * Channels);
        uint32_t words[4];
        for (int n = 0; n < 4; n++) words[n] = word_seen(field, fired + site / positions * Field::inputs, 4 * quad + n);
        uint32_t* place = patches + (size_t(site) * Chunks<Field>::count + quad / 16) * 64 + quad % 4 * 4 + quad % 16 / 4;
        for (int byte = 0; byte < 4; byte++) {
            const unsigned pick = 0x40 + 0x11 * byte;
            place[16 * byte] = __byte_perm(__byte_perm(words[0], words[1], pick), __byte_perm(words[2], words[3], pick), 0x5410);
        }
    }
}

// sums (16 x 8) += a (16 x 16) times b (16 x 8)
__device__ inline void multiply(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
#endif
}

template <typename Tile> struct Sums {
    float at[Tile::sites][2][Tile::columns / 8][4] = {};

    template <int Products> __device__ void add(const uint4 (&patches)[Tile::sites], const uint4* weights) {
        // A lane's four steps move to four bits of the exponent. Each alone is a power of two.
        const int shift = 3 - (lane() & 4);
#pragma unroll
        for (int product = 0; product < Products; product++) {
            uint4 b[Tile::columns / 16];
#pragma unroll
            for (int n = 0; n < Tile::columns / 16; n++) b[n] = __ldg(weights + (product * (Tile::columns / 16) + n) * warp_lanes);
#pragma unroll
            for (int site = 0; site < Tile::sites; site++) {
                const uint4 patch = patches[site];
                const uint32_t bytes = product == 0 ? patch.x : product == 1 ? patch.y : product == 2 ? patch.z : patch.w;
                const uint32_t even = bytes << (shift + 8), odd = __funnelshift_l(bytes, bytes, shift);
#pragma unroll
                for (int pair = 0; pair < 2; pair++) {
                    const uint32_t bit = 0x08000800u << 2 * pair;
                    const uint32_t a[4] = {even & bit, even & 2 * bit, odd & bit, odd & 2 * bit};
#pragma unroll
                    for (int n = 0; n < Tile::columns / 16; n++) {
                        multiply(at[site][pair][2 * n], a, {b[n].x, b[n].y});
                        multiply(at[site][pair][2 * n + 1], a, {b[n].z, b[n].w});
                    }
                }
            }
        }
    }

    __device__ void deliver(Inbox<Tile, float>& inbox, const float* scales) const {
        const float undone[4] = {0x1p13f, 0x1p11f, 0x1p7f, 0x1p-1f};
#pragma unroll
        for (int n = 0; n < Tile::columns / 8; n++) {
            const int column = 8 * n + lane() % 4 * 2;
            const float2 scale = *(const float2*)(scales + column);
#pragma unroll
            for (int k = 0; k < 4 * Tile::sites; k++) {
                const int site = k / 4, step = k % 4;
                const float* sums = at[site][step / 2][n] + step % 2 * 2;
                float2& place = *(float2*)&inbox.at[lane() / 4 * 4 + step][site * Tile::columns + column];
                place = {fmaf(sums[0] * undone[step], scale.x, place.x), fmaf(sums[1] * undone[step], scale.y, place.y)};
            }
        }
    }
};

template <typename Field, typename Tile>
__device__ inline void add_product(
    Inbox<Tile, float>& inbox, const Tile& tile, const uint32_t* patches, const uint32_t* weights, const float* scales, int parts) {
    typedef Chunks<Field> C;
    const int chunk_weights = C::sources * Tile::columns / 8;
    const uint4* seen[Tile::sites];
#pragma unroll
    for (int k = 0; k < Tile::sites; k++) {
        const size_t site = min(tile.first_site + k, tile.sites_in_use - 1);
        seen[k] = (const uint4*)patches + site * C::count * 16 + lane() / 8 * 4 + lane() % 4;
    }
    Sums<Tile> sums;
#pragma unroll 1
    for (int part = parts - 1; part >= 0; part--) {
        const size_t strip = part * Tile::across + tile.first_channel / Tile::columns;
        const uint4* b = (const uint4*)weights + strip * C::count * chunk_weights + lane();
        uint4 now[Tile::sites], next[Tile::sites];
        for (int k = 0; k < Tile::sites; k++) now[k] = __ldg(seen[k]);
#pragma unroll 1
        for (int chunk = 1; chunk < C::count; chunk++, b += chunk_weights) {
            for (int k = 0; k < Tile::sites; k++) next[k] = __ldg(seen[k] + 16 * chunk);
            sums.template add<4>(now, b);
            for (int k = 0; k < Tile::sites; k++) now[k] = next[k];
        }
        sums.template add<C::products - 4 * (C::count - 1)>(now, b);
    }
    sums.deliver(inbox, scales + tile.first_channel);
    __syncwarp();
}

}
