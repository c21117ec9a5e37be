// nvcuda::wmma. A warp's lanes each hold, load and store their own elements of a fragment, as on sm_80.
#pragma once
#include "cuda_bf16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}  // namespace precision

}  // namespace nvcuda::wmma

namespace sim {

template <class Left, class Right> constexpr bool is_same = false;
template <class Left> constexpr bool is_same<Left, Left> = true;

template <class Type> struct Stored { using As = Type; };
template <> struct Stored<nvcuda::wmma::precision::tf32> { using As = float; };

template <class Type, int m, int n, int k>
constexpr bool is_operand_shape =
    is_same<Type, double> ? m == 8 && n == 8 && k == 4
    : is_same<Type, nvcuda::wmma::precision::tf32>
        ? m == 16 && n == 16 && k == 8
        : sizeof(typename Stored<Type>::As) <= 2 && m * n == 256 && m >= 8 && n >= 8 && k == 16;

}  // namespace sim

namespace nvcuda::wmma {

template <class Use, int m, int n, int k, class Type, class Layout = void>
struct fragment {
    using element_type = typename sim::Stored<Type>::As;
    using storage_element_type = element_type;

    // B is held transposed, so that its lines run along K as those of A do.
    static constexpr bool is_sum = sim::is_same<Use, accumulator>, is_transposed = sim::is_same<Use, matrix_b>;
    static constexpr int lines = is_transposed ? n : m, places = is_sum ? n : k, held = lines * places / 32;
    static_assert(is_sum || sim::is_operand_shape<Type, m, n, k>, "wmma has no fragment of this shape and type");
    static_assert(is_sum == sim::is_same<Layout, void>, "matrix_a and matrix_b take a layout, and an accumulator none");

    // An operand of half has 16 elements whatever its shape. Those past `held` are copies.
    static constexpr int num_elements = !is_sum && sim::is_same<Type, __half> ? 16 : held;
    static constexpr int num_storage_elements = num_elements;
    element_type x[num_elements];

    // Four lanes share a line of a tile of 8 lines, with `run` neighbouring elements each. Tiles go down, then across.
    static constexpr int run = is_sum ? 2 : sizeof(element_type) < 4 ? 4 / sizeof(element_type) : 1;
    static SIM_INLINE int line(unsigned lane, unsigned i) { return i / run % (lines / 8) * 8 + lane / 4; }
    static SIM_INLINE int place(unsigned lane, unsigned i) {
        return (i / run / (lines / 8) * 4 + lane % 4) * run + i % run;
    }
    static SIM_INLINE unsigned long offset(int i, unsigned long ldm, bool lines_are_contiguous) {
        const unsigned long down = line(sim::lane(), i), across = place(sim::lane(), i);
        return lines_are_contiguous ? down * ldm + across : across * ldm + down;
    }

    static SIM_INLINE double value(element_type element) {
        if constexpr (sim::is_same<Type, precision::tf32>)
            return sim::bits_as<float>(sim::bits_as<unsigned>(element) & ~0x1fffu);
        else if constexpr (sizeof element == 2) return float(element);
        else return element;
    }
};

}  // namespace nvcuda::wmma

namespace sim {

SIM_FUNCTION Meeting meet_whole_warp(Bits offer) {
    const Meeting meeting = meet(~0u, offer);
    if (meeting.lanes != ~0u)
        fail("barrier", "makes a wmma call that some of the warp's 32 lanes do not",
             "a whole warp must make the call; move it out of the branch");
    return meeting;
}

// Where a row of the matrix is shorter than the documented alignment, NVIDIA's own examples align only to the row.
template <class Fragment, class Element>
SIM_INLINE void check_matrix(const Element* matrix, unsigned ldm, bool lines_are_contiguous) {
    const unsigned row_bytes = (lines_are_contiguous ? Fragment::places : Fragment::lines) * sizeof(Element);
    if (unchecked_load(meet_whole_warp(Bits(matrix)).offers) != Bits(matrix))
        fail("barrier", "gives wmma another pointer than lane 0 does",
             "all 32 lanes pass the address of the matrix's first element");
    if (Bits(matrix) % (row_bytes < 32 ? row_bytes : 32))
        fail("misaligned", "gives wmma a matrix that does not start at a multiple of 32 bytes",
             "check the offset, or copy the tile to an aligned array in shared memory");
    if (ldm * sizeof(Element) % (row_bytes < 16 ? row_bytes : 16))
        fail("misaligned", "gives wmma a matrix whose rows are not a multiple of 16 bytes apart",
             "make ldm a multiple of 8 for half, and of 4 for float");
}

template <class Fragment>
SIM_INLINE void load_fragment(Fragment& to, const typename Fragment::element_type* matrix, unsigned ldm,
                              bool is_row_major) {
    const bool lines_are_contiguous = is_row_major != Fragment::is_transposed;
    check_matrix<Fragment>(matrix, ldm, lines_are_contiguous);
    for (int i = 0; i < Fragment::held; ++i) to.x[i] = matrix[Fragment::offset(i, ldm, lines_are_contiguous)];
    for (int i = Fragment::held; i < Fragment::num_elements; ++i) to.x[i] = to.x[i - Fragment::held];
}

template <class Sum, class Left, class Right, class Addend>
struct Product {
    Left a;
    Right b;
    Addend c;
    Sum d;

    // One lane works for the warp, whose lanes have offered their own Products. Each sum is rounded once.
    static SIM_UNCHECKED void compute(Meeting warp, unsigned own_lane, bool saturates) {
        if (own_lane != 0) return;
        double left[Left::lines][Left::places], right[Right::lines][Right::places];
        for (int lane = 0; lane < 32; ++lane) {
            const Product& its = *(Product*)warp.offers[lane];
            for (int i = 0; i < Left::held; ++i)
                left[Left::line(lane, i)][Left::place(lane, i)] = Left::value(its.a.x[i]);
            for (int i = 0; i < Right::held; ++i)
                right[Right::line(lane, i)][Right::place(lane, i)] = Right::value(its.b.x[i]);
        }
        for (int lane = 0; lane < 32; ++lane) {
            Product& its = *(Product*)warp.offers[lane];
            for (int i = 0; i < Sum::held; ++i) {
                double sum = Addend::value(its.c.x[i]);
                for (int k = 0; k < Left::places; ++k)
                    sum += left[Sum::line(lane, i)][k] * right[Sum::place(lane, i)][k];
                its.d.x[i] = stored(sum, saturates);
            }
        }
    }

    static SIM_INLINE typename Sum::element_type stored(double sum, bool saturates) {
        using Element = typename Sum::element_type;
        if constexpr (is_same<Element, int>) return saturates ? to_integer<int>(sum, Round::rz) : int((long long)sum);
        constexpr double most = is_same<Element, __half> ? 65504 : is_same<Element, float> ? __FLT_MAX__ : __DBL_MAX__;
        return !saturates ? sum : sum != sum ? 0 : __builtin_fmin(__builtin_fmax(sum, -most), most);
    }
};

}  // namespace sim

namespace nvcuda::wmma {

// To nearest, with ties away from zero.
SIM_FUNCTION float __float_to_tf32(float x) {
    return x != x ? x : sim::bits_as<float>((sim::bits_as<unsigned>(x) + 0x1000) & ~0x1fffu);
}

template <class Fragment>
SIM_INLINE void fill_fragment(Fragment& to, typename Fragment::element_type value) {
    for (int i = 0; i < Fragment::num_elements; ++i) to.x[i] = value;
}

template <class Use, int m, int n, int k, class Type, class Layout>
SIM_INLINE void load_matrix_sync(fragment<Use, m, n, k, Type, Layout>& to, const typename sim::Stored<Type>::As* matrix,
                                 unsigned ldm) {
    static_assert(!sim::is_same<Use, accumulator>, "an accumulator is loaded with mem_row_major or mem_col_major");
    sim::load_fragment(to, matrix, ldm, sim::is_same<Layout, row_major>);
}

template <int m, int n, int k, class Type>
SIM_INLINE void load_matrix_sync(fragment<accumulator, m, n, k, Type>& to, const Type* matrix, unsigned ldm,
                                 layout_t layout) {
    sim::load_fragment(to, matrix, ldm, layout == mem_row_major);
}

template <int m, int n, int k, class Type>
SIM_INLINE void store_matrix_sync(Type* matrix, const fragment<accumulator, m, n, k, Type>& from, unsigned ldm,
                                  layout_t layout) {
    sim::check_matrix<fragment<accumulator, m, n, k, Type>>(matrix, ldm, layout == mem_row_major);
    for (int i = 0; i < from.held; ++i) matrix[from.offset(i, ldm, layout == mem_row_major)] = from.x[i];
    __syncwarp();
}

template <int m, int n, int k, class Sum, class Type, class LayoutOfA, class LayoutOfB, class Addend>
SIM_INLINE void mma_sync(fragment<accumulator, m, n, k, Sum>& d, const fragment<matrix_a, m, n, k, Type, LayoutOfA>& a,
                         const fragment<matrix_b, m, n, k, Type, LayoutOfB>& b,
                         const fragment<accumulator, m, n, k, Addend>& c, bool saturates = false) {
    sim::Product<fragment<accumulator, m, n, k, Sum>, fragment<matrix_a, m, n, k, Type, LayoutOfA>,
                 fragment<matrix_b, m, n, k, Type, LayoutOfB>, fragment<accumulator, m, n, k, Addend>> own;
    own.a = a, own.b = b, own.c = c, own.d = {};
    own.compute(sim::meet_whole_warp(sim::Bits(&own)), sim::lane(), saturates);
    sim::meet(~0u, sim::Bits(&own));  // the result is there once the working lane has arrived
    d = own.d;
}

}  // namespace nvcuda::wmma
