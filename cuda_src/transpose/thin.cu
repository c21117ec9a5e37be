// Transposes a matrix with one short side, such as pixels x channels, between THIN planes of `length` elements and
// their interleaved form. A thread rearranges 16 bytes of each plane in registers. blockIdx.y indexes the matrices of a
// stack.
// Limit: memory bandwidth.
//
// Parameters:
//   T            the element type: a number, or an entire pixel
//   THIN         the short side
//   INTERLEAVES  whether the planes are the input, instead of the output
//   SKEW         length % LANES, which gives each plane's offset from a 16-byte boundary at compile time
#include "common/pack.cuh"

constexpr int THREADS = 256, LANES = 16 / sizeof(T);

__device__ inline void interleave(const T* planes, T* interleaved, int64 length, int64 first) {
    const int lane = threadIdx.x % 32;
    if (first + (33 - lane) * LANES > length) {  // uniform across the warp
        for (int64 i = first; i < min(first + LANES, length); ++i) {
            for (int plane = 0; plane < THIN; ++plane) interleaved[i * THIN + plane] = planes[plane * length + i];
        }
        return;
    }
    Pack<T, LANES * THIN> result;
#pragma unroll
    for (int plane = 0; plane < THIN; ++plane) {
        const int skew = plane * SKEW % LANES;
        const auto window = load_pack<2 * LANES>(planes + plane * length + first - skew);  // unused halves cost nothing
#pragma unroll
        for (int i = 0; i < LANES; ++i) result.at[i * THIN + plane] = window.at[skew + i];
    }

    // Direct stores would each write half a sector, so the warp first exchanges packs through shared memory.
    __shared__ uint4 staged[THREADS / 32][32][THIN | 1];
    auto& warp_packs = staged[threadIdx.x / 32];
#pragma unroll
    for (int i = 0; i < THIN; ++i) warp_packs[lane][i] = same_bits<Pack<uint4, THIN>>(result).at[i];
    __syncwarp();
    uint4* output = reinterpret_cast<uint4*>(interleaved + (first - lane * LANES) * THIN);
#pragma unroll
    for (int i = lane, step = 0; step < THIN; i += 32, ++step) output[i] = warp_packs[i / THIN][i % THIN];
}

__device__ inline void deinterleave(const T* interleaved, T* planes, int64 length, int64 first) {
    const bool is_inside = first + 2 * LANES <= length;
    Pack<T, 2 * LANES * THIN> window;
    if (is_inside) window = load_pack<2 * LANES * THIN>(interleaved + first * THIN);
#pragma unroll
    for (int plane = 0; plane < THIN; ++plane) {
        const int gap = (LANES - plane * SKEW % LANES) % LANES;  // the distance to the next boundary
        T* row = planes + plane * length;
        if (is_inside) {
            Pack<T, LANES> result;
#pragma unroll
            for (int i = 0; i < LANES; ++i) result.at[i] = window.at[(gap + i) * THIN + plane];
            store_pack(row + first + gap, result);
        }
        if (first == 0 || !is_inside) {
            const int64 end = min(first + gap + (is_inside ? 0 : LANES), length);
#pragma unroll 1
            for (int64 i = first ? first + gap : 0; i < end; ++i) row[i] = interleaved[i * THIN + plane];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    transpose_thin(const T* __restrict__ in, T* __restrict__ out, int64 length) {
    const int64 first = (blockIdx.x * (int64)THREADS + threadIdx.x) * LANES;
    const int64 matrix = blockIdx.y * length * THIN;
    if (INTERLEAVES) interleave(in + matrix, out + matrix, length, first);
    else deinterleave(in + matrix, out + matrix, length, first);
}
