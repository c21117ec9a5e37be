// CUDA's math library. Most of it is the C library's, whose C++ header puts every overload in the global namespace.
#pragma once
#include <math.h>
#include <stdlib.h>

#include "sim/float_intrinsics.h"
#include "sim/intrinsics.h"

// The functions that only CUDA has are computed in long double, so the results are within an ulp.
namespace sim {

using Wide = long double;
constexpr Wide WIDE_PI = 3.14159265358979323846264338327950288L;

template <int = 0>
SIM_PURE Wide sin_pi(Wide x) {
    const Wide turn = remainderl(x, 2), folded = fabsl(turn) > 0.5L ? copysignl(1, turn) - turn : turn;
    return folded == 0 ? copysignl(0, x) : sinl(WIDE_PI * folded);
}

// Newton's method: on erf near 0, and in the tail on the logarithm of erfc, which `complement` gives exactly.
template <int = 0>
SIM_PURE Wide inverse_erf(Wide y, Wide complement) {
    if (y < 0) return -inverse_erf(-y, 1 + y);
    if (y == 0) return y;
    if (!(complement > 0)) return complement == 0 ? INFINITY : NAN;
    const bool is_tail = y > 0.5L;
    Wide x = is_tail ? sqrtl(-logl(complement)) : y, step;
    do {
        const Wide slope = 2 / sqrtl(WIDE_PI) * expl(-x * x), value = is_tail ? erfcl(x) : erfl(x);
        x += step = (is_tail ? logl(value / complement) * value : y - value) / slope;
    } while (fabsl(step) > x * 1e-10L);
    return x;
}

template <int = 0>
SIM_PURE Wide scaled_erfc(Wide x) {
    if (!(x > 100)) return expl(x * x) * erfcl(x);
    const Wide t = 1 / (2 * x * x);
    return (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) / (x * sqrtl(WIDE_PI));
}

template <int Order>
SIM_PURE Wide bessel_i(Wide x) {
    Wide term = Order ? x / 2 : 1, sum = term;
    for (int k = 1; fabsl(term) > fabsl(sum) * 1e-20L; ++k) sum += term *= x * x / (4.0L * k * (k + Order));
    return sum;
}

template <class Real>
SIM_INLINE Wide length(int count, const Real* parts) {
    Wide sum = 0;
    for (int i = 0; i < count; ++i) sum = hypotl(sum, parts[i]);
    return sum;
}

}  // namespace sim

#define SIM_MATH_OF(Real, name, value) \
    SIM_FUNCTION Real name(Real argument) { \
        const sim::Wide x = argument;  \
        return value;                  \
    }
#define SIM_MATH(name, value)          \
    SIM_MATH_OF(double, name, value)   \
    SIM_MATH_OF(float, name, value)    \
    SIM_MATH_OF(float, name##f, value)
SIM_MATH(rsqrt, 1 / sqrtl(x))
SIM_MATH(rcbrt, 1 / cbrtl(x))
SIM_MATH(sinpi, sim::sin_pi(x))
SIM_MATH(cospi, sim::sin_pi(0.5L - fabsl(remainderl(x, 2))))
SIM_MATH(erfinv, sim::inverse_erf(x, 1 - x))
SIM_MATH(erfcinv, sim::inverse_erf(1 - x, x))
SIM_MATH(erfcx, sim::scaled_erfc(x))
SIM_MATH(normcdf, erfcl(-x / sqrtl(2)) / 2)
SIM_MATH(normcdfinv, 0 - sqrtl(2) * sim::inverse_erf(1 - 2 * x, 2 * x))
SIM_MATH(cyl_bessel_i0, sim::bessel_i<0>(x))
SIM_MATH(cyl_bessel_i1, sim::bessel_i<1>(x))

#define SIM_GEOMETRY(Real, f)                                                                                \
    SIM_FUNCTION Real rhypot##f(Real a, Real b) { return 1 / hypotl(a, b); }                                 \
    SIM_FUNCTION Real norm3d##f(Real a, Real b, Real c) { return hypotl(hypotl(a, b), c); }                  \
    SIM_FUNCTION Real rnorm3d##f(Real a, Real b, Real c) { return 1 / hypotl(hypotl(a, b), c); }             \
    SIM_FUNCTION Real norm4d##f(Real a, Real b, Real c, Real d) { return hypotl(hypotl(a, b), hypotl(c, d)); } \
    SIM_FUNCTION Real rnorm4d##f(Real a, Real b, Real c, Real d) { return 1 / hypotl(hypotl(a, b), hypotl(c, d)); } \
    SIM_FUNCTION Real norm##f(int count, const Real* parts) { return sim::length(count, parts); }            \
    SIM_FUNCTION Real rnorm##f(int count, const Real* parts) { return 1 / sim::length(count, parts); }       \
    SIM_FUNCTION void sincospi##f(Real x, Real* sine, Real* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
SIM_GEOMETRY(double, )
SIM_GEOMETRY(float, f)

#define SIM_FLOAT_OVERLOAD(name) SIM_FUNCTION float name(float x) { return name##f(x); }
SIM_FLOAT_OVERLOAD(exp10) SIM_FLOAT_OVERLOAD(j0) SIM_FLOAT_OVERLOAD(j1) SIM_FLOAT_OVERLOAD(y0) SIM_FLOAT_OVERLOAD(y1)
SIM_FUNCTION float jn(int order, float x) { return jnf(order, x); }
SIM_FUNCTION float yn(int order, float x) { return ynf(order, x); }
SIM_FUNCTION double fdivide(double a, double b) { return a / b; }
SIM_FUNCTION float fdividef(float a, float b) { return a / b; }

// The C library is not instrumented, so these take the place of its functions that write through a pointer.
// They are `used` because <cmath> reaches them through builtins, which only the linker resolves.
#define SIM_SECOND_RESULT(Real, name, wide_name, Second, parameters, ...)       \
    extern "C" SIM_INLINE __attribute__((used)) Real name parameters noexcept { \
        Second local = 0;                                                       \
        const Real first = wide_name(__VA_ARGS__, &local);                      \
        return *second = local, first;                                          \
    }
#define SIM_SECOND_RESULTS(Real, f)                                                       \
    SIM_SECOND_RESULT(Real, frexp##f, frexpl, int, (Real x, int* second), x)              \
    SIM_SECOND_RESULT(Real, modf##f, modfl, sim::Wide, (Real x, Real* second), x)         \
    SIM_SECOND_RESULT(Real, remquo##f, remquol, int, (Real x, Real y, int* second), x, y) \
    extern "C" SIM_INLINE __attribute__((gnu_inline)) void sincos##f(Real x, Real* sine, Real* cosine) noexcept { \
        *sine = sin(x), *cosine = cos(x);                                                 \
    }
SIM_SECOND_RESULTS(double, )
SIM_SECOND_RESULTS(float, f)
SIM_FUNCTION void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
SIM_FUNCTION void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
