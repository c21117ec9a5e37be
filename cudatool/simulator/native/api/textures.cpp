// Making texture and surface objects. Each is the address of a `Texture`.
#include "native/api/texels.h"

namespace sim::api {
namespace {

using Textures = Handles<Texture>;

cudaError_t find_texels(const Entry& call, const cudaResourceDesc& resource, cudaArray* texels) {
    const cudaArray_t array = resource.res.array.array;
    const auto& linear = resource.res.linear;
    const auto& pitched = resource.res.pitch2D;
    if (resource.resType == cudaResourceTypeArray) {
        TRY(Handles<cudaArray>::check(call, array, "array"));
        return call.answer(texels, *array);
    }
    TRY(check_format(call, linear.desc));
    if (place_of(linear.devPtr).space == Space::host)
        return call.fail({cudaErrorInvalidValue, "host_pointer"}, "devPtr is not device memory");
    *texels = {(char*)pitched.devPtr, pitched.desc, {long(pitched.width), long(pitched.height), 1}};
    texels->pitch = pitched.pitchInBytes;
    if (resource.resType == cudaResourceTypeLinear)
        texels->extents[0] = linear.sizeInBytes / texels->texel_bytes(), texels->extents[1] = 1;
    else if (!pitched.width || !pitched.height || pitched.pitchInBytes % properties().texturePitchAlignment)
        return call.fail(cudaErrorInvalidValue, "the rectangle is empty, or its pitch is no multiple of 32 bytes");
    return cudaSuccess;
}

cudaError_t create_texture(const Entry& call, unsigned long long* handle, const cudaResourceDesc& resource,
                           const cudaTextureDesc& sampling) {
    cudaArray texels;
    TRY(find_texels(call, resource, &texels));
    const bool is_scaled = sampling.readMode == cudaReadModeNormalizedFloat;
    if (is_scaled && texels.format.x == 32)
        return call.fail(cudaErrorInvalidNormSetting, "only 8 and 16-bit integers can be read as normalized floats");
    const bool gives_floats = is_scaled || texels.format.f == cudaChannelFormatKindFloat;
    if (sampling.filterMode == cudaFilterModeLinear && !gives_floats && resource.resType != cudaResourceTypeLinear)
        return call.fail(cudaErrorInvalidFilterSetting, "only a texture that gives floats can be filtered");
    return call.answer(handle, (unsigned long long)Textures::add(new Texture{texels, sampling}));
}

cudaError_t destroy_texture(const Entry& call, unsigned long long handle) {
    if (!handle) return cudaSuccess;
    TRY(Textures::check(call, (Texture*)handle, "object", cudaErrorInvalidValue));
    Textures::destroy((Texture*)handle);
    return cudaSuccess;
}

}  // namespace
}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling, const cudaResourceViewDesc*) {
    return create_texture(Entry(__func__, CALLER), texture, *resource, *sampling);
}
cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface, const cudaResourceDesc* resource) {
    return create_texture(Entry(__func__, CALLER), surface, *resource, {});
}
cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
    return destroy_texture(Entry(__func__, CALLER), texture);
}
cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
    return destroy_texture(Entry(__func__, CALLER), surface);
}
