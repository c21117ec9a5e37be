// Converts A and B to integers, and those to residues from -128 to 127. Each modulus has one plane [k-vector][pitch],
// so the planes form a stack of int8 matrices. The first `a_blocks` blocks process A.
// Limit: memory bandwidth, with the integer units close behind.
//
// Parameters:
//   MODULUS_COUNT  the number of moduli in use
//   NUMBER_WORDS   the 32-bit words in an integer: 2 or 3
//   TILE           the values of a k-vector per block, which divides the pitch
#include "matmul/operand_tile.cuh"
#include "matmul/moduli.cuh"
#include "matmul/norms.cuh"

// A thread stores one pack of each plane.
constexpr int PACK_SIZE = 16, PACKS_PER_ROW = TILE / PACK_SIZE, THREADS = TILE * PACKS_PER_ROW;
constexpr bool IS_FLOAT = Input(0.5) != 0, HAS_SIGN = Input(Input(0) - 1) < Input(1);

__device__ inline Pack<uint32, NUMBER_WORDS> convert_to_words(Input value, double scale) {
    Pack<uint32, NUMBER_WORDS> number;
    if constexpr (NUMBER_WORDS == 2) {
        const uint64 bits = IS_FLOAT ? int64(__builtin_rint(value * scale)) : int64(value);
        number.at[0] = bits, number.at[1] = bits >> 32;
    } else {
        const double rounded = __builtin_rint(value * scale), high = __builtin_floor(rounded * 0x1p-32);
        number.at[0] = uint32(rounded - high * 0x1p32);
        number.at[1] = int64(high), number.at[NUMBER_WORDS - 1] = int64(high) >> 32;
    }
    if (HAS_SIGN) number.at[NUMBER_WORDS - 1] ^= TOP_BIT;
    return number;
}

// The recursion makes each modulus a constant.
template <int INDEX = 0>
__device__ inline void store_residues(uint8* destination, int64 plane_bytes,
                                      const Pack<uint32, NUMBER_WORDS> (&numbers)[PACK_SIZE]) {
    constexpr Modulus MODULUS(INDEX);
    uint32 residues[PACK_SIZE];
    Pack<uint32, PACK_SIZE / 4> pack;
#pragma unroll
    for (int i = 0; i < PACK_SIZE; ++i) residues[i] = MODULUS.reduce<HAS_SIGN>(numbers[i], 128);
#pragma unroll
    for (int i = 0; i < PACK_SIZE / 4; ++i) pack.at[i] = pack_bytes(residues + 4 * i) ^ 0x80808080;  // subtracts 128
    store_pack(reinterpret_cast<uint32*>(destination), pack);
    if constexpr (INDEX + 1 < MODULUS_COUNT) store_residues<INDEX + 1>(destination + plane_bytes, plane_bytes, numbers);
}

// A float64 k-vector is scaled to a 2-norm just below 2^a_bits or 2^b_bits.
extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_residues(const Input* __restrict__ a, const Input* __restrict__ b, uint8* __restrict__ a_planes,
                    uint8* __restrict__ b_planes, int64 m, int64 k, int64 n, int64 pitch, int64 a_blocks,
                    const int* norm_exponents, int64 a_bits, int64 b_bits) {
    __shared__ OperandTile tile;
    const bool is_a = blockIdx.x < a_blocks;
    const OperandTile::Position position = is_a ? tile.load<A_IN_COLUMNS, THREADS>(blockIdx.x, a, {m, m}, k, pitch)
                                       : tile.load<B_IN_COLUMNS, THREADS>(blockIdx.x - a_blocks, b, {n, n}, k, pitch);
    const int row = threadIdx.x / PACKS_PER_ROW, offset = threadIdx.x % PACKS_PER_ROW * PACK_SIZE;
    const int64 k_vector = position.first_k_vector + row;
    if (row >= position.vector_count) return;

    const double scale =
        IS_FLOAT ? make_double_power_of_two((is_a ? a_bits : b_bits) - norm_exponents[is_a ? k_vector : m + k_vector])
                 : 1;
    Pack<uint32, NUMBER_WORDS> numbers[PACK_SIZE];
#pragma unroll
    for (int i = 0; i < PACK_SIZE; ++i) numbers[i] = convert_to_words(tile.values[row][offset + i], scale);
    store_residues((is_a ? a_planes : b_planes) + k_vector * pitch + position.start + offset, (is_a ? m : n) * pitch,
                   numbers);
}
