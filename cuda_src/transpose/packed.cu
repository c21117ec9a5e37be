// Transposes elements of any size and any pitch, using only aligned 4-byte accesses.
//
// A thread reads a small square of elements whose rows are multiples of a word, transposes it in registers, and stores
// it in shared memory, which then holds segments of output rows as bytes. If rows are not word-aligned, a funnel shift
// joins two adjacent words, both when loading and when storing.
//
// Each segment is shifted left to the start of a 32-byte sector, so that no two blocks write to the same sector. For
// that, a block also reads the HALO rows above its ROWS.
// Limit: memory bandwidth, minus the cost of the halo and of reading partial sectors.
//
// Parameters:
//   BYTES       the element size, from 1 to 8
//   ROWS, COLS  a block's tile of the input
//   HALO        the extra rows to read; 0 if the output's rows are sector-aligned
//   BATCH       the squares that a thread loads at once
//   IN_ALIGNED  whether the input's rows are word-aligned
#include "common/pack.cuh"
#include "transpose/planes.cuh"

constexpr int THREADS = 256, SECTOR = 32;
constexpr int SIDE = BYTES % 4 == 0 ? 1 : BYTES % 2 == 0 ? 2 : 4;  // of a square, in elements
constexpr int WORDS = SIDE * BYTES / 4;                            // and in words
constexpr int SQUARE_COLS = COLS / SIDE, SQUARE_ROWS = (HALO + ROWS) / SIDE;  // squares per tile
constexpr int PITCH = (SQUARE_ROWS * WORDS + 1) | 1;                      // odd, to avoid bank conflicts
constexpr int SEGMENT_WORDS = ROWS * BYTES / 4;

// Column c of the tile is at [c % SIDE][c / SIDE], so that neighboring threads use different banks.
using SharedTile = uint32[SIDE][SQUARE_COLS][PITCH];

// Returns the word at byte `offset` of the input, which may be the last, incomplete word.
__device__ inline uint32 load_partial_word(const uint8* in, int64 offset, int64 total_bytes) {
    if (offset + 4 <= total_bytes) return *reinterpret_cast<const uint32*>(in + offset);
    uint32 word = 0;
#pragma unroll 1
    for (int i = 0; offset + i < total_bytes; ++i) word |= in[offset + i] << 8 * i;
    return word;
}

__device__ inline void transpose_square(const Pack<uint32, WORDS> (&rows)[SIDE], SharedTile& staged, int x, int y) {
    using Element = Opaque<decltype(widest_word<4 / SIDE>()), BYTES * SIDE / 4>;
#pragma unroll
    for (int col = 0; col < SIDE; ++col) {
        Pack<Element, SIDE> column;
#pragma unroll
        for (int row = 0; row < SIDE; ++row) column.at[row] = same_bits<Pack<Element, SIDE>>(rows[row]).at[col];
#pragma unroll
        for (int i = 0; i < WORDS; ++i) staged[col][x][y * WORDS + i] = same_bits<Pack<uint32, WORDS>>(column).at[i];
    }
}

template <bool AT_EDGE, bool AT_END>
__device__ inline void read_tile(const uint8* in, int64 total_bytes, int64 pitch, const Tile& tile,
                                 SharedTile& staged) {
    constexpr int STEP = THREADS / SQUARE_COLS, STEPS = (SQUARE_ROWS + STEP - 1) / STEP;
    const int x = threadIdx.x % SQUARE_COLS, first_y = threadIdx.x / SQUARE_COLS;
    if (AT_EDGE && x * SIDE >= tile.cols) return;
    const int64 origin = tile.in * BYTES + (first_y * SIDE - HALO) * pitch + x * WORDS * 4;

    // Issue all loads of a batch first, to have enough of them in flight.
#pragma unroll
    for (int batch = 0; batch < STEPS; batch += BATCH) {
        uint32 loaded[BATCH][SIDE][WORDS + 1] = {};
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const int y = first_y + (batch + i) * STEP;
            if (batch + i >= STEPS || ((batch + i + 1) * STEP > SQUARE_ROWS && y >= SQUARE_ROWS)) continue;
#pragma unroll
            for (int j = 0; j < SIDE; ++j) {
                const int row = y * SIDE + j - HALO;
                if (AT_EDGE && (row >= tile.rows || (row < 0 && tile.is_top))) continue;
                const int64 offset =
                    ((origin + j * pitch) & (IN_ALIGNED ? ~0 : ~3)) + (batch + i) * STEP * SIDE * pitch;
                const uint32* source = reinterpret_cast<const uint32*>(in + offset);
#pragma unroll
                for (int w = 0; w < WORDS + !IN_ALIGNED; ++w) {
                    loaded[i][j][w] = AT_END ? load_partial_word(in, offset + 4 * w, total_bytes) : source[w];
                }
            }
        }
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const int y = first_y + (batch + i) * STEP;
            if (batch + i >= STEPS || ((batch + i + 1) * STEP > SQUARE_ROWS && y >= SQUARE_ROWS)) continue;
            Pack<uint32, WORDS> square[SIDE];
#pragma unroll
            for (int j = 0; j < SIDE; ++j) {
                const uint32 shift = IN_ALIGNED ? 0 : 8 * uint32(origin + j * pitch);
#pragma unroll
                for (int w = 0; w < WORDS; ++w) {
                    square[j].at[w] = __funnelshift_r(loaded[i][j][w], loaded[i][j][w + 1], shift);
                }
            }
            transpose_square(square, staged, x, y);
        }
    }
}

template <bool AT_EDGE>
__device__ inline void write_tile(uint8* out, int64 pitch, const Tile& tile, const SharedTile& staged) {
    constexpr int LANES = SEGMENT_WORDS % 32 == 0 ? 32 : SEGMENT_WORDS % 16 == 0 ? 16 : 8;  // threads per segment
    constexpr int STEP = THREADS / LANES;
    const int lane = threadIdx.x % LANES, first_col = threadIdx.x / LANES;
    const int valid_begin = tile.is_top ? 0 : -HALO * BYTES, valid_end = tile.rows * BYTES;
#pragma unroll
    for (int step = 0; step < COLS / STEP; ++step) {
        const int col = first_col + step * STEP;
        if (AT_EDGE && col >= tile.cols) break;
        const int64 start = tile.out * BYTES + col * pitch;
        const int misalignment = HALO ? start % uint64(SECTOR) : 0;
        const uint32* segment = staged[col % SIDE][col / SIDE] + ((HALO * BYTES - misalignment) >> 2) + lane;
#pragma unroll
        for (int w = 0; w < SEGMENT_WORDS; w += LANES) {
            const uint32 word =
                HALO && SIDE > 1 ? __funnelshift_r(segment[w], segment[w + 1], -8 * misalignment) : segment[w];
            const int offset = 4 * (w + lane) - misalignment;
            if (!AT_EDGE || (offset >= valid_begin && offset + 4 <= valid_end)) {
                *reinterpret_cast<uint32*>(out + start + offset) = word;
            } else if (SIDE > 1) {
#pragma unroll 1
                for (int i = max(offset, valid_begin); i < min(offset + 4, valid_end); ++i)
                    out[start + i] = word >> 8 * (i - offset);
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 4)
    transpose_packed(const uint8* __restrict__ in, uint8* __restrict__ out, int64 total_bytes, Planes planes) {
    __shared__ SharedTile staged;
    const Tile tile = this_tile<ROWS, COLS, HALO>(planes);
    const int64 in_pitch = planes.in_pitch * BYTES, out_pitch = planes.out_pitch * BYTES;
    const bool at_edge = tile.rows < ROWS || tile.cols < COLS || (HALO && tile.is_top);
    const bool at_end = SIDE > 1 && (tile.in + tile.cols + SIDE) * BYTES + (tile.rows - 1) * in_pitch + 4 > total_bytes;

    // A funnel shift by 0 still reads the padding word at the end of a segment, so initialize it.
    for (int col = threadIdx.x; HALO && SIDE > 1 && col < COLS; col += THREADS)
        staged[col % SIDE][col / SIDE][SQUARE_ROWS * WORDS] = 0;
    if (at_end) read_tile<true, true>(in, total_bytes, in_pitch, tile, staged);
    else if (at_edge) read_tile<true, false>(in, total_bytes, in_pitch, tile, staged);
    else read_tile<false, false>(in, total_bytes, in_pitch, tile, staged);
    __syncthreads();  // each thread writes elements that other threads loaded

    if (at_edge) write_tile<true>(out, out_pitch, tile, staged);
    else write_tile<false>(out, out_pitch, tile, staged);
}
