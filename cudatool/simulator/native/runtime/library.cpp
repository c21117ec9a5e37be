// The C library's functions that are not instrumented, or that differ in a kernel. In the user's code, a call of
// NAME becomes one of sim_NAME.
#include <cxxabi.h>
#include <time.h>

#include <new>

#include "native/runtime/state.h"

namespace sim {
namespace {

// As on a GPU, it appears when the host next waits.
char* output;
size_t output_bytes;
FILE* kernels_output;
constexpr long MOST_OUTPUT = 16 << 20;

void check_bytes(const void* address, size_t size, bool writes, const void* where) {
    if (size) check_any({(const char*)address, size, writes, PLAIN, where});
}

void* allocate_in_kernel(size_t bytes, const void* where) { return allocate(bytes ?: 1, Space::device, where); }

// Returns false for the host's own memory.
bool release_if_ours(void* start, const void* where) {
    const Region* region = region_at(start);
    if (!region || is_beside_variable(*region, start)) return false;
    if (!current || region->start != start) {
        fault("device_pointer", where, "what CUDA allocated needs cudaFree or cudaFreeHost", "frees %s as if it were the host's", *name_of(*region));
    }
    sim::release(start, where);
    return true;
}

}  // namespace

void print_kernels_output() {
    if (!kernels_output) return;
    fclose(kernels_output), kernels_output = nullptr;
    fwrite(output, 1, output_bytes, stdout);
    free(output);
}

__attribute__((destructor(102))) SIM_COLD void print_what_was_not_waited_for() {
    if (kernels_output) {
        warn("launch", nullptr, "call cudaDeviceSynchronize() before the end",
             "the program ends without waiting for its last kernel, whose printf a GPU may then never show");
    }
    print_kernels_output();
}

extern "C" {

void* sim_memmove(void* to, const void* from, size_t size) {
    check_bytes(from, size, false, CALLER), check_bytes(to, size, true, CALLER);
    return memmove(to, from, size);
}
void* sim_memcpy(void*, const void*, size_t) __attribute__((alias("sim_memmove")));

void* sim_memset(void* to, int byte, size_t size) { return check_bytes(to, size, true, CALLER), memset(to, byte, size); }

size_t sim_fread(void* to, size_t size, size_t count, FILE* file) {
    count = fread(to, size, count, file);
    return check_bytes(to, size * count, true, CALLER), count;
}

size_t sim_fwrite(const void* from, size_t size, size_t count, FILE* file) {
    return check_bytes(from, size * count, false, CALLER), fwrite(from, size, count, file);
}

int sim_printf(const char* format, ...) {
    if (current) {
        wait(State::ready, CALLER);  // a warp's lanes print one line each before any prints its next
        kernels_output = kernels_output ?: open_memstream(&output, &output_bytes);
        if (ftell(kernels_output) > MOST_OUTPUT) {
            kernels_output = nullptr;
            fault("crash", CALLER, "does a loop never end? Otherwise let fewer threads print",
                  "has printed more than %ld MiB, which is more than a GPU keeps", MOST_OUTPUT >> 20);
        }
    }
    SIM_WITH_VALUES(const int count = vfprintf(current ? kernels_output : stdout, format, values));
    return count;
}

void sim___assert_fail(const char* condition, const char*, unsigned, const char*) {
    fault("assert", CALLER, nullptr, "%sstops at the failed assertion `%s`", current ? "" : "the program ", condition);
}

clock_t sim_clock() { return current ? ticks() : clock(); }

void* sim_malloc(size_t bytes) { return current ? allocate_in_kernel(bytes, CALLER) : malloc(bytes); }
void sim_free(void* start) {
    if (!release_if_ours(start, CALLER)) free(start);
}

// No other lane may run while a static variable is being constructed.
int sim___cxa_guard_acquire(__cxxabiv1::__guard* guard) {
    const int is_first = __cxxabiv1::__cxa_guard_acquire(guard);
    if (current) current->is_indivisible = is_first;
    return is_first;
}
void sim___cxa_guard_release(__cxxabiv1::__guard* guard) {
    if (current) current->is_indivisible = false;
    __cxxabiv1::__cxa_guard_release(guard);
}

// new and delete. They are weak, since a program may bring its own.
__attribute__((weak)) void* sim__Znwm(size_t bytes) { return current ? allocate_in_kernel(bytes, CALLER) : operator new(bytes); }
__attribute__((weak)) void sim__ZdlPv(void* start) {
    if (!release_if_ours(start, CALLER)) operator delete(start);
}
void* sim__Znam(size_t) __attribute__((weak, alias("sim__Znwm")));
void sim__ZdaPv(void*) __attribute__((weak, alias("sim__ZdlPv")));
void sim__ZdlPvm(void*) __attribute__((weak, alias("sim__ZdlPv")));
void sim__ZdaPvm(void*) __attribute__((weak, alias("sim__ZdlPv")));
}

}  // namespace sim
