// Each thread keeps a THREAD_ROWS x THREAD_COLS tile of C in registers, so one load from shared memory feeds many
// multiply-adds. Loads are double-buffered at both levels: from global to shared memory, and from shared memory to
// registers.
//
// All data moves in quads of four elements. blockIdx.z selects a split-K partition, which writes a separate partial C,
// or else a product of a stack.
// Limit: the rate of the CUDA cores.
//
// Parameters:
//   Input, Output             the element types
//   Sum                       the accumulator type
//   BLOCK_ROWS, BLOCK_COLS    a block's tile of C
//   THREAD_ROWS, THREAD_COLS  a thread's tile of C
//   DEPTH                     the columns of A in one stage
//   LANE_COLS                 the number of a warp's threads in one row of its tile
//   BLOCKS_PER_SM             the blocks that must fit on an SM, which limits their registers
//   ALIGNED_K, ALIGNED_N      whether k, and n, are multiples of 4
//   IS_STACK                  whether there are several products
#include "common/broadcast.cuh"
#include "common/pack.cuh"

constexpr int THREADS = (BLOCK_ROWS / THREAD_ROWS) * (BLOCK_COLS / THREAD_COLS);
constexpr int LANE_ROWS = 32 / LANE_COLS;  // a warp covers C as LANE_ROWS x LANE_COLS threads
constexpr int WARP_COLS = BLOCK_COLS / (LANE_COLS * THREAD_COLS);
constexpr int MIN_QUADS = (BLOCK_ROWS < BLOCK_COLS ? BLOCK_ROWS : BLOCK_COLS) * DEPTH / 4;
constexpr int LOADERS = MIN_QUADS < THREADS ? MIN_QUADS : THREADS;
constexpr int A_QUADS = BLOCK_ROWS * DEPTH / 4 / LOADERS, A_ROW_STEP = LOADERS / (DEPTH / 4);
constexpr int B_QUADS = BLOCK_COLS * DEPTH / 4 / LOADERS, B_ROW_STEP = LOADERS / (BLOCK_COLS / 4);

using InputQuad = Pack<Input, 4>;

struct alignas(16) Stage {
    Sum a[DEPTH][BLOCK_ROWS + 4];  // transposed, so that four rows are one load; padded against bank conflicts
    Sum b[DEPTH][BLOCK_COLS];
};

// Returns the first `count` elements at `source`, padded with zeros.
template <bool ALIGNED>
__device__ inline InputQuad load_quad(const Input* source, int count) {
    if (ALIGNED && count >= 4) return load_pack<4>(source);
    InputQuad quad;
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.at[i] = !ALIGNED && i < count ? source[i] : Input(Sum(0));
    return quad;
}

// One thread's part of the copy from global to shared memory.
struct Loader {
    const Input* a_next[A_QUADS];
    const Input* b_next;
    int64 n;
    int a_row, a_col, b_row, b_col, b_count;
    InputQuad a_quads[A_QUADS], b_quads[B_QUADS];

    // Out-of-bounds rows and columns are clamped to valid ones. Their results are never stored.
    __device__ Loader(const Input* a, const Input* b, int64 m, int64 k, int64 n, int64 top, int64 left) : n(n) {
        a_row = threadIdx.x / (DEPTH / 4), a_col = threadIdx.x % (DEPTH / 4) * 4;
        b_row = threadIdx.x / (BLOCK_COLS / 4), b_col = threadIdx.x % (BLOCK_COLS / 4) * 4;
#pragma unroll
        for (int i = 0; i < A_QUADS; ++i) a_next[i] = a + min(top + a_row + i * A_ROW_STEP, m - 1) * k + a_col;
        const int64 col = left + b_col < n ? left + b_col : 0;
        b_next = b + b_row * n + col;
        b_count = ALIGNED_N ? 4 : (int)min(n - col, 4LL);
    }

    template <bool IS_FULL>
    __device__ void load_global(int depth) {
        if (LOADERS < THREADS && threadIdx.x >= LOADERS) return;
#pragma unroll
        for (int i = 0; i < A_QUADS; ++i) {
            a_quads[i] = load_quad<ALIGNED_K>(a_next[i], IS_FULL ? 4 : depth - a_col);
            a_next[i] += depth;
        }
#pragma unroll
        for (int i = 0; i < B_QUADS; ++i) {
            const bool is_in_bounds = IS_FULL || b_row + i * B_ROW_STEP < depth;
            b_quads[i] = load_quad<ALIGNED_N>(b_next + i * B_ROW_STEP * n, is_in_bounds ? b_count : 0);
        }
        b_next += depth * n;
    }

    __device__ void store_shared(Stage& stage) const {
        if (LOADERS < THREADS && threadIdx.x >= LOADERS) return;
#pragma unroll
        for (int i = 0; i < A_QUADS; ++i) {
#pragma unroll
            for (int j = 0; j < 4; ++j) stage.a[a_col + j][a_row + i * A_ROW_STEP] = Sum(a_quads[i].at[j]);
        }
#pragma unroll
        for (int i = 0; i < B_QUADS; ++i) {
            Pack<Sum, 4> quad;
#pragma unroll
            for (int j = 0; j < 4; ++j) quad.at[j] = Sum(b_quads[i].at[j]);
            store_pack(&stage.b[b_row + i * B_ROW_STEP][b_col], quad);
        }
    }
};

// A thread's quads are strided by the warp's extent, so that adjacent threads read adjacent quads.
struct Fragment {
    Pack<Sum, 4> a[THREAD_ROWS / 4], b[THREAD_COLS / 4];

    __device__ void load(const Stage& stage, int step, int row, int col) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS / 4; ++i) a[i] = load_pack<4>(&stage.a[step][row + i * LANE_ROWS * 4]);
#pragma unroll
        for (int j = 0; j < THREAD_COLS / 4; ++j) b[j] = load_pack<4>(&stage.b[step][col + j * LANE_COLS * 4]);
    }

    __device__ void multiply_into(Sum (&sums)[THREAD_ROWS][THREAD_COLS]) const {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
#pragma unroll
            for (int step = 0; step < THREAD_COLS; ++step) {
                const int j = i % 2 ? THREAD_COLS - 1 - step : step;  // serpentine order reuses the last operand
                sums[i][j] += a[i / 4].at[i % 4] * b[j / 4].at[j % 4];
            }
        }
    }
};

__device__ inline void store_quad(Output* destination, const Sum* sums, int64 count) {
    Pack<Output, 4> quad;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        quad.at[i] = Output(sums[i]);
        if (!ALIGNED_N && i < count) destination[i] = quad.at[i];
    }
    if (ALIGNED_N && count > 0) store_pack(destination, quad);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    matmul_register(const Input* __restrict__ a, const Input* __restrict__ b, Output* __restrict__ c, int64 m,
                    int64 k, int64 n, int64 partition_k, Axes stack) {
    __shared__ Stage stages[2];
    if (IS_STACK) {
        if (blockIdx.z >= stack.count()) return;
        const Cursor<int64> matrix(stack, blockIdx.z);
        a += matrix.a * m * k, b += matrix.b * k * n;
    }
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int row = warp / WARP_COLS * LANE_ROWS * THREAD_ROWS + lane / LANE_COLS * 4;
    const int col = warp % WARP_COLS * LANE_COLS * THREAD_COLS + lane % LANE_COLS * 4;
    const int64 top = blockIdx.y * (int64)BLOCK_ROWS, left = blockIdx.x * (int64)BLOCK_COLS;

    // The remainder of k is processed first, so the main loop needs no bounds checks.
    const int64 start = IS_STACK ? 0 : blockIdx.z * partition_k, length = min(partition_k, k - start);
    Loader loader(a + start, b + start * n, m, k, n, top, left);
    loader.load_global<false>(length ? (length - 1) % DEPTH + 1 : 0);
    loader.store_shared(stages[0]);
    __syncthreads();  // the first stage is complete

    Sum sums[THREAD_ROWS][THREAD_COLS] = {};
    Fragment fragments[2];
    fragments[0].load(stages[0], 0, row, col);
    int current = 0;
    for (int64 remaining = (length + DEPTH - 1) / DEPTH; remaining > 0; --remaining) {
        if (remaining > 1) loader.load_global<true>(DEPTH);
#pragma unroll
        for (int step = 0; step < DEPTH; ++step) {
            if (step == DEPTH - 1) {
                current ^= 1;
                loader.store_shared(stages[current]);
                __syncthreads();  // the next stage is complete, and all threads have read the previous one
            }
            fragments[(step + 1) % 2].load(stages[current], (step + 1) % DEPTH, row, col);
            fragments[step % 2].multiply_into(sums);
        }
    }

#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i) {
        const int64 c_row = top + row + i / 4 * LANE_ROWS * 4 + i % 4;
#pragma unroll
        for (int j = 0; j < THREAD_COLS; j += 4) {
            const int64 c_col = left + col + j * LANE_COLS;
            if (c_row < m) store_quad(c + (blockIdx.z * m + c_row) * n + c_col, sums[i] + j, n - c_col);
        }
    }
}
