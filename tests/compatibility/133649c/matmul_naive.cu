// One thread computes one element of C (m x n) = A (m x k) times B (k x n).
// Limit: two loads from global memory for every multiply-add.
//
// The launcher defines Input and Output, the element types, and Sum, the type to add in.
extern "C" __global__ void matmul_naive(const Input* a, const Input* b, Output* c, int64 m, int64 k, int64 n) {
    int64 col = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    int64 row = blockIdx.y * (int64)blockDim.y + threadIdx.y;
    if (row < m && col < n) {
        Sum sum = 0;
        for (int64 i = 0; i < k; ++i) {
            sum += Sum(a[row * k + i]) * Sum(b[i * n + col]);
        }
        c[row * n + col] = Output(sum);
    }
}
