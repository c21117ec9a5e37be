// Events, which tell the time on the host's clock.
#include <time.h>

#include "native/api/work.h"

struct CUevent_st {
    unsigned flags;
    long long nanoseconds;  // 0 until it is recorded
    sim::api::Frontier frontier;
};

namespace sim::api {
namespace {

using Events = Handles<CUevent_st>;
long long latest_record, latest_waited_for;

// At least a microsecond apart, so that no program divides by a time of zero.
long long next_timestamp() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const long long nanoseconds = now.tv_sec * 1'000'000'000LL + now.tv_nsec, earliest = latest_record + 1000;
    return latest_record = nanoseconds > earliest ? nanoseconds : earliest;
}

cudaError_t create_event(const Entry& call, cudaEvent_t* event, unsigned flags) {
    if (flags > 7) return call.fail({cudaErrorInvalidValue}, "%u is no flag of an event", flags);
    return call.answer(event, Events::add(new CUevent_st{flags}));
}

cudaError_t wait_for_event(const Entry& call, cudaEvent_t event) {
    TRY(Events::check(call, event, "event"));
    TRY(refuse_in_capture(call, event->frontier));
    if (event->nanoseconds) wait_for_device();
    return cudaSuccess;
}

cudaError_t check_timed(const Entry& call, cudaEvent_t event, const char* noun) {
    TRY(Events::check(call, event, noun));
    if (event->flags & cudaEventDisableTiming)
        return call.fail({cudaErrorInvalidResourceHandle}, "the %s was created with cudaEventDisableTiming", noun);
    if (!event->nanoseconds) return call.fail({cudaErrorInvalidResourceHandle}, "the %s was never recorded", noun);
    return cudaSuccess;
}

}  // namespace

void wait_for_device() {
    if (in_kernel()) return;
    latest_waited_for = latest_record;
    synchronize();
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags) {
    return create_event(Entry(__func__, CALLER), event, flags);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    return create_event(Entry(__func__, CALLER), event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    ENTER;
    TRY(Events::check(call, event, "event"));
    Events::destroy(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
    ENTER;
    CUstream_st* stream;
    TRY(Events::check(call, event, "event"));
    TRY(find_stream(call, handle, &stream));
    event->nanoseconds = next_timestamp();
    event->frontier = stream->frontier;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
    ENTER;
    CUstream_st* stream;
    TRY(Events::check(call, event, "event"));
    TRY(find_stream(call, handle, &stream));
    return join(call, stream->frontier, event->frontier);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_for_event(Entry(__func__, CALLER), event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return wait_for_event(Entry(__func__, CALLER), event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    ENTER;
    TRY(check_timed(call, start, "start event"));
    TRY(check_timed(call, end, "end event"));
    if (end->nanoseconds > latest_waited_for)
        sim::warn("api", call.where, "call cudaEventSynchronize on it first",
                  "the host has not waited for the end event, so on a GPU cudaEventElapsedTime may fail with "
                  "cudaErrorNotReady");
    static bool is_noted;
    if (!is_noted) sim::note("event times are the simulator's, and say nothing of a GPU's speed");
    is_noted = true;
    return call.answer(milliseconds, (end->nanoseconds - start->nanoseconds) * 1e-6);
}
