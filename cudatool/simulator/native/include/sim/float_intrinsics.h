// CUDA's intrinsics on float and double: the fast ones, and those that name a rounding mode.
#pragma once
#include <fenv.h>
#include <math.h>

#include "sim/rounding.h"

// The C library declares functions of its own by these names.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define __powf sim::fast_power

SIM_FUNCTION float __fdividef(float a, float b) { return a / b; }
SIM_FUNCTION float __saturatef(float x) { return sim::saturate(x); }
SIM_FUNCTION float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }

namespace sim {

// As on the GPU, a negative base gives a NaN.
SIM_FUNCTION float fast_power(float base, float exponent) { return exp2(exponent * log2(double(base))); }

// Hides where a value comes from, so that no product is fused with a sum.
template <class T>
SIM_INLINE T unfused(T x) {
    __asm__("" : "+g"(x));
    return x;
}

// Through volatiles, so that the compiler keeps the operation between the two changes of mode.
template <class Result, class Operation, class Operand>
SIM_UNCHECKED Result rounded(Round mode, Operation operation, Operand a, Operand b = 0, Operand c = 0) {
    const volatile Operand first = a, second = b, third = c;
    fesetround(mode == Round::rz ? FE_TOWARDZERO : mode == Round::ru ? FE_UPWARD : FE_DOWNWARD);
    const volatile Result result = operation(first, second, third);
    fesetround(FE_TONEAREST);
    return result;
}

}  // namespace sim

#define SIM_ROUNDED(mode, name, Result, Operand, parameters, value, ...)                            \
    SIM_FUNCTION Result name##_##mode parameters {                                                  \
        if (sim::Round::mode == sim::Round::rn) return sim::unfused<Result>(value);                 \
        const auto operation = [](Operand a, Operand b, Operand c) SIM_INLINE_LAMBDA { return Result(value); }; \
        return sim::rounded<Result>(sim::Round::mode, operation, __VA_ARGS__);                      \
    }
#define SIM_ROUNDED_UNARY(name, Result, Operand, value) \
    SIM_EACH_MODE(SIM_ROUNDED, name, Result, Operand, (Operand a), value, a)
#define SIM_ROUNDED_BINARY(name, Real, op) \
    SIM_EACH_MODE(SIM_ROUNDED, name, Real, Real, (Real a, Real b), sim::unfused(a) op sim::unfused(b), a, b)
#define SIM_ROUNDED_FMA(name, Real) \
    SIM_EACH_MODE(SIM_ROUNDED, name, Real, Real, (Real a, Real b, Real c), fma(a, b, c), a, b, c)
#define SIM_ROUNDED_ARITHMETIC(letter, Real)                  \
    SIM_ROUNDED_BINARY(__##letter##add, Real, +)              \
    SIM_ROUNDED_BINARY(__##letter##sub, Real, -)              \
    SIM_ROUNDED_BINARY(__##letter##mul, Real, *)              \
    SIM_ROUNDED_BINARY(__##letter##div, Real, /)              \
    SIM_ROUNDED_UNARY(__##letter##rcp, Real, Real, 1 / a)     \
    SIM_ROUNDED_UNARY(__##letter##sqrt, Real, Real, sqrt(a))
SIM_ROUNDED_ARITHMETIC(f, float)
SIM_ROUNDED_ARITHMETIC(d, double)
SIM_ROUNDED_FMA(__fmaf, float)
SIM_ROUNDED_FMA(__fmaf_ieee, float)
SIM_ROUNDED_FMA(__fma, double)
SIM_ROUNDED_UNARY(__double2float, float, double, a)

#define SIM_TO_INTEGER(mode, name, Integer, Real) \
    SIM_FUNCTION Integer name##_##mode(Real x) { return sim::to_integer<Integer>(x, sim::Round::mode); }
#define SIM_INTEGER_CONVERSIONS(word, Integer)                        \
    SIM_EACH_MODE(SIM_TO_INTEGER, __float2##word, Integer, float)     \
    SIM_EACH_MODE(SIM_TO_INTEGER, __double2##word, Integer, double)   \
    SIM_ROUNDED_UNARY(__##word##2float, float, Integer, a)            \
    SIM_ROUNDED_UNARY(__##word##2double, double, Integer, a)
SIM_INTEGER_CONVERSIONS(int, int)
SIM_INTEGER_CONVERSIONS(uint, unsigned)
SIM_INTEGER_CONVERSIONS(ll, long long)
SIM_INTEGER_CONVERSIONS(ull, unsigned long long)
