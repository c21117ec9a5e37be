// Multiplies terms of any type with mma.sync, on the tensor cores of sm_80 and later.
//
// Each warp computes 64 x WARP_COLS elements of a tile. Copies to shared memory run STAGES - 1 stages ahead, and loads
// from shared memory run one 32-byte slice ahead. The fragments of all term types have the same layout in bytes, so
// only the instruction name differs.
// Limit: on Hopper, mma.sync reaches only about two thirds of wgmma's rate.
//
// Parameters:
//   MMA_TYPES         the part of the instruction name that depends on the term type
//   WARP_COLS         64, or 32 for many terms or wide totals
//   FRAGMENT_BUFFERS  2, or 1 if there are too few registers to load fragments ahead
//   BLOCKS_PER_SM     the blocks that must fit on an SM, which limits their registers
#include "common/async_copy.cuh"
#include "matmul/tensor.cuh"

constexpr int THREADS = 64 * TILE_COLS / WARP_COLS, SLICES = DEPTH_BYTES / 32, SUMS = 2 * WARP_COLS;

// ROWS rows of WIDTH 16-byte chunks, in shared memory.
template <int ROWS, int WIDTH>
struct Tile {
    uint4 chunks[ROWS * WIDTH];

    // The swizzle spreads the eight rows of a fragment over all the banks.
    __device__ static int get_index(int row, int chunk) {
        return row * WIDTH + (chunk ^ (WIDTH < 8 ? row / 2 % 4 : row % 8));
    }

    // `rows` and `width` are the remaining size of the matrix. The rest of the tile is zero-filled.
    __device__ void copy_from(const uint4* origin, uint32 pitch, int rows, int width) {
        const int first = threadIdx.x / WIDTH, chunk = threadIdx.x % WIDTH;
        const int rows_left = chunk < width ? rows - first : 0;
        origin += first * uint64(pitch) + chunk;
#pragma unroll
        for (int row = 0; row < ROWS; row += THREADS / WIDTH)
            copy_async_or_zero<16>(chunks + get_index(first + row, chunk), origin + row * uint64(pitch),
                                   row < rows_left);
    }

    // Loads four fragments of 8 x 16 bytes. Each lane supplies the address of one row of one fragment.
    template <bool TRANSPOSES = false>
    __device__ void load_fragments(uint32 (&words)[4], int row, int chunk) const {
#define LDMATRIX(modifier)                                                                                     \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"                \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                         \
                 : "r"(uint32(__cvta_generic_to_shared(chunks + get_index(row, chunk)))) : "memory")
        if (TRANSPOSES) LDMATRIX(".trans");
        else LDMATRIX("");
    }
};

struct Stage {
    Tile<TILE_ROWS, DEPTH_BYTES / 16> a[PLANES];
    Tile<DIRECT_B ? DEPTH : TILE_COLS, DIRECT_B ? TILE_COLS / 8 : DEPTH_BYTES / 16> b[PLANES];
};
static_assert(sizeof(Stage) == STAGE_BYTES);

#if IS_INTEGER
#define SUM(i) "+r"(sums[i])
#else
#define SUM(i) "+f"(sums[i])
#endif

__device__ inline void mma(Accumulator* sums, const uint32 (&a)[4], const uint32* b) {
    asm("mma.sync.aligned.m16n8" MMA_TYPES " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : SUM(0), SUM(1), SUM(2), SUM(3) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// A warp's operands for one slice.
struct Fragments {
    uint32 a[PLANES][4][4], b[PLANES][WARP_COLS / 16][4];

    __device__ void load(const Stage& stage, int slice, int row, int col) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int plane = 0; plane < PLANES; ++plane) {
#pragma unroll
            for (int j = 0; j < WARP_COLS / 16; ++j) {
                const auto& tile = stage.b[plane];
                if (DIRECT_B)
                    tile.load_fragments<true>(b[plane][j], 16 * slice + lane % 16, col / 8 + 2 * j + lane / 16);
                else
                    tile.load_fragments(b[plane][j], col + 16 * j + lane / 16 * 8 + lane % 8, 2 * slice + lane / 8 % 2);
            }
#pragma unroll
            for (int i = 0; i < 4; ++i)
                stage.a[plane].load_fragments(a[plane][i], row + 16 * i + lane % 16, 2 * slice + lane / 16);
        }
    }

    // Adds products of split terms to a subtotal, in the order that wgmma.cu explains. Adding that to `sums` rounds.
    __device__ void multiply_into(Accumulator (&sums)[SUMS]) const {
#pragma unroll
        for (int index = 0; index < SUMS; index += 4) {
            const int i = index / (SUMS / 4), j = index % (SUMS / 4) / 4;
            Accumulator subtotals[4] = {};
#pragma unroll
            for (int order = PLANES - 1; order >= 0; --order) {
#pragma unroll
                for (int term = 0; term <= order; ++term)
                    mma(IS_SCALED ? subtotals : sums + index, a[term][i], b[order - term][j / 2] + j % 2 * 2);
            }
#pragma unroll
            for (int element = 0; IS_SCALED && element < 4; ++element) sums[index + element] += subtotals[element];
        }
    }
};

// Planes of terms, or an unsplit input matrix. `pitch` and `plane` are strides in chunks.
struct Operand {
    const uint4* chunks;
    int64 pitch, plane;
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    matmul_mma(Operand a, Operand b, ProblemShape shape, EpilogueArguments results) {
    extern __shared__ __align__(128) Stage stages[];
    const Task task = shape.get_task<1>(blockIdx.x);
    const int warp = threadIdx.x / 32, row = warp % 2 * 64, col = warp / 2 * WARP_COLS, steps = task.steps;
    const int rows = shape.m - task.top, cols = shape.n - task.left;
    a.chunks += (task.a_offset + task.top) * a.pitch;
    b.chunks += DIRECT_B ? task.left / 8 : (task.b_offset + task.left) * b.pitch;

    Total totals[SUMS] = {};
    for_each_pass([&] { shift_totals(totals); }, [&](int a_limb, int b_limb) {
        const auto prefetch_stage = [&](Stage& stage, int step) {
            const int start = (task.first_step + step) * DEPTH, chunk = start / (16 / TERM_BYTES);
#pragma unroll
            for (int plane = 0; step < steps && plane < PLANES; ++plane) {
                const uint4* a_source = a.chunks + (a_limb + plane) * a.plane;
                const uint4* b_source = b.chunks + (b_limb + plane) * b.plane;
                stage.a[plane].copy_from(a_source + chunk, a.pitch, rows, a.pitch - chunk);
                if (DIRECT_B) stage.b[plane].copy_from(b_source + start * b.pitch, b.pitch, shape.k - start, cols / 8);
                else stage.b[plane].copy_from(b_source + chunk, b.pitch, cols, b.pitch - chunk);
            }
            end_copy_group();
        };
        __syncthreads();  // all threads have finished the previous pass
        for (int step = 0; step < STAGES - 1; ++step) prefetch_stage(stages[step], step);
        wait_for_copy_groups<STAGES - 2>();
        __syncthreads();  // the first stage is complete

        Fragments fragments[FRAGMENT_BUFFERS];
        fragments[0].load(stages[0], 0, row, col);
#if FOLD_EVERY
        Accumulator sums[SUMS] = {};
#else
        auto& sums = totals;
#endif
        for (int step = 0, current = 0, previous = STAGES - 1; step < steps;) {
#pragma unroll 1
            for (const int end = FOLD_EVERY ? min(step + FOLD_EVERY, steps) : steps; step < end; ++step) {
#pragma unroll
                for (int slice = 0; slice < SLICES; ++slice) {
                    if (FRAGMENT_BUFFERS == 1) fragments[0].multiply_into(sums);
                    if (slice == SLICES - 1) {
                        wait_for_copy_groups<STAGES - 2>();
                        __syncthreads();  // the next stage is complete, and all threads have read this one
                        previous = current, current = current == STAGES - 1 ? 0 : current + 1;
                    }
                    fragments[(slice + 1) % FRAGMENT_BUFFERS].load(stages[current], (slice + 1) % SLICES, row, col);
                    if (slice == 0) prefetch_stage(stages[previous], step + STAGES - 1);
                    if (FRAGMENT_BUFFERS == 2) fragments[slice % FRAGMENT_BUFFERS].multiply_into(sums);
                }
            }
#if FOLD_EVERY
#pragma unroll
            for (int i = 0; i < SUMS; ++i) totals[i] += sums[i], sums[i] = 0;
#endif
        }
    });

    const Epilogue epilogue = make_epilogue(task, shape, results);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int top = task.top + row + 16 * i, left = task.left + col;
        Total* strip = totals + SUMS / 4 * i;
        epilogue.store_tile<WARP_COLS>(strip, top, left, epilogue.load_maxima(top, left),
                                       get_no_underflow_mask<SUMS / 4>(strip));
    }
}
