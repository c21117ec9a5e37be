// Sums pixels and computes their mean.
//
// With alpha, each color is weighted by its opacity, so that transparent pixels do not affect their neighbors.
//
// Parameters:
//   T, CHANNELS        the channel type, and the number of channels, from 1 to 4
//   Sum                a type that holds a window's total
//   IS_SIGNED_INTEGER  whether T is a signed integer type
//   WEIGHS_BY_ALPHA    whether the last channel is alpha
#pragma once

constexpr bool HAS_ALPHA = WEIGHS_BY_ALPHA;

__device__ inline T quotient(Sum total, Sum count) {
#if IS_SIGNED_INTEGER
    if (total < 0) total -= count - 1;  // division then rounds down
#endif
    return T(count == Sum(0) ? Sum(0) : total / count);
}

struct Total {
    Sum of[CHANNELS];

    __device__ void add(const T* pixel) {
        const Sum opacity = HAS_ALPHA ? Sum(pixel[CHANNELS - 1]) : Sum(1);
#pragma unroll
        for (int c = 0; c < CHANNELS - HAS_ALPHA; ++c) of[c] += opacity == Sum(0) ? Sum(0) : Sum(pixel[c]) * opacity;
        if (HAS_ALPHA) of[CHANNELS - 1] += opacity;
    }

    __device__ void add(const Total* other) {
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) of[c] += other->of[c];
    }

    __device__ void store_mean(T* pixel, int64 count) const {
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) {
            pixel[c] = quotient(of[c], HAS_ALPHA && c < CHANNELS - 1 ? of[CHANNELS - 1] : Sum(count));
        }
    }
};

// Returns how many of the indices within `radius` of `i` lie in 0 .. length - 1.
template <class Index>
__device__ inline Index window_length(Index i, Index radius, Index length) {
    return min(i + radius, length - 1) - max(i - radius, Index(0)) + 1;
}
