// Reports the types of a user kernel's parameters to the host, with typedefs, macros and templates resolved.
// It follows the user's source, so it includes nothing and uses names that the user's macros are unlikely to define.
//
// cudatool_reflected_types is a cudatool_list of the kernel's type and the variables'. CUDATOOL_NUMBERS(f) calls `f`
// with every NumPy type and its kind character.
namespace cudatool_describe {

// A type takes 16 words: NumPy's kind (0 if it has none) and item size, the depth of pointers, whether the
// pointee is const, the alignment, the number of extents, and the extents.
enum { cKind, cItemSize, cPointers, cIsConst, cAlignment, cRank, cExtents, cWords = 16 };

template <class Ty> struct Number { static constexpr char kind = 0; };
#define CUDATOOL_NUMBER(Ty, kind_code) template <> struct Number<Ty> { static constexpr char kind = kind_code; };
CUDATOOL_NUMBERS(CUDATOOL_NUMBER)

// `Ty{ConvertsOnlyTo<float>, ConvertsOnlyTo<float>}` compiles only if Ty consists of two floats.
template <class Ty, class Other> struct EnableIfSame {};
template <class Ty> struct EnableIfSame<Ty, Ty> { using Enabled = int; };
template <class Field> struct ConvertsOnlyTo {
    template <class Ty, typename EnableIfSame<Ty, Field>::Enabled = 0> __device__ operator Ty() const;
};
template <class Ty, class Field, int cRemaining, class... Fields>
struct IsMadeOf : IsMadeOf<Ty, Field, cRemaining - 1, ConvertsOnlyTo<Field>, Fields...> {};
template <class Ty, class Field, class... Fields> struct IsMadeOf<Ty, Field, 0, Fields...> {
    template <class Candidate> static __device__ char test_construction(decltype(Candidate{Fields()...})*);
    template <class Candidate> static __device__ long test_construction(...);
    static constexpr bool cValue = sizeof(test_construction<Ty>(nullptr)) == 1;
};

template <class Ty, class Field> __device__ void try_fields(int* words) {
    constexpr int fields = sizeof(Ty) / sizeof(Field);
    if constexpr (fields * sizeof(Field) == sizeof(Ty) && fields <= 64) {
        if (!IsMadeOf<Ty, Field, fields>::cValue || words[cKind]) return;
        words[cKind] = Number<Field>::kind, words[cItemSize] = sizeof(Field);
        if (fields > 1) words[cExtents + words[cRank]++] = fields;
    }
}

template <class Ty> struct Type {
    static __device__ void describe(int* words) {
        if constexpr (__is_enum(Ty)) {
            Type<__underlying_type(Ty)>::describe(words);
        } else if constexpr (Number<Ty>::kind != 0) {
            words[cKind] = Number<Ty>::kind, words[cItemSize] = sizeof(Ty), words[cAlignment] = alignof(Ty);
        } else if constexpr (__is_class(Ty)) {
            words[cAlignment] = alignof(Ty);
#define CUDATOOL_TRY(Field, kind_code) try_fields<Ty, Field>(words);
            // A constructor's parameters say nothing of the layout.
            if constexpr (__is_aggregate(Ty) || __is_base_of(dim3, Ty)) { CUDATOOL_NUMBERS(CUDATOOL_TRY) }
        }
    }
};
template <class Ty> struct Type<volatile Ty> : Type<Ty> {};
template <class Ty> struct Type<const volatile Ty> : Type<const Ty> {};
template <class Ty> struct Type<const Ty> {
    static __device__ void describe(int* words) { words[cIsConst] = 1, Type<Ty>::describe(words); }
};
template <class Ty> struct Type<Ty*> {
    static __device__ void describe(int* words) { words[cPointers]++, Type<Ty>::describe(words); }
};
template <class Ty> struct Type<Ty* __restrict__> : Type<Ty*> {};
template <class Ty, int cLength> struct ArrayType {
    static __device__ void describe(int* words) {
        words[cExtents + words[cRank]++] = cLength, Type<Ty>::describe(words);
    }
};
template <class Ty, decltype(sizeof 0) cLength> struct Type<Ty[cLength]> : ArrayType<Ty, cLength> {};
template <class Ty, decltype(sizeof 0) cLength> struct Type<const Ty[cLength]> : ArrayType<const Ty, cLength> {};
template <class Ty, decltype(sizeof 0) cLength> struct Type<volatile Ty[cLength]> : ArrayType<Ty, cLength> {};
#ifdef CUDATOOL_HAS_HALF
template <> struct Type<__half2> {
    static __device__ void describe(int* words) { ArrayType<__half, 2>::describe(words), words[cAlignment] = 4; }
};
#endif

template <class List> struct TypeList;
template <class... Parameters, class... Variables> struct TypeList<cudatool_list<void(Parameters...), Variables...>> {
    static __device__ void describe(int* words) {
        ((Type<Parameters>::describe(words), words += cWords), ...);
        ((Type<Variables>::describe(words), words += cWords), ...);
    }
};
template <class... Parameters, class... Variables>
struct TypeList<cudatool_list<void(Parameters...) noexcept, Variables...>>
    : TypeList<cudatool_list<void(Parameters...), Variables...>> {};

}  // namespace cudatool_describe

extern "C" __global__ void cudatool_types(int* words) {
    cudatool_describe::TypeList<cudatool_reflected_types>::describe(words);
}
