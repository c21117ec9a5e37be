// Defines what mma.cu and wgmma.cu share: the division of a product into tasks, and the order of the term products.
//
// Parameters:
//   Accumulator       the 32-bit accumulator type of the tensor cores
//   FOLD_EVERY        the steps after which an Accumulator is added to the Total, before it can overflow; or 0
//   Total             a wider type, or Accumulator if FOLD_EVERY is 0
//   IS_INTEGER        whether the terms are limbs or residues
//   A_TERMS, B_TERMS  the terms per value
//   TERM_BYTES        the size of a term
//   TILE_COLS         the columns in a block's tile of C
//   DEPTH_BYTES       the bytes of k that a stage holds for each split term of A and B
//   STAGES            the pipeline stages in shared memory
//   DIRECT_B          whether B is the unsplit row-major input, which only 16-bit types allow
//   IS_STACK          whether there are several products; a tile may then read the next product's k-vectors
#pragma once
#include "common/broadcast.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/tile_order.cuh"

constexpr int TILE_ROWS = 128, PLANES = IS_INTEGER ? 1 : A_TERMS, DEPTH = DEPTH_BYTES / TERM_BYTES;
constexpr int A_BYTES = TILE_ROWS * DEPTH_BYTES, B_BYTES = TILE_COLS * DEPTH_BYTES;
constexpr int STAGE_BYTES = PLANES * (A_BYTES + B_BYTES);

// One tile of C, over a range of steps of k.
struct Task {
    int top, left, first_step, steps;
    uint32 layer;               // the product of the stack, or else the split-K partition
    uint32 a_offset, b_offset;  // the index of the product's first k-vector in A, and in B
};

struct ProblemShape {
    int64 m, k, n, partition_k;
    Axes stack;

    // HEIGHT is the number of blocks in a cluster, which compute vertically adjacent tiles.
    template <int HEIGHT>
    __device__ uint32 count_tile_rows() const { return (m + HEIGHT * TILE_ROWS - 1) / (HEIGHT * TILE_ROWS); }
    __device__ uint32 count_tile_cols() const { return (n + TILE_COLS - 1) / TILE_COLS; }

    template <int HEIGHT>
    __device__ uint32 count_tasks() const {
        return count_tile_rows<HEIGHT>() * count_tile_cols() *
               (IS_STACK ? stack.count() : uint32(k - 1) / uint32(partition_k) + 1);
    }

    template <int HEIGHT>
    __device__ Task get_task(uint32 index) const {
        const uint32 tile_rows = count_tile_rows<HEIGHT>(), tile_cols = count_tile_cols();
        const uint32 layer = index / (tile_rows * tile_cols);
        const uint2 tile = tile_in_order<16 / HEIGHT>(index % (tile_rows * tile_cols), tile_rows, tile_cols);
        const int start = IS_STACK ? 0 : layer * int(partition_k), length = min(int(k) - start, int(partition_k));
        const Cursor<uint32> matrix(stack, IS_STACK ? layer : 0);
        return {int((tile.y * HEIGHT + blockIdx.x % HEIGHT) * TILE_ROWS), int(tile.x * TILE_COLS), start / DEPTH,
                (length + DEPTH - 1) / DEPTH, layer, matrix.a * uint32(m), matrix.b * uint32(n)};
    }
};

__device__ inline Epilogue make_epilogue(const Task& task, const ProblemShape& shape,
                                         const EpilogueArguments& results) {
    return {results.c, shape.m, shape.n, task.layer, results.a_statistics + task.a_offset,
            results.b_statistics + task.b_offset, results.flag};
}

// An integer product is a sum of limb products, each with the weight 256^(i + j). They are computed in descending
// weight, so the total needs only a shift by 8 between weights, and weights beyond its width are skipped. Split terms
// are all multiplied in one pass.
template <class Shift, class Multiply>
__device__ inline void for_each_pass(Shift shift, Multiply multiply) {
    constexpr int MAX_SIGNIFICANCE =
        A_TERMS + B_TERMS - 2 < int(sizeof(Total)) ? A_TERMS + B_TERMS - 2 : sizeof(Total) - 1;
    if constexpr (!IS_INTEGER || MAX_SIGNIFICANCE == 0) {
        multiply(0, 0);
    } else {
#pragma unroll 1
        for (int significance = MAX_SIGNIFICANCE; significance >= 0; --significance) {
            shift();
#pragma unroll 1
            for (int i = max(significance - B_TERMS + 1, 0); i <= min(significance, A_TERMS - 1); ++i)
                multiply(i, significance - i);
        }
    }
}

template <class Value, int COUNT>
__device__ inline void shift_totals(Value (&totals)[COUNT]) {
#if IS_INTEGER
#pragma unroll
    for (Value& total : totals) total = Value(uint64(total) << 8);
#endif
}

// Returns a bit for each partial sum that is too large for underflow to matter.
template <int COUNT, class Part>
__device__ inline uint64 get_no_underflow_mask(const Part* parts) {
    uint64 mask = 0;
#pragma unroll
    for (int i = 0; MAY_UNDERFLOW && i < COUNT; ++i) mask |= uint64(__builtin_fabsf(parts[i]) >= 0x1p-70f) << i;
    return mask;
}
