// One thread computes one element of C (m x n) = A (m x k) times B (k x n).
// Limit: two loads from global memory for every multiply-add. With int64 indices the compiler also unrolls the loop 4
// times instead of 16, which leaves fewer loads in flight.
//
// Parameters:
//   Input, Output  the element types
//   Sum            the accumulator type
//   Index          int, or int64 for arrays too large for that
extern "C" __global__ void matmul_naive(const Input* a, const Input* b, Output* c, Index m, Index k, Index n) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    if (row < m && col < n) {
        Sum sum = 0;
        for (Index i = 0; i < k; ++i) {
            sum += Sum(a[row * k + i]) * Sum(b[i * n + col]);
        }
        c[row * n + col] = Output(sum);
    }
}
