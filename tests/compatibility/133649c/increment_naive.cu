// One thread changes one element of a volume, on a grid with three dimensions.
// Limit: one small load in flight per thread; a block that is narrow in x also scatters each warp.
//
// The launcher defines T, the element type.
#include "increment/step.cuh"  // Step, and add(): value + by, which obeys --overflow for integers

extern "C" __global__ void increment_naive(const T* in, T* out, Step by, int64 depth, int64 rows, int64 cols,
                                           int* overflow) {
    int64 col = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    int64 row = blockIdx.y * (int64)blockDim.y + threadIdx.y;
    int64 plane = blockIdx.z * (int64)blockDim.z + threadIdx.z;
    if (plane < depth && row < rows && col < cols) {
        int64 i = (plane * rows + row) * cols + col;
        out[i] = add(in[i], by, overflow);
    }
}
