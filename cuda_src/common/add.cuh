// Adds two values of T, and handles integer overflow as --overflow specifies.
//
// Integers are added as lanes of a word, so that 8- and 16-bit types cost one addition per four bytes
// and stay memory-bound. A single element is a word with one lane in use.
//
// Parameters:
//   T                the element type
//   IS_INTEGER       whether T is an integer type
//   Bits             the unsigned type of the same size, if T is an integer
//   ON_OVERFLOW      the Overflow mode
//   COUNTS_CLIPPING  whether saturated samples are counted
#pragma once
#include "common/pack.cuh"
#include "common/narrow_cast.cuh"

#if IS_INTEGER

using Word = decltype(Bits() + 0u);  // at least 32 bits wide
constexpr int LANE_BITS = 8 * sizeof(T);
constexpr bool IS_SIGNED = T(-1) < T(1);
constexpr Word LANE_MASK = Bits(-1);
constexpr Word LOW_BITS = Word(-1) / LANE_MASK;  // the lowest bit of every lane
constexpr Word TOP_BITS = LOW_BITS << (LANE_BITS - 1);

template <bool SIGNED>
__device__ inline Word add_lanes(Word a, Word b, OverflowTarget overflow) {
    // Adding without the top bits keeps a carry from crossing into the next lane.
    const Word sum = LOW_BITS == 1 ? a + b : ((a & ~TOP_BITS) + (b & ~TOP_BITS)) ^ ((a ^ b) & TOP_BITS);
    const Word overflow_bits = TOP_BITS & (SIGNED ? ~(a ^ b) & (a ^ sum) : (a & b) | ((a | b) & ~sum));
    record_overflow<ON_OVERFLOW>(overflow, LOW_BITS == 1 ? overflow_bits != 0 : __popc(overflow_bits));
    if (ON_OVERFLOW != Overflow::saturate) return sum;
    const Word overflow_mask = (overflow_bits >> (LANE_BITS - 1)) * LANE_MASK;
    const Word limit = SIGNED ? ~TOP_BITS + ((a & TOP_BITS) >> (LANE_BITS - 1)) : Word(-1);
    return (sum & ~overflow_mask) | (limit & overflow_mask);
}

__device__ inline T add(T a, T b, OverflowTarget overflow) {
    return T(add_lanes<IS_SIGNED>(Bits(a), Bits(b), overflow));
}

template <int COUNT>
__device__ inline Pack<T, COUNT> add(Pack<T, COUNT> a, Pack<T, COUNT> b, OverflowTarget overflow) {
    constexpr int WORDS = sizeof a / sizeof(Word);
    auto sum = same_bits<Pack<Word, WORDS>>(a);
    const auto addend = same_bits<Pack<Word, WORDS>>(b);
#pragma unroll
    for (int i = 0; i < WORDS; ++i) sum.at[i] = add_lanes<IS_SIGNED>(sum.at[i], addend.at[i], overflow);
    return same_bits<Pack<T, COUNT>>(sum);
}

#else

__device__ inline T add(T a, T b, OverflowTarget) { return a + b; }

template <int COUNT>
__device__ inline Pack<T, COUNT> add(Pack<T, COUNT> a, Pack<T, COUNT> b, OverflowTarget) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) a.at[i] = a.at[i] + b.at[i];
    return a;
}

#endif
