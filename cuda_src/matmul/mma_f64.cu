// Multiplies float64 on tensor cores, which round it like ordinary arithmetic. A and B need no splitting.
//
// Each warp computes 64 x 32 elements of a tile. Two small blocks per SM are faster than one large block, because one
// multiplies while the other waits at its barrier. blockIdx.y is the split-K partition.
// Limit: the tensor cores.
//
// Parameters:
//   TILE_ROWS, TILE_COLS  a block's tile of C
//   STAGES                the pipeline stages in shared memory; copies run STAGES - 1 ahead
//   PACK_SIZE             the elements per copy: 2 if the rows of both inputs are aligned, or else 1
#include "common/async_copy.cuh"
#include "common/pack.cuh"
#include "matmul/tile_order.cuh"

constexpr int THREADS = TILE_ROWS / 64 * TILE_COLS, DEPTH = 16, MMA_K = 8;

// The padding spreads a fragment's rows over the banks.
struct Stage {
    double a[TILE_ROWS][DEPTH + 4], b[DEPTH][TILE_COLS + 4];
};

// `rows` and `cols` are the remaining size of the matrix. The rest of the tile is zero-filled.
template <int ROWS, int PITCH>
__device__ inline void copy_tile(double (&tile)[ROWS][PITCH], const double* origin, int64 pitch, int rows, int cols) {
    constexpr int PACKS_PER_ROW = (PITCH - 4) / PACK_SIZE, STEP = THREADS / PACKS_PER_ROW;
    const int first = threadIdx.x / PACKS_PER_ROW, col = threadIdx.x % PACKS_PER_ROW * PACK_SIZE;
    const int rows_left = col < cols ? rows - first : 0;
    origin += first * pitch + col;
#pragma unroll
    for (int row = 0; row < ROWS; row += STEP) {
        copy_async_or_zero<8 * PACK_SIZE>(&tile[first + row][col], origin + row * pitch, row < rows_left);
    }
}

// Accumulates a 16 x 8 tile over MMA_K values of k: one instruction on Hopper, and four smaller ones before it.
__device__ inline void mma(double (&sums)[4], const double* a, const double* b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
        "%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
#pragma unroll
    for (int i = 0; i < MMA_K / 2; ++i) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1]) : "d"(a[i]), "d"(b[i / 2]));
    }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, 256 / THREADS)
    matmul_mma_f64(const double* a, const double* b, double* c, int64 m, int64 k, int64 n, int64 partition_k) {
    extern __shared__ __align__(16) Stage stages[];
    const uint2 tile = tile_in_order<16>(blockIdx.x, (m + TILE_ROWS - 1) / TILE_ROWS, (n + TILE_COLS - 1) / TILE_COLS);
    const int64 top = tile.y * int64(TILE_ROWS), left = tile.x * int64(TILE_COLS);
    const int rows = min(m - top, int64(TILE_ROWS)), cols = min(n - left, int64(TILE_COLS));
    const int64 first = blockIdx.y * partition_k;
    const int steps = (min(k - first, partition_k) + DEPTH - 1) / DEPTH;
    const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, lane = threadIdx.x % 4;
    const int row = warp / (TILE_COLS / 32) * 64 + group, col = warp % (TILE_COLS / 32) * 32;

    const auto prefetch_stage = [&](int step) {
        if (step < steps) {
            const int64 start = first + step * int64(DEPTH);
            const int depth = min(k - start, int64(DEPTH));
            copy_tile(stages[step % STAGES].a, a + top * k + start, k, rows, depth);
            copy_tile(stages[step % STAGES].b, b + start * n + left, n, depth, cols);
        }
        end_copy_group();
    };
    for (int step = 0; step < STAGES - 1; ++step) prefetch_stage(step);

    double sums[4][4][4] = {};
    for (int step = 0; step < steps; ++step) {
        wait_for_copy_groups<STAGES - 2>();
        __syncthreads();  // this stage is complete, and all threads have read the one that is refilled next
        const Stage& stage = stages[step % STAGES];
#pragma unroll
        for (int start = 0; start < DEPTH; start += MMA_K) {
            double a_fragments[4][MMA_K / 2], b_fragments[4][MMA_K / 4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
#pragma unroll
                for (int j = 0; j < MMA_K / 2; ++j)
                    a_fragments[i][j] = stage.a[row + 16 * i + j % 2 * 8][start + j / 2 * 4 + lane];
#pragma unroll
                for (int j = 0; j < MMA_K / 4; ++j)
                    b_fragments[i][j] = stage.b[start + 4 * j + lane][col + 8 * i + group];
            }
#pragma unroll
            for (int i = 0; i < 16; ++i) mma(sums[i / 4][i % 4], a_fragments[i / 4], b_fragments[i % 4]);
            if (start == 0) prefetch_stage(step + STAGES - 1);  // after the tensor cores have started
        }
    }

#pragma unroll
    for (int i = 0; i < 8; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
#pragma unroll
            for (int offset = 0; offset < 2; offset += PACK_SIZE) {
                const int y = row + 8 * i, x = col + 8 * j + 2 * lane + offset;
                Pack<double, PACK_SIZE> pack;
                pack.at[0] = sums[i / 2][j][i % 2 * 2 + offset],
                pack.at[PACK_SIZE - 1] = sums[i / 2][j][i % 2 * 2 + offset + PACK_SIZE - 1];
                if (y < rows && x < cols) store_pack(c + (blockIdx.y * m + top + y) * n + left + x, pack);
            }
        }
    }
}
