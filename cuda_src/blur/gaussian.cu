// Runs both passes of a Gaussian with one pass over global memory. First each thread filters one column of a tile and
// its halo, in registers. Then each thread filters a segment of one row of those sums. Channels stay interleaved: a row
// is cols * CHANNELS values.
// Limit: instructions, at two multiply-adds for each weight and about fifteen more for each value.
//
// Parameters:
//   T, Sum           the channel type, and the floating-point accumulator type
//   CHANNELS         from 1 to 4
//   WEIGHS_BY_ALPHA  whether the last channel is alpha
//   RADIUS           the radius of the weights
//   ROWS, STRIP      a block's output tile: 16 or 32 rows of STRIP values, a multiple of 16
#include "common/border.cuh"
#include "common/narrow_cast.cuh"

constexpr int THREADS = 256, TAPS = 2 * RADIUS + 1, HALO = RADIUS * CHANNELS;
constexpr int SEGMENT = STRIP / (THREADS / ROWS);  // the values per thread in the horizontal pass
static_assert(STRIP + 2 * HALO <= THREADS);

struct Weights {
    Sum values[TAPS];
};

template <int STRIDE, int COUNT>
__device__ inline Sum compute_weighted_sum(const Weights& weights, const Sum (&values)[COUNT], int first) {
    Sum sum = 0;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) sum += weights.values[tap] * values[first + tap * STRIDE];
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    blur_gaussian(const T* __restrict__ in, T* __restrict__ out, const Weights weights, int64 frames, int32 rows,
                  int32 cols) {
    __shared__ Sum tile[ROWS][THREADS + 1];  // an odd pitch, so that a column's values lie in different banks
    const int thread = threadIdx.x, left = blockIdx.x * STRIP, top = blockIdx.y * ROWS, width = cols * CHANNELS;
    if (blockIdx.z >= frames || top >= rows) return;
    const int64 frame = blockIdx.z * int64(rows) * width;
    const int channel = uint32(left + thread) % CHANNELS, alpha_offset = WEIGHS_BY_ALPHA ? CHANNELS - 1 - channel : 0;

    const int col = inside(int(uint32(left + thread) / CHANNELS) - RADIUS, cols);
    const auto load = [&](const T* source) {
        const Sum opacity = alpha_offset ? Sum(source[alpha_offset]) : 1;
        return opacity == 0 ? 0 : Sum(*source) * opacity;
    };
    const T* column = in + frame + col * CHANNELS + channel;
    Sum column_values[ROWS + 2 * RADIUS];
    if (top >= RADIUS && top + ROWS + RADIUS <= rows && (BORDER != Border::zero || col >= 0)) {
        column += (top - RADIUS) * int64(width);
#pragma unroll
        for (int i = 0; i < ROWS + 2 * RADIUS; ++i, column += width) column_values[i] = load(column);
    } else {
#pragma unroll
        for (int i = 0; i < ROWS + 2 * RADIUS; ++i) {
            const int y = inside(top - RADIUS + i, rows);
            column_values[i] = y < 0 || col < 0 ? 0 : load(column + y * int64(width));
        }
    }
#pragma unroll
    for (int row = 0; row < ROWS; ++row) tile[row][thread] = compute_weighted_sum<1>(weights, column_values, row);
    __syncthreads();  // the horizontal pass reads other threads' column sums

    Sum* segment = tile[thread % ROWS] + thread / ROWS * SEGMENT;
    Sum row_values[SEGMENT + 2 * HALO], totals[SEGMENT];
#pragma unroll
    for (int i = 0; i < SEGMENT + 2 * HALO; ++i) row_values[i] = segment[i];
#pragma unroll
    for (int i = 0; i < SEGMENT; ++i) totals[i] = compute_weighted_sum<CHANNELS>(weights, row_values, i);
    __syncthreads();  // all threads have read the column sums that the totals overwrite
#pragma unroll
    for (int i = 0; i < SEGMENT; ++i) segment[i] = totals[i];
    __syncthreads();  // threads switch back to columns, so that the stores coalesce

    if (thread >= STRIP || left + thread >= width) return;
    T* output = out + frame + top * int64(width) + left + thread;
#pragma unroll
    for (int row = 0; row < ROWS; ++row, output += width) {
        Sum value = tile[row][thread];
        if (alpha_offset) value = tile[row][thread + alpha_offset] == 0 ? 0 : value / tile[row][thread + alpha_offset];
        if (top + row < rows) *output = round_cast<T, Overflow::saturate>(value, nullptr);
    }
}
