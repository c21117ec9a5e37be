// Computes the gray value of one pixel as a weighted sum of its channels.
//
// Integer pixels use integer weights over a DIVISOR. The textbook's 0.21f * r + ... depends on how the compiler fuses
// it, and is slightly below an integer for some colors.
//
// Parameters:
//   T, CHANNELS       the channel type, and the number of channels: 3, or 4 with alpha
//   Sum               a type that holds the weighted sum
//   RED, GREEN, BLUE  the weights
//   IS_INTEGER        whether T is an integer type. The parameters below are defined only then
//   BIAS, DIVISOR     the sum is rounded as (sum + BIAS) / DIVISOR
//   MAY_BE_NEGATIVE   whether the sum can be negative
//   MAY_SATURATE      whether the result can leave T's range
//   LOWEST, HIGHEST   the range of T
#pragma once

constexpr int GRAY_CHANNELS = CHANNELS - 2;  // RGB becomes gray; RGBA becomes gray and alpha

__device__ inline T luma(T r, T g, T b) {
    Sum sum = Sum(RED) * Sum(r) + Sum(GREEN) * Sum(g) + Sum(BLUE) * Sum(b);
#if IS_INTEGER
    sum += Sum(BIAS);
#if MAY_BE_NEGATIVE
    if (sum < 0) sum -= Sum(DIVISOR - 1);  // division then rounds down
#endif
    sum /= Sum(DIVISOR);
#if MAY_SATURATE
    sum = sum <= Sum(LOWEST) ? Sum(LOWEST) : sum >= Sum(HIGHEST) ? Sum(HIGHEST) : sum;
#endif
#endif
    return T(sum);
}
