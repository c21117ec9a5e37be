// Checks, unscales and stores a warp's totals to C. In the tensor cores' layout of 16 rows, each thread holds two
// adjacent elements of every group of 8 columns, in two rows that are 8 apart.
//
// Parameters:
//   Output                the type of C
//   SCALING, RANGE_CHECK  members of Scaling and RangeCheck
//   N_ALIGNED             whether 4 divides n
//   STAGES_OUTPUT         whether C, of float32, is stored through shared memory
//   IS_MODULAR            whether product i of the stack is a product of residues, to be reduced by modulus i
#pragma once
#include "matmul/lines.cuh"
#if IS_MODULAR
#include "matmul/moduli.cuh"
#endif

// The epilogue sets the flag if one of these errors may have corrupted a total.
enum class RangeCheck { none, overflow, overflow_and_underflow };

constexpr bool IS_SCALED = SCALING != Scaling::none, MAY_UNDERFLOW = RANGE_CHECK == RangeCheck::overflow_and_underflow;

struct EpilogueArguments {
    Output* c;
    const Line *a_statistics, *b_statistics;
    int* flag;
};

struct Epilogue {
    Output* c;
    int64 m, n;
    uint32 layer;
    const Line *row_statistics, *col_statistics;
    int* flag;

    // The maximum magnitudes of a warp's rows and 128 columns, which determine their scale factors. They are loaded
    // before the main loop and first used after it, which hides the latency. Lane i holds columns i, i + 32 and so on.
    struct Maxima {
        uint32 rows[2], cols[4];
    };

    __device__ Maxima load_maxima(int64 top, int64 left) const {
        const int lane = threadIdx.x % 32;
        Maxima result;
#pragma unroll
        for (int i = 0; i < 2; ++i)
            result.rows[i] = load_max_magnitude(row_statistics + min(top + lane / 4 + 8 * i, m - 1), SCALING);
#pragma unroll
        for (int i = 0; i < 4; ++i)
            result.cols[i] = load_max_magnitude(col_statistics + min(left + lane + 32 * i, n - 1), SCALING);
        return result;
    }

    // The position of a thread's i-th total in the warp's tile.
    __device__ static int get_row(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
    __device__ static int get_col(int i) { return threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2; }

    // `no_underflow` has a bit for each total that is known to be too large for underflow to matter.
    template <int COLS>
    __device__ void store_tile(Total* totals, int64 top, int64 left, const Maxima& maxima, uint64 no_underflow,
                               float* staging = nullptr) const {
        const int rows = min(m - top, 16LL), cols = min(n - left, int64(COLS));
        if (RANGE_CHECK != RangeCheck::none) check_range<COLS / 2>(totals, rows, cols, no_underflow);
        if constexpr (IS_SCALED) undo_scaling<COLS / 2>(totals, maxima);
#if IS_MODULAR
        store_residues<COLS>(totals, top, left, rows, cols);
#else
        Output* origin = c + (layer * m + top) * n + left;
#if STAGES_OUTPUT
        store_staged(totals, origin, rows, cols, staging);
#else
        store_direct<COLS>(totals, origin, rows, cols);
#endif
#endif
    }

    template <int COUNT>
    __device__ void check_range(const Total* totals, int rows, int cols, uint64 no_underflow) const {
        bool has_error = false;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
#if IS_INTEGER
            const bool is_out_of_range = int64(totals[i]) != int64(Output(totals[i]));
#else
            const bool is_out_of_range =
                !(__builtin_fabsf(totals[i]) < 0x1p126f) || (MAY_UNDERFLOW && !(no_underflow >> i & 1));
#endif
            has_error |= is_out_of_range && get_row(i) < rows && get_col(i) < cols;
        }
        if (has_error) *flag = 1;
    }

    template <int COUNT, class Float>
    __device__ static void undo_scaling(Float* totals, const Maxima& maxima) {
        const int rows[2] = {scale_of(maxima.rows[0], SCALING), scale_of(maxima.rows[1], SCALING)};
        int cols[COUNT / 16], max_scale = max(abs(rows[0]), abs(rows[1]));
#pragma unroll
        for (int i = 0; i < COUNT / 16; ++i) {
            cols[i] = scale_of(maxima.cols[i], SCALING);
            max_scale = max(max_scale, abs(cols[i]));
        }
        const auto shuffle_col = [&](int i, auto value) {
            return SCALING == Scaling::prescaled ? value : __shfl_sync(~0u, value, get_col(i));
        };
        if (SCALING == Scaling::prescaled || __all_sync(~0u, max_scale < 64)) {  // one float can hold both factors
#pragma unroll
            for (int i = 0; i < COUNT; ++i) {
                if (i & 2) continue;
                const float col_power = shuffle_col(i, make_power_of_two(-cols[i / 16]));
                totals[i] *= make_power_of_two(-rows[0]) * col_power;
                totals[i + 2] *= make_power_of_two(-rows[1]) * col_power;
            }
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; ++i)
                totals[i] = times_power_of_two(totals[i], -rows[i / 2 % 2] - shuffle_col(i, cols[i / 16]));
        }
    }

#if IS_MODULAR
    // Stores bytes in the order that `get_residue_column` decodes. Rows are padded to a multiple of 32.
    template <int COLS>
    __device__ void store_residues(const Total* totals, int64 top, int64 left, int rows, int cols) const {
        const Modulus modulus(layer);
        const int64 pitch = (n + 31) / 32 * 32;
#pragma unroll
        for (int pack = 0; pack < COLS / 16; ++pack) {
            const int first = pack / 2 * 16 + pack % 2 * 2;
            uint32 residues[8];
#pragma unroll
            for (int i = 0; i < 8; ++i)
                residues[i] = modulus.reduce<true, 1>({uint32(totals[first + i / 2 * 4 + i % 2]) ^ TOP_BIT});
            Output* output =
                c + (layer * m + top + get_row(first)) * pitch + left + pack / 2 * 32 + threadIdx.x % 4 * 8;
            if (get_row(first) < rows && pack / 2 * 32 < cols)
                *reinterpret_cast<uint2*>(output) = {pack_bytes(residues), pack_bytes(residues + 4)};
        }
    }
#endif

#if STAGES_OUTPUT
    // Stores through the warp's 8 x 128 floats of shared memory, so that each store is contiguous in a row of C.
    __device__ void store_staged(const float* totals, float* origin, int rows, int cols, float* staging) const {
        const int lane = threadIdx.x % 32;
        // The swizzle avoids bank conflicts.
        const auto get_address = [&](int row, int col) { return staging + 128 * row + (col ^ row % 4 * 8); };
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            __syncwarp();  // the previous rows have been read
#pragma unroll
            for (int i = 2 * half; i < 64; i += 4)
                store_pack(get_address(lane / 4, get_col(i)), Pack<float, 2>{totals[i], totals[i + 1]});
            __syncwarp();
#pragma unroll
            for (int row = 0; row < 8; ++row) {
                float* output = origin + (8 * half + row) * n;
                const uint32 width = 8 * half + row < rows ? cols : 0;
                if (N_ALIGNED && 4 * lane < width)
                    store_pack(output + 4 * lane, load_pack<4>(get_address(row, 4 * lane)));
                const int first = lane - reinterpret_cast<uint64>(output) / 4 % 32;
#pragma unroll
                for (int i = 0; !N_ALIGNED && i <= 128; i += 32) {
                    if (uint32(first + i) < width) output[first + i] = *get_address(row, first + i);
                }
            }
        }
    }
#endif

    template <int COLS>
    __device__ void store_direct(const Total* totals, Output* origin, int rows, int cols) const {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int row = get_row(2 * half), width = row < rows ? cols : 0;
#pragma unroll
            for (int col = 0; col < COLS; col += 16) {
                const Total* source = totals + col / 2 + 2 * half;
                const Pack<Output, 2> pairs[2] = {{Output(source[0]), Output(source[1])},
                                                  {Output(source[4]), Output(source[5])}};
                store_pairs(origin + row * n + col, pairs, width - col);
            }
        }
    }

    template <class Pair>
    __device__ static void store_pairs(Output* output, const Pair (&pairs)[2], int width) {
        const int lane = threadIdx.x % 4;
        if constexpr (sizeof(Pair) == 4 && N_ALIGNED) {  // adjacent lanes exchange a pair, to fill sectors
            const uint32 first = same_bits<uint32>(pairs[0]), second = same_bits<uint32>(pairs[1]);
            const uint32 exchanged = __shfl_xor_sync(~0u, lane % 2 ? first : second, 1);
            const int col = lane % 2 * 8 + lane / 2 * 4;
            if (col < width)
                *reinterpret_cast<uint2*>(output + col) = lane % 2 ? uint2{exchanged, second} : uint2{first, exchanged};
        } else if constexpr (sizeof(Pair) == 8 && !N_ALIGNED) {  // shift by one element if the row is misaligned
            const int shift = reinterpret_cast<uint64>(output) / 4 % 2, end = min(width, 16);
            if (shift && lane == 0 && end > 0) output[0] = pairs[0].at[0];
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                const Output next = __shfl_sync(~0u, lane ? pairs[i].at[0] : pairs[1].at[0], lane + 1, 4);
                const Pair pair = shift ? Pair{pairs[i].at[1], next} : pairs[i];
                const int col = 8 * i + 2 * lane + shift;
                if (col + 1 < end) store_pack(output + col, pair);
                else if (col < end) output[col] = pair.at[0];
            }
        } else {
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                const int col = 8 * i + 2 * lane;
                if (N_ALIGNED && col < width) store_pack(output + col, pairs[i]);
                if (!N_ALIGNED && col < width) output[col] = pairs[i].at[0];
                if (!N_ALIGNED && col + 1 < width) output[col + 1] = pairs[i].at[1];
            }
        }
    }
};
