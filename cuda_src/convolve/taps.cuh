// Shared by the convolve kernels. They all correlate; for a convolution, the launcher flips the weights. They sum the
// taps in the same order, so their results are bit-identical. A zero weight is skipped, so it masks even a NaN.
//
// Parameters:
//   T, Weight, Sum                          the types of a value, of a weight and of the accumulator
//   ROUNDS                                  whether Sum is a float and T an integer
//   ON_OVERFLOW                             the overflow mode, an Overflow value
//   COUNTS_CLIPPING                         whether saturated samples are counted
//   CHANNELS                                the number of interleaved channels, which are filtered separately
//   WINDOW_DEPTH, WINDOW_ROWS, WINDOW_COLS  the extents of the weights
//   BEFORE_DEPTH, BEFORE_ROWS, BEFORE_COLS  the offset of the output element within the window
#pragma once
#include "common/border.cuh"
#include "common/narrow_cast.cuh"

constexpr int TAPS = WINDOW_DEPTH * WINDOW_ROWS * WINDOW_COLS;

template <class Number>
__device__ inline bool is_tap(Number weight) { return weight != 0; }
template <class Real>
__device__ inline bool is_tap(Complex<Real> weight) { return weight.re != 0 || weight.im != 0; }

__device__ inline Sum plus_product(Sum sum, Weight weight, Sum value) {
#if ROUNDS && defined(__CUDA_ARCH__)
    return __dadd_rn(sum, __dmul_rn(weight, value));  // not fused, so that a tie rounds as it does on a CPU
#elif ROUNDS
    volatile Sum product = weight * value;
    return sum + product;
#else
    return sum + Sum(weight) * value;
#endif
}

__device__ inline T finish(Sum sum, OverflowTarget overflow) {
#if ROUNDS
    return round_cast<T, ON_OVERFLOW>(sum, overflow);
#else
    return narrow_cast<T, ON_OVERFLOW>(sum, overflow);
#endif
}

// Returns the index to read for value `x` of a row of `cols` pixels, applying the border mode, or -1 for a zero.
template <class Count>
__device__ inline Count inside_row(Count x, Count cols) {
    const Count shifted = x + BEFORE_COLS * CHANNELS, col = inside(shifted / CHANNELS - BEFORE_COLS, cols);
    return col < 0 ? -1 : col * CHANNELS + shifted % CHANNELS;
}
