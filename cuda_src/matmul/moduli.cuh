// Arithmetic modulo coprime moduli of up to 256. A residue fits in a byte, which tensor cores can multiply.
//
// Parameters:
//   MODULI  the comma-separated moduli
#pragma once
#include "common/pack.cuh"

struct Modulus {
    uint32 value = 0, reciprocal = 0;
    uint32 weights[3] = {};  // byte i is the residue of 256^i

    __device__ constexpr explicit Modulus(int index) {
        constexpr uint16 VALUES[] = {MODULI};
        value = VALUES[index], reciprocal = 0xffffffff / value + 1;
        uint32 weight = 1;
#pragma unroll
        for (int i = 0; i < 12; ++i, weight = weight * 256 % value) weights[i / 4] |= weight << i % 4 * 8;
    }

    // Returns the residue of `addend` + `number`, which has LENGTH words, lowest first. The caller must flip the top
    // bit of a signed number. That adds a power of two, which is subtracted here.
    template <bool HAS_SIGN, int LENGTH>
    __device__ uint32 reduce(const Pack<uint32, LENGTH>& number, uint32 addend = 0) const {
        uint32 sum = addend + (HAS_SIGN ? 128 * (value - (weights[LENGTH - 1] >> 24)) : 0);
#pragma unroll
        for (int i = 0; i < LENGTH; ++i) sum = __dp4a(number.at[i], weights[i], sum);
        return sum - __umulhi(sum, reciprocal) * value;  // exact below 2^24
    }
};

constexpr uint32 TOP_BIT = 0x80000000;

__device__ inline uint32 pack_bytes(const uint32* bytes) {
    return __byte_perm(__byte_perm(bytes[0], bytes[1], 0x40), __byte_perm(bytes[2], bytes[3], 0x40), 0x5410);
}

// A row of C's residues is stored in the tensor cores' layout. Of every 32 columns, a thread holds a pack of 8 bytes:
// two adjacent columns from each group of 8.
__device__ inline int64 get_residue_column(int64 pack, int byte) {
    return pack / 4 * 32 + pack % 4 * 2 + byte / 2 * 8 + byte % 2;
}
