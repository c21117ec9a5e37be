// Copies and fills. Each is a box of bytes, of which a row and a rectangle are flat cases.
#pragma once
#include "sim/api/memory.h"

enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault,
};
typedef struct cudaArray* cudaArray_t;
typedef const struct cudaArray* cudaArray_const_t;
struct cudaMemcpy3DParms {
    cudaArray_t srcArray;
    cudaPos srcPos;
    cudaPitchedPtr srcPtr;
    cudaArray_t dstArray;
    cudaPos dstPos;
    cudaPitchedPtr dstPtr;
    cudaExtent extent;
    cudaMemcpyKind kind;
};

namespace sim::api {

// One end of a copy. `rows` is the height of a slice.
struct End {
    const void* start;
    size_t pitch = 0, rows = 0, offset = 0;
    bool is_symbol = false;
};
struct Copy {
    End to, from;
    cudaExtent extent;
    cudaMemcpyKind kind;
};
struct Fill {
    End to;
    cudaExtent extent;
    int value;
    unsigned value_bytes = 1;
};
Copy copy_of(const cudaMemcpy3DParms& parameters);
// With no stream, the host waits.
cudaError_t enqueue(const char* name, const Copy& copy, const cudaStream_t* stream = nullptr);
cudaError_t enqueue(const char* name, const Fill& fill, const cudaStream_t* stream = nullptr);

}  // namespace sim::api

#define SIM_LIST(...) __VA_ARGS__
#define SIM_BLOCKING(name, parameters, ...) \
    SIM_INLINE cudaError_t name parameters { return sim::api::if_used(enqueue(#name, sim::api::__VA_ARGS__)); }
#define SIM_ASYNC(name, parameters, ...) \
    SIM_INLINE cudaError_t name##Async(SIM_LIST parameters, cudaStream_t stream = 0) { \
        return sim::api::if_used(enqueue(#name "Async", sim::api::__VA_ARGS__, &stream)); \
    }
#define SIM_BOTH(...) SIM_BLOCKING(__VA_ARGS__) SIM_ASYNC(__VA_ARGS__)

SIM_BOTH(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind),
         Copy{{to}, {from}, {bytes, 1, 1}, kind})
SIM_BOTH(cudaMemcpyPeer, (void* to, int, const void* from, int, size_t bytes),
         Copy{{to}, {from}, {bytes, 1, 1}, cudaMemcpyDeviceToDevice})
SIM_BOTH(cudaMemcpy2D,
         (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
          cudaMemcpyKind kind),
         Copy{{to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind})
SIM_BOTH(cudaMemcpy3D, (const cudaMemcpy3DParms* parameters), copy_of(*parameters))
SIM_BOTH(cudaMemset, (void* to, int byte, size_t bytes), Fill{{to}, {bytes, 1, 1}, byte})
SIM_BOTH(cudaMemset2D, (void* to, size_t pitch, int byte, size_t width, size_t height),
         Fill{{to, pitch}, {width, height, 1}, byte})
SIM_BOTH(cudaMemset3D, (cudaPitchedPtr to, int byte, cudaExtent extent),
         Fill{{to.ptr, to.pitch, to.ysize}, extent, byte})

// A symbol is the variable itself, or its address as a `const void*`.
#define SIM_TO_SYMBOL(Symbol) \
    (Symbol symbol, const void* from, size_t bytes, size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice)
#define SIM_FROM_SYMBOL(Symbol) \
    (void* to, Symbol symbol, size_t bytes, size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyDeviceToHost)
#define SIM_SYMBOL_COPIES(HEAD, FORM, Symbol, address) \
    HEAD FORM(cudaMemcpyToSymbol, SIM_TO_SYMBOL(Symbol), \
              Copy{{address, 0, 0, offset, true}, {from}, {bytes, 1, 1}, kind}) \
    HEAD FORM(cudaMemcpyFromSymbol, SIM_FROM_SYMBOL(Symbol), \
              Copy{{to}, {address, 0, 0, offset, true}, {bytes, 1, 1}, kind})
SIM_SYMBOL_COPIES(, SIM_BLOCKING, const void*, symbol)
SIM_SYMBOL_COPIES(, SIM_ASYNC, const void*, symbol)
SIM_SYMBOL_COPIES(template <class T>, SIM_BLOCKING, const T&, (const void*)&symbol)
SIM_SYMBOL_COPIES(template <class T>, SIM_ASYNC, const T&, (const void*)&symbol)

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol);
cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol);
SIM_TYPED cudaGetSymbolAddress(void** address, const T& symbol) {
    return cudaGetSymbolAddress(address, (const void*)&symbol);
}
SIM_TYPED cudaGetSymbolSize(size_t* bytes, const T& symbol) { return cudaGetSymbolSize(bytes, (const void*)&symbol); }
