// What every function of the API shares: the lock, the caller's line, and the way to fail.
#pragma once
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <vector>

#include "sim/api.h"
#include "native/runtime/host.h"

namespace sim::api {

// Why a call failed. One that the program ignores becomes a warning, or a fault if `kind` says which.
struct Cause {
    cudaError_t code;
    const char* kind = nullptr;
    const char* hint = nullptr;
};

class Entry {
public:
    const char* const name;
    const void* const where;

    // A kernel's call is already inside the launch that holds the lock.
    Entry(const char* name, const void* where) : name(name), where(where), lock(in_kernel() ? nullptr : new Lock) {}
    Entry(const Entry&) = delete;
    ~Entry() { delete lock; }

    __attribute__((format(printf, 3, 4))) cudaError_t fail(Cause cause, const char* format, ...) const;
    cudaError_t fail(cudaError_t code, const char* reason) const { return fail({code}, "%s", reason); }

    template <class T, class Value> cudaError_t answer(T* out, const Value& value) const {
        if (!out) return fail(cudaErrorInvalidValue, "the pointer for its answer is null");
        *out = value;
        return cudaSuccess;
    }

private:
    Lock* const lock;
};

#define ENTER const sim::api::Entry call(__func__, CALLER)
#define TRY(step) \
    if (const cudaError_t error = (step)) return error

// The handles of one type that are alive, so that a stale one is an error and no crash.
// Never destroyed, because the program's own destructors may still call the API.
template <class T> struct Handles {
    static std::vector<T*>& all() {
        static auto* alive = new std::vector<T*>;
        return *alive;
    }
    static T* add(T* handle) { return all().push_back(handle), handle; }
    static bool has(const T* handle) {
        for (size_t i = all().size(); i--;)
            if (all()[i] == handle) return true;
        return false;
    }
    static void forget(const T* handle) {
        for (size_t i = all().size(); i--;)
            if (all()[i] == handle) return (void)all().erase(all().begin() + i);
    }
    static void destroy(T* handle) { forget(handle), delete handle; }
    static cudaError_t check(const Entry& call, const T* handle, const char* noun,
                             cudaError_t code = cudaErrorInvalidResourceHandle) {
        return has(handle) ? cudaSuccess : call.fail({code}, "the %s was never created, or has been destroyed", noun);
    }
};

cudaError_t keep_error(cudaError_t code);
const cudaDeviceProp& properties();
cudaError_t check_device(const Entry& call, int device);

size_t most_dynamic_shared(const void* identity);
int resident_blocks(const void* identity, int threads, size_t shared);

cudaError_t allocate_for(const Entry& call, void** pointer, size_t bytes, Space space);
cudaError_t free_for(const Entry& call, void* pointer, bool is_pinned);
// A graph allocates at the same address in every launch, so its memory is kept until the program ends.
cudaError_t allocate_for_graph(const Entry& call, void** pointer, size_t bytes);
// Tells a pool that memory is being freed. False if it is a graph's, and must stay.
bool settle_loan(const void* start);

}  // namespace sim::api
