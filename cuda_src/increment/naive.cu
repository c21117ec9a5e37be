// One thread increments one element of a volume, on a 3-D grid.
// Limit: one small load in flight per thread; a block that is narrow in x also prevents coalescing.
//
// Parameters:
//   T      the element type
//   Index  int, or int64 if the arrays are too large for int
#include "increment/step.cuh"  // Step, and add(): value + by, which obeys --overflow for integers

extern "C" __global__ void increment_naive(const T* in, T* out, Step by, Index depth, Index rows, Index cols,
                                           int* overflow) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    Index plane = blockIdx.z * (Index)blockDim.z + threadIdx.z;
    if (plane < depth && row < rows && col < cols) {
        Index i = (plane * rows + row) * cols + col;
        out[i] = add(in[i], by, overflow);
    }
}
