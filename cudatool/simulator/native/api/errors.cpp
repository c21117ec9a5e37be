// Each host thread's last error, and the failures that the program has not looked at.
#include <pthread.h>

#include "native/api/entry.h"

namespace sim::api {
namespace {

struct Failure {
    Cause cause;
    const void* where;
    pthread_t thread;
    bool is_seen;
    char message[400];
};
using Failures = Handles<Failure>;

cudaError_t kernels_last_error;

#define NAME_CASE(name, number, text) case name: return #name;
const char* error_name(cudaError_t error) {
    switch (error) { SIM_ERRORS(NAME_CASE) }
    return "unrecognized error code";
}

// Not `thread_local`, which is how the simulator marks shared memory.
pthread_key_t last_error_key() {
    static pthread_key_t key;
    static const int made = pthread_key_create(&key, nullptr);
    return (void)made, key;
}

cudaError_t last_error() {
    return in_kernel() ? kernels_last_error : cudaError_t(size_t(pthread_getspecific(last_error_key())));
}

// Of this thread's failures, those with `code`, or all.
void mark_seen(cudaError_t code = cudaSuccess) {
    for (Failure* failure : Failures::all())
        if (pthread_equal(failure->thread, pthread_self()) && (!code || failure->cause.code == code))
            failure->is_seen = true;
}

// A program that fails has usually printed only CUDA's few words, so it is told the reason too.
void report_at_exit(int status, void*) {
    report_ignored_failures();
    if (status == 0) return;
    for (const Failure* failure : Failures::all())
        warn(failure->cause.kind ? failure->cause.kind : "api", failure->where, failure->cause.hint, "%s",
             failure->message);
}

Failure* failure_at(const void* where) {
    static const int registered = on_exit(report_at_exit, nullptr);
    for (Failure* failure : Failures::all())
        if (failure->where == where) return failure;
    return (void)registered, Failures::add(new Failure);
}

}  // namespace

cudaError_t keep_error(cudaError_t code) {
    if (in_kernel()) kernels_last_error = code;
    else pthread_setspecific(last_error_key(), (void*)size_t(code));
    return code;
}

cudaError_t Entry::fail(Cause cause, const char* format, ...) const {
    Failure& failure = *failure_at(where) = {cause, where, pthread_self()};
    const int used = snprintf(failure.message, sizeof failure.message, "%s failed with %s: ", name,
                              error_name(cause.code));
    va_list values;
    va_start(values, format);
    vsnprintf(failure.message + used, sizeof failure.message - used, format, values);
    va_end(values);
    return keep_error(cause.code);
}

}  // namespace sim::api

void sim::report_ignored_failures() {
    const api::Failure* worst = nullptr;
    for (api::Failure* failure : api::Failures::all()) {
        if (failure->is_seen) continue;
        failure->is_seen = true;
        if (failure->cause.kind && !worst) worst = failure;
        else warn("api", failure->where, failure->cause.hint, "%s", failure->message);
    }
    if (worst)
        fault(worst->cause.kind, worst->where, worst->cause.hint, "%s. The program never looked at the error",
              worst->message);
}

cudaError_t sim::api::if_used(cudaError_t result) noexcept {
    if (result == cudaSuccess) return result;
    ENTER;
    mark_seen(result);
    return result;
}

cudaError_t cudaPeekAtLastError() {
    ENTER;
    const cudaError_t code = sim::api::last_error();
    if (code) sim::api::mark_seen();
    return code;
}

cudaError_t cudaGetLastError() {
    const cudaError_t code = cudaPeekAtLastError();
    sim::api::keep_error(cudaSuccess);
    return code;
}

const char* cudaGetErrorName(cudaError_t error) { return sim::api::error_name(sim::api::if_used(error)); }

#define TEXT_CASE(name, number, text) case name: return text;
const char* cudaGetErrorString(cudaError_t error) {
    switch (sim::api::if_used(error)) { SIM_ERRORS(TEXT_CASE) }
    return "unrecognized error code";
}
