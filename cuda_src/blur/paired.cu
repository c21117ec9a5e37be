// Running sums of bytes, two per register. The sum of up to 15 x 15 bytes fits in 16 bits, so a thread processes two
// horizontal bands of the image at once, one in each half of its registers, and each addition serves both.
//
// A thread holds the column sums of 16 bytes: it adds the row that enters the window and subtracts the row that leaves.
// It slides the window along the row in the same way, and gets its neighbors' sums with shuffles. The outer lanes of a
// warp only supply the halo.
// Limit: memory bandwidth, since the row that leaves is read again.
//
// Parameters:
//   CHANNELS  the number of uint8 channels, from 1 to 4
//   RADIUS    up to 7
//   THREADS   the block size, a multiple of 32
//   ALIGNED   whether rows are multiples of 16 bytes
#include "blur/mean.cuh"
#include "blur/row_segment.cuh"

constexpr int SIDE = 2 * RADIUS + 1, HALO = RADIUS * CHANNELS;
constexpr int HALO_LANES = (HALO + 15) / 16;  // on each side of a warp
constexpr int FIRST_LANE = HALO_LANES + !ALIGNED, OUTPUT_LANES = 32 - HALO_LANES - FIRST_LANE;
using Segment = RowSegment<0>;

template <int SIGN>
__device__ inline void add_rows(uint32 (&sums)[16], const Segment (&rows)[2], const Segment::Mask& mask) {
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
        const uint32 interleaved =
            __byte_perm(rows[0].get_word(i / 4, mask), rows[1].get_word(i / 4, mask), i % 4 ? 0x7632 : 0x5410);
        sums[i] += uint32(SIGN) * (interleaved & 0x00ff00ff);
        sums[i + 1] += uint32(SIGN) * __byte_perm(interleaved, 0, 0x4341);
    }
}

__device__ inline void sum_along_row(const uint32 (&sums)[16], uint32 (&totals)[16]) {
    uint32 neighborhood[16 + 2 * HALO];
#pragma unroll
    for (int i = 0; i < 16 + 2 * HALO; ++i) {
        const int index = i - HALO + 32, lane_offset = index / 16 - 2;
        neighborhood[i] =
            lane_offset ? __shfl_sync(~0u, sums[index % 16], threadIdx.x + lane_offset) : sums[index % 16];
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        if (i >= CHANNELS) {
            const int previous = i < CHANNELS ? 0 : i - CHANNELS;
            totals[i] = totals[previous] + neighborhood[i + 2 * HALO] - neighborhood[previous];
            continue;
        }
        totals[i] = 0;
#pragma unroll
        for (int k = 0; k < SIDE; ++k) totals[i] += neighborhood[i + k * CHANNELS];
    }
}

// total * ceil(2^24 / count) has the quotient in its top byte, for counts up to 256.
template <class Reciprocal>
__device__ inline Pack<uint32, 4> compute_means(const uint32 (&totals)[16], int half, Reciprocal get_reciprocal) {
    const auto scale_total = [&](int i) { return (half ? totals[i] >> 16 : totals[i] & 0xffff) * get_reciprocal(i); };
    Pack<uint32, 4> means;
#pragma unroll
    for (int i = 0; i < 16; i += 4) {
        means.at[i / 4] = __byte_perm(__byte_perm(scale_total(i), scale_total(i + 1), 0x73),
                                      __byte_perm(scale_total(i + 2), scale_total(i + 3), 0x73), 0x5410);
    }
    return means;
}

extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS)
    blur_paired(const uint8* __restrict__ in, uint8* __restrict__ out, int64 frames, int64 rows, int64 cols,
                int64 band_rows) {
    __shared__ uint32 reciprocals[SIDE * SIDE + 1];
    for (int count = threadIdx.x; count <= SIDE * SIDE; count += THREADS)
        reciprocals[count] = 0xffffffu / max(count, 1) + 1;
    __syncthreads();  // the table is complete

    const int lane = threadIdx.x % 32, first = (blockIdx.x * THREADS + threadIdx.x) / 32 * OUTPUT_LANES * 16;
    const int x = first + 16 * (lane - FIRST_LANE), width = cols * CHANNELS, height = rows, band = band_rows;
    if (first >= width + 16 || blockIdx.z >= frames) return;
    const int top = blockIdx.y * 2 * band;
    const int64 frame = blockIdx.z * rows * width;
    const bool is_inside = x >= HALO && x + 16 + HALO <= width;
    const Segment::Mask mask(x, width);
    Pack<uint32, 4> window_cols = {};  // the window's width at each value, one byte each
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        const int col = min(max(x + i, 0), width - 1) / CHANNELS;
        window_cols.at[i / 4] |= window_length(col, RADIUS, int(cols)) << i % 4 * 8;
    }

    Segment entering[2], leaving[2];  // prefetched one iteration ahead
    const auto fetch = [&](Segment (&segments)[2], int y, bool is_enabled) {
#pragma unroll
        for (int half = 0; half < 2; ++half, y += band) {
            const bool exists = uint32(y) < uint32(height) && uint32(x) < uint32(width);
            segments[half].fetch(in, frame + y * int64(width) + x, frames * rows * width, mask, is_enabled && exists);
        }
    };
    uint32 sums[16] = {};
#pragma unroll 1
    for (int y = top - RADIUS; y < top + RADIUS; y += 2) {
        fetch(entering, y, true), fetch(leaving, y + 1, true);
        add_rows<1>(sums, entering, mask), add_rows<1>(sums, leaving, mask);
    }
    fetch(entering, top + RADIUS, true), fetch(leaving, 0, false);

#pragma unroll 1
    for (int y = top; y < min(top + band, height); ++y) {
        add_rows<1>(sums, entering, mask), add_rows<-1>(sums, leaving, mask);
        fetch(entering, y + RADIUS + 1, true), fetch(leaving, y - RADIUS, true);
        uint32 totals[16];
        sum_along_row(sums, totals);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int row = y + half * band;
            if (row >= height) continue;
            const int window_rows = window_length(row, RADIUS, height);
            const uint32 interior_reciprocal = reciprocals[window_rows * SIDE];
            const auto get_edge_reciprocal = [&](int i) {
                return reciprocals[window_rows * uint8(window_cols.at[i / 4] >> i % 4 * 8)];
            };
            const auto means = is_inside ? compute_means(totals, half, [&](int) { return interior_reciprocal; })
                                         : compute_means(totals, half, get_edge_reciprocal);
            store_segment(out, frame + row * int64(width), x, width, means,
                          lane >= FIRST_LANE && lane < 32 - HALO_LANES);
        }
    }
}
