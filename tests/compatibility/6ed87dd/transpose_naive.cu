// One thread moves one element.
// Limit: a warp reads along a row but writes down a column, one memory transaction per thread.
//
// Parameters:
//   T      the element: a number, or a whole pixel
//   Index  int, or int64 for arrays too large for that
extern "C" __global__ void transpose_naive(const T* in, T* out, Index rows, Index cols) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        out[col * rows + row] = in[row * cols + col];
    }
}
