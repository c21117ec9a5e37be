// The naive kernel for operands of different shapes or types. One thread locates and combines two elements.
// Limit: two small loads in flight for each thread, and a division for each axis.
//
// Parameters:
//   A, B   the operands' types
//   Index  int, or int64 if the arrays are too large for int
#include "arithmetic/combine.cuh"
#include "common/broadcast.cuh"

extern "C" __global__ void arithmetic_broadcast(const A* a, const B* b, T* c, Axes axes, Index n, int* overflow) {
    Index i = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    if (i < n) {
        Cursor<Index> cursor(axes, i);
        c[i] = combine(a[cursor.a], b[cursor.b], overflow);
    }
}
