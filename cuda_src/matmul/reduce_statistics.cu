// Reduces the statistics of the k-vectors to the maxima of each operand, from which the host selects a route.
// blockIdx.y is 0 for A and 1 for B.
// Limit: launch overhead.
//
// Parameters:
//   OperandStatistics  a member of the status struct; each field is a maximum that starts at 0
#include "matmul/lines.cuh"
#include "matmul/warp_atomic_max.cuh"

extern "C" __global__ void matmul_reduce_statistics(const Line* statistics, int64 m, int64 n,
                                                    OperandStatistics* results) {
    const int64 i = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    Line k_vector = {};
    if (i < (blockIdx.y ? n : m)) k_vector = statistics[blockIdx.y * m + i];
    if (!k_vector.largest) k_vector = {};  // an all-zero k-vector is exact on every route

    OperandStatistics& maxima = results[blockIdx.y];
    warp_atomic_max(maxima.max_magnitude_bits, k_vector.largest);
    // The negated exponent of the smallest nonzero magnitude, after scaling for bfloat16.
    const int negative_exponent = -exponent_of(0 - k_vector.not_least) - scale_of(k_vector.largest, Scaling::only_up);
    warp_atomic_max(maxima.max_negative_exponent, k_vector.largest ? max(negative_exponent, 0) : 0);
    warp_atomic_max(maxima.underflow_count, k_vector.tiny);
    warp_atomic_max(maxima.small_count, k_vector.slight);
    warp_atomic_max(maxima.has_integer_k_vector, k_vector.largest && !k_vector.has_fraction);
}
