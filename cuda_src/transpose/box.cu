// Handles any permutation. A block moves a box (a multidimensional tile) through shared memory, reading it in the
// input's order and writing it in the output's. The box spans enough axes for both accesses to be long contiguous runs,
// so short axes cost nothing.
//
// Axes are numbered in the output's order.
// Limit: partial sectors at the ends of runs; for elements of less than 4 bytes, narrow accesses.
//
// Parameters:
//   T               the element type: a number, or an entire pixel
//   Offset          an unsigned type that holds any index
//   RANK            the number of axes
//   BOX, VOLUME     the box's extents, and their product
//   PITCHES, SLOTS  its strides in shared memory, and the number of elements that it occupies there
//   IN_ORDER        the axes in the input's order
#include "common/async_copy.cuh"

constexpr int THREADS = 256;

struct Axis {
    int64 extent, in_stride, out_stride;
};
struct Axes {
    Axis values[RANK];
};

// Returns the position, in the input's order or the output's, of the outermost axis whose box extent exceeds 1.
__device__ constexpr int find_outermost_axis(bool is_input) {
    constexpr int box[] = {BOX}, in_order[] = {IN_ORDER};
    int n = 0;
    while (n < RANK - 1 && box[is_input ? in_order[n] : n] == 1) ++n;
    return n;
}

// Calls move(array offset, shared memory slot) for each element of the box, with adjacent threads on adjacent elements.
// A thread splits its index into coordinates once, and then steps along the outermost axis.
template <bool IS_INPUT, class Move>
__device__ inline void for_each_element(const Axes& axes, const uint32 (&valid_extents)[RANK], Move move) {
    constexpr int box[] = {BOX}, pitches[] = {PITCHES}, in_order[] = {IN_ORDER};
    constexpr int FIRST = find_outermost_axis(IS_INPUT), OUTER = IS_INPUT ? in_order[FIRST] : FIRST;
    constexpr int LAYER = VOLUME / box[OUTER], LAYERS = LAYER < THREADS ? THREADS / LAYER : 1;
    const auto get_stride = [&](int axis) {
        return Offset(IS_INPUT ? axes.values[axis].in_stride : axes.values[axis].out_stride);
    };
#pragma unroll
    for (int first = 0; first < LAYER * LAYERS; first += THREADS) {
        uint32 remainder = first + threadIdx.x, slot = 0;
        Offset offset = 0;
        bool is_inside = true;
#pragma unroll
        for (int n = RANK - 1; n > FIRST; --n) {
            const int axis = IS_INPUT ? in_order[n] : n;
            const uint32 index = remainder % box[axis];
            remainder /= box[axis];
            offset += index * get_stride(axis), slot += index * pitches[axis];
            is_inside &= index < valid_extents[axis];
        }
        const int layers_left = is_inside && remainder < LAYERS ? valid_extents[OUTER] - remainder : 0;
#pragma unroll
        for (int layer = 0; layer < box[OUTER]; layer += LAYERS) {
            if (layer < layers_left)
                move(offset + (remainder + layer) * get_stride(OUTER), slot + (remainder + layer) * pitches[OUTER]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 4)
    transpose_box(const T* __restrict__ in, T* __restrict__ out, Axes axes) {
    __shared__ T staged[SLOTS];
    constexpr uint32 box[] = {BOX};
    uint32 valid_extents[RANK], remainder = blockIdx.x;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
        const Offset extent = axes.values[axis].extent;
        const uint32 box_count = (extent + box[axis] - 1) / box[axis];
        const Offset start = (axis ? remainder % box_count : remainder) * Offset(box[axis]);
        remainder /= box_count;
        valid_extents[axis] = min(extent - start, Offset(box[axis]));
        in += start * axes.values[axis].in_stride;
        out += start * axes.values[axis].out_stride;
    }

    for_each_element<true>(axes, valid_extents,
                           [&](Offset offset, uint32 slot) { copy_async(staged + slot, in + offset); });
    wait_for_copies();
    __syncthreads();  // each thread writes elements that other threads loaded
    for_each_element<false>(axes, valid_extents, [&](Offset offset, uint32 slot) { out[offset] = staged[slot]; });
}
