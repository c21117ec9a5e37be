// Memory that is allocated in a stream's order, or by a graph.
#include "native/api/work.h"

struct CUmemPoolHandle_st {
    unsigned long long values[cudaMemPoolAttrUsedMemHigh + 1] = {0, 1, 1, 1};  // by attribute

    void change_use(long long bytes) {
        const auto used = values[cudaMemPoolAttrUsedMemCurrent] += bytes;
        values[cudaMemPoolAttrReservedMemCurrent] = used;
        for (const auto high : {cudaMemPoolAttrUsedMemHigh, cudaMemPoolAttrReservedMemHigh})
            if (values[high] < used) values[high] = used;
    }
};

namespace sim::api {
namespace {

using Pools = Handles<CUmemPoolHandle_st>;
struct Loan {
    void* start;
    size_t bytes;
    cudaMemPool_t pool;  // null for a graph's
};
using Loans = Handles<Loan>;

cudaMemPool_t default_pool() {
    static const cudaMemPool_t pool = Pools::add(new CUmemPoolHandle_st);
    return pool;
}

Loan* loan_at(const void* start) {
    for (Loan* loan : Loans::all())
        if (loan->start == start) return loan;
    return nullptr;
}

void release_graph_memory() {
    for (const Loan* loan : Loans::all())
        if (!loan->pool && !place_of(loan->start).is_freed) release(loan->start, nullptr);
}

cudaError_t lend(const Entry& call, void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    TRY(Pools::check(call, pool, "pool", cudaErrorInvalidValue));
    TRY(submit(call, stream, work_of(call, cudaGraphNodeTypeMemAlloc)));
    if (is_capturing(stream)) return allocate_for_graph(call, pointer, bytes);
    TRY(allocate_for(call, pointer, bytes, Space::device));
    Loans::add(new Loan{*pointer, bytes, pool});
    pool->change_use(bytes);
    return cudaSuccess;
}

cudaError_t check_attribute(const Entry& call, cudaMemPool_t pool, cudaMemPoolAttr attribute, const void* value) {
    TRY(Pools::check(call, pool, "pool", cudaErrorInvalidValue));
    if (value && attribute >= 1 && attribute <= cudaMemPoolAttrUsedMemHigh) return cudaSuccess;
    return call.fail(cudaErrorInvalidValue, "the attribute is unknown, or its value is null");
}

bool is_int(cudaMemPoolAttr attribute) { return attribute < cudaMemPoolAttrReleaseThreshold; }

}  // namespace

cudaError_t allocate_for_graph(const Entry& call, void** pointer, size_t bytes) {
    [[maybe_unused]] static const int registered = atexit(release_graph_memory);
    TRY(allocate_for(call, pointer, bytes, Space::device));
    if (*pointer) Loans::add(new Loan{*pointer, bytes, nullptr});
    return cudaSuccess;
}

bool settle_loan(const void* start) {
    Loan* const loan = loan_at(start);
    if (!loan) return true;
    if (!loan->pool) return false;
    loan->pool->change_use(-(long long)loan->bytes);
    Loans::destroy(loan);
    return true;
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
    ENTER;
    return lend(call, pointer, bytes, default_pool(), stream);
}
cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    return lend(Entry(__func__, CALLER), pointer, bytes, pool, stream);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
    ENTER;
    TRY(submit(call, stream, work_of(call, cudaGraphNodeTypeMemFree)));
    return free_for(call, pointer, false);
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
    ENTER;
    TRY(check_device(call, device));
    return call.answer(pool, default_pool());
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
    ENTER;
    return call.answer(pool, Pools::add(new CUmemPoolHandle_st));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    ENTER;
    TRY(Pools::check(call, pool, "pool", cudaErrorInvalidValue));
    if (pool == default_pool()) return call.fail(cudaErrorInvalidValue, "the default pool cannot be destroyed");
    Pools::forget(pool);  // and not deleted, as what it has lent may outlive it
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    ENTER;
    TRY(check_attribute(call, pool, attribute, value));
    pool->values[attribute] = is_int(attribute) ? *(int*)value : *(unsigned long long*)value;
    pool->change_use(0);
    return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    ENTER;
    TRY(check_attribute(call, pool, attribute, value));
    if (is_int(attribute)) return call.answer((int*)value, pool->values[attribute]);
    return call.answer((unsigned long long*)value, pool->values[attribute]);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
    return Pools::check(Entry(__func__, CALLER), pool, "pool", cudaErrorInvalidValue);
}
