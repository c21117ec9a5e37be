// A block copies its input tile and the halo into shared memory, so that it reads each value from global memory once.
// All threads read the same weight at the same time, which constant memory broadcasts. For a volume, the block loads
// one tile from each plane of the window in turn.
// Limit: a load from shared memory for every multiply-add.
//
// Parameters:
//   TILE_ROWS, TILE_COLS  the block's shape. Columns count values, not pixels
//   Index                 int, or int64 if the arrays are too large for int
#include "convolve/taps.cuh"  // inside(), inside_row(): an index that obeys --border, or -1 for a zero

constexpr int HEIGHT = TILE_ROWS + WINDOW_ROWS - 1, WIDTH = TILE_COLS + (WINDOW_COLS - 1) * CHANNELS;

__constant__ Weight weights[TAPS];

extern "C" __global__ void convolve_tiled(const T* in, T* out, Index planes, Index depth, Index rows, Index cols,
                                          int* overflow) {
    __shared__ T tile[HEIGHT][WIDTH];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const Index left = blockIdx.x * (Index)TILE_COLS, top = blockIdx.y * (Index)TILE_ROWS, plane = blockIdx.z;
    const Index width = cols * CHANNELS;
    if (plane >= planes) return;

    Sum sum = 0;
    for (int k = 0; k < WINDOW_DEPTH; ++k) {
        const Index z = inside(plane % depth + k - BEFORE_DEPTH, depth), first_row = (plane / depth * depth + z) * rows;
        for (int i = ty; i < HEIGHT; i += TILE_ROWS) {
            for (int j = tx; j < WIDTH; j += TILE_COLS) {
                const Index y = inside(top + i - BEFORE_ROWS, rows);
                const Index x = inside_row(left + j - BEFORE_COLS * CHANNELS, cols);
                tile[i][j] = z < 0 || y < 0 || x < 0 ? T(Sum(0)) : in[(first_row + y) * width + x];
            }
        }
        __syncthreads();  // the tile is complete
        for (int i = 0; i < WINDOW_ROWS; ++i) {
            for (int j = 0; j < WINDOW_COLS; ++j) {
                const Weight weight = weights[(k * WINDOW_ROWS + i) * WINDOW_COLS + j];
                if (is_tap(weight)) sum = plus_product(sum, weight, Sum(tile[ty + i][tx + j * CHANNELS]));
            }
        }
        __syncthreads();  // all threads have read the tile, so the next plane may overwrite it
    }
    if (top + ty < rows && left + tx < width)
        out[(plane * rows + top + ty) * width + left + tx] = finish(sum, overflow);
}
