// The functions that the sanitizers' instrumentation calls. Their names and layouts are the compiler's.
#include "native/runtime/state.h"

namespace sim {
namespace {

// The lanes of a warp take turns at volatile accesses, which is as good as lockstep.
__attribute__((noinline)) void check_volatile(const Access access) {
    if (current && region_at(access.address)) {
        if (!access.writes) poll(access.address);
        wait(State::ready, access.where);
        now += access.writes;
    }
    check_any(access);
}

__attribute__((noinline)) void check_plain(const char* address, size_t size, bool writes, const void* where) {
    check({address, size, writes, PLAIN, where});
}

// Nearly all reads are of what was written before the last barrier or launch. This is `check` for just those.
template <size_t SIZE>
SIM_INLINE bool is_routine_read(Region& region, Thread& me, const char* address, const void* where) {
    const size_t offset = address - region.start, cell = offset / SIZE;
    const History& history = region.history;
    if (offset >= region.usable || offset + SIZE > region.usable || offset % SIZE) return false;
    if (!history.cells || history.grain != __builtin_ctz(SIZE) || region.used_at != launched_at) return false;
    uint32_t floor = grid_synced_at;
    if (region.space == Space::shared) {
        floor = block->synced_at;
        if (history.writes[cell].when - block->started_at >= floor - block->started_at) return false;
    } else if (region.written_at >= floor || (region.written && !(region.written[offset] & region.written[offset + SIZE - 1]))) {
        return false;
    }
    if (Touch& read = history.reads[cell]; read.when < me.synced_at) {
        if (read.when < floor) read = {me.who, now, uint32_t(uintptr_t(where)), false, PLAIN}, region.read_at = now;
        else if (is_of_block(read)) return false;
    }
    me.last_read = address, me.last_read_where = where;
    return true;
}

template <size_t SIZE>
SIM_INLINE void before_read(const char* address, const void* where) {
    Region* region = region_at(address);
    Thread* me = current;
    if (!region) {
        if (me ? size_t(address - me->stack) < STACK_BYTES && !me->locals && !bad_index.kind : !tainted_end) return;
    } else if (me && is_routine_read<SIZE>(*region, *me, address, where)) {
        if (!is_watching) return;
        if (!bad_index.kind) return record_access(*region, {address, SIZE, false, PLAIN, where});
    }
    check_plain(address, SIZE, false, where);
}

template <size_t SIZE>
SIM_INLINE void before_write(const char* address, const void* where) {
    const Thread* me = current;
    const bool is_own = me ? size_t(address - me->stack) < STACK_BYTES && !me->locals && !bad_index.kind : !tainted_end && !region_at(address);
    if (!is_own) check_plain(address, SIZE, true, where);
}

struct Location {
    const char* file;
    unsigned line, column;
};
struct AlignmentCheck {
    Location location;
    const char* type;
    unsigned char log_alignment;
};
struct IndexCheck {
    Location location;
    const char *array_type, *index_type;
};

}  // namespace

#define ACCESS_HOOKS(size)                                                                                   \
    void __tsan_read##size(const char* at) { before_read<size>(at, CALLER); }                                \
    void __tsan_write##size(const char* at) { before_write<size>(at, CALLER); }                              \
    void __tsan_volatile_read##size(const char* at) { check_volatile({at, size, false, VOLATILE, CALLER}); } \
    void __tsan_volatile_write##size(const char* at) { check_volatile({at, size, true, VOLATILE, CALLER}); }

// The host's own atomics.
#define FETCH_HOOK(bits, name) \
    auto __tsan_atomic##bits##_fetch_##name(uint##bits##_t* at, uint##bits##_t value) { return __atomic_fetch_##name(at, value, __ATOMIC_SEQ_CST); }
#define SWAP_HOOK(bits, name)                                                                                             \
    bool __tsan_atomic##bits##_compare_exchange_##name(uint##bits##_t* at, uint##bits##_t* expected, uint##bits##_t value) { \
        return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);               \
    }
#define ATOMIC_HOOKS(bits)                                                                                                             \
    auto __tsan_atomic##bits##_load(uint##bits##_t* at) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }                              \
    void __tsan_atomic##bits##_store(uint##bits##_t* at, uint##bits##_t value) { __atomic_store_n(at, value, __ATOMIC_SEQ_CST); }      \
    auto __tsan_atomic##bits##_exchange(uint##bits##_t* at, uint##bits##_t value) { return __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST); } \
    FETCH_HOOK(bits, add) FETCH_HOOK(bits, sub) FETCH_HOOK(bits, and) FETCH_HOOK(bits, or) FETCH_HOOK(bits, xor)                       \
    FETCH_HOOK(bits, nand) SWAP_HOOK(bits, strong) SWAP_HOOK(bits, weak)

extern "C" {
ACCESS_HOOKS(1) ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16)
ATOMIC_HOOKS(8) ATOMIC_HOOKS(16) ATOMIC_HOOKS(32) ATOMIC_HOOKS(64)
void __tsan_read_range(const char* at, size_t size) { check_any({at, size, false, PLAIN, CALLER}); }
void __tsan_write_range(const char* at, size_t size) { check_any({at, size, true, PLAIN, CALLER}); }
void __tsan_vptr_update(const char* at) { check_any({at, sizeof at, true, PLAIN, CALLER}); }
void __tsan_atomic_thread_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence() {}
void __tsan_init() {}

SIM_COLD void __ubsan_handle_type_mismatch_v1(const AlignmentCheck* failed, const char* address) {
    if (!current) return;
    const int alignment = 1 << failed->log_alignment;
    const Region* region = region_at(address);
    fault("misaligned", CALLER, "an access must start at a multiple of its own size: check the offset and the row's length",
          "makes a misaligned access: %s is %d bytes past a multiple of %d, which %s needs",
          region ? *element_text(*region, address, 1) : "the address", int(uintptr_t(address) % alignment), alignment,
          failed->type + 4);
}

void __ubsan_handle_missing_return() { fault("crash", CALLER, nullptr, "reaches the end of a function without returning its value"); }

SIM_COLD void __ubsan_handle_out_of_bounds(const IndexCheck* failed, long index) {
    const char* type = failed->array_type + 4;
    if (!current || strstr(type, " [1]'")) return;  // a struct's last member may stand for a longer array
    if (bad_index.kind) return size_t((const char*)CALLER - (const char*)bad_index.where) - 1 < 4096 ? void() : fault(bad_index);
    const int unused_bits = 64 - (1 << (*(const uint16_t*)(failed->index_type + 2) >> 1));
    bad_index = report("out_of_bounds", CALLER, "compare each index with the array's declaration",
                       "goes out of bounds: index %ld in an array of type %s",
                       unused_bits > 0 ? long(uint64_t(index) << unused_bits) >> unused_bits : index, type);
    is_watching = true;
}
}

}  // namespace sim
