// Statistics and scale factors of k-vectors, which decide how a float32 product is split. A k-vector is a row of A or a
// column of B. docs/accuracy.md derives the error bounds that use these statistics.
#pragma once
#include "common/pack.cuh"

// The statistics of one k-vector, without its infinities and NaNs. Magnitudes are stored as bit patterns, which have
// the same order as the floats.
struct Line {
    uint32 largest;
    uint32 not_least;  // the negated smallest nonzero magnitude, so that it too is a maximum that starts at 0
    uint32 has_fraction;
    uint32 tiny;    // the underflow count: nonzero values below TINY after scaling
    uint32 slight;  // the small count: values below SLIGHT after scaling, including zeros
};

// The number of k-vectors of A or B in one matrix, and in the entire stack. If k-vectors are rows in memory, the stack
// counts as one matrix.
struct KVectorCounts {
    int64 count_per_matrix, total;
};

constexpr float TINY = 0.25f, SLIGHT = 32.0f;

__device__ inline int exponent_of(uint32 magnitude) {
    return magnitude >= 1u << 23 ? int(magnitude >> 23) - 127 : 31 - __clz(magnitude) - 149;
}

// The power of two that multiplies a k-vector before it is split. The epilogue undoes it.
enum class Scaling {
    none,
    up_or_down,  // moves the maximum to [2^14, 2^15), just inside float16's range
    only_up,     // the same, but never down: bfloat16 has float32's range, so that could only cause underflow
    prescaled,   // always 2^PRESCALE_EXPONENT, which makes the last bit of any float32 a normal number
};

constexpr int PRESCALE_EXPONENT = 23;

__device__ inline int scale_of(uint32 largest, Scaling scaling) {
    if (scaling == Scaling::none || scaling == Scaling::prescaled)
        return scaling == Scaling::none ? 0 : PRESCALE_EXPONENT;
    const int exponent = largest ? 14 - exponent_of(largest) : 0;
    return scaling == Scaling::only_up ? max(exponent, 0) : exponent;
}

// The statistics exist only for a `scaling` that differs between k-vectors.
__device__ inline uint32 load_max_magnitude(const Line* statistics, Scaling scaling) {
    return scaling == Scaling::up_or_down || scaling == Scaling::only_up ? statistics->largest : 0;
}

__device__ inline bool is_finite(float value) { return __builtin_fabsf(value) <= 0x1.fffffep127f; }

__device__ inline float make_power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

// Multiplies in two steps, because one float cannot hold every power that is needed. Only the second step can round.
__device__ inline float times_power_of_two(float value, int exponent) {
    exponent = max(min(exponent, 254), -252);
    return value * make_power_of_two(exponent >> 1) * make_power_of_two(exponent - (exponent >> 1));
}
