// Reduces values to one maximum in global memory.
#pragma once

// Updates `maximum` with the largest `value` in the warp.
template <class Value>
__device__ inline void warp_atomic_max(uint64& maximum, Value value) {
    for (int distance = 16; distance > 0; distance /= 2) value = max(value, __shfl_xor_sync(~0u, value, distance));
    // Most warps do not change the maximum, and a load is cheaper than an atomic.
    if (threadIdx.x % 32 == 0 && uint64(value) > (volatile uint64&)maximum) atomicMax(&maximum, uint64(value));
}
