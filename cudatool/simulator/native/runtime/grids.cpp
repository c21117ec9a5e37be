// A launch. Blocks run one after another, and one is set aside only while it waits for another.
#include <pthread.h>

#include "native/runtime/state.h"

namespace sim {

// Shared variables have one address, so a block that is set aside takes their values and histories along.
struct SavedShared {
    Region* region;
    History history;
    SavedShared* next;
    char values[];
};

namespace {

constexpr size_t STATIC_SHARED_LIMIT = 48 << 10;
constexpr int MOST_RESIDENT_BLOCKS = 1024, MOST_RESIDENT_THREADS = 1 << 16;
// How many more blocks may run after a read of unwritten memory, in case one of them races with it.
constexpr int MOST_BLOCKS_AFTER_UNWRITTEN_READ = 64;

pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
__thread Call* deferred;
__thread struct { bool is_due; Untyped call; const Kernel* kernel; } untyped;

Region* shared_regions[256];
int shared_count;
size_t static_shared_bytes;

struct Child {
    Call* call;
    Shape shape;
    const void* where;
    Child* next;
}* children;

void set_aside() {
    for (int i = 0; i < shared_count; ++i) {
        Region& region = *shared_regions[i];
        auto* saved = (SavedShared*)malloc(sizeof(SavedShared) + region.usable);
        saved->region = &region, saved->history = region.history, saved->next = block->saved;
        memcpy(saved->values, region.start, region.usable);
        block->saved = saved, region.history = {};
    }
}

void take_up(Block* resumed) {
    block = resumed, blockIdx = block->index, block->is_polling = false;
    for (int i = 0; i < shared_count; ++i) forget(shared_regions[i]->history);
    while (SavedShared* saved = block->saved) {
        saved->region->history = saved->history;
        memcpy(saved->region->start, saved->values, saved->region->usable);
        block->saved = saved->next;
        free(saved);
    }
}

struct Residents {
    Block* blocks[MOST_RESIDENT_BLOCKS];
    State states[MOST_RESIDENT_BLOCKS];
    int count = 0, since_unwritten_read = 0;

    bool is_full() const { return count == MOST_RESIDENT_BLOCKS || count * block_threads >= MOST_RESIDENT_THREADS; }

    // Runs `block`, and keeps it if it has not ended.
    void run() {
        const State state = run_block();
        if (state != State::finished) return set_aside(), blocks[count] = block, void(states[count++] = state);
        if (unwritten_read.kind && ++since_unwritten_read > MOST_BLOCKS_AFTER_UNWRITTEN_READ) fault(unwritten_read);
        if (wishes.counts) count_block();
        end_threads();
        free(block);
        ++progress->blocks_done;
    }

    void start(uint3 index, double weight) {
        while (is_full()) take_turns(false);
        block = (Block*)malloc(sizeof(Block));
        block->index = blockIdx = index, block->weight = weight, block->saved = nullptr, block->is_polling = false, block->released_at = 0;
        block->first_who = ((index.z * gridDim.y + index.y) * gridDim.x + index.x) * block_threads;
        start_threads();
        run();
    }

    void take_turns(bool have_all_started) {
        int waiting = 0;
        for (int i = 0; i < count; ++i) waiting += states[i] == State::at_grid_barrier;
        if (waiting == count && !have_all_started) {
            fault("launch", nullptr, "launch fewer blocks", "synchronises a grid whose blocks cannot all run at once");
        }
        const bool passes = waiting == count;
        if (passes) grid_synced_at = ++now;
        const int before = count;
        count = 0;
        for (int i = 0; i < before; ++i) {
            if (!passes && states[i] == State::at_grid_barrier) {
                blocks[count] = blocks[i], states[count++] = states[i];
                continue;
            }
            take_up(blocks[i]);
            if (passes) pass_grid_barrier(), ++progress->beats;
            run();
        }
    }
};

SIM_COLD void name_arrays(const Call& call, const void* where) {
    for (const Parameter* each = call.parameters + call.count; each-- > call.parameters;) {
        const char* address = (const char*)each->address;
        Region* region = each->element ? region_at(address) ?: pinned_at(address) : nullptr;
        if (!region || is_beside_variable(*region, address)) continue;
        if (!region->is_variable) {
            region->name = each->name, region->origin = address, region->element = each->element;
        } else if (!region->is_exposed && region->space != Space::managed && where) {
            fault("host_pointer", where, "use the variable in the kernel, or get its address with cudaGetSymbolAddress",
                  "is given %s as %s, but in host code that name is not the device's variable", region->name, each->name);
        }
    }
}

// The clock has 32 bits, and what happened in earlier launches no longer matters.
SIM_COLD void restart_clock() {
    for (Region* list : {live_regions, pinned_regions}) {
        for (Region* region = list; region; region = region->next) {
            forget(region->history);
            region->used_at = region->read_at = region->written_at = 0, region->async_copy = {};
        }
    }
    memset(block_signals, 0, sizeof block_signals);
    for (Warp* warp = spare_warps; warp; warp = warp->next) {
        warp->synced_at = 0, memset(warp->pair_synced_at, 0, sizeof warp->pair_synced_at);
        for (Thread& lane : warp->lanes) lane.synced_at = lane.tile.synced_at = 0;
    }
    now = host_synced_at = 1;
}

void run_one_grid(const Call* call, Shape given, const void* where) {
    if (now > 1u << 31) restart_clock();
    running = call, shape = given, gridDim = shape.grid, blockDim = shape.block;
    block_threads = blockDim.x * blockDim.y * blockDim.z;
    launched_at = grid_synced_at = ++now, shared_count = 0, static_shared_bytes = 0;
    dynamic_region().usable = shape.shared_bytes;
    name_arrays(*call, where);
    strncpy(progress->kernel, call->kernel->name, sizeof progress->kernel - 1);
    progress->blocks_done = 0, progress->blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;

    static Residents residents;
    const bool is_sampled = for_each_block([](uint3 index, double weight) { residents.start(index, weight); });
    while (residents.count) residents.take_turns(true);
    current = nullptr;
    if (unwritten_read.kind) fault(unwritten_read);
    finish_races();
    if (wishes.counts) send_counts();
    if (wishes.lists_launches || wishes.counts) {
        send_record("launch\t%s\t%s\t%u %u %u\t%u %u %u\t%zu\t%zu\t%d\n", call->kernel->name, call->kernel->signature, gridDim.x, gridDim.y, gridDim.z,
                    blockDim.x, blockDim.y, blockDim.z, static_shared_bytes, shape.shared_bytes, is_sampled);
    }
    running = nullptr, progress->blocks = 0;
}

void* duplicate(const void* from, size_t bytes) { return memcpy(malloc(bytes + 1), from, bytes); }

Call* duplicate(const Call& call) {
    Call* copy = (Call*)duplicate(&call, sizeof call);
    copy->body = duplicate(call.body, call.bytes);
    copy->parameters = (Parameter*)duplicate(call.parameters, call.count * sizeof(Parameter));
    return copy;
}

void call_untyped(const void* kernel, Untyped call) {
    untyped = {true, call};
    ((void (*)())kernel)();
}

}  // namespace

SIM_COLD void use(Region& region) {
    region.used_at = launched_at;
    if (region.space != Space::shared) return;
    if (region.start != dynamic_shared) static_shared_bytes += region.bytes;
    if (static_shared_bytes > STATIC_SHARED_LIMIT || shared_count == 256) {
        fault("launch", nullptr, "use smaller tiles", "declares %zu bytes of shared memory; the limit is %zu a block",
              static_shared_bytes, STATIC_SHARED_LIMIT);
    }
    shared_regions[shared_count++] = &region;
}

SIM_COLD void run_grid(const Call* call, Shape shape, const void* where) {
    if (current) {
        Child** last = &children;
        while (*last) last = &(*last)->next;
        const Child child = {duplicate(*call), shape};
        *last = (Child*)duplicate(&child, sizeof child);
        return;
    }
    run_one_grid(call, shape, where);
    while (Child* child = children) {
        Child* siblings = child->next;
        children = nullptr;
        run_grid(child->call, child->shape, nullptr);
        children = siblings;
        drop(child->call), free(child);
    }
}

Lock::Lock() { pthread_mutex_lock(&mutex); }
Lock::~Lock() { pthread_mutex_unlock(&mutex); }

void defer_call(const Kernel* kernel, void (*run)(void*), const void* body, size_t bytes, const Parameter* parameters, int count) {
    if (deferred) fault("launch", nullptr, "launch it with <<<grid, block>>>", "%s is called like an ordinary function", name_of(deferred));
    deferred = duplicate({kernel, run, (void*)body, bytes, (Parameter*)parameters, count});
}

Call* take_call() {
    Call* call = deferred;
    return deferred = nullptr, call;
}

bool take_untyped(const Kernel* kernel, Untyped* call) {
    if (!untyped.is_due) return false;
    *call = untyped.call, untyped = {false, {}, kernel};
    return true;
}

Call* call_of(const void* kernel, void** arguments) { return call_untyped(kernel, {kernel, arguments}), take_call(); }
const void* identity_of_kernel(const void* kernel) { return call_untyped(kernel, {}), untyped.kernel; }
const void* identity_of(const Call* call) { return call->kernel; }
const char* name_of(const Call* call) { return call->kernel->name; }
int most_threads_of(const void* identity) { return ((const Kernel*)identity)->most_threads; }

void drop(Call* call) {
    if (call) free(call->body), free(call->parameters), free(call);
}

}  // namespace sim
