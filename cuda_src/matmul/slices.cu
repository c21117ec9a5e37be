// Multiplies matrices that are too small to occupy the GPU with large tiles. A block computes a small tile. Each of its
// eight warps multiplies one slice of every stage of k, and the block finally adds their sums in shared memory. This is
// split-K within one launch.
// Limit: the latency of the first loads, and then shared memory.
//
// Parameters:
//   THREAD_ROWS, THREAD_COLS  a thread's tile of C; a warp is 4 rows by 8 columns of threads
//   STAGES                    the pipeline stages in shared memory, which are all requested at the start
//   PACK_SIZE                 the floats per copy: 4 if the rows of both inputs are aligned, or else 1
#include "common/async_copy.cuh"
#include "common/pack.cuh"

constexpr int WARPS = 8, THREADS = 32 * WARPS, SLICE = 8, DEPTH = WARPS * SLICE;
constexpr int TILE_ROWS = 4 * THREAD_ROWS, TILE_COLS = 8 * THREAD_COLS;

struct Stage {
    float a[TILE_ROWS][DEPTH + 4], b[DEPTH][TILE_COLS];  // padded against bank conflicts
};

// `rows` and `cols` are the remaining size of the matrix. The rest of the tile is zero-filled.
template <int WIDTH, int HEIGHT, int PITCH>
__device__ inline void copy_tile(float (&tile)[HEIGHT][PITCH], const float* origin, int64 pitch, int64 rows,
                                 int64 cols) {
    constexpr int PACKS_PER_ROW = WIDTH / PACK_SIZE;
    const int col = threadIdx.x % PACKS_PER_ROW * PACK_SIZE, height = col < cols ? min(rows, int64(HEIGHT)) : 0;
#pragma unroll
    for (int i = 0; i < HEIGHT * PACKS_PER_ROW / THREADS; ++i) {
        const int row = threadIdx.x / PACKS_PER_ROW + i * (THREADS / PACKS_PER_ROW);
        copy_async_or_zero<4 * PACK_SIZE>(&tile[row][col], origin + row * pitch + col, row < height);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_slices(const float* a, const float* b, float* c, int64 m, int64 k, int64 n) {
    extern __shared__ __align__(16) float memory[];
    Stage* stages = reinterpret_cast<Stage*>(memory);
    const uint32 tiles_per_row = (n + TILE_COLS - 1) / TILE_COLS;
    const int64 top = blockIdx.x / tiles_per_row * int64(TILE_ROWS);
    const int64 left = blockIdx.x % tiles_per_row * int64(TILE_COLS);
    const int warp = threadIdx.x / 32, row = threadIdx.x % 32 / 8, col = threadIdx.x % 8 * 4;
    const int steps = (k + DEPTH - 1) / DEPTH;

    float sums[THREAD_ROWS][THREAD_COLS] = {};
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; ++step) {
        __syncthreads();  // all threads have read the stage that is refilled next
        if (const int prefetch_step = step + STAGES - 1; prefetch_step < steps) {
            const int64 start = prefetch_step * int64(DEPTH);
            copy_tile<DEPTH>(stages[prefetch_step % STAGES].a, a + top * k + start, k, m - top, k - start);
            copy_tile<TILE_COLS>(stages[prefetch_step % STAGES].b, b + start * n + left, n, k - start, n - left);
        }
        end_copy_group();
        if (step < 0) continue;
        wait_for_copy_groups<STAGES - 1>();
        __syncthreads();  // this stage is complete
        const Stage& stage = stages[step % STAGES];
#pragma unroll
        for (int quad = 0; quad < SLICE; quad += 4) {
            Pack<float, 4> a_values[THREAD_ROWS];
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i)
                a_values[i] = load_pack<4>(&stage.a[row + 4 * i][warp * SLICE + quad]);
#pragma unroll
            for (int term = 0; term < 4; ++term) {
#pragma unroll
                for (int j = 0; j < THREAD_COLS; j += 4) {
                    const auto b_values = load_pack<4>(&stage.b[warp * SLICE + quad + term][col + 8 * j]);
#pragma unroll
                    for (int i = 0; i < 4 * THREAD_ROWS; ++i)
                        sums[i / 4][j + i % 4] += a_values[i / 4].at[term] * b_values.at[i % 4];
                }
            }
        }
    }

    constexpr int TILE = TILE_ROWS * TILE_COLS;
    static_assert(WARPS * TILE * sizeof(float) <= STAGES * sizeof(Stage));
    __syncthreads();  // the warps' sums now overwrite the stages
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < THREAD_COLS; j += 4) {
            store_pack(memory + warp * TILE + (row + 4 * i) * TILE_COLS + col + 8 * j,
                       Pack<float, 4>{sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]});
        }
    }
    __syncthreads();  // all warps have stored their sums
#pragma unroll 2
    for (int index = threadIdx.x; index < TILE; index += THREADS) {
        float total = 0;
#pragma unroll
        for (int slice = 0; slice < WARPS; ++slice) total += memory[slice * TILE + index];
        const int64 y = top + index / TILE_COLS, x = left + index % TILE_COLS;
        if (y < m && x < n) c[y * n + x] = total;
    }
}
