// Defines NumPy's type names. The launcher puts this header ahead of every kernel.
#pragma once

using int8 = signed char;
using uint8 = unsigned char;
using int16 = short;
using uint16 = unsigned short;
using int32 = int;
using uint32 = unsigned int;
using int64 = long long;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;

    Complex() = default;
    __device__ Complex(Real real, Real imaginary = 0) : re(real), im(imaginary) {}
    __device__ Complex operator+(Complex other) const { return {re + other.re, im + other.im}; }
    __device__ Complex operator-(Complex other) const { return {re - other.re, im - other.im}; }
    __device__ Complex operator*(Complex other) const {
        return {re * other.re - im * other.im, re * other.im + im * other.re};
    }
    __device__ Complex& operator+=(Complex other) { return *this = *this + other; }
};
using complex64 = Complex<float32>;
using complex128 = Complex<float64>;

// An element that is only copied, such as an RGB pixel.
template <class Word, int COUNT>
struct Opaque {
    Word words[COUNT];
};
