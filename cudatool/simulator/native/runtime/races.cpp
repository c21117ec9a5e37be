// Races: two threads touch one place, one of them writes, and nothing orders the two.
//
// A warp runs until it must wait, so one remembered read is enough: the earliest that nothing has ordered yet.
#include "native/runtime/state.h"

namespace sim {
namespace {

// For each block of the grid: its last fence, and the tick after its last atomic.
struct Signals {
    uint32_t fenced_at, signalled_at;
};
constexpr uint32_t MOST_SIGNALLING_BLOCKS = 1 << 22;
Signals block_signals[MOST_SIGNALLING_BLOCKS];
inline Signals& signals_of(uint32_t who) { return block_signals[who / block_threads % MOST_SIGNALLING_BLOCKS]; }

inline bool is_of_block(const Touch& touch) { return touch.who - block->first_who < block_threads; }
inline bool is_of_warp(const Touch& touch) {
    return is_of_block(touch) && (touch.who - block->first_who) / 32 == current->number / 32u;
}

inline bool is_ordered(const Touch& touch) {
    const Thread& me = *current;
    const bool is_seen = touch.when < me.acquired_at;
    if (!is_of_block(touch)) return is_seen && touch.when < signals_of(touch.who).fenced_at;
    if (touch.who == me.who || touch.when < block->synced_at || (is_seen && touch.when < block->released_at)) return true;
    const uint32_t other = touch.who - block->first_who;
    if (touch.when < me.tile.synced_at && other - me.tile.first < uint32_t(me.tile.count)) return true;
    return is_of_warp(touch) &&
           (touch.when < me.warp->synced_at || touch.when < me.warp->pair_synced_at[me.number % 32][other % 32]);
}

const void* site_of(const Touch& touch) { return (const void*)uintptr_t(touch.site); }
bool lacks_fence(const Touch& write) {
    return !is_of_block(write) && write.when < signals_of(write.who).signalled_at && write.when <= current->acquired_at;
}

SIM_COLD Report race(const Region& region, const Access& access, const Touch& earlier, bool has_written) {
    const uint32_t thread = earlier.who % block_threads, of = earlier.who / block_threads;
    const Text other_block(" of block (%u, %u, %u)", of % gridDim.x, of / gridDim.x % gridDim.y, of / gridDim.x / gridDim.y);
    const auto verb = [](Manner manner, bool writes) { return !writes ? "reads" : manner == ATOMIC ? "updates" : "writes"; };
    const bool both_write = access.writes && has_written, is_shared = region.space == Space::shared;
    const bool is_update = both_write || (has_written && earlier.site - uintptr_t(access.where) < 100);
    const char* hint =
        lacks_fence(earlier) ? "the other block needs a __threadfence() between this access and the atomic that announces it"
        : is_update && earlier.manner != ATOMIC && access.manner != ATOMIC
            ? "give each thread an element of its own, or combine their values with an atomic such as atomicAdd"
        : is_shared ? "is a __syncthreads() missing between the two?"
        : is_of_block(earlier) ? "write to a second array, or put a __syncthreads() between the two if one block does it all"
                               : "blocks run in any order: write to a second array, or do the second step in another launch";
    return report(is_shared ? "shared_race" : "global_race", access.where, hint,
                  "%s %s, which thread (%u, %u, %u)%s %s at @%p@, with %s in between: a race",
                  verb(access.manner, access.writes), *element_text(region, access.address, access.size),
                  thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y,
                  is_of_block(earlier) ? "" : *other_block, verb(earlier.manner, has_written), site_of(earlier),
                  is_of_block(earlier) ? "no barrier" : "nothing");
}

// Some races between a read and a write are harmless, and only the rest of the launch tells which. A read may be a
// first look at what its thread then updates atomically. Or all writes may store one value, as in a graph search.
struct Suspect {
    const void *read, *write;
    bool is_atomic, has_value;
    char value[16];
    Report report;
};
Suspect suspects[32];
int suspect_count;
const void* first_looks[64];

// A hook runs before its store, so the value is looked at later.
struct {
    const Region* region;
    Access access;
    Touch* cell;
    Touch rival;
    char old[16];
} last_write;

void suspect(const Region& region, const Access& access, const Touch& earlier, bool has_written) {
    const void *read = has_written ? access.where : site_of(earlier), *write = has_written ? site_of(earlier) : access.where;
    for (int i = 0; i < suspect_count; ++i) {
        if (suspects[i].read == read && suspects[i].write == write) return;
    }
    const bool is_atomic = (has_written ? earlier.manner : access.manner) == ATOMIC;
    const Report found = race(region, access, earlier, has_written);
    const bool is_certain = unwritten_read.kind || (!is_atomic && (region.space == Space::shared || access.size > 16));
    if (is_certain || suspect_count == 32) fault(found);
    suspects[suspect_count++] = {read, write, is_atomic, false, {}, found};
}

// Volatile accesses are how threads signal to each other, and how old code relies on a warp's lockstep.
void judge_volatile(const Region& region, const Access& access, const Touch& earlier, bool has_written) {
    if (region.space != Space::shared) {
        if (has_written && !access.writes && earlier.manner != ATOMIC && lacks_fence(earlier)) fault(race(region, access, earlier, true));
        return;
    }
    const Thread& reader = has_written ? *current : block->thread(earlier.who - block->first_who);
    const bool is_signal = block->released_at > block->started_at || (block->is_polling && reader.polled == access.address);
    if (is_signal || access.manner == ATOMIC || earlier.manner == ATOMIC) return;
    if (!is_of_warp(earlier)) fault(race(region, access, earlier, has_written));
    static const void* warned_of;
    if (warned_of == running->kernel) return;
    warned_of = running->kernel;
    warn("shared_race", access.where, "put __syncwarp() between the steps, or use __shfl_down_sync",
         "shares %s with another lane through `volatile` alone, which relies on a lockstep that GPUs no longer promise",
         *element_text(region, access.address, access.size));
}

__attribute__((noinline)) void after_write(const Region& region, const Access access, Touch& write) {
    if ((access.manner == ATOMIC && write.manner == ATOMIC) || is_ordered(write)) return;
    const bool one_is_atomic = access.manner == ATOMIC || write.manner == ATOMIC, both_signal = access.manner && write.manner;
    if (!access.writes) {
        if (both_signal || (access.manner && region.space != Space::shared)) judge_volatile(region, access, write, true);
        else if (!write.is_repeat) suspect(region, access, write, true);
    } else if (both_signal && (one_is_atomic || write.when <= current->acquired_at)) {
        return;  // this thread has seen the other's write
    } else if (one_is_atomic || (both_signal && current->last_read == access.address) || access.size > sizeof last_write.old) {
        fault(race(region, access, write, true));
    } else if (!last_write.cell) {
        last_write = {&region, access, &write, write};
        memcpy(last_write.old, access.address, access.size);
    }
}

__attribute__((noinline)) void after_read(const Region& region, const Access access, const Touch& read) {
    if (last_write.cell || is_ordered(read)) return;  // a second write is judged by its value
    const bool is_signal = read.manner && (access.manner || region.space != Space::shared);
    (is_signal ? judge_volatile : suspect)(region, access, read, false);
}

inline void refine(History& history, size_t bytes, unsigned grain) {
    History finer = {nullptr, nullptr, grain, (bytes >> grain) + 1};
    for (auto side : {&History::writes, &History::reads}) {
        finer.*side = (Touch*)zeroed(finer.cells * sizeof(Touch));
        for (size_t cell = 0; history.cells && cell < finer.cells; ++cell) {
            const Touch& touch = (history.*side)[cell >> (history.grain - grain)];
            if (touch.when >= host_synced_at && touch.when) (finer.*side)[cell] = touch;
        }
    }
    forget(history);
    history = finer;
}

}  // namespace

__attribute__((noinline)) void judge_last_write() {
    const auto [region, access, cell, rival, old] = last_write;
    last_write = {};
    for (Suspect* each = suspects; each < suspects + suspect_count; ++each) {
        if (each->write != access.where || each->is_atomic) continue;
        if (each->has_value && memcmp(each->value, access.address, access.size)) fault(each->report);
        memcpy(each->value, access.address, access.size), each->has_value = true;
    }
    if (!cell) return;
    if (memcmp(old, access.address, access.size)) fault(race(*region, access, rival, true));
    cell->is_repeat = true;
    static const void* warned_at;
    if (warned_at == access.where) return;
    warned_at = access.where;
    Report same = race(*region, access, rival, true);
    same.hint = "both write the same value, so the result holds; was each thread meant to have an element of its own?";
    send("warning", same);
}

inline void settle_write() {
    if (last_write.region) judge_last_write();
}

// Returns false for shared memory that this block has not written.
__attribute__((always_inline)) inline bool touch(Region& region, const Access& access, size_t offset, Thread& me) {
    History& history = region.history;
    if (__builtin_expect(!history.cells || (offset | access.size) & ((1u << history.grain) - 1), 0)) {
        refine(history, region.bytes, __builtin_ctzl(offset | access.size | 16));
    }
    if (access.writes) settle_write();
    const bool is_shared = region.space == Space::shared;
    const uint32_t floor = is_shared ? block->synced_at : grid_synced_at;
    const Touch mine = {me.who, now, uint32_t(uintptr_t(access.where)), false, access.manner};
    bool is_written = false;
    // The tests of `written_at` and `read_at` leave half of a history's pages untouched.
    for (size_t cell = offset >> history.grain, end = (offset + access.size) >> history.grain; cell < end; ++cell) {
        Touch &write = history.writes[cell], &read = history.reads[cell];
        if (region.written_at >= launched_at) {
            is_written |= write.when >= block->started_at;
            if (write.when >= floor && write.who != me.who) {
                after_write(region, access, write);
                const bool acquires = access.manner == ATOMIC || (access.manner && !access.writes);
                if (acquires && write.when > me.acquired_at) me.acquired_at = write.when;
            }
        }
        if (access.writes) {
            if (region.read_at >= floor && read.when >= floor && read.who != me.who) after_read(region, access, read);
            write = mine;
        } else if (read.when < floor || (read.when < me.synced_at && is_of_block(read) && is_ordered(read))) {
            read = mine, region.read_at = now;
        }
    }
    if (access.writes) {
        region.written_at = now;
        if (suspect_count && !last_write.region && access.size <= 16) last_write = {&region, access};
    } else {
        me.last_read = access.address, me.last_read_where = access.where;
    }
    return is_written || !is_shared;
}

void note_atomic(const void* address, Atomic kind) {
    if (kind == Atomic::exchange || kind == Atomic::store) block->released_at = ++now;  // a lock within the block
    signals_of(current->who).signalled_at = now + 1;
    if (current->last_read != address) return;
    for (const void*& look : first_looks) {
        if (!look || look == current->last_read_where) return void(look = current->last_read_where);
    }
}

void fence(Scope scope) {
    if (!current) return;
    block->released_at = ++now;
    if (scope == Scope::device) signals_of(current->who).fenced_at = now;
}

SIM_COLD void finish_races() {
    for (const Suspect* each = suspects; each < suspects + suspect_count; ++each) {
        bool is_first_look = false;
        for (const void* look : first_looks) is_first_look |= look == each->read;
        if (each->is_atomic && !is_first_look) fault(each->report);
        if (each->is_atomic) continue;
        // The launcher has the source, and knows whether the read is only a test.
        send(*Text("unless_tested %lx", uintptr_t(each->read)), each->report);
    }
    suspect_count = 0;
    memset(first_looks, 0, sizeof first_looks);
}

}  // namespace sim
