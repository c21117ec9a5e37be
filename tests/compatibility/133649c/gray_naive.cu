// One thread turns one pixel gray.
// Limit: it moves single bytes, so most of the memory's bandwidth goes unused.
//
// The launcher defines T, the type of a channel, and CHANNELS: 3, or 4 with alpha.
#include "gray/luma.cuh"  // luma(): the sum that --weights asks for

extern "C" __global__ void gray_naive(const T* rgb, T* gray, int64 rows, int64 cols) {
    int64 col = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    int64 row = blockIdx.y * (int64)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        int64 offset = row * cols + col;
        const T* pixel = rgb + offset * CHANNELS;
        gray[offset * GRAY_CHANNELS] = luma(pixel[0], pixel[1], pixel[2]);
        if (CHANNELS == 4) gray[offset * GRAY_CHANNELS + 1] = pixel[3];
    }
}
