// A window's total is a sum of column sums, so two passes of 2 radius + 1 additions replace (2 radius + 1)^2 additions.
// Each pass sums down the columns and writes its result transposed, so both passes use the same code. A thread computes
// RUN overlapping windows, and sums their common rows once.
//
// Nothing is ever subtracted, so a NaN or a huge float affects only the windows that contain it.
// Limit: the wide totals between the passes, and for large radii the loads.
//
// Parameters:
//   T, CHANNELS  the channel type, and the number of channels, from 1 to 4
//   FIRST_PASS   whether the pass turns pixels into totals, instead of totals into pixels
//   RUN          the number of windows per thread
#include "blur/mean.cuh"

constexpr int TILE_COLS = 32, TILE_ROWS = 4 * RUN;  // the block is TILE_COLS x (TILE_ROWS / RUN)

#if FIRST_PASS
using In = T;
using Out = Total;
constexpr int IN_STRIDE = CHANNELS;
#else
using In = Total;
using Out = T;
constexpr int IN_STRIDE = 1;
#endif

struct Column {
    const In* top;
    int64 pitch, rows;

    __device__ void accumulate_row(Total& total, int64 row) const {
        if (row >= 0 && row < rows) total.add(top + row * pitch);
    }
};

__device__ inline void sum_windows(const Column& column, int64 first, int64 radius, Total (&totals)[RUN]) {
    if (2 * radius + 2 < RUN) {  // the windows have no rows in common
        for (int64 offset = -radius; offset <= radius; ++offset) {
#pragma unroll
            for (int i = 0; i < RUN; ++i) column.accumulate_row(totals[i], first + i + offset);
        }
        return;
    }
    Total common = {}, below = {};
    const int64 end = min(first + radius + 1, column.rows);
#pragma unroll 4
    for (int64 row = max(first + RUN - 1 - radius, 0LL); row < end; ++row) common.add(column.top + row * column.pitch);
#pragma unroll
    for (int i = RUN - 1; i >= 0; --i) {
        if (i < RUN - 1) column.accumulate_row(common, first + i - radius);
        totals[i] = common;
    }
#pragma unroll
    for (int i = 1; i < RUN; ++i) {
        column.accumulate_row(below, first + i + radius);
        totals[i].add(&below);
    }
}

extern "C" __global__ void __launch_bounds__(TILE_COLS * TILE_ROWS / RUN)
    blur_separable(const In* __restrict__ in, Out* __restrict__ out, int64 rows, int64 cols, int64 radius) {
    __shared__ Total staged[TILE_COLS][TILE_ROWS + 1];
    const int64 left = blockIdx.x * (int64)TILE_COLS, top = blockIdx.y * (int64)TILE_ROWS;

    Total totals[RUN] = {};
    if (left + threadIdx.x < cols && top + threadIdx.y * RUN < rows) {
        const Column column = {in + (left + threadIdx.x) * IN_STRIDE, cols * IN_STRIDE, rows};
        sum_windows(column, top + threadIdx.y * RUN, radius, totals);
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i) staged[threadIdx.x][threadIdx.y * RUN + i] = totals[i];
    __syncthreads();  // each thread writes totals that other threads computed

#pragma unroll
    for (int step = 0; step < RUN; ++step) {
        const int i = (step * (TILE_ROWS / RUN) + threadIdx.y) * TILE_COLS + threadIdx.x;
        const int64 row = top + i % TILE_ROWS, col = left + i / TILE_ROWS;
        if (row >= rows || col >= cols) continue;
        const Total total = staged[i / TILE_ROWS][i % TILE_ROWS];
#if FIRST_PASS
        out[col * rows + row] = total;
#else
        const int64 count = window_length(row, radius, rows) * window_length(col, radius, cols);
        total.store_mean(out + (col * rows + row) * CHANNELS, count);
#endif
    }
}
