// Applies an elementwise operator to one pair of elements. Integer results obey --overflow.
//
// Parameters:
//   T                the result's type
//   Work             the type to compute in: an integer that holds every exact result, or a float
//   ROUNDS           whether Work is a float and T an integer
//   ARITHMETIC       the operator, an Arithmetic value
//   ON_OVERFLOW      the overflow mode, an Overflow value
//   COUNTS_CLIPPING  whether saturated samples are counted
#pragma once
#include "common/narrow_cast.cuh"

enum class Arithmetic { add, subtract, distance, multiply, divide };

template <class Number>
__device__ inline Number distance(Number a, Number b) { return a > b ? a - b : b - a; }

template <class Real>
__device__ inline Real distance(Complex<Real> a, Complex<Real> b) {
    const Real re = distance(a.re, b.re), im = distance(a.im, b.im);
    const Real large = re > im ? re : im, small = re > im ? im : re;  // their squares could overflow
    if (small == 0 || large - large != 0) return re + im;
    return large * Real(__builtin_sqrt(1 + double(small / large) * double(small / large)));
}

template <class Number>
__device__ inline Number quotient(Number a, Number b) { return a / b; }

// Smith's method, which never squares the divisor.
template <class Real>
__device__ inline Complex<Real> quotient(Complex<Real> a, Complex<Real> b) {
    if (b.re == 0 && b.im == 0) return {a.re / Real(0), a.im / Real(0)};
    if (distance(b.re, Real(0)) < distance(b.im, Real(0))) a = {a.im, -a.re}, b = {b.im, -b.re};
    const Real ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
    return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
}

template <Arithmetic OPERATOR, class Number>
__device__ inline auto apply_operator(Number a, Number b) {
    if constexpr (OPERATOR == Arithmetic::add) return a + b;
    else if constexpr (OPERATOR == Arithmetic::subtract) return a - b;
    else if constexpr (OPERATOR == Arithmetic::distance) return distance(a, b);
    else if constexpr (OPERATOR == Arithmetic::multiply) return a * b;
    else return quotient(a, b);
}

template <class First, class Second>
__device__ inline T combine(First a, Second b, OverflowTarget overflow) {
    const auto result = apply_operator<ARITHMETIC>(Work(a), Work(b));
#if ROUNDS
    return round_cast<T, ON_OVERFLOW>(result, overflow);
#else
    return narrow_cast<T, ON_OVERFLOW>(result, overflow);
#endif
}
