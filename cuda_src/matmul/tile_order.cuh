#pragma once

// Returns the (column, row) of tile `index`. The order is column-major within each band of HEIGHT tile rows, so that
// concurrent blocks share their inputs in L2.
template <int HEIGHT>
__device__ inline uint2 tile_in_order(uint32 index, uint32 tile_rows, uint32 tile_cols) {
    const uint32 first_row = index / (HEIGHT * tile_cols) * HEIGHT, offset = index % (HEIGHT * tile_cols);
    const uint32 height = min(tile_rows - first_row, uint32(HEIGHT));
    return {offset / height, first_row + offset % height};
}
