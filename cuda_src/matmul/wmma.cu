// tiled.cu on tensor cores: a warp multiplies two 16 x 16 matrices of float16 in one step, and accumulates in float32.
// A fragment is such a matrix, distributed over the warp's registers. Each warp keeps a row of fragments of C.
// Limit: the tensor cores wait while the tiles are copied, two bytes at a time.
//
// Parameters:
//   TILE   the side of a block's tile of C. The block is 32 x TILE / 16: a warp for every 16 rows
//   Index  int, or int64 for arrays too large for that
#include <mma.h>
using namespace nvcuda;

constexpr int WARPS = TILE / 16, DEPTH = 32;

// Fragment loads and stores cannot be partial, so the bounds checks are in the copies through shared memory.
template <int ROWS, int COLS>
__device__ void copy_tile(half (*tile)[COLS + 8], const half* matrix, Index top, Index left, Index rows, Index cols) {
    unsigned thread = threadIdx.y * 32 + threadIdx.x;
#pragma unroll  // so that many loads are in flight
    for (int first = 0; first < ROWS; first += 32 * WARPS / COLS) {
        int y = first + thread / COLS, x = thread % COLS;
        tile[y][x] = (top + y < rows && left + x < cols) ? matrix[(top + y) * cols + left + x] : __float2half(0.0f);
    }
}

extern "C" __global__ void matmul_wmma(const half* a, const half* b, half* c, Index m, Index k, Index n) {
    __shared__ __align__(32) half a_tile[TILE][DEPTH + 8];  // the padding spreads a fragment's rows over the banks
    __shared__ __align__(32) half b_tile[DEPTH][TILE + 8];
    __shared__ __align__(32) float c_tile[WARPS][16][16];
    int lane = threadIdx.x, warp = threadIdx.y;
    Index top = blockIdx.y * (Index)TILE, left = blockIdx.x * (Index)TILE;

    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_frag;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b_frag;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c_frags[TILE / 16];
    for (int j = 0; j < TILE / 16; ++j) wmma::fill_fragment(c_frags[j], 0.0f);

    for (Index start = 0; start < k; start += DEPTH) {
        copy_tile<TILE, DEPTH>(a_tile, a, top, start, m, k);
        copy_tile<DEPTH, TILE>(b_tile, b, start, left, k, n);
        __syncthreads();  // the tiles are complete before any thread reads them
        for (int i = 0; i < DEPTH; i += 16) {
            wmma::load_matrix_sync(a_frag, &a_tile[16 * warp][i], DEPTH + 8);
            for (int j = 0; j < TILE / 16; ++j) {
                wmma::load_matrix_sync(b_frag, &b_tile[i][16 * j], TILE + 8);
                wmma::mma_sync(c_frags[j], a_frag, b_frag, c_frags[j]);
            }
        }
        __syncthreads();  // all threads have read the tiles before they are overwritten
    }

#pragma unroll  // otherwise indexing c_frags[j] would move the fragments from registers to local memory
    for (int j = 0; j < TILE / 16; ++j) {
        wmma::store_matrix_sync(&c_tile[warp][0][0], c_frags[j], 16, wmma::mem_row_major);
        __syncwarp();  // lanes read what other lanes stored
        for (int y = lane / 16; y < 16; y += 2) {
            Index row = top + 16 * warp + y, col = left + 16 * j + lane % 16;
            if (row < m && col < n) c[row * n + col] = __float2half(c_tile[warp][y][lane % 16]);
        }
        __syncwarp();  // all lanes have read the tile before the next store
    }
}
