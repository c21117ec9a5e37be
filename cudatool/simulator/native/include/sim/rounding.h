// Conversions in CUDA's four rounding modes: to integers, and to and from the 16-bit floats.
#pragma once
#include "sim/bits.h"

#define SIM_PURE SIM_UNCHECKED __attribute__((const))
#define SIM_EACH_MODE(F, ...) F(rn, __VA_ARGS__) F(rz, __VA_ARGS__) F(ru, __VA_ARGS__) F(rd, __VA_ARGS__)

namespace sim {

enum class Round { rn, rz, ru, rd };  // to nearest even, toward zero, up, down

// Saturates. A NaN gives 0, but only the top bit where either type has 64 bits.
template <class Integer, class Real>
SIM_PURE Integer to_integer(Real x, Round mode) {
    constexpr Integer top_bit = Bits(1) << (8 * sizeof(Integer) - 1), least = top_bit < 0 ? top_bit : 0, most = ~least;
    if (x != x) return sizeof(Real) == 8 || sizeof(Integer) == 8 ? top_bit : 0;
    const double whole = mode == Round::rn   ? __builtin_rint(x)
                         : mode == Round::rz ? __builtin_trunc(x)
                         : mode == Round::ru ? __builtin_ceil(x)
                                             : __builtin_floor(x);
    return whole <= least ? least : whole >= double(most) ? most : Integer(whole);
}

// An inexact double whose last bit is set can be rounded again, to fewer bits, as if from the exact value.
template <int = 0>
SIM_PURE double odd_sum(double a, double b) {
    const double sum = a + b, from_b = sum - a, error = (a - (sum - from_b)) + (b - from_b);
    const Bits bits = bits_as<Bits>(sum);
    if (!(error < 0 || error > 0) || bits & 1) return sum;
    return bits_as<double>((error < 0) == (sum < 0) ? bits + 1 : bits - 1);
}
template <class Number>
SIM_INLINE double odd_double(Number x) {
    if constexpr (sizeof x == 8 && Number(0.5) == 0) return odd_sum(x & ~Number(0xffff), x & 0xffff);
    else return x;
}

template <int EXPONENT_BITS>
struct Float16 {
    static constexpr int FRACTION_BITS = 15 - EXPONENT_BITS, LEAST_EXPONENT = 2 - (1 << (EXPONENT_BITS - 1));
    static constexpr int INFINITY_BITS = 0x8000 - (1 << FRACTION_BITS), NAN_BITS = 0x7fff;

    static SIM_PURE float widen(unsigned bits) {
        if (EXPONENT_BITS == 8) return bits_as<float>(bits << 16);
        const unsigned sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
        if (magnitude >= INFINITY_BITS)
            return bits_as<float>(magnitude > INFINITY_BITS ? 0x7fffffff : sign | 0x7f800000);
        return bits_as<float>(sign | magnitude << 13) * 0x1p112f;
    }

    static SIM_PURE unsigned short narrow(double x, Round mode) {
        if (x != x) return NAN_BITS;
        const Bits bits = bits_as<Bits>(x);
        const int sign = bits >> 48 & 0x8000, exponent = int(bits >> 52 & 0x7ff) - 1023;
        const int kept_exponent = exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent;
        const int excess = 52 - FRACTION_BITS + kept_exponent - exponent, dropped = excess < 63 ? excess : 63;
        const Bits significand = (bits & ((Bits(1) << 52) - 1)) | Bits(x != 0) << 52;
        const Bits kept = significand >> dropped, rest = significand - (kept << dropped);
        const bool is_nearest = mode == Round::rn, is_outward = mode == (sign ? Round::rd : Round::ru);
        const bool grows = is_nearest ? rest + (kept & 1) > Bits(1) << (dropped - 1) : is_outward && rest;
        const int magnitude = ((kept_exponent - LEAST_EXPONENT) << FRACTION_BITS) + kept + grows;
        const int most = is_nearest || is_outward || __builtin_isinf(x) ? INFINITY_BITS : INFINITY_BITS - 1;
        return sign | (magnitude < most ? magnitude : most);
    }
};

// Into [0, 1], with 0 for a NaN.
SIM_FUNCTION double saturate(double x) { return __builtin_fmin(__builtin_fmax(x, 0.0), 1.0) + 0.0; }

}  // namespace sim
