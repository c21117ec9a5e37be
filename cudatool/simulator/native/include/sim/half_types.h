// A 16-bit float and a pair of them, with their conversions. Included once for half and once for bfloat16, with
//   SIM_HALF, SIM_PAIR      the two types' names, and SIM_HALF_RAW and SIM_PAIR_RAW those of their bits
//   SIM_EXPONENT_BITS
//   SIM_NAMED(a, b)         a function's name: `a`, the word for the type, `b`
struct alignas(2) SIM_HALF_RAW { unsigned short x; };
struct alignas(4) SIM_PAIR_RAW { unsigned short x, y; };

struct alignas(2) SIM_HALF {
    using Format = sim::Float16<SIM_EXPONENT_BITS>;
    unsigned short __x;

    SIM_HALF() = default;
    SIM_INLINE constexpr SIM_HALF(SIM_HALF_RAW raw) : __x(raw.x) {}
    SIM_INLINE operator SIM_HALF_RAW() const volatile { return {__x}; }
    SIM_FUNCTION void operator=(SIM_HALF_RAW raw) volatile { __x = raw.x; }
    SIM_FUNCTION SIM_HALF& operator=(SIM_HALF_RAW raw) { return __x = raw.x, *this; }
    template <class Other, class = typename Other::Format>
    SIM_INLINE explicit SIM_HALF(Other x) : SIM_HALF(float(x)) {}
    SIM_INLINE SIM_HALF(double x) : __x(Format::narrow(x, sim::Round::rn)) {}
    SIM_INLINE SIM_HALF(float x) : SIM_HALF(double(x)) {}
    SIM_INLINE operator float() const { return Format::widen(__x); }
    SIM_INLINE constexpr operator bool() const { return __x & 0x7fff; }
#define SIM_AS_INTEGER(Integer)                                      \
    SIM_FUNCTION SIM_HALF(Integer x) : SIM_HALF(sim::odd_double(x)) {} \
    SIM_INLINE operator Integer() const { return sim::to_integer<Integer>(float(*this), sim::Round::rz); }
    SIM_AS_INTEGER(char) SIM_AS_INTEGER(signed char) SIM_AS_INTEGER(unsigned char)
    SIM_AS_INTEGER(short) SIM_AS_INTEGER(unsigned short) SIM_AS_INTEGER(int) SIM_AS_INTEGER(unsigned)
    SIM_AS_INTEGER(long) SIM_AS_INTEGER(unsigned long) SIM_AS_INTEGER(long long) SIM_AS_INTEGER(unsigned long long)
};

struct alignas(4) SIM_PAIR {
    SIM_HALF x, y;

    SIM_PAIR() = default;
    SIM_INLINE constexpr SIM_PAIR(SIM_HALF x, SIM_HALF y) : x(x), y(y) {}
    SIM_INLINE constexpr SIM_PAIR(SIM_PAIR_RAW raw) : x(SIM_HALF_RAW{raw.x}), y(SIM_HALF_RAW{raw.y}) {}
    SIM_INLINE operator SIM_PAIR_RAW() const { return {x.__x, y.__x}; }
};

#define SIM_TO_HALF(mode, word, From)                                               \
    SIM_FUNCTION SIM_HALF SIM_NAMED(__##word##2, _##mode)(From x) {                 \
        return SIM_HALF_RAW{SIM_HALF::Format::narrow(sim::odd_double(x), sim::Round::mode)}; \
    }
#define SIM_FROM_HALF(mode, word, To)                             \
    SIM_FUNCTION To SIM_NAMED(__, 2##word##_##mode)(SIM_HALF x) { \
        return sim::to_integer<To>(float(x), sim::Round::mode);   \
    }
#define SIM_TO_AND_FROM_HALF(...) SIM_EACH_MODE(SIM_TO_HALF, __VA_ARGS__) SIM_EACH_MODE(SIM_FROM_HALF, __VA_ARGS__)
SIM_EACH_MODE(SIM_TO_HALF, float, float)
SIM_TO_AND_FROM_HALF(short, short)
SIM_TO_AND_FROM_HALF(ushort, unsigned short)
SIM_TO_AND_FROM_HALF(int, int)
SIM_TO_AND_FROM_HALF(uint, unsigned)
SIM_TO_AND_FROM_HALF(ll, long long)
SIM_TO_AND_FROM_HALF(ull, unsigned long long)
SIM_FROM_HALF(rz, char, signed char)
SIM_FROM_HALF(rz, uchar, unsigned char)

SIM_FUNCTION SIM_HALF SIM_NAMED(__float2, )(float x) { return x; }
SIM_FUNCTION SIM_HALF SIM_NAMED(__double2, )(double x) { return x; }
SIM_FUNCTION float SIM_NAMED(__, 2float)(SIM_HALF x) { return x; }
SIM_FUNCTION short SIM_NAMED(__, _as_short)(SIM_HALF x) { return x.__x; }
SIM_FUNCTION unsigned short SIM_NAMED(__, _as_ushort)(SIM_HALF x) { return x.__x; }
SIM_FUNCTION SIM_HALF SIM_NAMED(__short_as_, )(short x) { return SIM_HALF_RAW{(unsigned short)x}; }
SIM_FUNCTION SIM_HALF SIM_NAMED(__ushort_as_, )(unsigned short x) { return SIM_HALF_RAW{x}; }

SIM_FUNCTION SIM_PAIR SIM_NAMED(make_, 2)(SIM_HALF x, SIM_HALF y) { return {x, y}; }
SIM_FUNCTION SIM_PAIR SIM_NAMED(__halves2, 2)(SIM_HALF x, SIM_HALF y) { return {x, y}; }
SIM_FUNCTION SIM_PAIR SIM_NAMED(__floats2, 2_rn)(float x, float y) { return {x, y}; }
SIM_FUNCTION SIM_PAIR SIM_NAMED(__float2, 2_rn)(float x) { return {x, x}; }
SIM_FUNCTION SIM_PAIR SIM_NAMED(__float22, 2_rn)(float2 a) { return {a.x, a.y}; }
SIM_FUNCTION float2 SIM_NAMED(__, 22float2)(SIM_PAIR a) { return {a.x, a.y}; }
SIM_FUNCTION SIM_PAIR __lowhigh2highlow(SIM_PAIR a) { return {a.y, a.x}; }
#define SIM_SIDE_OF_PAIR(side, part)                                                      \
    SIM_FUNCTION float __##side##2float(SIM_PAIR a) { return a.part; }                    \
    SIM_FUNCTION SIM_HALF SIM_NAMED(__##side##2, )(SIM_PAIR a) { return a.part; }         \
    SIM_FUNCTION SIM_PAIR SIM_NAMED(__##side##2, 2)(SIM_PAIR a) { return {a.part, a.part}; } \
    SIM_FUNCTION SIM_PAIR SIM_NAMED(__##side##s2, 2)(SIM_PAIR a, SIM_PAIR b) { return {a.part, b.part}; }
SIM_SIDE_OF_PAIR(low, x)
SIM_SIDE_OF_PAIR(high, y)
