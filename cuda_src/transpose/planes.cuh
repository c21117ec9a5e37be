// Any permutation that moves the last axis is a stack of 2-D transposes: `cols` is the input's last
// axis, `rows` the output's, and the other axes only determine where each plane starts.
//
// Parameters:
//   STACK_RANK  the number of other axes
#pragma once

struct StackAxis {
    int64 extent, in_stride, out_stride;
};

struct Planes {
    int64 rows, cols;
    int64 in_pitch, out_pitch;  // elements from one row of the input, or of the output, to the next
    StackAxis stack[STACK_RANK + 1];  // one extra, because C++ has no empty arrays
};

struct Tile {
    int64 in, out;   // offsets of its first element
    int rows, cols;  // fewer than a full tile's at the edges
    bool is_top;
};

// Returns this block's tile, for a 1-D grid. Adjacent blocks write adjacent parts of the output. The tiles extend
// EXTRA_ROWS past the last row.
template <int HEIGHT, int WIDTH, int EXTRA_ROWS = 0>
__device__ inline Tile this_tile(const Planes& planes) {
    const uint32 tile_rows = (planes.rows + EXTRA_ROWS + HEIGHT - 1) / HEIGHT;
    const uint32 tile_cols = (planes.cols + WIDTH - 1) / WIDTH;
    uint32 remainder = blockIdx.x;
    const int64 row = remainder % tile_rows * (int64)HEIGHT;
    remainder /= tile_rows;
    const int64 col = (STACK_RANK ? remainder % tile_cols : remainder) * (int64)WIDTH;
    remainder /= tile_cols;
    Tile tile = {row * planes.in_pitch + col, col * planes.out_pitch + row,
                 (int)min(planes.rows - row, (int64)HEIGHT), (int)min(planes.cols - col, (int64)WIDTH), row == 0};
#pragma unroll
    for (int i = STACK_RANK - 1; i >= 0; --i) {
        const uint32 index = i ? remainder % (uint32)planes.stack[i].extent : remainder;
        remainder /= (uint32)planes.stack[i].extent;
        tile.in += index * planes.stack[i].in_stride;
        tile.out += index * planes.stack[i].out_stride;
    }
    return tile;
}
