// A tile of TILE k-vectors by TILE values of A or B, loaded into shared memory with one k-vector per row.
//
// Parameters:
//   Input                       the type of a value
//   A_IN_COLUMNS, B_IN_COLUMNS  whether the k-vectors are columns in memory, and must be transposed
#pragma once
#include "matmul/lines.cuh"
#include "matmul/tile_order.cuh"

struct OperandTile {
    Input values[TILE][TILE + 1];

    // The tile's position among all k-vectors of a stack, and its size within bounds. The rest is zero-filled.
    struct Position {
        int64 first_k_vector, start;
        int vector_count, depth;
    };

    template <bool TRANSPOSES, int THREADS>
    __device__ Position load(uint32 block, const Input* input, KVectorCounts counts, int64 k, int64 pitch) {
        const int64 count = counts.count_per_matrix;
        const uint32 k_tiles = pitch / TILE, vector_tiles = (count + TILE - 1) / TILE;
        int64 matrix_offset = 0;
        if (TRANSPOSES && counts.total > count)
            matrix_offset = block / (k_tiles * vector_tiles) * count, block %= k_tiles * vector_tiles;
        const uint2 tile = tile_in_order<16>(block, k_tiles, vector_tiles);  // limits atomic contention
        const int64 first = tile.x * int64(TILE), start = tile.y * int64(TILE);
        const int vector_count = min(count - first, int64(TILE)), depth = min(k - start, int64(TILE));

        const int x = threadIdx.x % TILE, y = threadIdx.x / TILE;
        const int64 input_pitch = TRANSPOSES ? count : k;
        const int width = TRANSPOSES ? vector_count : depth, height = TRANSPOSES ? depth : vector_count;
        input += matrix_offset * k + (TRANSPOSES ? start * count + first : first * k + start) + y * input_pitch + x;
        constexpr int STEP = THREADS / TILE;
        Input loaded[TILE / STEP];
#pragma unroll
        for (int i = 0; i < TILE / STEP; ++i)
            loaded[i] = x < width && y + i * STEP < height ? input[i * STEP * input_pitch] : Input(0);
#pragma unroll
        for (int i = 0; i < TILE / STEP; ++i)
            (TRANSPOSES ? values[x][y + i * STEP] : values[y + i * STEP][x]) = loaded[i];
        __syncthreads();  // threads read values that other threads loaded
        return {matrix_offset + first, start, vector_count, depth};
    }
};
