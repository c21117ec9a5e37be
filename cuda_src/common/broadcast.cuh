// Maps an index in a result to the indices in its two operands. An operand is broadcast along axes where its step is 0.
//
// Parameters:
//   RANK  the number of axes, after merging adjacent contiguous ones
#pragma once

struct Axes {
    struct {
        int64 extent, a_step, b_step;
    } at[RANK];

    __device__ int64 count() const {
        int64 product = 1;
#pragma unroll
        for (int axis = 0; axis < RANK; ++axis) product *= at[axis].extent;
        return product;
    }
};

// A position in the result, with the matching element indices `a` and `b` in the operands.
template <class Count>
struct Cursor {
    Count position[RANK], a = 0, b = 0;

    __device__ Cursor(const Axes& axes, Count index) {
#pragma unroll
        for (int axis = RANK - 1; axis >= 0; --axis) {
            const Count extent = axes.at[axis].extent;
            position[axis] = axis ? index % extent : index;
            if (axis) index /= extent;
            a += position[axis] * Count(axes.at[axis].a_step), b += position[axis] * Count(axes.at[axis].b_step);
        }
    }

    __device__ void advance(const Axes& axes) {
        bool carries = true;
#pragma unroll
        for (int axis = RANK - 1; axis >= 0; --axis) {
            const bool wraps = axis && carries && position[axis] + 1 == Count(axes.at[axis].extent);
            const Count move = wraps ? -position[axis] : carries;
            position[axis] += move, carries = wraps;
            a += move * Count(axes.at[axis].a_step), b += move * Count(axes.at[axis].b_step);
        }
    }
};
