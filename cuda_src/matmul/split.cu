// Splits the values of A and B into the narrow terms that tensor cores multiply. Each term has one zero-padded plane
// [k-vector][pitch], where a k-vector is a row of A or a column of B. The k-vectors of a stack are consecutive. The
// first `a_blocks` blocks process A.
// Limit: memory bandwidth.
//
// Parameters:
//   A_TERMS, B_TERMS    the terms per value
//   A_SIGNED, B_SIGNED  whether the limbs are signed
#include "matmul/operand_tile.cuh"
#include "matmul/splitter.cuh"

template <int TERMS, bool SIGNED, bool TRANSPOSES>
__device__ inline void split_tile(OperandTile& tile, uint32 block, const Input* input, Term* planes,
                                  KVectorCounts counts, int64 k, int64 pitch, Line* statistics, uint64* exactness) {
    const OperandTile::Position position = tile.load<TRANSPOSES, THREADS>(block, input, counts, k, pitch);
#pragma unroll
    for (int step = 0; step < TILE; step += THREADS / PACKS_PER_ROW) {
        const int row = step + threadIdx.x / PACKS_PER_ROW, offset = threadIdx.x % PACKS_PER_ROW * PACK_SIZE;
        Line* row_statistics = row < position.vector_count ? statistics + position.first_k_vector + row : nullptr;
        const int scale = row_statistics ? scale_of(load_max_magnitude(row_statistics, SCALING), SCALING) : 0;
        Splitter<TERMS, SIGNED> splitter;
        splitter.split_pack([&](int i) { return tile.values[row][offset + i]; }, scale, position.depth - offset);
        if (FORMAT == TermFormat::f16x2) splitter.merge_statistics(row_statistics, exactness);
        if (!row_statistics) continue;
#pragma unroll
        for (int term = 0; term < TERMS; ++term) {
            store_pack(planes + (term * counts.total + position.first_k_vector + row) * pitch + position.start + offset,
                       splitter.packs[term]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_split(const Input* __restrict__ a, const Input* __restrict__ b, Term* __restrict__ a_planes,
                 Term* __restrict__ b_planes, KVectorCounts a_counts, KVectorCounts b_counts, int64 k, int64 pitch,
                 int64 a_blocks, Line* statistics, uint64* exactness) {
    __shared__ OperandTile tile;
    if (blockIdx.x < a_blocks) {
        split_tile<A_TERMS, A_SIGNED, A_IN_COLUMNS>(tile, blockIdx.x, a, a_planes, a_counts, k, pitch, statistics,
                                                    exactness);
    } else {
        split_tile<B_TERMS, B_SIGNED, B_IN_COLUMNS>(tile, blockIdx.x - a_blocks, b, b_planes, b_counts, k, pitch,
                                                    statistics + a_counts.total, exactness + 1);
    }
}
