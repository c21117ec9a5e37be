// The image is treated as one row, and each thread converts as many pixels as fill one 16-byte store.
// Limit: memory bandwidth.
//
// Parameters:
//   T         the type of a channel
//   CHANNELS  3, or 4 with alpha
#include "common/pack.cuh"
#include "gray/luma.cuh"

constexpr int PIXELS = 16 / (GRAY_CHANNELS * sizeof(T));

__device__ inline void convert_pixel(const T* pixel, T* gray) {
    gray[0] = luma(pixel[0], pixel[1], pixel[2]);
    if (CHANNELS == 4) gray[GRAY_CHANNELS - 1] = pixel[CHANNELS - 1];
}

extern "C" __global__ void gray_vector(const T* __restrict__ rgb, T* __restrict__ gray, int64 pixel_count) {
    const int64 first = (blockIdx.x * (int64)blockDim.x + threadIdx.x) * PIXELS;
    if (first + PIXELS <= pixel_count) {
        const auto in = load_pack<PIXELS * CHANNELS>(rgb + first * CHANNELS);
        Pack<T, PIXELS * GRAY_CHANNELS> out;
#pragma unroll
        for (int i = 0; i < PIXELS; ++i) convert_pixel(in.at + i * CHANNELS, out.at + i * GRAY_CHANNELS);
        store_pack(gray + first * GRAY_CHANNELS, out);
    } else {
        for (int64 i = first; i < pixel_count; ++i) convert_pixel(rgb + i * CHANNELS, gray + i * GRAY_CHANNELS);
    }
}
