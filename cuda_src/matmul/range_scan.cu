// Finds the magnitude range of each k-vector: each row of A and column of B. The first `a_blocks` blocks process A.
// Limit: memory bandwidth.
//
// Parameters:
//   A_IN_COLUMNS, B_IN_COLUMNS  whether the k-vectors are columns in memory
//   ROW_SEGMENT                 the elements of a row that one warp reads
//   COLUMN_SEGMENT              the elements of a column that one thread reads
#include "matmul/magnitude_range.cuh"

constexpr int THREADS = 256;

template <int COUNT>
__device__ inline MagnitudeRange scan_segment(const float* first, int64 stride, int64 available) {
    MagnitudeRange range;
#pragma unroll 1
    for (int batch = 0; batch < COUNT && batch < available; batch += 16) {
        float values[16];
#pragma unroll
        for (int i = 0; i < 16; ++i) values[i] = batch + i < available ? first[(batch + i) * stride] : 0;
#pragma unroll
        for (int i = 0; i < 16; ++i) range.update(values[i]);
    }
    return range;
}

template <bool IN_COLUMNS>
__device__ inline void scan_block(uint32 block, const float* values, Line* statistics, KVectorCounts counts, int64 k) {
    if (IN_COLUMNS) {
        const uint32 col_blocks = (counts.count_per_matrix + THREADS - 1) / THREADS;
        const uint32 k_blocks = (k + COLUMN_SEGMENT - 1) / COLUMN_SEGMENT;
        const int64 first_k_vector = block / col_blocks / k_blocks * counts.count_per_matrix;
        const int64 col = block % col_blocks * int64(THREADS) + threadIdx.x;
        const int64 start = block / col_blocks % k_blocks * int64(COLUMN_SEGMENT);
        if (col >= counts.count_per_matrix) return;
        scan_segment<COLUMN_SEGMENT>(values + first_k_vector * k + start * counts.count_per_matrix + col,
                                     counts.count_per_matrix, k - start)
            .merge_into(statistics[first_k_vector + col]);
    } else {
        const uint32 segments = (k + ROW_SEGMENT - 1) / ROW_SEGMENT;
        const int64 row = block / segments * int64(THREADS / 32) + threadIdx.x / 32;
        const int64 start = block % segments * int64(ROW_SEGMENT) + threadIdx.x % 32;
        if (row >= counts.total) return;
        MagnitudeRange range = scan_segment<ROW_SEGMENT / 32>(values + row * k + start, 32, (k - start + 31) >> 5);
        range.reduce_across_lanes(32);
        if (threadIdx.x % 32 == 0) range.merge_into(statistics[row]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_range_scan(const float* __restrict__ a, const float* __restrict__ b, Line* statistics,
                      KVectorCounts a_counts, KVectorCounts b_counts, int64 k, int64 a_blocks) {
    if (blockIdx.x < a_blocks) scan_block<A_IN_COLUMNS>(blockIdx.x, a, statistics, a_counts, k);
    else scan_block<B_IN_COLUMNS>(blockIdx.x - a_blocks, b, statistics + a_counts.total, b_counts, k);
}
