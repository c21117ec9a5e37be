// One thread computes the weighted sum of one element's window. The input has `planes` planes, which form consecutive
// volumes of `depth` planes.
// Limit: every multiply-add needs a value load, a weight load and the border checks.
//
// Parameters:
//   Index  int, or int64 if the arrays are too large for int
#include "convolve/taps.cuh"  // inside(): an index that obeys --border, or -1 for a zero

extern "C" __global__ void convolve_naive(const T* in, const Weight* weights, T* out, Index planes, Index depth,
                                          Index rows, Index cols, int* overflow) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    Index plane = blockIdx.z * (Index)blockDim.z + threadIdx.z;
    if (plane < planes && row < rows && col < cols) {
        const T* volume = in + plane / depth * depth * rows * cols * CHANNELS;
        for (int channel = 0; channel < CHANNELS; ++channel) {
            Sum sum = 0;
            for (int tap = 0; tap < TAPS; ++tap) {
                Index z = inside(plane % depth + tap / (WINDOW_ROWS * WINDOW_COLS) - BEFORE_DEPTH, depth);
                Index y = inside(row + tap / WINDOW_COLS % WINDOW_ROWS - BEFORE_ROWS, rows);
                Index x = inside(col + tap % WINDOW_COLS - BEFORE_COLS, cols);
                if (z >= 0 && y >= 0 && x >= 0 && is_tap(weights[tap])) {
                    T value = volume[((z * rows + y) * cols + x) * CHANNELS + channel];
                    sum = plus_product(sum, weights[tap], Sum(value));
                }
            }
            out[((plane * rows + row) * cols + col) * CHANNELS + channel] = finish(sum, overflow);
        }
    }
}
