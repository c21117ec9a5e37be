// The naive kernel for stacks of matrices: one thread computes one element, and the grid's z selects the product.
// Limit: two loads from global memory for every multiply-add.
//
// Parameters:
//   Input, Output  the element types
//   Sum            the accumulator type
//   Index          int, or int64 for arrays too large for that
#include "common/broadcast.cuh"

extern "C" __global__ void matmul_naive_stacked(const Input* a, const Input* b, Output* c, Axes stack, Index m, Index k,
                                                Index n) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    Index product = blockIdx.z * (Index)blockDim.z + threadIdx.z;
    if (product < stack.count() && row < m && col < n) {
        Cursor<Index> matrix(stack, product);
        Sum sum = 0;
        for (Index i = 0; i < k; ++i) {
            sum += Sum(a[(matrix.a * m + row) * k + i]) * Sum(b[(matrix.b * k + i) * n + col]);
        }
        c[(product * m + row) * n + col] = Output(sum);
    }
}
