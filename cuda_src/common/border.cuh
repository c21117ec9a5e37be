// Maps indices outside an array to indices inside it, with the border modes of scipy.ndimage.
//
// Parameters:
//   BORDER  the Border mode
#pragma once

enum class Border {
    reflect,  // c b a | a b c d | d c b
    nearest,  // a a a | a b c d | d d d
    mirror,   // d c b | a b c d | c b a
    wrap,     // b c d | a b c d | a b c
    zero,     // 0 0 0 | a b c d | 0 0 0
};

template <class Count>
__device__ __attribute__((noinline)) Count fold_index(Count i, Count length) {
    constexpr bool REFLECTS = BORDER == Border::reflect;
    const Count period = BORDER == Border::wrap || length == 1 ? length : 2 * length - (REFLECTS ? 0 : 2);
    i %= period;
    if (i < 0) i += period;
    return i < length ? i : period - i - REFLECTS;
}

// Returns the index to read instead of `i`, or -1 if the value is zero.
template <class Count>
__device__ inline Count inside(Count i, Count length) {
    if (i >= 0 && i < length) return i;
    if (BORDER == Border::zero) return -1;
    if (BORDER == Border::nearest) return i < 0 ? 0 : length - 1;
    return fold_index(i, length);
}
