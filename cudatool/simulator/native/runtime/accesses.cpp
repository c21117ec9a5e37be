// What is checked before each access: whose memory it is, its bounds, and whether it was ever written.
#include "native/runtime/state.h"

extern char __executable_start, data_start;

namespace sim {
namespace {

const char* verb(const Access& access) { return !access.writes ? "reads" : access.manner == ATOMIC ? "updates" : "writes"; }

[[noreturn]] SIM_COLD void out_of_bounds(const Region& region, const Access access) {
    const Text element = element_text(region, access.address, access.size), name = name_of(region);
    if (region.freed_at) {
        fault("use_after_free", access.where, "free it after the last launch and copy that use it",
              "%s %s, which @%p@ has freed", verb(access), *element, region.freed_at);
    }
    const long size = region.element ?: access.size, count = (region.start + region.usable - region.origin) / size;
    const char* hint = region.start == dynamic_shared ? "its size is the launch's dynamic shared memory, in bytes: <<<grid, block, bytes>>>"
                       : region.is_variable || region.space == Space::local ? "compare the index with the array's declaration"
                       : access.address < region.start ? "the index is negative: is a check missing at the edge, or has an int overflowed?"
                       : "is a bounds check missing, is the index wrong, or was the array allocated too small?";
    const char* sort = region.space == Space::shared ? "the shared array " : region.space == Space::local ? "the local array " : "";
    const Text width = long(access.size) > size ? Text("%zu bytes at ", access.size) : Text("%s", "");
    fault("out_of_bounds", access.where, hint, "%s out of bounds: %s%s, but %s%s has %ld element%s", verb(access), *width,
          *element, sort, *name, count, count == 1 ? "" : "s");
}

// It is reported a little later, as it may turn out to be a race with the write.
SIM_COLD void note_unwritten(const Region& region, const Access access) {
    static const void* warned_at;
    if (unwritten_read.kind || wishes.may_sample || access.where == warned_at) return;
    const char* hint = region.space == Space::shared  ? "shared memory starts with no value; do the threads past the edge fill their part too?"
                       : region.space == Space::local ? "a local array starts with no value; give it one, as with `= {0}`"
                                                      : "new memory starts with no value; fill or clear it first";
    const Report read = report("uninitialized", access.where, hint, "%s %s, which was never written", verb(access),
                               *element_text(region, access.address, access.size));
    if (region.space == Space::local) send("warning", read), warned_at = access.where;  // it may go unused
    else unwritten_read = read;
}

// A struct may be copied with its padding, or before all of it is set.
__attribute__((noinline)) bool is_unwritten(const Region& region, const Access access) {
    const char* flags = region.written + (access.address - region.start);
    size_t unwritten = 0;
    for (size_t i = 0; i < access.size; ++i) {
        unwritten += !flags[i] && (region.space == Space::device || access.address[i] == POISON);
    }
    return unwritten == access.size || (unwritten && region.space == Space::device && access.size == 4);
}

__attribute__((always_inline)) inline void check_flags(const Region& region, const Access& access) {
    char* flags = region.written + (access.address - region.start);
    const bool reads = !access.writes || access.manner == ATOMIC;
    if (reads && !(flags[0] & flags[access.size - 1]) && is_unwritten(region, access)) note_unwritten(region, access);
    if (access.writes) memset(flags, 1, access.size);
}

Region as_region(const LocalArray& array) {
    return {.start = array.start, .usable = array.bytes, .space = Space::local, .written = array.written,
            .bytes = array.bytes, .element = array.element, .row = array.row, .name = array.name, .origin = array.start};
}

const LocalArray* local_near(const char* address) {
    const LocalArray* array = current->locals;
    while (array && size_t(address - array->start + LOCAL_MARGIN) >= array->bytes + 2 * LOCAL_MARGIN) array = array->outer;
    return array;
}

__attribute__((always_inline)) inline void check_local(const Access& access) {
    const LocalArray* array = local_near(access.address);
    if (!array) return;
    const size_t offset = access.address - array->start;
    if (offset >= array->bytes || offset + access.size > array->bytes) out_of_bounds(as_region(*array), access);
    if (access.writes) memset(array->written + offset, 1, access.size);
    else if (!array->written[offset]) check_flags(as_region(*array), access);
}

bool is_constant(const char* address) {
    const auto is_within = [=](const auto& value) { return size_t(address - (const char*)&value) < sizeof value; };
    return (address >= &__executable_start && address < &data_start) || is_within(threadIdx) || is_within(blockIdx) ||
           is_within(blockDim) || is_within(gridDim);
}

// Returns the region if the access is right after all.
__attribute__((noinline)) Region* check_outside(Region* region, const Access access) {
    if (Region* pinned = pinned_at(access.address)) {
        if (access.address + access.size > pinned->start + pinned->bytes) out_of_bounds(*pinned, access);
        return pinned;
    }
    const bool is_nearby = region && (!region->is_variable || (region->used_at == launched_at && region->space == Space::shared) ||
                                      size_t(access.address - region->start + 1024) < region->bytes + 2048);
    if (!access.writes && is_constant(access.address)) return nullptr;
    const Parameter* nearest = nullptr;  // of those that point to no device memory
    for (const Parameter* each = running->parameters; each < running->parameters + running->count; ++each) {
        const size_t offset = access.address - (const char*)each->address;
        if (!each->element || place_of((const void*)each->address).space != Space::host || offset >= 1ul << 32) continue;
        if (!nearest || each->address > nearest->address) nearest = each;
    }
    if (is_nearby && !(nearest && nearest->address)) out_of_bounds(*region, access);
    const Text element = nearest ? Text("%s[%zu]", nearest->name, (access.address - (const char*)nearest->address) / nearest->element)
                                 : Text("address %p", access.address);
    if (nearest ? !nearest->address : uintptr_t(access.address) < 1 << 20) {
        fault("out_of_bounds", access.where, "was it allocated, and did cudaMalloc succeed?",
              "%s %s through a null pointer, which is in no buffer", verb(access), *element);
    }
    unsigned char is_resident;
    if (nearest || !mincore((void*)(uintptr_t(access.address) & -sysconf(_SC_PAGESIZE)), 1, &is_resident)) {
        fault("host_pointer", access.where, "a kernel reaches only memory from cudaMalloc or cudaMallocManaged, and __device__ variables",
              "%s %s, which is the host's memory", verb(access), *element);
    }
    fault("out_of_bounds", access.where, "is an index or a pointer wild?", "%s out of bounds: %s is in no buffer", verb(access), *element);
}

// The access that follows a bad index tells which array it was.
SIM_COLD void explain_bad_index(const Access access) {
    const Region* region = region_at(access.address);
    const LocalArray* local = local_near(access.address);
    if ((!region && !local) || size_t((const char*)access.where - (const char*)bad_index.where) > 4096) fault(bad_index);
    const Region array = region ? *region : as_region(*local);
    const Report unnamed = bad_index;
    bad_index = {};
    if (!array.row && size_t(access.address - array.start) >= array.usable) out_of_bounds(array, access);
    fault("out_of_bounds", access.where, unnamed.hint, "%s %s out of bounds: %s", verb(access), *name_of(array),
          strchr(unnamed.message, ':') + 2);
}

}  // namespace

__attribute__((always_inline)) inline void check(const Access& access) {
    Region* region = region_at(access.address);
    Thread* me = current;
    if (!me) {
        if (region || (access.address < tainted_end && access.address >= tainted_start)) check_host(region, access);
        return;
    }
    if (__builtin_expect(is_watching, 0) && bad_index.kind) explain_bad_index(access);
    if (!region && size_t(access.address - me->stack) < STACK_BYTES) return check_local(access);
    if (!region || size_t(access.address - region->start) >= region->usable ||
        access.address + access.size > region->start + region->usable) {
        if (region = check_outside(region, access); !region) return;
    }
    if (__builtin_expect(region->used_at != launched_at, 0)) use(*region);
    if (region->space == Space::constant) {
        if (access.writes) fault("crash", access.where, "use a __device__ variable", "writes to %s, which is __constant__", region->name);
        return;
    }
    if (is_watching && wishes.counts) record_access(*region, access);
    const bool is_written = touch(*region, access, access.address - region->start, *me);
    if (region->written) check_flags(*region, access);
    else if (!is_written && (!access.writes || access.manner == ATOMIC)) note_unwritten(*region, access);
}

__attribute__((noinline)) void check_any(const Access access) { check(access); }

void check_range(const volatile void* address, size_t size, bool writes) {
    if (size) check_any({(const char*)address, size, writes, PLAIN, CALLER});
}

void check_atomic(const volatile void* pointer, size_t size, Atomic kind) {
    const char* address = (const char*)pointer;
    if (current) {
        if (uintptr_t(address) % size) fault("misaligned", CALLER, nullptr, "makes a misaligned atomic access of %zu bytes", size);
        note_atomic(address, kind);
        current->is_indivisible = true, current->last_read = address, current->last_read_where = CALLER;
    }
    const bool had_read_unwritten = unwritten_read.kind;
    check_any({address, size, kind != Atomic::load, ATOMIC, CALLER});
    if (kind == Atomic::store && !had_read_unwritten) unwritten_read.kind = nullptr;
}

void enter(LocalArray* array, const volatile void* values) {
    if (values) memcpy(array->start, (const void*)values, array->bytes);
    else memset(array->start, POISON, array->bytes);
    memset(array->written, values != nullptr, array->bytes);
    if (current) array->outer = current->locals, current->locals = array;
}

void leave(LocalArray* array) {
    if (current) current->locals = array->outer;
}

}  // namespace sim
