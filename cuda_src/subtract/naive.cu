// One thread subtracts one pair of elements.
// Limit: each thread has only two small loads in flight, too few to saturate the memory bus.
//
// Parameters:
//   T      the element type
//   Index  int, or int64 if the arrays are too large for int
#include "arithmetic/combine.cuh"  // combine(): a - b, or |a - b| with --abs, which obeys --overflow for integers

extern "C" __global__ void subtract_naive(const T* a, const T* b, T* c, Index n, int* overflow) {
    Index i = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    if (i < n) {
        c[i] = combine(a[i], b[i], overflow);
    }
}
