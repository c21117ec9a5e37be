// CUDA's vector types, with their sizes and alignments.
#pragma once
#include "sim/core.h"

#define SIM_VECTOR3(name, E) \
    struct name { E x, y, z; }; \
    constexpr name make_##name(E x, E y, E z) { return {x, y, z}; }
#define SIM_VECTOR4(name, E, alignment)                \
    struct alignas(alignment) name { E x, y, z, w; };  \
    constexpr name make_##name(E x, E y, E z, E w) { return {x, y, z, w}; }
#define SIM_VECTORS_BUT_TRIPLE(name, E)                           \
    struct name##1 { E x; };                                      \
    struct alignas(2 * sizeof(E)) name##2 { E x, y; };            \
    constexpr name##1 make_##name##1(E x) { return {x}; }         \
    constexpr name##2 make_##name##2(E x, E y) { return {x, y}; } \
    SIM_VECTOR4(name##4, E, sizeof(E) < 4 ? 4 * sizeof(E) : 16)
#define SIM_VECTORS(name, E) SIM_VECTORS_BUT_TRIPLE(name, E) SIM_VECTOR3(name##3, E)
#define SIM_WIDE_VECTORS(name, E) SIM_VECTORS(name, E) SIM_VECTOR4(name##4_16a, E, 16) SIM_VECTOR4(name##4_32a, E, 32)

SIM_VECTORS(char, signed char)
SIM_VECTORS(uchar, unsigned char)
SIM_VECTORS(short, short)
SIM_VECTORS(ushort, unsigned short)
SIM_VECTORS(int, int)
SIM_VECTORS_BUT_TRIPLE(uint, unsigned)
constexpr uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }
SIM_VECTORS(float, float)
SIM_WIDE_VECTORS(long, long)
SIM_WIDE_VECTORS(ulong, unsigned long)
SIM_WIDE_VECTORS(longlong, long long)
SIM_WIDE_VECTORS(ulonglong, unsigned long long)
SIM_WIDE_VECTORS(double, double)
