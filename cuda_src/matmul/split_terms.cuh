// Represents a float32 as a sum of 16-bit floats.
//
// An infinity or a NaN becomes the last split term, and the first term is +-1. A last term is multiplied only by the
// other factor's first term, which has that factor's sign, so the result matches ordinary arithmetic.
#pragma once
#include "matmul/lines.cuh"

__device__ inline float get_finite_part(float value) {
    return is_finite(value) ? value : __builtin_copysignf(1, value);
}

// Rounds to nearest, ties to even, and returns the remaining high bits.
template <int DROPPED_BITS>
__device__ inline uint32 round_to_high_bits(float value) {
    const uint32 bits = __float_as_uint(value), below_half = (1 << (DROPPED_BITS - 1)) - 1;
    return (value != value ? 0x7fffffff : bits + below_half + (bits >> DROPPED_BITS & 1)) >> DROPPED_BITS;
}

__device__ inline uint32 pack_bfloat16_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    uint32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return round_to_high_bits<16>(low) | round_to_high_bits<16>(high) << 16;
#endif
}

// Returns one word per split term, with the term of `x` in its low half and that of `y` in its high half.
template <bool ARE_FINITE>
__device__ inline Pack<uint32, 3> split_bfloat16x3(float x, float y) {
    float x_remainder = ARE_FINITE ? x : get_finite_part(x), y_remainder = ARE_FINITE ? y : get_finite_part(y);
    Pack<uint32, 3> terms;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        terms.at[i] = pack_bfloat16_pair(x_remainder, y_remainder);
        x_remainder -= __uint_as_float(terms.at[i] << 16), y_remainder -= __uint_as_float(terms.at[i] & 0xffff0000);
    }
    terms.at[2] =
        pack_bfloat16_pair(ARE_FINITE || is_finite(x) ? x_remainder : x, ARE_FINITE || is_finite(y) ? y_remainder : y);
    return terms;
}
