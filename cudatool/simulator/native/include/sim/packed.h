// Arithmetic on the bytes or halves of a word.
#pragma once
#include "sim/bits.h"
#include "sim/vectors.h"

namespace sim {

template <class Part>
SIM_INLINE int part_of(unsigned word, int index) { return Part(word >> 8 * sizeof(Part) * index); }

// The parts of `a` times as many of `b`, from its part `first`.
template <class PartOfA, class PartOfB>
SIM_UNCHECKED unsigned dot(unsigned a, unsigned b, int first, unsigned sum) {
    for (int i = 0; i < int(4 / sizeof(PartOfA)); ++i) sum += part_of<PartOfA>(a, i) * part_of<PartOfB>(b, first + i);
    return sum;
}

template <class Part>
SIM_INLINE int saturated(int x) {
    constexpr int count = 1 << 8 * sizeof(Part), least = Part(-1) < 0 ? -count / 2 : 0, most = least + count - 1;
    return x < least ? least : x > most ? most : x;
}

}  // namespace sim

#define SIM_DOT(name, Sum, A, B, PartOfA, PartOfB, first)                                                  \
    SIM_FUNCTION Sum name(A a, B b, Sum sum) {                                                             \
        return sim::dot<PartOfA, PartOfB>(sim::bits_as<unsigned>(a), sim::bits_as<unsigned>(b), first, sum); \
    }
#define SIM_DOTS(sign, Bytes, Halves)                                    \
    SIM_DOT(__dp4a, sign, Bytes, Bytes, sign char, sign char, 0)         \
    SIM_DOT(__dp2a_lo, sign, Halves, Bytes, sign short, sign char, 0)    \
    SIM_DOT(__dp2a_hi, sign, Halves, Bytes, sign short, sign char, 2)
SIM_DOTS(signed, int, int)
SIM_DOTS(signed, char4, short2)
SIM_DOTS(unsigned, unsigned, unsigned)
SIM_DOTS(unsigned, uchar4, ushort2)

// `result` is of the parts `a` and `b`. An operation on one word leaves `b` at 0.
#define SIM_PACKED_AS(name, PartType, result)                                \
    template <class Part = PartType>                                         \
    SIM_UNCHECKED unsigned name(unsigned first, unsigned second = 0) {       \
        constexpr int bits = 8 * sizeof(Part);                               \
        unsigned word = 0;                                                   \
        for (int i = 0; i < 32 / bits; ++i) {                                \
            [[maybe_unused]] const int a = sim::part_of<Part>(first, i), b = sim::part_of<Part>(second, i); \
            word |= (unsigned(result) & ((1u << bits) - 1)) << bits * i;     \
        }                                                                    \
        return word;                                                         \
    }
#define SIM_PACKED(name, sign, result) \
    SIM_PACKED_AS(__v##name##2, sign short, result) SIM_PACKED_AS(__v##name##4, sign char, result)
#define SIM_PACKED_EITHER(name, result) SIM_PACKED(name##s, signed, result) SIM_PACKED(name##u, unsigned, result)
#define SIM_PACKED_ORDER(name, op) SIM_PACKED_EITHER(cmp##name, -(a op b)) SIM_PACKED_EITHER(set##name, a op b)

SIM_PACKED(add, signed, a + b)
SIM_PACKED(sub, signed, a - b)
SIM_PACKED(neg, signed, -a)
SIM_PACKED(abs, signed, __builtin_abs(a))
SIM_PACKED(addss, signed, sim::saturated<Part>(a + b))
SIM_PACKED(addus, unsigned, sim::saturated<Part>(a + b))
SIM_PACKED(subss, signed, sim::saturated<Part>(a - b))
SIM_PACKED(subus, unsigned, sim::saturated<Part>(a - b))
SIM_PACKED(negss, signed, sim::saturated<Part>(-a))
SIM_PACKED(absss, signed, sim::saturated<Part>(__builtin_abs(a)))
SIM_PACKED(haddu, unsigned, (a + b) >> 1)
SIM_PACKED(cmpeq, signed, -(a == b))
SIM_PACKED(cmpne, signed, -(a != b))
SIM_PACKED(seteq, signed, a == b)
SIM_PACKED(setne, signed, a != b)
SIM_PACKED_EITHER(avg, (a + b + (a + b >= 0)) >> 1)
SIM_PACKED_EITHER(absdiff, __builtin_abs(a - b))
SIM_PACKED_EITHER(min, a < b ? a : b)
SIM_PACKED_EITHER(max, a > b ? a : b)
SIM_PACKED_ORDER(lt, <)
SIM_PACKED_ORDER(le, <=)
SIM_PACKED_ORDER(gt, >)
SIM_PACKED_ORDER(ge, >=)

#define SIM_SUM_OF_DIFFERENCES(kind, Part)                                  \
    SIM_FUNCTION unsigned __vsad##kind(unsigned a, unsigned b) {            \
        return sim::dot<Part, unsigned char>(__vabsdiff##kind(a, b), 0x01010101, 0, 0); \
    }
SIM_SUM_OF_DIFFERENCES(s2, unsigned short)
SIM_SUM_OF_DIFFERENCES(u2, unsigned short)
SIM_SUM_OF_DIFFERENCES(s4, unsigned char)
SIM_SUM_OF_DIFFERENCES(u4, unsigned char)
