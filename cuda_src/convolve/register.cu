// A thread accumulates a column of results in registers, so one load from shared memory serves every row of the window.
// The window's shape and zeros are compiled in, and its weights are operands from constant memory. For a volume, a
// block streams through the planes: it loads each plane once, while it processes the previous one, and adds it to the
// sums of all output planes whose windows contain it.
// Limit: memory bandwidth, up to about 40 taps; then the multiply-adds.
//
// Parameters:
//   BLOCK_ROWS, BLOCK_COLS    the block's shape
//   THREAD_ROWS, THREAD_COLS  the results per thread. A thread's columns are BLOCK_COLS apart
//   VECTOR_WIDTH              the values per load: 16 bytes if rows are aligned, otherwise 1
//   STAGES                    the number of tiles in shared memory; 1 if a block processes a single plane
//   IS_TAP                    a string with a 1 for each weight that is not zero
#include "common/async_copy.cuh"
#include "convolve/taps.cuh"

constexpr int THREADS = BLOCK_ROWS * BLOCK_COLS;
constexpr int TILE_ROWS = BLOCK_ROWS * THREAD_ROWS, TILE_COLS = BLOCK_COLS * THREAD_COLS;
constexpr int LEFT_HALO = BEFORE_COLS * CHANNELS, HALO = (WINDOW_COLS - 1) * CHANNELS;
constexpr int HEIGHT = TILE_ROWS + WINDOW_ROWS - 1;
constexpr int MARGIN = (LEFT_HALO + VECTOR_WIDTH - 1) / VECTOR_WIDTH * VECTOR_WIDTH;  // keeps vector loads aligned
constexpr int PITCH = (MARGIN + TILE_COLS + HALO - LEFT_HALO + VECTOR_WIDTH - 1) / VECTOR_WIDTH * VECTOR_WIDTH;
constexpr int VECTORS_PER_ROW = TILE_COLS / VECTOR_WIDTH;
constexpr int BODY_LOADS = (HEIGHT * VECTORS_PER_ROW + THREADS - 1) / THREADS;
constexpr int HALO_LOADS = (HEIGHT * HALO + THREADS - 1) / THREADS;
constexpr int ZERO_FILL = -1, NO_LOAD = -2;  // special source offsets

struct Weights {
    Weight values[TAPS];
};

// Loads one thread's part of a tile. The offsets are the same in every plane, so borders are resolved once.
struct TileLoader {
    int source[BODY_LOADS + HALO_LOADS], destination[BODY_LOADS + HALO_LOADS];

    __device__ TileLoader(int top, int left, int rows, int cols) {
        const int thread = threadIdx.y * BLOCK_COLS + threadIdx.x, width = cols * CHANNELS;
        const int valid_cols = min(width - left, TILE_COLS);
#pragma unroll
        for (int n = 0; n < BODY_LOADS + HALO_LOADS; ++n) {
            const bool is_body = n < BODY_LOADS;
            const uint32 i = (is_body ? n : n - BODY_LOADS) * THREADS + thread;
            const uint32 loads_per_row = is_body || !HALO ? VECTORS_PER_ROW : HALO;
            const int row = i / loads_per_row, index = i % loads_per_row;
            const int col = is_body ? index * VECTOR_WIDTH : index - LEFT_HALO + (index < LEFT_HALO ? 0 : valid_cols);
            destination[n] = row * PITCH + MARGIN + col, source[n] = NO_LOAD;
            if (row >= HEIGHT || (is_body && col >= valid_cols)) continue;
            const int y = inside(top + row - BEFORE_ROWS, rows);
            const int x = is_body ? left + col : inside_row(left + col, cols);
            source[n] = BORDER == Border::zero && (y < 0 || x < 0) ? ZERO_FILL : y * width + x;
        }
    }

    __device__ void fetch(T* tile, const T* plane, bool is_zero_plane) const {
#pragma unroll
        for (int n = 0; n < BODY_LOADS + HALO_LOADS; ++n) {
            if (source[n] == NO_LOAD) continue;
            if (BORDER == Border::zero && (is_zero_plane || source[n] == ZERO_FILL)) {
                for (int i = 0; i < (n < BODY_LOADS ? VECTOR_WIDTH : 1); ++i) tile[destination[n] + i] = T(Sum(0));
            } else if (n < BODY_LOADS) {
                copy_vector_async<VECTOR_WIDTH>(tile + destination[n], plane + source[n]);
            } else {
                copy_async(tile + destination[n], plane + source[n]);
            }
        }
    }
};

// Adds one input plane. sums[k] is the output plane whose window has this plane at index k.
__device__ inline void add_plane(Sum (&sums)[WINDOW_DEPTH][THREAD_ROWS], const T* window_origin,
                                 const Weights& weights) {
#pragma unroll
    for (int k = WINDOW_DEPTH - 1; k >= 0; --k) {
#pragma unroll
        for (int row = 0; row < THREAD_ROWS; ++row) sums[k][row] = k ? sums[k ? k - 1 : 0][row] : Sum(0);
    }
#pragma unroll
    for (int y = 0; y < THREAD_ROWS + WINDOW_ROWS - 1; ++y) {
#pragma unroll
        for (int j = 0; j < WINDOW_COLS; ++j) {
            const Sum value = Sum(window_origin[y * PITCH + j * CHANNELS]);
#pragma unroll
            for (int k = 0; k < WINDOW_DEPTH; ++k) {
#pragma unroll
                for (int row = 0; row < THREAD_ROWS; ++row) {
                    const int i = y - row, tap = (k * WINDOW_ROWS + i) * WINDOW_COLS + j;
                    if (i >= 0 && i < WINDOW_ROWS && IS_TAP[tap] == '1')
                        sums[k][row] = plus_product(sums[k][row], weights.values[tap], value);
                }
            }
        }
    }
}

// A block computes `span` planes of one volume.
extern "C" __global__ void __launch_bounds__(THREADS)
    convolve_register(const T* __restrict__ in, T* __restrict__ out, const Weights weights, int64 volumes, int32 depth,
                      int32 rows, int32 cols, int32 span, int* overflow) {
    __shared__ uint4 shared_tiles[STAGES][(HEIGHT * PITCH * sizeof(T) + 15) / 16];
    const auto get_tile = [&](int step) { return reinterpret_cast<T*>(shared_tiles[uint32(step) % STAGES]); };
    const uint32 spans = (depth + span - 1) / span, volume = uint32(blockIdx.z) / spans;
    const int left = blockIdx.x * TILE_COLS, top = blockIdx.y * TILE_ROWS;
    const int start_plane = uint32(blockIdx.z) % spans * span;
    if (volume >= volumes || top >= rows) return;
    const int width = cols * CHANNELS, steps = STAGES == 1 ? 1 : min(depth - start_plane, span) + WINDOW_DEPTH - 1;
    const int x = left + threadIdx.x, y = top + threadIdx.y * THREAD_ROWS;
    const int64 plane_size = rows * width, first_plane = volume * int64(depth);

    const TileLoader loader(top, left, rows, cols);
    const auto fetch = [&](int step) {
        if (step < steps) {
            const int z = inside(start_plane + step - BEFORE_DEPTH, depth);
            loader.fetch(get_tile(step), in + (first_plane + z) * plane_size, z < 0);
        }
        end_copy_group();
    };
    constexpr int PREFETCH_DEPTH = STAGES > 1 ? STAGES - 1 : 1;
#pragma unroll
    for (int step = 0; step < PREFETCH_DEPTH; ++step) fetch(step);

    Sum sums[THREAD_COLS][WINDOW_DEPTH][THREAD_ROWS] = {};
    int overflow_count = 0;
    const OverflowTarget counter(overflow, &overflow_count);
    for (int step = 0; step < steps; ++step) {
        wait_for_copy_groups<PREFETCH_DEPTH - 1>();
        __syncthreads();  // this step's tile is complete, and all threads have read the previous one
        if (STAGES > 1) fetch(step + PREFETCH_DEPTH);
#pragma unroll
        for (int n = 0; n < THREAD_COLS; ++n) {
            if (x + n * BLOCK_COLS >= width || y >= rows) continue;
            const int col = threadIdx.x + n * BLOCK_COLS;
            add_plane(sums[n], get_tile(step) + threadIdx.y * THREAD_ROWS * PITCH + MARGIN - LEFT_HALO + col, weights);
            if (step < WINDOW_DEPTH - 1) continue;
            T* output =
                out + (first_plane + start_plane + step - (WINDOW_DEPTH - 1)) * plane_size + (y * width + left + col);
#pragma unroll
            for (int row = 0; row < THREAD_ROWS; ++row) {
                if (y + row < rows) output[row * width] = finish(sums[n][WINDOW_DEPTH - 1][row], counter);
            }
        }
    }
    flush_overflow_count<ON_OVERFLOW>(overflow, overflow_count);
}
