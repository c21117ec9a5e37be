// A block transposes one tile in shared memory, so that it both reads and writes along rows.
// Limit: memory bandwidth for elements of 4 bytes or more; smaller ones make accesses too narrow.
//
// Parameters:
//   T                 the element type: a number, or an entire pixel
//   TILE              the side of a tile
//   BLOCK_X, BLOCK_Y  the block's sides, which divide TILE
#include "transpose/planes.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
    transpose_shared(const T* __restrict__ in, T* __restrict__ out, Planes planes) {
    __shared__ T staged[TILE][TILE + 1];  // the padding column avoids bank conflicts
    const Tile tile = this_tile<TILE, TILE>(planes);
    in += tile.in;
    out += tile.out;

#pragma unroll
    for (int y = 0; y < TILE; y += BLOCK_Y) {
#pragma unroll
        for (int x = 0; x < TILE; x += BLOCK_X) {
            const int row = y + threadIdx.y, col = x + threadIdx.x;
            if (row < tile.rows && col < tile.cols) staged[row][col] = in[row * planes.in_pitch + col];
        }
    }
    __syncthreads();  // each thread writes elements that other threads loaded

#pragma unroll
    for (int y = 0; y < TILE; y += BLOCK_Y) {
#pragma unroll
        for (int x = 0; x < TILE; x += BLOCK_X) {
            const int col = y + threadIdx.y, row = x + threadIdx.x;
            if (row < tile.rows && col < tile.cols) out[col * planes.out_pitch + row] = staged[row][col];
        }
    }
}
