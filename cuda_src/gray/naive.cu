// One thread converts one pixel to gray.
// Limit: it moves single bytes, so most of the memory's bandwidth goes unused.
//
// Parameters:
//   T         the type of a channel
//   CHANNELS  3, or 4 with alpha
//   Index     int, or int64 if the arrays are too large for int
#include "gray/luma.cuh"  // luma(): the sum that --weights asks for

extern "C" __global__ void gray_naive(const T* rgb, T* gray, Index rows, Index cols) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        Index offset = row * cols + col;
        const T* pixel = rgb + offset * CHANNELS;
        gray[offset * GRAY_CHANNELS] = luma(pixel[0], pixel[1], pixel[2]);
        if (CHANNELS == 4) gray[offset * GRAY_CHANNELS + 1] = pixel[3];
    }
}
