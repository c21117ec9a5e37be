// Copies an array with any strides, one thread per element, and optionally converts it to another type.
// Limit: a division per axis, and scattered reads unless the last axis is contiguous.
//
// Parameters:
//   From, To       the element types
//   RANK           the number of axes
//   CONVERTS       whether the types differ. The remaining parameters are defined only if they do
//   TO_INTEGER     whether To is an integer type
//   LOWEST, LIMIT  the range of To. A value that may not fit sets the flag, and the host then checks exactly
#include <type_traits>

struct Axis {
    int64 extent, in_stride, out_stride;  // strides in bytes
};
struct Axes {
    Axis at[RANK];
};

#if CONVERTS

// float16 converts only to and from floats.
template <class Number>
__device__ inline auto widen_half(Number value) {
    if constexpr (std::is_integral_v<Number> || sizeof value > 2) return value;
    else return float(value);
}

template <class Number>
__device__ inline auto get_real_part(Number value) { return widen_half(value); }
template <class Real>
__device__ inline Real get_real_part(Complex<Real> value) { return value.re; }
template <class Number>
__device__ inline double get_imaginary_part(Number) { return 0; }
template <class Real>
__device__ inline double get_imaginary_part(Complex<Real> value) { return value.im; }

template <class Number>
__device__ inline void convert_value(Number& to, From value, int* flag) {
    if constexpr (!TO_INTEGER && sizeof to == 2) to = Number(double(get_real_part(value)));
    else to = Number(get_real_part(value));
    if (get_imaginary_part(value) != 0) *flag = 1;
}
template <class Real>
__device__ inline void convert_value(Complex<Real>& to, From value, int*) {
    to = {Real(get_real_part(value)), Real(get_imaginary_part(value))};
}

__device__ inline bool is_representable(double value) {
    const bool is_in_range = value >= LOWEST && value < LIMIT;
#if TO_INTEGER
    return is_in_range && value == double(To(value));
#else
    return is_in_range || value - value != 0;  // infinities and NaN are preserved
#endif
}

#endif

extern "C" __global__ void arrays_copy(const char* in, char* out, int64 count, Axes axes, int* flag) {
    int64 remaining_index = blockIdx.x * int64(blockDim.x) + threadIdx.x;
    if (remaining_index >= count) return;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
        const int64 i = axis ? remaining_index % axes.at[axis].extent : remaining_index;
        in += i * axes.at[axis].in_stride, out += i * axes.at[axis].out_stride;
        remaining_index /= axes.at[axis].extent;
    }
    const From value = *reinterpret_cast<const From*>(in);
#if CONVERTS
    convert_value(*reinterpret_cast<To*>(out), value, flag);
    if (!is_representable(get_real_part(value)) || !is_representable(get_imaginary_part(value))) *flag = 1;
#else
    *reinterpret_cast<To*>(out) = value;
#endif
}
