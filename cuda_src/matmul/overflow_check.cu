// Integer kernels wrap around, which gives the exact result whenever that fits in Output. This tiled kernel checks
// whether it did: it recomputes the product with enough bits for any sum, and compares it with C.
// Limit: wide multiplies. It runs only when the inputs' magnitudes cannot rule out an overflow.
//
// Parameters:
//   Input, Output  the element types
//   TILE           the side of a tile, and of the block
//   FITS_INT64     whether every sum is known to fit in int64
#include "common/broadcast.cuh"

// At least 32 bits wide, because nvcc 12.0 to 12.4 add products of bytes with dp4a, and truncate a 64-bit sum.
using Value = decltype(Input() + 0);

#if FITS_INT64
struct ExactSum {
    int64 sum = 0;

    __device__ void add_product(Value a, Value b) { sum += int64(a) * int64(b); }
    __device__ bool is_equal(Output value) const { return __int128(sum) == __int128(value); }
};
#else
// The sum is high * 2^64 + low. Neither member can overflow in fewer than 2^63 steps.
struct ExactSum {
    __int128 high = 0, low = 0;

    __device__ void add_product(Value a, Value b) {
        const unsigned __int128 product = (unsigned __int128)a * (unsigned __int128)b;
        const uint64 high_word = uint64(product >> 64);
        high += Value(-1) < Value(1) ? __int128(int64(high_word)) : __int128(high_word);
        low += uint64(product);
    }
    __device__ bool is_equal(Output value) const {
        const __int128 difference = low - __int128(value);
        return uint64(difference) == 0 && high + (difference >> 64) == 0;
    }
};
#endif

extern "C" __global__ void matmul_overflow_check(const Input* a, const Input* b, const Output* c, int64 m, int64 k,
                                                 int64 n, Axes stack, int* overflow) {
    __shared__ Value a_tile[TILE][TILE], b_tile[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int64 col = blockIdx.x * (int64)TILE + tx, row = blockIdx.y * (int64)TILE + ty;
    if (blockIdx.z >= stack.count()) return;
    const Cursor<int64> matrix(stack, blockIdx.z);
    a += matrix.a * m * k, b += matrix.b * k * n, c += blockIdx.z * m * n;
    if (__syncthreads_or(*(volatile int*)overflow)) return;  // another block has already found an overflow

    ExactSum sum;
    for (int64 start = 0; start < k; start += TILE) {
        a_tile[ty][tx] = row < m && start + tx < k ? a[row * k + start + tx] : Input(0);
        b_tile[ty][tx] = start + ty < k && col < n ? b[(start + ty) * n + col] : Input(0);
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum.add_product(a_tile[ty][i], b_tile[i][tx]);
        __syncthreads();
    }
    if (row < m && col < n && !sum.is_equal(c[row * n + col])) *overflow = 1;
}
