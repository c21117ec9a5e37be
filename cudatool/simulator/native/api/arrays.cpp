// CUDA arrays, which are plain rows of device memory here, and the copies that may name one.
#include "native/api/texels.h"
#include "native/api/work.h"

namespace sim::api {
namespace {

using Arrays = Handles<cudaArray>;

cudaError_t create_array(const Entry& call, cudaArray_t* array, const cudaChannelFormatDesc& format, cudaExtent size) {
    TRY(check_format(call, format));
    const size_t most = properties().maxTexture1D;
    if (!size.width || size.width > most || size.height > most || size.depth > most)
        return call.fail({cudaErrorInvalidValue}, "an array cannot be %zux%zux%zu", size.width, size.height, size.depth);
    cudaArray made{nullptr, format, {long(size.width), long(size.height ?: 1), long(size.depth ?: 1)}};
    made.pitch = size.width * made.texel_bytes();
    TRY(allocate_for(call, (void**)&made.start, made.pitch * made.extents[1] * made.extents[2], Space::device));
    return call.answer(array, Arrays::add(new cudaArray(made)));
}

End end_of(cudaArray_const_t array, cudaPitchedPtr memory, cudaPos at) {
    if (!array) return {memory.ptr, memory.pitch, memory.ysize, (at.z * memory.ysize + at.y) * memory.pitch + at.x};
    return Arrays::has(array) ? end_in(array, at.x * array->texel_bytes(), at.z * array->extents[1] + at.y) : End{};
}

}  // namespace

cudaError_t check_format(const Entry& call, const cudaChannelFormatDesc& format) {
    const auto& [x, y, z, w, kind] = format;
    const bool is_whole = kind == cudaChannelFormatKindSigned || kind == cudaChannelFormatKindUnsigned;
    const bool has_known_width = is_whole ? x == 8 || x == 16 || x == 32 : kind == cudaChannelFormatKindFloat && x == 32;
    if (has_known_width && (y == x || !y) && (z == y || !z) && w == z) return cudaSuccess;
    return call.fail(cudaErrorInvalidChannelDescriptor,
                     "the simulator takes 1, 2 or 4 equal channels, of 8, 16 or 32-bit integers or of float");
}

End end_in(cudaArray_const_t array, size_t x_bytes, size_t y) {
    ENTER;
    return Arrays::has(array) ? End{array->row(y, 0) + x_bytes, array->pitch, size_t(array->extents[1])} : End{};
}

// Where an array takes part, the width counts its texels.
Copy copy_of(const cudaMemcpy3DParms& box) {
    ENTER;
    Copy copy{end_of(box.dstArray, box.dstPtr, box.dstPos), end_of(box.srcArray, box.srcPtr, box.srcPos), box.extent,
              box.kind};
    if (const cudaArray_t array = box.dstArray ?: box.srcArray; Arrays::has(array))
        copy.extent.width *= array->texel_bytes();
    return copy;
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned) {
    return create_array(Entry(__func__, CALLER), array, *format, extent);
}
cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height,
                            unsigned) {
    return create_array(Entry(__func__, CALLER), array, *format, {width, height, 0});
}

cudaError_t cudaFreeArray(cudaArray_t array) {
    ENTER;
    if (!array) return cudaSuccess;
    TRY(Arrays::check(call, array, "array"));
    wait_for_device();
    sim::release(array->start, call.where);
    Arrays::destroy(array);
    return cudaSuccess;
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
    ENTER;
    TRY(Arrays::check(call, array, "array"));
    return call.answer(format, array->format);
}
