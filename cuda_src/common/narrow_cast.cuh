// Converts an exact result to a narrower type, and handles overflow according to an Overflow mode.
#pragma once
#include "common/overflow.cuh"

template <class Number>
constexpr bool IS_INTEGRAL = false;
#define DECLARE_INTEGRAL(Number) template <> constexpr bool IS_INTEGRAL<Number> = true;
DECLARE_INTEGRAL(int8) DECLARE_INTEGRAL(int16) DECLARE_INTEGRAL(int32) DECLARE_INTEGRAL(int64)
DECLARE_INTEGRAL(uint8) DECLARE_INTEGRAL(uint16) DECLARE_INTEGRAL(uint32) DECLARE_INTEGRAL(uint64)
#undef DECLARE_INTEGRAL

template <class Integer>
struct IntegerLimits {
    static constexpr bool HAS_SIGN = Integer(-1) < Integer(1);
    static constexpr Integer HIGHEST = ~0ull >> (64 - 8 * sizeof(Integer) + HAS_SIGN);
    static constexpr Integer LOWEST = HAS_SIGN ? ~HIGHEST : 0;
};

// Unless Result is a float, Exact must be an integer type that holds every value of Result.
template <class Result, Overflow MODE, class Exact>
__device__ inline Result narrow_cast(Exact value, OverflowTarget overflow) {
    if constexpr (!IS_INTEGRAL<Result> || MODE == Overflow::wrap) {
        return Result(value);
    } else {
        constexpr Exact LOWEST = IntegerLimits<Result>::LOWEST, HIGHEST = IntegerLimits<Result>::HIGHEST;
        const Exact clamped = value >= HIGHEST ? HIGHEST : value > LOWEST ? value : LOWEST;
        record_overflow<MODE>(overflow, clamped != value);
        return Result(clamped);
    }
}

// If Result is an integer, this rounds to nearest with ties to even, and converts NaN to 0.
template <class Result, Overflow MODE, class Float>
__device__ inline Result round_cast(Float value, OverflowTarget overflow) {
    if constexpr (!IS_INTEGRAL<Result>) {
        return Result(value);
    } else {
#ifdef __CUDA_ARCH__
        // The hardware conversion saturates, and converts NaN to 0.
        if constexpr (sizeof(Result) <= 2) {
            if (sizeof value == 4 && MODE == Overflow::saturate)
                return narrow_cast<Result, MODE>(__float2int_rn(value), overflow);
        }
#endif
        using Limits = IntegerLimits<Result>;
        // HIGHEST + 1 is a power of two, so it is exact as a Float.
        constexpr Float LOWEST = Limits::LOWEST, LIMIT = 2 * Float(Limits::HIGHEST / 2 + 1);
        const Float rounded = sizeof value == 4 ? Float(__builtin_rintf(value)) : Float(__builtin_rint(value));
        if (rounded >= LOWEST && rounded < LIMIT) return Result(rounded);
        record_overflow<MODE>(overflow, 1);
        return rounded > 0 ? Limits::HIGHEST : rounded < 0 ? Limits::LOWEST : Result(0);
    }
}
