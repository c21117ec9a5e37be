// Defines Step, the amount that --by adds. For floats it is a T. For integers it is a magnitude and a sign, because it
// need not be a value of T: a uint8 can decrease by 5, and an int8 can increase by 200.
#pragma once
#include "common/add.cuh"

#if IS_INTEGER

struct Step {
    Bits size, down;  // `down` is all ones for a negative step, otherwise zero

    __device__ operator T() const { return T(down ? 0 - size : size); }
};

__device__ inline Word step_lanes(Word values, Step by, OverflowTarget overflow) {
    // Flipping these bits maps the type's range onto the unsigned one, and makes the step positive.
    const Word flip = (IS_SIGNED ? TOP_BITS : 0) ^ (by.down * LOW_BITS);
    return add_lanes<false>(values ^ flip, by.size * LOW_BITS, overflow) ^ flip;
}

__device__ inline T add(T value, Step by, OverflowTarget overflow) {
    int lane_count = 0;  // `value` fills every lane, since an empty lane could overflow
    const T sum = T(step_lanes(Bits(value) * LOW_BITS, by, {overflow.status, &lane_count}));
    record_overflow<ON_OVERFLOW>(overflow, lane_count != 0);
    return sum;
}

template <int COUNT>
__device__ inline Pack<T, COUNT> add(Pack<T, COUNT> values, Step by, OverflowTarget overflow) {
    auto words = same_bits<Pack<Word, sizeof values / sizeof(Word)>>(values);
#pragma unroll
    for (Word& word : words.at) word = step_lanes(word, by, overflow);
    return same_bits<Pack<T, COUNT>>(words);
}

#else

using Step = T;

template <int COUNT>
__device__ inline Pack<T, COUNT> add(Pack<T, COUNT> values, Step by, OverflowTarget) {
#pragma unroll
    for (T& value : values.at) value = value + by;
    return values;
}

#endif
