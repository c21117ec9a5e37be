// Reconstructs the integer product from its residues by the Chinese remainder theorem. If P is the product of the
// moduli, the result is the sum of residue x weight, minus the nearest multiple of P. A number is an array of 32-bit
// words, lowest first.
// Limit: memory bandwidth, with the integer units close behind.
//
// Parameters:
//   Output            the type of C
//   MODULUS_COUNT     the number of moduli in use
//   NUMBER_WORDS      the words in a number
//   WEIGHTS           for each modulus, the number that is 1 modulo it and 0 modulo the others
//   WEIGHT_FRACTIONS  each weight / P, in units of 2^-FRACTION_BITS
//   FRACTION_BITS     the largest precision at which the weighted sum of the fractions fits in 32 bits
//   MINUS_P           -P in two's complement
//   DETECTS_OVERFLOW  whether a result that does not fit in an integer Output sets the flag
#include "matmul/moduli.cuh"
#include "matmul/norms.cuh"

constexpr int THREADS = 256, PACK_SIZE = 8;
constexpr bool IS_FLOAT = Output(0.5) != 0;

__device__ inline Pack<uint32, NUMBER_WORDS> reconstruct_number(const uint2 (&packs)[MODULUS_COUNT], int byte) {
    constexpr uint32 WEIGHT[MODULUS_COUNT][NUMBER_WORDS] = {WEIGHTS}, FRACTION[MODULUS_COUNT] = {WEIGHT_FRACTIONS};
    constexpr uint32 MINUS_P_WORDS[NUMBER_WORDS] = {MINUS_P};
    uint64 sums[NUMBER_WORDS] = {};
    uint32 multiple = 1 << (FRACTION_BITS - 1);
#pragma unroll
    for (int i = 0; i < MODULUS_COUNT; ++i) {
        const uint32 residue = __byte_perm(byte < 4 ? packs[i].x : packs[i].y, 0, 0x4440 + byte % 4);
        multiple += residue * FRACTION[i];
#pragma unroll
        for (int word = 0; word < NUMBER_WORDS; ++word) sums[word] += uint64(residue) * WEIGHT[i][word];
    }
    Pack<uint32, NUMBER_WORDS> number;
    uint64 carry = 0;
#pragma unroll
    for (int word = 0; word < NUMBER_WORDS; ++word, carry >>= 32)
        number.at[word] = carry += sums[word] + uint64(multiple >> FRACTION_BITS) * MINUS_P_WORDS[word];
    return number;
}

__device__ inline double convert_to_double(const Pack<uint32, NUMBER_WORDS>& number) {
    double value = int32(number.at[NUMBER_WORDS - 1]);
#pragma unroll
    for (int word = NUMBER_WORDS - 2; word >= 0; --word) value = value * 0x1p32 + number.at[word];
    return value;
}

template <class Integer>
__device__ inline Integer convert_to_integer(const Pack<uint32, NUMBER_WORDS>& number, int* flag) {
    const Integer value = Integer(uint64(number.at[1]) << 32 | number.at[0]);
    const uint32 sign = value < Integer(1) && value != 0 ? ~0u : 0;
#pragma unroll
    for (int word = sizeof value / 4; DETECTS_OVERFLOW && word < NUMBER_WORDS; ++word) {
        if (number.at[word] != sign) *flag = 1;
    }
    return value;
}

// A row of a plane has `packs_per_row` packs of PACK_SIZE bytes.
extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_crt_reconstruct(const uint2* __restrict__ planes, Output* __restrict__ c, int64 m, int64 n,
                           int64 packs_per_row, const int* __restrict__ norm_exponents, int64 a_bits, int64 b_bits,
                           int* flag) {
    const int64 index = blockIdx.x * int64(THREADS) + threadIdx.x, row = index / packs_per_row;
    if (row >= m) return;
    uint2 residues[MODULUS_COUNT];
#pragma unroll
    for (int i = 0; i < MODULUS_COUNT; ++i) residues[i] = planes[i * m * packs_per_row + index];

    const double row_scale = IS_FLOAT ? make_double_power_of_two(norm_exponents[row] - a_bits) : 1;
#pragma unroll
    for (int byte = 0; byte < PACK_SIZE; byte += 2) {
        const int64 col = get_residue_column(index - row * packs_per_row, byte);
        Pack<Output, 2> pair = {};
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            if (col + i >= n) continue;
            const auto number = reconstruct_number(residues, byte + i);
            pair.at[i] = IS_FLOAT ? Output(convert_to_double(number) * row_scale *
                                           make_double_power_of_two(norm_exponents[m + col + i] - b_bits))
                                  : convert_to_integer<Output>(number, flag);
            if (n % 2) c[row * n + col + i] = pair.at[i];
        }
        if (n % 2 == 0 && col < n) store_pack(c + row * n + col, pair);
    }
}
