// Blurs bytes with a small window, without shared memory or barriers. A thread slides down a strip that is 16 bytes
// wide. It sums along each row with __dp4a, whose constant operand selects the window's bytes, and holds the previous
// rows' sums in registers.
// Limit: memory bandwidth when rows are ALIGNED; otherwise the shifts that align loads and stores.
//
// Parameters:
//   CHANNELS  the number of uint8 channels, from 1 to 4
//   RADIUS    1 or 2
//   THREADS   the block size, a multiple of 32
//   ALIGNED   whether rows are multiples of 16 bytes
#include "blur/mean.cuh"
#include "blur/row_segment.cuh"

constexpr int HALO_BYTES = RADIUS * CHANNELS, HALO_WORDS = (HALO_BYTES + 3) / 4;
constexpr int BATCH = 4;  // rows in flight
using Segment = RowSegment<HALO_WORDS>;

// Returns a mask with a 1 in each byte of the segment's `word` that lies in the window of `value`.
__device__ constexpr uint32 get_window_mask(int value, int word) {
    uint32 ones = 0;
    for (int byte = 0; byte < 4; ++byte) {
        const int distance = 4 * (word - HALO_WORDS) + byte - value;
        if (distance >= -HALO_BYTES && distance <= HALO_BYTES && distance % CHANNELS == 0) ones |= 1u << 8 * byte;
    }
    return ones;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    blur_stencil(const uint8* __restrict__ in, uint8* __restrict__ out, int64 frames, int64 rows, int64 cols,
                 int64 band) {
    const int thread = blockIdx.x * THREADS + threadIdx.x;
    const int x = 16 * (ALIGNED ? thread : thread - thread / 32 - 1);  // if unaligned, lane 0 only feeds lane 1
    const int width = cols * CHANNELS, height = rows, top = blockIdx.y * band, bottom = min(top + band, rows);
    if (x - 16 * int(threadIdx.x % 32) >= width || blockIdx.z >= frames) return;
    const int64 frame = blockIdx.z * rows * width;
    const Segment::Mask mask(x, width);

    // total * ceil(2^24 / count) has the quotient in its top byte, for counts up to 256.
    uint32 reciprocals[16], previous_sums[2 * RADIUS][16] = {};
    int cached_window_rows = 0;

    for (int first = top - RADIUS; first < bottom + RADIUS; first += BATCH) {
        Segment segments[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const bool is_enabled = first + i >= 0 && first + i < min(height, bottom + RADIUS) && x < width + 16;
            segments[i].fetch(in, frame + (first + i) * (int64)width + x, frames * rows * width, mask, is_enabled);
        }
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            uint32 totals[16];
#pragma unroll
            for (int value = 0; value < 16; ++value) {
                uint32 sum = 0;
#pragma unroll
                for (int word = 0; word < Segment::WORDS; ++word) {
                    if (get_window_mask(value, word))
                        sum = __dp4a(segments[i].get_word(word, mask), get_window_mask(value, word), sum);
                }
                totals[value] = sum;
#pragma unroll
                for (int age = 0; age < 2 * RADIUS; ++age) totals[value] += previous_sums[age][value];
                previous_sums[i % (2 * RADIUS)][value] = sum;
            }

            const int y = first + i - RADIUS;
            if (y < top || y >= bottom) continue;
            if (const int window_rows = window_length(y, RADIUS, height); window_rows != cached_window_rows) {
                cached_window_rows = window_rows;
                const bool is_inside = x >= HALO_BYTES && x + 16 + HALO_BYTES <= width;
#pragma unroll
                for (int value = 0; value < 16; ++value) {
                    const int col = min(max(x + value, 0), width - 1) / CHANNELS;
                    reciprocals[value] = is_inside && value ? reciprocals[0]
                        : 0xffffffu / (window_rows * window_length(col, RADIUS, int(cols))) + 1;
                }
            }
            Pack<uint32, 4> means;
#pragma unroll
            for (int word = 0; word < 4; ++word) {
                const auto scale_total = [&](int byte) {
                    return totals[4 * word + byte] * reciprocals[4 * word + byte];
                };
                means.at[word] = __byte_perm(__byte_perm(scale_total(0), scale_total(1), 0x73),
                                             __byte_perm(scale_total(2), scale_total(3), 0x73), 0x5410);
            }
            store_segment(out, frame + y * (int64)width, x, width, means, ALIGNED || threadIdx.x % 32);
        }
    }
}
