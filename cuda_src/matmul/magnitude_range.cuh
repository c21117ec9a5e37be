// The range of the values that one thread has read from a k-vector. It is merged into a Line.
#pragma once
#include "matmul/lines.cuh"

struct MagnitudeRange {
    uint32 maximum = 0, negated_minimum = 0, has_fraction = 0;

    __device__ void update(float value) {
        const uint32 magnitude = is_finite(value) ? __float_as_uint(value) & 0x7fffffff : 0;
        maximum = max(maximum, magnitude);
        negated_minimum = max(negated_minimum, 0 - magnitude);  // a zero has no effect
        has_fraction |= value != __builtin_truncf(value);
    }

    // Combines the ranges of `lane_count` adjacent lanes. Each of them receives the result.
    __device__ void reduce_across_lanes(int lane_count) {
        for (int distance = lane_count / 2; distance > 0; distance /= 2) {
            maximum = max(maximum, __shfl_xor_sync(~0u, maximum, distance));
            negated_minimum = max(negated_minimum, __shfl_xor_sync(~0u, negated_minimum, distance));
            has_fraction |= __shfl_xor_sync(~0u, has_fraction, distance);
        }
    }

    // Most segments do not change the range, and a load is cheaper than an atomic.
    __device__ void merge_into(Line& statistics) const {
        const volatile Line& latest = statistics;  // other blocks update it concurrently
        const MagnitudeRange current = {latest.largest, latest.not_least, latest.has_fraction};
        if (maximum > current.maximum) atomicMax(&statistics.largest, maximum);
        if (negated_minimum > current.negated_minimum) atomicMax(&statistics.not_least, negated_minimum);
        if (has_fraction > current.has_fraction) atomicOr(&statistics.has_fraction, 1u);
    }
};
