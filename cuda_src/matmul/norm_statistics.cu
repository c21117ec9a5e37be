// Adds the segment Norms of each k-vector, and stores the exponent of the power of two above its 2-norm. It then
// reduces the k-vectors to the maxima of each operand, from which the host selects the moduli. blockIdx.y is 0 for A
// and 1 for B.
// Limit: latency.
//
// Parameters:
//   NormStatistics  a member of the status struct; each field is a maximum that starts at 0
#include "matmul/norms.cuh"
#include "matmul/warp_atomic_max.cuh"

extern "C" __global__ void matmul_norm_statistics(const Norm* a_norms, const Norm* b_norms, int* norm_exponents,
                                                  int64 m, int64 k, int64 n, int64 a_segments, int64 b_segments,
                                                  NormStatistics* statistics) {
    const int64 k_vector = blockIdx.x * (int64)blockDim.x + threadIdx.x, count = blockIdx.y ? n : m;
    const int segments = k_vector >= count ? 0 : blockIdx.y ? b_segments : a_segments;
    Norm norm = {};
#pragma unroll 8
    for (int segment = 0; segment < segments; ++segment)
        norm.add((blockIdx.y ? b_norms : a_norms)[segment * count + k_vector]);

    // Outside this range, the squares or the scaling can underflow or overflow. An all-zero k-vector is always exact.
    const bool is_in_range = norm.square_sum >= 0x1p-960 && norm.square_sum <= 0x1p960;
    const double log_norm = is_in_range ? __builtin_log2(norm.square_sum) / 2 + 0x1p-20 : 0;  // margin for rounding
    const int exponent = int(__builtin_floor(log_norm)) + 1;
    if (k_vector < count) norm_exponents[blockIdx.y * m + k_vector] = exponent;

    NormStatistics& maxima = statistics[blockIdx.y];
    warp_atomic_max(maxima.is_out_of_range, int(norm.precision && !is_in_range));
    warp_atomic_max(maxima.exact_bits, is_in_range ? exponent - (Norm::MAX_EXPONENT - norm.precision) : 0);
    warp_atomic_max(maxima.zero_count, is_in_range ? k - norm.normal_count : 0);
    warp_atomic_max(
        maxima.log_ratio_sum,
        is_in_range ? int64(__builtin_ceil(norm.normal_count * (log_norm + 1023) - norm.log_sum * 0x1p-20)) : 0);
}
