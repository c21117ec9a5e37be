// Multiplies a matrix by a few vectors, for which tiles would be almost empty. The matrix is read once. blockIdx.z
// selects a split-K partition, which writes a separate partial C.
// Limit: memory bandwidth.
//
// Parameters:
//   Input, Output        the element types
//   Sum                  the accumulator type
//   VECTOR_COUNT         the number of vectors
//   VECTORS_ARE_COLUMNS  whether the vectors are B's columns, or else A's rows
//   PACK_SIZE            the matrix elements per load
#include "common/pack.cuh"

constexpr int THREADS = 256;

#if VECTORS_ARE_COLUMNS

constexpr int ROWS = 4;  // per warp, so that each load of B is reused
constexpr int LOADS_IN_FLIGHT = PACK_SIZE == 1 ? 8 : 2;

__device__ inline Sum reduce_warp(Sum value) {
    for (int distance = 16; distance > 0; distance /= 2) {
        auto words = same_bits<Pack<uint32, sizeof(Sum) / 4>>(value);
#pragma unroll
        for (uint32& word : words.at) word = __shfl_xor_sync(~0u, word, distance);
        value += same_bits<Sum>(words);
    }
    return value;
}

// Each warp iterates along ROWS rows of A.
__device__ inline void multiply_partition(const Input* a, const Input* b, Output* c, int64 m, int64 k, int64,
                                          int64 start, int64 end) {
    const int64 top = (blockIdx.x * int64(THREADS / 32) + threadIdx.x / 32) * ROWS;
    if (top >= m) return;
    Sum sums[ROWS][VECTOR_COUNT] = {};
#pragma unroll LOADS_IN_FLIGHT
    for (int64 index = start + threadIdx.x % 32 * PACK_SIZE; index < end; index += 32 * PACK_SIZE) {
        const auto b_values = load_pack<PACK_SIZE * VECTOR_COUNT>(b + index * VECTOR_COUNT);
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const auto a_values = load_pack<PACK_SIZE>(a + min(top + row, m - 1) * k + index);
#pragma unroll
            for (int i = 0; i < PACK_SIZE * VECTOR_COUNT; ++i)
                sums[row][i % VECTOR_COUNT] += Sum(a_values.at[i / VECTOR_COUNT]) * Sum(b_values.at[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < ROWS * VECTOR_COUNT; ++i) {
        const Sum total = reduce_warp(sums[i / VECTOR_COUNT][i % VECTOR_COUNT]);
        if (threadIdx.x % 32 == 0 && top + i / VECTOR_COUNT < m) c[top * VECTOR_COUNT + i] = Output(total);
    }
}

#else

// Each thread iterates down PACK_SIZE columns of B.
__device__ inline void multiply_partition(const Input* a, const Input* b, Output* c, int64, int64 k, int64 n,
                                          int64 start, int64 end) {
    const int64 col = (blockIdx.x * int64(THREADS) + threadIdx.x) * PACK_SIZE;
    if (col >= n) return;
    Sum sums[VECTOR_COUNT][PACK_SIZE] = {};
#pragma unroll 8
    for (int64 index = start; index < end; ++index) {
        const auto b_values = load_pack<PACK_SIZE>(b + index * n + col);
#pragma unroll
        for (int i = 0; i < VECTOR_COUNT * PACK_SIZE; ++i)
            sums[i / PACK_SIZE][i % PACK_SIZE] += Sum(a[i / PACK_SIZE * k + index]) * Sum(b_values.at[i % PACK_SIZE]);
    }
#pragma unroll
    for (int row = 0; row < VECTOR_COUNT; ++row) {
        Pack<Output, PACK_SIZE> pack;
#pragma unroll
        for (int i = 0; i < PACK_SIZE; ++i) pack.at[i] = Output(sums[row][i]);
        store_pack(c + row * n + col, pack);
    }
}

#endif

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_vector(const Input* __restrict__ a, const Input* __restrict__ b, Output* __restrict__ c, int64 m, int64 k,
                  int64 n, int64 partition_k) {
    const int64 start = blockIdx.z * partition_k;
    multiply_partition(a, b, c + blockIdx.z * m * n, m, k, n, start, min(start + partition_k, k));
}
