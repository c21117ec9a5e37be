// One thread averages the window around one pixel.
// Limit: (2 radius + 1)^2 loads for every pixel.
//
// The launcher defines T, the type of a channel, and CHANNELS, from 1 to 4.
#include "blur/mean.cuh"  // Total: a sum for each channel

extern "C" __global__ void blur_naive(const T* in, T* out, int64 rows, int64 cols, int64 radius) {
    int64 col = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    int64 row = blockIdx.y * (int64)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        Total total = {};
        int64 count = 0;
        for (int64 y = row - radius; y <= row + radius; ++y) {
            for (int64 x = col - radius; x <= col + radius; ++x) {
                if (y >= 0 && y < rows && x >= 0 && x < cols) {
                    total.add(in + (y * cols + x) * CHANNELS);
                    ++count;
                }
            }
        }
        total.store_mean(out + (row * cols + col) * CHANNELS, count);
    }
}
