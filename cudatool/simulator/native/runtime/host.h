// What the runtime API in ../api may ask of the simulator. `where` is the return address into the user's code.
#pragma once
#include <stddef.h>

#include "sim/core.h"

#define CALLER __builtin_return_address(0)

namespace sim {

// In a message, "@%p@" with a code address becomes "line N". A warning is given once for each kind and place.
#define SIM_FORMAT __attribute__((format(printf, 4, 5)))
[[noreturn]] SIM_FORMAT void fault(const char* kind, const void* where, const char* hint, const char* format, ...);
SIM_FORMAT void warn(const char* kind, const void* where, const char* hint, const char* format, ...);
void note(const char* message);
// The API's, and called before any fault: a call that failed unnoticed may be its cause.
__attribute__((weak)) void report_ignored_failures();

// Held through every call of the API. It is recursive.
struct Lock {
    Lock();
    ~Lock();
};

struct Place {
    Space space;  // `host` for memory that the simulator does not know
    char* start;
    size_t bytes;
    bool is_freed, is_variable;
};
Place place_of(const void* address);  // also of an address a little outside

size_t total_bytes();
size_t free_bytes();
void* allocate(size_t bytes, Space space, const void* where);  // null if there is no room
void release(void* start, const void* where);                  // of a live allocation; twice is a fault
void release_all();                                            // what is left at the end is reported as a leak
void pin(void* start, size_t bytes);                           // lets kernels reach the host's own memory
bool unpin(void* start);
void expose(const void* variable);  // the host has asked for its address, and may pass it to kernels

// Both fault on memory that is freed, too short or never written. `what` names the call.
void copy(void* to, const void* from, size_t bytes, bool is_async, const char* what, const void* where);
void fill(void* to, int byte, size_t bytes, const char* what, const void* where);

// Work is done when it is asked for. This says that the host has waited for it, and prints what kernels printed.
void synchronize();

// A kernel with its arguments.
struct Call;
Call* take_call();  // of the kernel that was just called before a `<<<>>>`; null if there is none
Call* call_of(const void* kernel, void** arguments);
void drop(Call* call);
const char* name_of(const Call* call);
const void* identity_of(const Call* call);
const void* identity_of_kernel(const void* kernel);
int most_threads_of(const void* identity);  // from __launch_bounds__, or else 1024

struct Shape {
    dim3 grid, block;
    size_t shared_bytes;
    bool is_cooperative;
};
constexpr size_t MOST_SHARED_BYTES = 163 << 10;
// The shape must be legal. From inside a kernel, the grid runs when its parent has ended.
void run_grid(const Call* call, Shape shape, const void* where);

}  // namespace sim
