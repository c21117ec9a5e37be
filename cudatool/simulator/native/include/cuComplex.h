// CUDA's complex numbers, which are plain pairs.
#pragma once
#include "sim/bits.h"
#include "sim/vectors.h"

using cuFloatComplex = float2;
using cuDoubleComplex = double2;
using cuComplex = cuFloatComplex;

// Division is done in long double, where the squares cannot overflow.
#define SIM_COMPLEX(C, Real, f)                                                                          \
    SIM_FUNCTION C make_##C(Real real, Real imaginary) { return {real, imaginary}; }                     \
    SIM_FUNCTION Real cuCreal##f(C a) { return a.x; }                                                    \
    SIM_FUNCTION Real cuCimag##f(C a) { return a.y; }                                                    \
    SIM_FUNCTION Real cuCabs##f(C a) { return __builtin_hypot##f(a.x, a.y); }                            \
    SIM_FUNCTION C cuConj##f(C a) { return {a.x, -a.y}; }                                                \
    SIM_FUNCTION C cuCadd##f(C a, C b) { return {a.x + b.x, a.y + b.y}; }                                \
    SIM_FUNCTION C cuCsub##f(C a, C b) { return {a.x - b.x, a.y - b.y}; }                                \
    SIM_FUNCTION C cuCmul##f(C a, C b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }        \
    SIM_FUNCTION C cuCfma##f(C a, C b, C c) { return cuCadd##f(cuCmul##f(a, b), c); }                    \
    SIM_FUNCTION C cuCdiv##f(C a, C b) {                                                                 \
        const long double x = b.x, y = b.y, square = x * x + y * y;                                      \
        return {Real((a.x * x + a.y * y) / square), Real((a.y * x - a.x * y) / square)};                 \
    }
SIM_COMPLEX(cuFloatComplex, float, f)
SIM_COMPLEX(cuDoubleComplex, double, )

SIM_FUNCTION cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
SIM_FUNCTION cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex a) { return {a.x, a.y}; }
SIM_FUNCTION cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex a) { return {float(a.x), float(a.y)}; }
