// The host's side of memory: its copies, and what its own code may touch.
#include "native/runtime/state.h"

namespace sim {
namespace {

// Host memory into which a copy brought bytes that were never written. Copying those is harmless; using them is not.
struct Tainted {
    const char* start;
    size_t bytes;
    char* written;
    const void* copied_at;
} tainted[8];

SIM_COLD void taint(char* to, const char* written, size_t bytes, const void* where) {
    static unsigned count;
    Tainted& range = tainted[count++ % 8];
    free(range.written);
    range = {to, bytes, (char*)memcpy(malloc(bytes), written, bytes), where};
    for (size_t i = 0; i < bytes; ++i) to[i] = written[i] ? to[i] : POISON;
    if (!tainted_start || to < tainted_start) tainted_start = to;
    if (to + bytes > tainted_end) tainted_end = to + bytes;
}

void check_tainted(const Access& access) {
    for (const Tainted& range : tainted) {
        const size_t offset = access.address - range.start;
        if (offset >= range.bytes) continue;
        const size_t size = access.size < range.bytes - offset ? access.size : range.bytes - offset;
        if (access.writes) memset(range.written + offset, 1, size);
        if (access.is_struct() || access.size != size) continue;
        size_t unwritten = 0;
        while (unwritten < size && !range.written[offset + unwritten] && access.address[unwritten] == POISON) ++unwritten;
        if (unwritten < size) continue;
        fault("uninitialized", access.where, "does the grid cover the whole array, and was all of the input copied?",
              "the host reads element %zu of what @%p@ copied, which was never written on the device", offset / size, range.copied_at);
    }
}

bool host_shares_atomics;

void check_waited(const Region& region, const Access& access) {
    const size_t offset = access.address - region.start;
    const char* hint = "launches and asynchronous copies return at once; call cudaDeviceSynchronize() first";
    const void* rival = nullptr;
    if (const auto& copy = region.async_copy; copy.when >= host_synced_at && offset >= copy.from && offset < copy.to) rival = copy.where;
    if (const History& history = region.history; history.cells && region.used_at >= host_synced_at) {
        const Touch &write = history.writes[offset >> history.grain], &read = history.reads[offset >> history.grain];
        if (host_shares_atomics && write.manner == ATOMIC) return;
        if (write.when && write.when >= host_synced_at) rival = site_of(write);
        else if (access.writes && read.when && read.when >= host_synced_at) rival = site_of(read);
    }
    if (!rival) return;
    fault("global_race", access.where, hint, "the host %s %s without having waited for @%p@, which uses it: a race",
          verb(access), *element_text(region, access.address, access.size), rival);
}

// Null for the host's own memory.
SIM_COLD Region* checked_end(const void* address, size_t bytes, const char* what, const char* role, const void* where) {
    Region* region = region_at(address);
    if (!region || is_beside_variable(*region, address)) return nullptr;
    if (region->freed_at) {
        fault("use_after_free", where, "free it after its last use", "%s %s %s, which @%p@ has freed", what, role,
              *name_of(*region), region->freed_at);
    }
    if (const size_t offset = (const char*)address - region->start; offset > region->bytes || bytes > region->bytes - offset) {
        fault("out_of_bounds", where, "sizes are in bytes: compare this one with the allocation's",
              "%s %s out of bounds: %zu bytes from byte %ld of %s, which has %zu", what, role, bytes, long(offset),
              *name_of(*region), region->bytes);
    }
    return region;
}

void mark_written(Region* region, const void* address, size_t bytes) {
    if (!region || !region->written) return;
    if (bytes < region->bytes) return void(memset(region->written + ((const char*)address - region->start), 1, bytes));
    discard(region->written, bytes);
    region->written = nullptr;
}

}  // namespace

void share_atomics_with_host() { host_shares_atomics = true; }

__attribute__((noinline)) void check_host(Region* region, const Access& access) {
    if (!region || is_beside_variable(*region, access.address)) return check_tainted(access);
    if (region->space != Space::managed && region->space != Space::pinned) {
        fault("device_pointer", access.where, region->is_variable ? "use cudaMemcpyFromSymbol or cudaMemcpyToSymbol" : "copy it with cudaMemcpy, or allocate it with cudaMallocManaged",
              "the host %s %s, which is the device's memory", verb(access), *element_text(*region, access.address, access.size));
    }
    if (const size_t offset = access.address - region->start; offset >= region->usable || offset + access.size > region->usable) {
        out_of_bounds(*region, access);
    }
    if (!access.manner && !running) check_waited(*region, access);
    if (region->written) check_flags(*region, access);
    else check_tainted(access);
    if (unwritten_read.kind && !running) fault(unwritten_read);
}

SIM_COLD void copy(void* to, const void* from, size_t bytes, bool is_async, const char* what, const void* where) {
    if (!bytes) return;
    Region *source = checked_end(from, bytes, what, "reads", where), *target = checked_end(to, bytes, what, "writes", where);
    const char* written = source && source->written && source->space == Space::device ? source->written + ((const char*)from - source->start) : nullptr;
    const char* gap = written ? (const char*)memchr(written, 0, bytes) : nullptr;
    memmove(to, from, bytes);
    if (is_async && target && target->space == Space::pinned) {
        const size_t offset = (char*)to - target->start;
        target->async_copy = {offset, offset + bytes, now, where};
    }
    if (!gap) {
        if (!target || target->space == Space::pinned) check_tainted({(char*)to, bytes, true, PLAIN, where});
        return mark_written(target, to, bytes);
    }
    if (target && target->space == Space::device) {
        if (!target->written) target->written = (char*)memset(zeroed(target->bytes), 1, target->bytes);
        return void(memmove(target->written + ((char*)to - target->start), written, bytes));
    }
    const Text first = element_text(*source, (const char*)from + (gap - written), 1);
    if (!memchr(source->written, 1, source->bytes)) {
        fault("uninitialized", where, "was the kernel that fills it launched, and are the copy's two ends the right way round?",
              "%s reads %s, which was never written", what, *name_of(*source));
    }
    if (memmem(written, bytes, "\0\0\0\0\0\0\0", 8)) {  // less may be a struct's padding
        warn("uninitialized", where, "does the grid cover the whole array?", "%s reads what was never written, first at %s", what, *first);
    }
    mark_written(target, to, bytes);
    taint((char*)to, written, bytes, where);
}

SIM_COLD void fill(void* to, int byte, size_t bytes, const char* what, const void* where) {
    if (!bytes) return;
    mark_written(checked_end(to, bytes, what, "writes", where), to, bytes);
    memset(to, byte, bytes);
}

void synchronize() {
    if (current) return;
    host_synced_at = ++now;
    print_kernels_output();
}

}  // namespace sim
