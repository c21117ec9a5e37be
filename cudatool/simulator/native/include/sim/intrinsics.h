// CUDA's device functions on integers, bits and addresses, and min and max.
#pragma once
#include "sim/bits.h"
#include "sim/vectors.h"

// There are no caches to hint at.
#define SIM_LOAD(name) template <class T> SIM_INLINE T name(const T* address) { return *address; }
#define SIM_STORE(name) template <class T> SIM_INLINE void name(T* address, decltype(T()) value) { *address = value; }
SIM_LOAD(__ldg) SIM_LOAD(__ldca) SIM_LOAD(__ldcg) SIM_LOAD(__ldcs) SIM_LOAD(__ldlu)
SIM_STORE(__stwb) SIM_STORE(__stcg) SIM_STORE(__stcs) SIM_STORE(__stwt)
template <class T> SIM_INLINE T __ldcv(const T* address) { return sim::let_others_run(), *address; }

SIM_FUNCTION unsigned __isShared(const void* address) { return sim::space_of(address) == sim::Space::shared; }
SIM_FUNCTION unsigned __isConstant(const void* address) { return sim::space_of(address) == sim::Space::constant; }
SIM_FUNCTION unsigned __isLocal(const void* address) { return sim::space_of(address) == sim::Space::local; }
SIM_FUNCTION unsigned __isGlobal(const void* address) {
    return !(__isShared(address) | __isConstant(address) | __isLocal(address));
}
SIM_FUNCTION unsigned long __cvta_generic_to_shared(const void* address) { return (unsigned long)address; }
SIM_FUNCTION unsigned long __cvta_generic_to_global(const void* address) { return (unsigned long)address; }
SIM_FUNCTION void __assume(bool) {}

#define SIM_MIN_MAX(Result, A, B)                                                         \
    SIM_FUNCTION Result min(A a, B b) { return (Result)a < (Result)b ? (Result)a : (Result)b; } \
    SIM_FUNCTION Result max(A a, B b) { return (Result)a > (Result)b ? (Result)a : (Result)b; }
#define SIM_INTEGER_MIN_MAX(T)                                        \
    SIM_MIN_MAX(T, T, T) SIM_MIN_MAX(unsigned T, unsigned T, unsigned T) \
    SIM_MIN_MAX(unsigned T, T, unsigned T) SIM_MIN_MAX(unsigned T, unsigned T, T)
SIM_INTEGER_MIN_MAX(int)
SIM_INTEGER_MIN_MAX(long)
SIM_INTEGER_MIN_MAX(long long)
// As on the GPU, a NaN loses to a number.
#define SIM_REAL_MIN_MAX(A, B, suffix)                                                 \
    SIM_FUNCTION decltype(A() + B()) min(A a, B b) { return __builtin_fmin##suffix(a, b); } \
    SIM_FUNCTION decltype(A() + B()) max(A a, B b) { return __builtin_fmax##suffix(a, b); }
SIM_REAL_MIN_MAX(float, float, f)
SIM_REAL_MIN_MAX(float, double, )
SIM_REAL_MIN_MAX(double, float, )
SIM_REAL_MIN_MAX(double, double, )
#define SIM_NAMED_MIN_MAX(prefix, T)                            \
    SIM_FUNCTION T prefix##min(T a, T b) { return min(a, b); }  \
    SIM_FUNCTION T prefix##max(T a, T b) { return max(a, b); }
SIM_NAMED_MIN_MAX(u, unsigned)
SIM_NAMED_MIN_MAX(ll, long long)
SIM_NAMED_MIN_MAX(ull, unsigned long long)

SIM_FUNCTION int __popc(unsigned x) { return __builtin_popcount(x); }
SIM_FUNCTION int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
SIM_FUNCTION int __clz(unsigned x) { return __builtin_clz(x | 1) + !x; }
SIM_FUNCTION int __clzll(unsigned long long x) { return __builtin_clzll(x | 1) + !x; }
SIM_FUNCTION int __ffs(int x) { return __builtin_ffs(x); }
SIM_FUNCTION int __ffsll(long long x) { return __builtin_ffsll(x); }
SIM_FUNCTION unsigned long long __brevll(unsigned long long x) {
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
SIM_FUNCTION unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
// The place of the `offset`-th set bit, counting from bit `base`: upward, or downward for a negative offset.
template <int = 0>
SIM_UNCHECKED unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    const int step = offset > 0 ? 1 : -1;
    for (; base < 32; base += step)
        if (mask >> base & 1 && (offset -= step) == 0) return base;
    return ~0u;
}

SIM_FUNCTION int __mulhi(int a, int b) { return (long long)a * b >> 32; }
SIM_FUNCTION unsigned __umulhi(unsigned a, unsigned b) { return (sim::Bits)a * b >> 32; }
SIM_FUNCTION long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
SIM_FUNCTION sim::Bits __umul64hi(sim::Bits a, sim::Bits b) { return (unsigned __int128)a * b >> 64; }
SIM_FUNCTION int __mul24(int a, int b) {
    return (long long)(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8);
}
SIM_FUNCTION unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
SIM_FUNCTION int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
SIM_FUNCTION int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
SIM_FUNCTION unsigned __uhadd(unsigned a, unsigned b) { return ((sim::Bits)a + b) >> 1; }
SIM_FUNCTION unsigned __urhadd(unsigned a, unsigned b) { return ((sim::Bits)a + b + 1) >> 1; }
SIM_FUNCTION unsigned __sad(int a, int b, unsigned sum) { return sum + max(a, b) - min(a, b); }
SIM_FUNCTION unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }

namespace sim {
SIM_INLINE Bits join(unsigned low, unsigned high) { return Bits(high) << 32 | low; }
}  // namespace sim
#define SIM_FUNNEL_SHIFT(name, shifted)                                                    \
    SIM_FUNCTION unsigned __funnelshift_##name(unsigned low, unsigned high, unsigned by) { \
        return sim::join(low, high) shifted;                                               \
    }
SIM_FUNNEL_SHIFT(r, >> (by & 31))
SIM_FUNNEL_SHIFT(rc, >> min(by, 32u))
SIM_FUNNEL_SHIFT(l, << (by & 31) >> 32)
SIM_FUNNEL_SHIFT(lc, << min(by, 32u) >> 32)
template <int = 0>
SIM_UNCHECKED unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(sim::join(low, high) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

#define SIM_REINTERPRET(name, To, From) SIM_FUNCTION To name(From x) { return sim::bits_as<To>(x); }
SIM_REINTERPRET(__float_as_int, int, float)
SIM_REINTERPRET(__float_as_uint, unsigned, float)
SIM_REINTERPRET(__int_as_float, float, int)
SIM_REINTERPRET(__uint_as_float, float, unsigned)
SIM_REINTERPRET(__double_as_longlong, long long, double)
SIM_REINTERPRET(__longlong_as_double, double, long long)
SIM_REINTERPRET(__double2loint, int, double)
SIM_FUNCTION int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
SIM_FUNCTION double __hiloint2double(int high, int low) { return __longlong_as_double(sim::join(low, high)); }

#include "sim/packed.h"
