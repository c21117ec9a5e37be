// A thread's segment of an image row: 16 bytes and HALO words on each side, zero outside the image.
// Unless rows are ALIGNED, it is fetched as aligned words and shifted on use.
//
// Parameters:
//   ALIGNED  whether rows are multiples of 16 bytes
#pragma once
#include "common/pack.cuh"

template <int HALO>
struct RowSegment {
    static constexpr int WORDS = 4 + 2 * HALO, FETCHED = ALIGNED ? WORDS : WORDS + 2;

    // Selects the bytes of the segment that lie in the row. It is the same for every row.
    struct Mask {
        uint32 word_masks[WORDS];

        // The 16 bytes start at byte `x` of a row of `width` bytes.
        __device__ Mask(int x, int width) {
#pragma unroll
            for (int i = 0; i < WORDS; ++i) {
                const int start = x + 4 * (i - HALO);
                const int valid_bytes = start < 0 ? 0 : max(min(width - start, 4), 0);
                word_masks[i] = valid_bytes == 4 ? ~0u : ~(~0u << 8 * valid_bytes);
            }
        }
    };

    Pack<uint32, FETCHED> words;
    int skew;

    // Loads the segment at byte `offset` of an image of `image_bytes` bytes, or zeros unless `is_enabled`.
    __device__ void fetch(const uint8* image, int64 offset, int64 image_bytes, const Mask& mask, bool is_enabled) {
        words = {};
#if ALIGNED
        const uint32* source = reinterpret_cast<const uint32*>(image + offset);
        const auto middle = is_enabled && mask.word_masks[HALO] ? load_pack<4>(source) : Pack<uint32, 4>{};
#pragma unroll
        for (int i = 0; i < WORDS; ++i) {
            if (i >= HALO && i < HALO + 4) words.at[i] = middle.at[i - HALO];
            else if (is_enabled && mask.word_masks[i]) words.at[i] = source[i - HALO];
        }
#else
        const int64 start = (offset - 4 * HALO) & ~7;
        skew = (offset - 4 * HALO) & 7;
        if (is_enabled && start >= 0 && start + 4 * FETCHED <= image_bytes) {
#pragma unroll
            for (int i = 0; i < FETCHED; i += 2) {
                const auto pair = load_pack<2>(reinterpret_cast<const uint32*>(image + start) + i);
                words.at[i] = pair.at[0], words.at[i + 1] = pair.at[1];
            }
        } else if (is_enabled) {  // at either end of the image, load byte by byte, through a shift register
#pragma unroll 1
            for (int64 byte = start; byte < start + 4 * FETCHED; ++byte) {
                const uint32 next = byte >= 0 && byte < image_bytes ? image[byte] : 0;
#pragma unroll
                for (int i = 0; i < FETCHED; ++i) {
                    words.at[i] = __funnelshift_r(words.at[i], i + 1 < FETCHED ? words.at[(i + 1) % FETCHED] : next, 8);
                }
            }
        }
#endif
    }

    __device__ uint32 get_word(int i, const Mask& mask) const {
#if ALIGNED
        return words.at[i];
#else
        const uint32 low = skew < 4 ? words.at[i] : words.at[i + 1],
                     high = skew < 4 ? words.at[i + 1] : words.at[i + 2];
        return __funnelshift_r(low, high, 8 * skew) & mask.word_masks[i];
#endif
    }
};

// Stores 16 bytes at `x` of the row at `row`. If rows are unaligned, a thread stores the aligned 16 bytes that start
// `misalignment` bytes before its segment, and gets the leading bytes from the previous lane.
__device__ inline void store_segment(uint8* out, int64 row, int x, int width, const Pack<uint32, 4>& means,
                                     bool is_enabled) {
#if ALIGNED
    if (is_enabled && x < width) store_pack(reinterpret_cast<uint32*>(out + row + x), means);
#else
    const int misalignment = row % 16u, skip = 16 - misalignment, start = x - misalignment;
    uint32 words[9] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = __shfl_up_sync(~0u, means.at[i], 1), words[4 + i] = means.at[i];
#pragma unroll
    for (int step = 2; step > 0; --step) {
#pragma unroll
        for (int i = 0; i < 4 + step; ++i) words[i] = skip & 4 * step ? words[i + step] : words[i];
    }
    Pack<uint32, 4> shifted;
#pragma unroll
    for (int i = 0; i < 4; ++i)
        shifted.at[i] = misalignment ? __funnelshift_r(words[i], words[i + 1], 8 * skip) : means.at[i];
    if (!is_enabled) return;
    if (start >= 0 && start + 16 <= width) return store_pack(reinterpret_cast<uint32*>(out + row + start), shifted);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        if (uint32(start + i) < uint32(width)) out[row + start + i] = shifted.at[i / 4] >> i % 4 * 8;
    }
#endif
}
