// One thread moves one element.
// Limit: a warp reads along a row but writes down a column, one memory transaction per thread.
//
// Parameters:
//   T      the element type: a number, or an entire pixel
//   Index  int, or int64 if the arrays are too large for int
extern "C" __global__ void transpose_naive(const T* in, T* out, Index rows, Index cols) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    if (row < rows && col < cols) {
        out[col * rows + row] = in[row * cols + col];
    }
}
