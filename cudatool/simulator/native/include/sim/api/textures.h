// Texture and surface objects, without mipmaps.
#pragma once
#include "sim/api/arrays.h"

typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;

enum cudaResourceType { cudaResourceTypeArray, cudaResourceTypeLinear = 2, cudaResourceTypePitch2D };
struct cudaResourceDesc {
    cudaResourceType resType;
    union {
        struct {
            cudaArray_t array;
        } array;
        struct {
            void* devPtr;
            cudaChannelFormatDesc desc;
            size_t sizeInBytes;
        } linear;
        struct {
            void* devPtr;
            cudaChannelFormatDesc desc;
            size_t width, height, pitchInBytes;
        } pitch2D;
    } res;
};
enum cudaTextureAddressMode { cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror, cudaAddressModeBorder };
enum cudaTextureFilterMode { cudaFilterModePoint, cudaFilterModeLinear };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
struct cudaTextureDesc {
    cudaTextureAddressMode addressMode[3];
    cudaTextureFilterMode filterMode;
    cudaTextureReadMode readMode;
    float borderColor[4];
    int normalizedCoords;
};

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling, const struct cudaResourceViewDesc* view);
cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture);
cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface, const cudaResourceDesc* resource);
cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface);

namespace sim::api {

struct Lookup {
    enum Kind { index, line, plane, volume, cube } kind;  // from `line` to `volume`, the number of axes
    float at[3];
    int layer;  // or the index
};
struct Sample {
    char value[16];
    const void* texels[8];
    int count, texel_bytes;
};
Sample sample(cudaTextureObject_t texture, const Lookup& lookup, int channel_bytes);
// Null outside the surface, in the mode that reads zero there.
void* surface_at(cudaSurfaceObject_t surface, int x_bytes, int y, int z, int bytes, cudaSurfaceBoundaryMode mode);

template <class T> SIM_INLINE T fetch(cudaTextureObject_t texture, const Lookup& lookup) {
    const Sample found = sample(texture, lookup, sizeof(Channel<T>));
    for (int i = 0; i < found.count; ++i) check_range(found.texels[i], found.texel_bytes, false);
    T value;
    __builtin_memcpy(&value, found.value, sizeof value);
    return value;
}

}  // namespace sim::api

#define SIM_TEXTURE(name, parameters, kind, ...) \
    template <class T> SIM_INLINE T name(cudaTextureObject_t texture, SIM_LIST parameters) { \
        return sim::api::fetch<T>(texture, {sim::api::Lookup::kind, __VA_ARGS__}); \
    }
SIM_TEXTURE(tex1Dfetch, (int i), index, {}, i)
SIM_TEXTURE(tex1D, (float x), line, {x}, 0)
SIM_TEXTURE(tex2D, (float x, float y), plane, {x, y}, 0)
SIM_TEXTURE(tex3D, (float x, float y, float z), volume, {x, y, z}, 0)
SIM_TEXTURE(tex1DLayered, (float x, int layer), line, {x}, layer)
SIM_TEXTURE(tex2DLayered, (float x, float y, int layer), plane, {x, y}, layer)
SIM_TEXTURE(texCubemap, (float x, float y, float z), cube, {x, y, z}, 0)

#define SIM_SURFACE_PLACE(parameters) \
    cudaSurfaceObject_t surface, SIM_LIST parameters, cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap
#define SIM_SURFACE(name, parameters, ...) \
    template <class T> SIM_INLINE void name##write(T value, SIM_SURFACE_PLACE(parameters)) { \
        if (T* texel = (T*)sim::api::surface_at(surface, __VA_ARGS__, sizeof(T), mode)) *texel = value; \
    } \
    template <class T> SIM_INLINE T name##read(SIM_SURFACE_PLACE(parameters)) { \
        const T* texel = (T*)sim::api::surface_at(surface, __VA_ARGS__, sizeof(T), mode); \
        return texel ? *texel : T(); \
    } \
    template <class T> SIM_INLINE void name##read(T* value, SIM_SURFACE_PLACE(parameters)) { \
        const T* texel = (T*)sim::api::surface_at(surface, __VA_ARGS__, sizeof(T), mode); \
        *value = texel ? *texel : T(); \
    }
SIM_SURFACE(surf1D, (int x), x, 0, 0)
SIM_SURFACE(surf2D, (int x, int y), x, y, 0)
SIM_SURFACE(surf3D, (int x, int y, int z), x, y, z)
SIM_SURFACE(surf2DLayered, (int x, int y, int layer), x, y, layer)
