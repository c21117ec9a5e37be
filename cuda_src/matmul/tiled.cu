// A block copies a tile of A and a tile of B to shared memory, and uses each element TILE times.
// Limit: two loads from shared memory for every multiply-add.
//
// Parameters:
//   Input, Output  the element types
//   Sum            the accumulator type
//   TILE           the side of a tile, and of the block
//   Index          int, or int64 for arrays too large for that
extern "C" __global__ void matmul_tiled(const Input* a, const Input* b, Output* c, Index m, Index k, Index n) {
    __shared__ Sum a_tile[TILE][TILE];
    __shared__ Sum b_tile[TILE][TILE];

    int tx = threadIdx.x, ty = threadIdx.y;
    Index col = blockIdx.x * (Index)TILE + tx;
    Index row = blockIdx.y * (Index)TILE + ty;

    Sum sum = 0;
    for (Index start = 0; start < k; start += TILE) {
        // Threads outside C still load. Elements outside A or B are zero.
        a_tile[ty][tx] = (row < m && start + tx < k) ? Sum(a[row * k + start + tx]) : Sum(0);
        b_tile[ty][tx] = (start + ty < k && col < n) ? Sum(b[(start + ty) * n + col]) : Sum(0);
        __syncthreads();  // the tiles are complete before any thread reads them

        for (int i = 0; i < TILE; ++i) {
            sum += a_tile[ty][i] * b_tile[i][tx];
        }
        __syncthreads();  // all threads have read the tiles before they are overwritten
    }
    if (row < m && col < n) {
        c[row * n + col] = Output(sum);
    }
}
