// One thread computes 16 bytes of the result. A broadcast operand is read repeatedly, from the caches.
// Limit: memory bandwidth.
//
// Parameters:
//   A, B                  the operands' types
//   Index                 int, or int64 if the arrays are too large for int
//   A_ACCESS, B_ACCESS    how each operand is read, an Access value
//   ALIGNED               whether the result's rows (its last axis) are multiples of 16 bytes
//   ADDS_WORDS            whether this is an addition within one type, for which add.cuh is faster
#include "arithmetic/combine.cuh"
#include "common/add.cuh"
#include "common/broadcast.cuh"

enum class Access {
    full,    // the operand has the result's shape
    rows,    // it has entire rows, and is broadcast along an outer axis
    scalar,  // it has one value per row
};

constexpr int LANES = 16 / sizeof(T);

template <Access ACCESS, class Element>
__device__ inline Pack<Element, LANES> load_along_row(const Element* source) {
    if constexpr (ACCESS == Access::rows && ALIGNED) {
        return load_pack<LANES>(source);
    } else {
        Pack<Element, LANES> values;
#pragma unroll
        for (int i = 0; i < LANES; ++i) values.at[i] = source[ACCESS == Access::rows ? i : 0];
        return values;
    }
}

// Computes the LANES results that start at index `first`, or as many of them as lie below `n`.
__device__ __forceinline__ void combine_pack(const A* __restrict__ a, const B* __restrict__ b, T* __restrict__ c,
                                             const Axes& axes, Index first, Index n, OverflowTarget overflow) {
    constexpr bool A_IS_FULL = A_ACCESS == Access::full, B_IS_FULL = B_ACCESS == Access::full;
    if (first + LANES > n) {
        for (Index i = first; i < n; ++i) {
            const Cursor<Index> cursor(axes, i);
            c[i] = combine(a[cursor.a], b[cursor.b], overflow);
        }
        return;
    }
    Pack<A, LANES> left;
    Pack<B, LANES> right;
    if (A_IS_FULL) left = load_pack<LANES>(a + first);
    if (B_IS_FULL) right = load_pack<LANES>(b + first);
    Cursor<Index> cursor(axes, first);
    if (ALIGNED || cursor.position[RANK - 1] + LANES <= Index(axes.at[RANK - 1].extent)) {
        if (!A_IS_FULL) left = load_along_row<A_ACCESS>(a + cursor.a);
        if (!B_IS_FULL) right = load_along_row<B_ACCESS>(b + cursor.b);
    } else {
#pragma unroll
        for (int i = 0; i < LANES; ++i, cursor.advance(axes)) {
            if (!A_IS_FULL) left.at[i] = a[cursor.a];
            if (!B_IS_FULL) right.at[i] = b[cursor.b];
        }
    }
#if ADDS_WORDS
    store_pack(c + first, add(left, right, overflow));
#else
    Pack<T, LANES> results;
#pragma unroll
    for (int i = 0; i < LANES; ++i) results.at[i] = combine(left.at[i], right.at[i], overflow);
    store_pack(c + first, results);
#endif
}

extern "C" __global__ void arithmetic_vector(const A* __restrict__ a, const B* __restrict__ b, T* __restrict__ c,
                                             Axes axes, Index n, int* __restrict__ overflow) {
    const Index first = (blockIdx.x * (Index)blockDim.x + threadIdx.x) * LANES;
    int overflow_count = 0;
    combine_pack(a, b, c, axes, first, n, {overflow, &overflow_count});
    flush_overflow_count<ON_OVERFLOW>(overflow, overflow_count);
}
