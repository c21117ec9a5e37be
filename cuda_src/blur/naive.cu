// One thread averages the window around one pixel.
// Limit: (2 radius + 1)^2 loads for every pixel.
//
// Parameters:
//   T         the type of a channel
//   CHANNELS  the number of channels, from 1 to 4
//   Index     int, or int64 if the arrays are too large for int
#include "blur/mean.cuh"  // Total: a sum for each channel

extern "C" __global__ void blur_naive(const T* in, T* out, Index rows, Index cols, Index radius) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        Total total = {};
        Index count = 0;
        for (Index y = row - radius; y <= row + radius; ++y) {
            for (Index x = col - radius; x <= col + radius; ++x) {
                if (y >= 0 && y < rows && x >= 0 && x < cols) {
                    total.add(in + (y * cols + x) * CHANNELS);
                    ++count;
                }
            }
        }
        total.store_mean(out + (row * cols + col) * CHANNELS, count);
    }
}
