// Running sums make the work per pixel the same for every radius, in one pass over the image.
//
// A block slides down a vertical strip of the image. Each thread holds the column sums of 16 bytes of the strip: it
// adds the row that enters the window and subtracts the row that leaves. After a block-wide prefix sum, every window's
// total is the difference of two entries. Both steps are exact in integers, even when they wrap around; in floats
// neither would be.
//
// Channels stay interleaved: a row is cols * CHANNELS values, summed with a stride of CHANNELS.
// Limit: instructions, at about twenty per value.
//
// Parameters:
//   T, CHANNELS     uint8 or uint16, and the number of channels, from 1 to 4
//   THREADS         the block size, a multiple of 32
//   THREADS_PER_SM  the threads that must fit on a multiprocessor, which limits their registers
//   ALIGNED         whether rows are multiples of 16 bytes
//   HALO_REMAINDER  radius * CHANNELS % LANES
#include "blur/mean.cuh"
#include "blur/prefix.cuh"
#include "blur/row_segment.cuh"

constexpr int SECTOR = 32 / sizeof(T);
using Segment = RowSegment<0>;

template <int SIGN>
__device__ inline void add_row(uint32 (&sums)[VALUES], const Segment& segment, const Segment::Mask& mask) {
#pragma unroll
    for (int i = 0; i < VALUES; ++i) {
        const uint32 word = segment.get_word(i / LANES, mask);
#if __CUDA_ARCH__ >= 610
        if (sizeof(T) == 1 && !HAS_ALPHA) {  // extracts the byte and adds it in one instruction
            asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sums[i]) : "r"(word), "r"(uint8(SIGN) << i % 4 * 8));
            continue;
        }
#endif
        const auto values = same_bits<Pack<T, LANES>>(word);
        const int lane = i % LANES, alpha = (lane | (CHANNELS - 1)) % LANES;
        sums[i] += SIGN * (HAS_ALPHA && lane != alpha ? values.at[lane] * values.at[alpha] : values.at[lane]);
    }
}

// Divides by multiplying with a reciprocal. It is exact for totals below 2^31 and divisors of at least 2.
struct Divider {
    uint32 divisor = 0, magic = 0, shift = 0;

    __device__ void set_divisor(uint32 new_divisor) {
        if (new_divisor == divisor || new_divisor < 2) return;
        divisor = new_divisor, shift = 31 - __clz(new_divisor - 1);
        magic = ((1ull << (32 + shift)) + new_divisor - 1) / new_divisor;
    }
    __device__ uint32 divide(uint32 total) const { return __umulhi(total, magic) >> shift; }
};

// A block's segment of one output row, counted in values.
struct OutputRow {
    T* values;
    int start, strip, width;  // the segment is start .. start + strip - 1, clipped to the row
    int entry;                // the prefix sum's entry for `start`
    int radius, window_rows;
    Divider divider;

    // REMAINDER is entry % LANES. As a constant, it makes the addresses of all entries constant offsets.
    template <int REMAINDER>
    __device__ void write(const Prefix& prefix) const {
        if constexpr (!ALIGNED && REMAINDER + 1 < LANES) {
            if (entry % uint32(LANES) != REMAINDER) return write<REMAINDER + 1>(prefix);
        }
        constexpr int HIGH = REMAINDER + HALO_REMAINDER;
        constexpr int LOW = (REMAINDER + 4 * LANES - HALO_REMAINDER - CHANNELS) % LANES;
        const int halo = radius * CHANNELS;
        const int high = uint32(entry + halo - HIGH) / LANES, low = uint32(entry - halo - CHANNELS) / LANES;
        const auto load_totals = [&](int word) {
            Pack<uint32, LANES> totals;
#pragma unroll
            for (int i = 0; i < LANES; ++i)
                totals.at[i] = prefix.at(high + word, HIGH + i) - prefix.at(low + word, LOW + i);
            return totals;
        };
        const auto select_mean = [&](const Pack<uint32, LANES>& totals, int i, uint32 unweighted_mean) {
            const int alpha = (i | (CHANNELS - 1)) % LANES;
            return HAS_ALPHA && i != alpha ? quotient(totals.at[i], totals.at[alpha]) : T(unweighted_mean);
        };

        // The words from `first` to `last` - 1 have complete windows, so they share one divisor.
        const int words = strip / uint32(LANES);
        const int first = min(max(halo - start + LANES - 1, 0) / uint32(LANES), uint32(words));
        const int last = max(min(max(width - halo - start, 0) / uint32(LANES), uint32(words)), uint32(first));
#pragma unroll
        for (int step = 0; step < 4; ++step) {
            const int word = step * THREADS + threadIdx.x;
            if (word < first || word >= last) continue;
            const auto totals = load_totals(word);
            Pack<T, LANES> means;
#pragma unroll
            for (int i = 0; i < LANES; ++i) means.at[i] = select_mean(totals, i, divider.divide(totals.at[i]));
            store_pack(values + start + word * LANES, means);
        }
#pragma unroll 1
        for (int n = threadIdx.x; n < words - (last - first); n += THREADS) {
            const int word = n < first ? n : n + last - first;
            const auto totals = load_totals(word);
#pragma unroll
            for (int i = 0; i < LANES; ++i) {
                const uint32 x = start + word * LANES + i;
                if (x >= uint32(width)) continue;
                const uint32 count = window_rows * window_length(int(x / CHANNELS), radius, width / CHANNELS);
                values[x] = select_mean(totals, i, totals.at[i] / count);
            }
        }
    }
};

// A block writes `strip` values of `band` rows, and reads `left_margin` more values to their left.
extern "C" __global__ void __launch_bounds__(THREADS, THREADS_PER_SM / THREADS)
    blur_running(const T* __restrict__ in, T* __restrict__ out, int64 frames, int64 rows, int64 cols,
                 int64 radius_int64, int64 strip, int64 left_margin, int64 band) {
    __shared__ Prefix prefix;
    const int radius = radius_int64, width = cols * CHANNELS, height = rows;
    if (blockIdx.z >= frames) return;
    const int64 frame = blockIdx.z * rows * width;
    const int left = blockIdx.x * strip, thread_x = left - left_margin + threadIdx.x * VALUES;
    const int top = blockIdx.y * band, bottom = min(top + band, rows);
    const bool is_needed = thread_x >= 0 && thread_x < min(left + int(strip) + radius * CHANNELS, width);
    const Segment::Mask mask(thread_x * int(sizeof(T)), width * sizeof(T));
    const auto fetch = [&](Segment& segment, int y) {
        segment.fetch(reinterpret_cast<const uint8*>(in), (frame + y * (int64)width + thread_x) * int(sizeof(T)),
                      frames * rows * width * sizeof(T), mask, is_needed && uint32(y) < uint32(height));
    };

    uint32 sums[VALUES] = {};
    Segment entering, leaving;  // prefetched one iteration ahead
    for (int y = max(top - radius, 0); y < top + radius; y += 2) {
        fetch(entering, y);
        fetch(leaving, y + 1 < top + radius ? y + 1 : -1);
        add_row<1>(sums, entering, mask);
        add_row<1>(sums, leaving, mask);
    }
    fetch(entering, top + radius);
    fetch(leaving, -1);

    OutputRow row = {out + frame + top * (int64)width, left, int(strip), width, int(left_margin), radius, 0, {}};
    for (int y = top; y < bottom; ++y, row.values += width) {
        add_row<1>(sums, entering, mask);
        add_row<-1>(sums, leaving, mask);
        fetch(entering, y + radius + 1);
        fetch(leaving, y - radius);
        prefix.compute(sums);

        // The segment is shifted left to the start of a sector, so that stores are aligned words.
        const int misalignment = ALIGNED ? 0 : (uint32(frame) + uint32(y) * uint32(width)) % SECTOR;
        row.start = left - misalignment, row.entry = int(left_margin) - misalignment;
        row.window_rows = window_length(y, radius, height);
        row.divider.set_divisor(row.window_rows * (2 * radius + 1));
        row.write<0>(prefix);
    }
}
