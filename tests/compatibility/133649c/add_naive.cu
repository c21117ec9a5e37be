// One thread adds one pair of elements.
// Limit: each thread has only two small loads in flight, too few to keep the memory busy.
//
// The launcher defines T, the element type.
#include "common/add.cuh"  // add(): a + b, which obeys --overflow for integers

extern "C" __global__ void add_naive(const T* a, const T* b, T* c, int64 n, int* overflow) {
    int64 i = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    if (i < n) {
        c[i] = add(a[i], b[i], overflow);
    }
}
