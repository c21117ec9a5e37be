// A grid may have only 65,535 blocks in y and z. The launcher folds a larger grid into x, and puts
// this header ahead of the kernel, which then sees the blockIdx and gridDim that it expects.
#pragma once

struct FoldedIndex {
    uint64 x, y, z;
};

__device__ inline FoldedIndex unfolded_grid() { return {FOLDED_GRID}; }

__device__ inline FoldedIndex unfolded_block() {
    const FoldedIndex grid = unfolded_grid();
    const uint64 block = blockIdx.y * (uint64)gridDim.x + blockIdx.x;
    // A few extra blocks may be launched. Their indices lie past the data, so bounds checks stop them.
    if (grid.z > 1) return {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    if (grid.y > 1) return {block % grid.x, block / grid.x, 0};
    return {block, 0, 0};
}

#define blockIdx unfolded_block()
#define gridDim unfolded_grid()
