// Performs the range scan and the float16 split in one pass, for a k so short that a block's k-vectors fit in shared
// memory. The first `a_blocks` blocks process A.
// Limit: memory bandwidth.
//
// Parameters:
//   A_IN_COLUMNS, B_IN_COLUMNS  whether the k-vectors are columns in memory, and must be transposed
#include "common/async_copy.cuh"
#include "matmul/magnitude_range.cuh"
#include "matmul/splitter.cuh"

constexpr int K_VECTORS = THREADS / PACKS_PER_ROW;  // PACKS_PER_ROW adjacent threads share one k-vector

template <bool IN_COLUMNS>
__device__ inline void scan_and_split(float* tile, uint32 block, const float* input, Term* planes, KVectorCounts counts,
                                      int k, int pitch, Line* statistics, uint64* exactness) {
    const uint32 blocks_per_matrix = (counts.count_per_matrix + K_VECTORS - 1) / K_VECTORS;
    const int64 matrix_offset = block / blocks_per_matrix * counts.count_per_matrix;
    const int64 first = block % blocks_per_matrix * int64(K_VECTORS);
    const int row_count = min(counts.count_per_matrix - first, int64(K_VECTORS));
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    // The odd pitch avoids bank conflicts.
    const auto get_address = [&](int row, int i) { return tile + row * (pitch + 1) + i; };
    input += matrix_offset * k;
    if (IN_COLUMNS) {
#pragma unroll 8
        for (int i = warp; i < k && lane < row_count; i += THREADS / 32)
            copy_async(get_address(lane, i), input + i * counts.count_per_matrix + first + lane);
    } else {
        for (int row = warp; row < row_count; row += THREADS / 32) {
#pragma unroll 8
            for (int i = lane; i < k; i += 32) copy_async(get_address(row, i), input + (first + row) * k + i);
        }
    }
    wait_for_copies();
    __syncthreads();  // the tile is complete

    const int row = threadIdx.x / PACKS_PER_ROW, offset = threadIdx.x % PACKS_PER_ROW * PACK_SIZE;
    const int length = row < row_count ? k : 0;
    MagnitudeRange range;
    for (int start = offset; start < length; start += TILE) {
#pragma unroll
        for (int i = 0; i < PACK_SIZE; ++i) range.update(start + i < k ? *get_address(row, start + i) : 0);
    }
    range.reduce_across_lanes(PACKS_PER_ROW);
    Line* row_statistics = length ? statistics + matrix_offset + first + row : nullptr;
    if (row_statistics && !offset) *row_statistics = {range.maximum, range.negated_minimum, range.has_fraction, 0, 0};
    __syncwarp();  // the row's other threads read these statistics in merge_statistics

    const int scale = scale_of(range.maximum, SCALING);
    Splitter<2, false> splitter;
    planes += (matrix_offset + first + row) * pitch;
    for (int start = offset; length && start < pitch; start += TILE) {
        splitter.split_pack([&](int i) { return start + i < k ? *get_address(row, start + i) : 0; }, scale, k - start);
        store_pack(planes + start, splitter.packs[0]);
        store_pack(planes + counts.total * pitch + start, splitter.packs[1]);
    }
    splitter.merge_statistics(row_statistics, exactness);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_scan_and_split(const float* __restrict__ a, const float* __restrict__ b, Term* __restrict__ a_planes,
                          Term* __restrict__ b_planes, KVectorCounts a_counts, KVectorCounts b_counts, int64 k,
                          int64 pitch, int64 a_blocks, Line* statistics, uint64* exactness) {
    static_assert(K_VECTORS == 32);
    extern __shared__ float tile[];
    if (blockIdx.x < a_blocks) {
        scan_and_split<A_IN_COLUMNS>(tile, blockIdx.x, a, a_planes, a_counts, k, pitch, statistics, exactness);
    } else {
        scan_and_split<B_IN_COLUMNS>(tile, blockIdx.x - a_blocks, b, b_planes, b_counts, k, pitch,
                                     statistics + a_counts.total, exactness + 1);
    }
}
