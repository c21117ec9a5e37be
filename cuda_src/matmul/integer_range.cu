// Finds the largest magnitudes of the positive and of the negative values in an integer array. They determine how many
// limbs the values need, and can often rule out an overflow.
// Limit: memory bandwidth.
//
// Parameters:
//   Input         the element type
//   IntegerRange  a member of the status struct, with the fields `positive` and `negative`
#include "common/pack.cuh"

constexpr int PACK_SIZE = 16 / sizeof(Input);

using Value = decltype(Input() + 0);

extern "C" __global__ void matmul_integer_range(const Input* values, int64 count, IntegerRange* range) {
    Value maximum = 0, minimum = 0;
    const auto update = [&](Value value) { maximum = max(maximum, value), minimum = min(minimum, value); };
    const int64 stride = gridDim.x * (int64)blockDim.x * PACK_SIZE;
    int64 first = (blockIdx.x * (int64)blockDim.x + threadIdx.x) * PACK_SIZE;
#pragma unroll 4
    for (; first + PACK_SIZE <= count; first += stride) {
        const auto pack = load_pack<PACK_SIZE>(values + first);
#pragma unroll
        for (int i = 0; i < PACK_SIZE; ++i) update(pack.at[i]);
    }
    for (; first < count; ++first) update(values[first]);

    for (int distance = 16; distance > 0; distance /= 2) {
        maximum = max(maximum, __shfl_xor_sync(~0u, maximum, distance));
        minimum = min(minimum, __shfl_xor_sync(~0u, minimum, distance));
    }
    if (threadIdx.x % 32) return;
    if (uint64(maximum) > range->positive) atomicMax(&range->positive, uint64(maximum));
    if (0 - uint64(minimum) > range->negative) atomicMax(&range->negative, 0 - uint64(minimum));
}
