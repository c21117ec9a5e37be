// Converts values to the narrow terms that tensor cores multiply.
//
// Parameters:
//   Term                      the storage type of a term
//   FORMAT, SCALING           members of TermFormat and Scaling
//   TILE                      the values of a k-vector that are split at a time, which divides the pitch
//   HAS_LOW_TERM, IS_INEXACT  the bits of `exactness`, which describes integer-valued k-vectors
#pragma once
#include "matmul/split_terms.cuh"

enum class TermFormat {
    native,  // the value is already a Term
    tf32,    // rounded to 11 bits, because the tensor cores would truncate
    bf16,    // rounded to bfloat16
    f16x2,   // scaled, then two float16s; also counts the values that the safety check needs
    bf16x3,  // scaled, then three bfloat16s, which hold all 24 bits
    limbs,   // bytes, from -128 to 127 if the operand is signed, or else from 0 to 255
};

constexpr int THREADS = 256;
constexpr int PACK_SIZE = 16 / sizeof(Term), PACKS_PER_ROW = TILE / PACK_SIZE;  // a thread stores one pack per term

template <int TERMS, bool SIGNED>
struct Splitter {
    Pack<Term, PACK_SIZE> packs[TERMS];
    uint32 underflow_count = 0, small_count = 0, flags = 0;
    float remainder_sum = 0;  // NaN if a value was not finite

    // `get_value` returns 0 for indices from `valid_count` on.
    template <class Accessor>
    __device__ void split_pack(Accessor get_value, int scale, int valid_count) {
        [[maybe_unused]] const uint32 previous_count = underflow_count;
        remainder_sum = 0;
#pragma unroll
        for (int i = 0; i < PACK_SIZE; ++i) split_value(get_value(i), i, scale, i < valid_count);
        if constexpr (FORMAT == TermFormat::f16x2) {
            if (underflow_count == previous_count && remainder_sum == remainder_sum) return;
#pragma unroll
            for (int i = 0; i < PACK_SIZE; ++i) fix_special_value(get_value(i), i);
        }
    }

    // Encodes infinities and NaNs as split_terms.cuh describes. That needs the sign of every nonzero value, so one that
    // rounded to 0 becomes two terms that cancel.
    template <class Value>
    __device__ void fix_special_value(Value value, int i) {
        if (is_finite(value) && (value == 0 || float(packs[0].at[i]) != 0)) return;
        const float high = __builtin_copysignf(is_finite(value) ? 0x1p-24f : 1, value);
        packs[0].at[i] = Term(high), packs[1].at[i] = Term(is_finite(value) ? -high : value);
    }

    template <class Value>
    __device__ void split_value(Value value, int i, int scale, bool is_valid) {
        if constexpr (FORMAT == TermFormat::native) {
            packs[0].at[i] = value;
        } else if constexpr (FORMAT == TermFormat::tf32) {
            packs[0].at[i] = __uint_as_float(round_to_high_bits<13>(value) << 13);
        } else if constexpr (FORMAT == TermFormat::bf16) {
            packs[0].at[i] = round_to_high_bits<16>(value);
        } else if constexpr (FORMAT == TermFormat::limbs) {
            // Adding 128 to every byte produces the carries that compensate for negative limbs.
            constexpr uint64 BIAS = SIGNED ? 0x8080808080808080 : 0;
            const uint64 limbs = (uint64(value) + BIAS) ^ BIAS;
#pragma unroll
            for (int limb = 0; limb < TERMS; ++limb) packs[limb].at[i] = limbs >> 8 * limb;
        } else if constexpr (FORMAT == TermFormat::bf16x3) {
            const auto terms = split_bfloat16x3<false>(times_power_of_two(value, scale), 0);
#pragma unroll
            for (int term = 0; term < TERMS; ++term) packs[term].at[i] = terms.at[term];
        } else {
            const float scaled = times_power_of_two(value, scale), magnitude = __builtin_fabsf(scaled);
            const float remainder = scaled - float(packs[0].at[i] = Term(scaled));
            const float low = float(packs[1].at[i] = Term(remainder));
            remainder_sum += remainder;
            underflow_count += value != 0 && magnitude < TINY;
            small_count += is_valid && magnitude < SLIGHT;
            // A larger value cannot contribute to an exact sum below 2^24.
            if (__builtin_fabsf(value) < 0x1p24f)
                flags |= (remainder != 0 ? HAS_LOW_TERM : 0) | (remainder != low ? IS_INEXACT : 0);
        }
    }

    // Adds the counts of the PACKS_PER_ROW adjacent threads that share a k-vector to its `statistics`.
    __device__ void merge_statistics(Line* statistics, uint64* exactness) {
        uint32 counts = underflow_count << 16 | small_count;
#pragma unroll
        for (int distance = 1; distance < PACKS_PER_ROW; distance *= 2)
            counts += __shfl_xor_sync(~0u, counts, distance);
        if (!statistics) return;
        if (threadIdx.x % PACKS_PER_ROW == 0 && counts >> 16) atomicAdd(&statistics->tiny, counts >> 16);
        if (threadIdx.x % PACKS_PER_ROW == 0 && counts & 0xffff) atomicAdd(&statistics->slight, counts & 0xffff);
        if (!statistics->has_fraction && flags & ~*exactness) atomicOr(exactness, uint64(flags));
    }
};
