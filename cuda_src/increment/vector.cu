// The volume is treated as one row, and each thread increments 16 bytes of it.
// Limit: memory bandwidth.
//
// Parameters:
//   T  the element type
#include "increment/step.cuh"

constexpr int LANES = 16 / sizeof(T);

extern "C" __global__ void increment_vector(const T* __restrict__ in, T* __restrict__ out, Step by, int64 n,
                                            int* __restrict__ overflow) {
    const int64 first = (blockIdx.x * (int64)blockDim.x + threadIdx.x) * LANES;
    int overflow_count = 0;
    const OverflowTarget counter(overflow, &overflow_count);
    if (first + LANES <= n) {
        store_pack(out + first, add(load_pack<LANES>(in + first), by, counter));
    } else {
        for (int64 i = first; i < n; ++i) out[i] = add(in[i], by, counter);
    }
    flush_overflow_count<ON_OVERFLOW>(overflow, overflow_count);
}
