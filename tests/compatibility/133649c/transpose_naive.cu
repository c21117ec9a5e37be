// One thread moves one element.
// Limit: a warp reads along a row but writes down a column, one memory transaction per thread.
//
// The launcher defines T, the element: a number, or a whole pixel.
extern "C" __global__ void transpose_naive(const T* in, T* out, int64 rows, int64 cols) {
    int64 col = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    int64 row = blockIdx.y * (int64)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        out[col * rows + row] = in[row * cols + col];
    }
}
