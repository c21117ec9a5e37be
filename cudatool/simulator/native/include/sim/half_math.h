// Arithmetic on the types of half_types.h, whose macros it uses up. It is done in double, which has bits enough that
// rounding a second time gives the correctly rounded result.

// `value` is of the doubles `a` and `b`.
#define SIM_HALF_UNARY(one, two, value)                                 \
    SIM_FUNCTION SIM_HALF one(SIM_HALF x) {                             \
        const double a = float(x);                                      \
        return double(value);                                           \
    }                                                                   \
    SIM_FUNCTION SIM_PAIR two(SIM_PAIR a) { return {one(a.x), one(a.y)}; }
#define SIM_HALF_BINARY(one, two, value)                                \
    SIM_FUNCTION SIM_HALF one(SIM_HALF x, SIM_HALF y) {                 \
        const double a = float(x), b = float(y);                        \
        return double(value);                                           \
    }                                                                   \
    SIM_FUNCTION SIM_PAIR two(SIM_PAIR a, SIM_PAIR b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define SIM_HALF_FMA(suffix, value)                                     \
    SIM_FUNCTION SIM_HALF __hfma##suffix(SIM_HALF x, SIM_HALF y, SIM_HALF z) { \
        const double sum = sim::odd_sum(double(float(x)) * float(y), float(z)); \
        return value;                                                   \
    }                                                                   \
    SIM_FUNCTION SIM_PAIR __hfma2##suffix(SIM_PAIR a, SIM_PAIR b, SIM_PAIR c) { \
        return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; \
    }
#define SIM_HALF_ARITHMETIC(name, op)                                   \
    SIM_HALF_BINARY(__h##name, __h##name##2, a op b)                    \
    SIM_HALF_BINARY(__h##name##_rn, __h##name##2_rn, a op b)            \
    SIM_HALF_BINARY(__h##name##_sat, __h##name##2_sat, sim::saturate(a op b))
SIM_HALF_ARITHMETIC(add, +)
SIM_HALF_ARITHMETIC(sub, -)
SIM_HALF_ARITHMETIC(mul, *)
SIM_HALF_BINARY(__hdiv, __h2div, a / b)
// -0 is less than +0 here.
SIM_HALF_BINARY(__hmin, __hmin2, a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b)
SIM_HALF_BINARY(__hmax, __hmax2, a > b || b != b || (a == b && __builtin_signbit(b)) ? a : b)
SIM_HALF_BINARY(__hmin_nan, __hmin2_nan, __builtin_isunordered(a, b) ? a + b : float(__hmin(x, y)))
SIM_HALF_BINARY(__hmax_nan, __hmax2_nan, __builtin_isunordered(a, b) ? a + b : float(__hmax(x, y)))
SIM_HALF_FMA(, sum)
SIM_HALF_FMA(_sat, sim::saturate(sum))
SIM_HALF_FMA(_relu, sum <= 0 ? 0 : sum)
SIM_HALF_UNARY(__hneg, __hneg2, -a)
SIM_HALF_UNARY(__habs, __habs2, __builtin_fabs(a))
SIM_HALF_UNARY(hrcp, h2rcp, 1 / a)
SIM_HALF_UNARY(hrsqrt, h2rsqrt, 1 / __builtin_sqrt(a))
SIM_HALF_UNARY(htanh_approx, h2tanh_approx, __builtin_tanh(a))
#define SIM_HALF_LIBM(name) SIM_HALF_UNARY(h##name, h2##name, __builtin_##name(a))
SIM_HALF_LIBM(ceil) SIM_HALF_LIBM(floor) SIM_HALF_LIBM(rint) SIM_HALF_LIBM(trunc) SIM_HALF_LIBM(sqrt)
SIM_HALF_LIBM(exp) SIM_HALF_LIBM(exp2) SIM_HALF_LIBM(exp10) SIM_HALF_LIBM(log) SIM_HALF_LIBM(log2) SIM_HALF_LIBM(log10)
SIM_HALF_LIBM(sin) SIM_HALF_LIBM(cos) SIM_HALF_LIBM(tanh)
// a * b + c, as complex numbers.
SIM_FUNCTION SIM_PAIR __hcmadd(SIM_PAIR a, SIM_PAIR b, SIM_PAIR c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

SIM_FUNCTION bool __hisnan(SIM_HALF a) { return __builtin_isnan(float(a)); }
SIM_FUNCTION int __hisinf(SIM_HALF a) { return __builtin_isinf_sign(float(a)); }
SIM_FUNCTION SIM_PAIR __hisnan2(SIM_PAIR a) { return {int(__hisnan(a.x)), int(__hisnan(a.y))}; }
#define SIM_HALF_TEST(name, holds)                                                                      \
    SIM_FUNCTION bool __h##name(SIM_HALF x, SIM_HALF y) {                                               \
        const float a = x, b = y;                                                                       \
        return holds;                                                                                   \
    }                                                                                                   \
    SIM_FUNCTION bool __hb##name##2(SIM_PAIR a, SIM_PAIR b) { return __h##name(a.x, b.x) & __h##name(a.y, b.y); } \
    SIM_FUNCTION SIM_PAIR __h##name##2(SIM_PAIR a, SIM_PAIR b) {                                        \
        return {int(__h##name(a.x, b.x)), int(__h##name(a.y, b.y))};                                    \
    }                                                                                                   \
    SIM_FUNCTION unsigned __h##name##2_mask(SIM_PAIR a, SIM_PAIR b) {                                   \
        return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u;                       \
    }
// The forms that end in u hold for a NaN, and the others do not.
#define SIM_HALF_TESTS(name, op)                                   \
    SIM_HALF_TEST(name, (a op b) & !__builtin_isunordered(a, b))   \
    SIM_HALF_TEST(name##u, (a op b) | __builtin_isunordered(a, b))
SIM_HALF_TESTS(eq, ==) SIM_HALF_TESTS(ne, !=) SIM_HALF_TESTS(lt, <)
SIM_HALF_TESTS(le, <=) SIM_HALF_TESTS(gt, >) SIM_HALF_TESTS(ge, >=)

#define SIM_HALF_OPERATOR(T, op, function)                              \
    SIM_FUNCTION T operator op(T a, T b) { return function(a, b); }     \
    SIM_FUNCTION T& operator op##=(T& a, T b) { return a = function(a, b); }
#define SIM_HALF_STEP(T, op, one)                                       \
    SIM_FUNCTION T& operator op##op(T& a) { return a = a op one; }      \
    SIM_FUNCTION T operator op##op(T& a, int) {                         \
        const T old = a;                                                \
        return a = old op one, old;                                     \
    }
#define SIM_HALF_COMPARISON(op, name)                                                 \
    SIM_FUNCTION bool operator op(SIM_HALF a, SIM_HALF b) { return __h##name(a, b); } \
    SIM_FUNCTION bool operator op(SIM_PAIR a, SIM_PAIR b) { return __hb##name##2(a, b); }
#define SIM_HALF_OPERATORS(T, count, one)                               \
    SIM_HALF_OPERATOR(T, +, __hadd##count)                              \
    SIM_HALF_OPERATOR(T, -, __hsub##count)                              \
    SIM_HALF_OPERATOR(T, *, __hmul##count)                              \
    SIM_HALF_OPERATOR(T, /, __h##count##div)                            \
    SIM_HALF_STEP(T, +, one)                                            \
    SIM_HALF_STEP(T, -, one)                                            \
    SIM_FUNCTION T operator+(T a) { return a; }                         \
    SIM_FUNCTION T operator-(T a) { return __hneg##count(a); }          \
    SIM_ATOMIC_IN_SCOPE(T, atomicAdd, false, update, old + value)       \
    SIM_SHUFFLES(T)
SIM_HALF_OPERATORS(SIM_HALF, , SIM_HALF(1))
SIM_HALF_OPERATORS(SIM_PAIR, 2, SIM_PAIR(1, 1))
SIM_HALF_COMPARISON(==, eq) SIM_HALF_COMPARISON(!=, neu) SIM_HALF_COMPARISON(<, lt)
SIM_HALF_COMPARISON(<=, le) SIM_HALF_COMPARISON(>, gt) SIM_HALF_COMPARISON(>=, ge)

#undef SIM_HALF
#undef SIM_PAIR
#undef SIM_HALF_RAW
#undef SIM_PAIR_RAW
#undef SIM_EXPONENT_BITS
#undef SIM_NAMED
