// Computes a Norm for each segment of each k-vector, stored as [segment][k-vector]. It does not add them with atomics,
// because the rounding would depend on their order. The first `a_blocks` blocks process A.
// Limit: memory bandwidth.
//
// Parameters:
//   A_IN_COLUMNS, B_IN_COLUMNS  whether the k-vectors are columns in memory
//   ROW_SEGMENT                 the elements of a row that one warp reads
//   COLUMN_SEGMENT              the elements of a column that one thread reads
#include "matmul/norms.cuh"

constexpr int THREADS = 256, BATCH = 16;

__device__ inline Norm compute_norm(const double* first, int64 stride, int count) {
    Norm norm = {};
#pragma unroll 1
    for (int start = 0; start < count; start += BATCH) {
        double values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) values[i] = start + i < count ? first[(start + i) * stride] : 0;
#pragma unroll
        for (int i = 0; i < BATCH; ++i) norm.add(values[i]);
    }
    return norm;
}

template <bool IN_COLUMNS>
__device__ inline void scan_block(uint32 block, const double* values, Norm* norms, int64 count, int64 k) {
    constexpr int K_VECTORS = IN_COLUMNS ? THREADS : THREADS / 32, SEGMENT = IN_COLUMNS ? COLUMN_SEGMENT : ROW_SEGMENT;
    const uint32 blocks_per_segment = (count + K_VECTORS - 1) / K_VECTORS, segment = block / blocks_per_segment;
    const uint32 lane = threadIdx.x % 32;
    const int64 k_vector = block % blocks_per_segment * int64(K_VECTORS) + threadIdx.x / (THREADS / K_VECTORS);
    const int64 start = segment * int64(SEGMENT);
    const int length = min(k - start, int64(SEGMENT));
    if (k_vector >= count) return;
    Norm norm = IN_COLUMNS ? compute_norm(values + start * count + k_vector, count, length)
                           : compute_norm(values + k_vector * k + start + lane, 32, (length + 31 - lane) / 32);
    for (int distance = IN_COLUMNS ? 0 : 16; distance > 0; distance /= 2) {
        const auto shuffle = [&](auto member) { return __shfl_xor_sync(~0u, member, distance); };
        norm.add(
            Norm{shuffle(norm.square_sum), shuffle(norm.log_sum), shuffle(norm.normal_count), shuffle(norm.precision)});
    }
    if (IN_COLUMNS || lane == 0) norms[segment * count + k_vector] = norm;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_norms(const double* __restrict__ a, const double* __restrict__ b, Norm* a_norms, Norm* b_norms, int64 m,
                 int64 k, int64 n, int64 a_blocks) {
    if (blockIdx.x < a_blocks) scan_block<A_IN_COLUMNS>(blockIdx.x, a, a_norms, m, k);
    else scan_block<B_IN_COLUMNS>(blockIdx.x - a_blocks, b, b_norms, n, k);
}
