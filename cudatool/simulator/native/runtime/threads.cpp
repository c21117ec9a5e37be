// A block's threads as fibers. Each runs until it ends or must wait, warp by warp, in a fixed order.
#include <ucontext.h>

#include "native/runtime/state.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace sim {
namespace {

// How often a warp's lanes take turns before other warps get theirs, and a block's warps before other blocks.
constexpr int MOST_LANE_TURNS = 64, MOST_WARP_TURNS = 4;

void* scheduler[5];
Warp* spare_warps;

[[noreturn]] __attribute__((noinline)) void jump(void** context) { __builtin_longjmp(context, 1); }
__attribute__((noinline)) void switch_to(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void select(Thread& thread) { current = &thread, threadIdx = thread.index; }

// The context of the first ready lane from this one on, or else the scheduler's.
void** next_from(Warp& warp, int lane) {
    for (; lane < warp.count; ++lane) {
        if (warp.lanes[lane].state == State::ready) return select(warp.lanes[lane]), warp.lanes[lane].context;
    }
    return scheduler;
}

void thread_main() {
    for (switch_to(current->context, scheduler);; wait(State::finished, nullptr)) {
        [](const Call& call) __attribute__((noinline)) {
            call.run(memcpy(__builtin_alloca_with_align(call.bytes, 1024), call.body, call.bytes));
        }(*running);
        ++progress->beats;
    }
}

SIM_COLD Warp* new_warp() {
    static int guarded;
    Warp* warp = (Warp*)zeroed(sizeof(Warp));
    char* stacks = (char*)zeroed(32 * STACK_BYTES);
    for (int lane = 0; lane < 32; ++lane) {
        current = &warp->lanes[lane];
        current->stack = stacks + lane * STACK_BYTES, current->warp = warp;
        // An overflow faults here. Only the first block has guards, since a process may have only so many mappings.
        if (++guarded <= 1024) mprotect(current->stack, 1, PROT_NONE);
        ucontext_t start;
        getcontext(&start);
        // Staggered, or the tops of all stacks would compete for the same few lines of the cache.
        start.uc_stack = {current->stack, 0, STACK_BYTES - guarded % 64 * 448}, start.uc_link = nullptr;
        makecontext(&start, thread_main, 0);
        [](ucontext_t* start) __attribute__((noinline)) {
            if (!__builtin_setjmp(scheduler)) setcontext(start);
        }(&start);
    }
    return warp;
}

template <class Test>
unsigned lanes_where(const Warp& warp, Test test) {
    unsigned lanes = 0;
    for (int lane = 0; lane < warp.count; ++lane) lanes |= unsigned(test(warp.lanes[lane])) << lane;
    return lanes;
}
unsigned lanes_in(const Warp& warp, State state) {
    return lanes_where(warp, [=](const Thread& lane) { return lane.state == state; });
}
#define FOR_LANES(lane, lanes) for (unsigned left = lanes, lane; left && (lane = __builtin_ctz(left), true); left &= left - 1)

// Each lane of the meeting comes to know what the others knew.
void release_lanes(Warp& warp, unsigned lanes, bool is_everyone) {
    uint32_t known[32] = {}, acquired_at = 0;
    ++now;
    FOR_LANES(lane, lanes) {
        if (warp.lanes[lane].acquired_at > acquired_at) acquired_at = warp.lanes[lane].acquired_at;
        for (int other = 0; !is_everyone && other < 32; ++other) {
            const uint32_t when = lanes >> other & 1 ? now : warp.pair_synced_at[lane][other];
            if (when > known[other]) known[other] = when;
        }
    }
    if (is_everyone) warp.synced_at = now;
    FOR_LANES(lane, lanes) {
        Thread& thread = warp.lanes[lane];
        thread.state = State::ready, thread.met = lanes, thread.synced_at = now, thread.acquired_at = acquired_at;
        warp.offers[lane] = thread.offer;
        if (!is_everyone) memcpy(warp.pair_synced_at[lane], known, sizeof known);
    }
}

// Lets go each group of lanes that has met in full. Lanes that have returned are not waited for.
void release_warp_calls(Warp& warp) {
    unsigned waiting = lanes_in(warp, State::at_warp_call);
    const unsigned alive = waiting ? lanes_where(warp, [](const Thread& lane) { return lane.state != State::finished; }) : 0;
    while (waiting) {
        const unsigned mask = warp.lanes[__builtin_ctz(waiting)].mask;
        const unsigned here = waiting & lanes_where(warp, [=](const Thread& lane) { return lane.mask == mask; });
        if (here == (mask & alive)) release_lanes(warp, here, here == alive);
        waiting &= ~here;
    }
}

bool release_converging(Warp& warp) {
    const Thread* first = nullptr;
    FOR_LANES(lane, lanes_in(warp, State::converging)) {
        if (!first || warp.lanes[lane].site < first->site) first = &warp.lanes[lane];
    }
    if (!first) return false;
    const unsigned lanes = lanes_where(warp, [=](const Thread& lane) { return lane.state == State::converging && lane.waits_at == first->waits_at; });
    FOR_LANES(lane, lanes) warp.lanes[lane].state = State::ready, warp.lanes[lane].met = lanes;
    return true;
}

// Returns whether some lane could go on.
bool run_warp(Warp& warp) {
    for (int turns = 0; turns < MOST_LANE_TURNS;) {
        if (void** first = next_from(warp, 0); first != scheduler) switch_to(scheduler, first);
        if (wishes.counts) replay(warp);
        turns += lanes_in(warp, State::ready) != 0;
        release_warp_calls(warp);
        if (lanes_in(warp, State::ready) || release_converging(warp)) continue;
        const unsigned stuck = lanes_in(warp, State::at_warp_call);
        if (!stuck) return false;
        Thread& waiter = warp.lanes[__builtin_ctz(stuck)];
        const unsigned missing = waiter.mask & lanes_where(warp, [&](const Thread& lane) {
            return lane.state != State::finished && (lane.state != State::at_warp_call || lane.mask != waiter.mask);
        });
        select(waiter);
        fault("barrier", waiter.waits_at, "every lane of the mask must make the same call with the same mask; move it out of the branch",
              "waits in a warp call that not all lanes of its mask 0x%08x reach: lane %d waits at @%p@", waiter.mask,
              __builtin_ctz(missing), warp.lanes[__builtin_ctz(missing)].waits_at);
    }
    release_converging(warp);
    return true;
}

// Of the threads from `first` to `end`, all that have not returned.
void release_threads(int first, int end) {
    uint32_t acquired_at = 0;
    for (int number = first; number < end; ++number) {
        if (block->thread(number).acquired_at > acquired_at) acquired_at = block->thread(number).acquired_at;
    }
    ++now;
    for (int number = first; number < end; ++number) {
        Thread& thread = block->thread(number);
        if (thread.state == State::at_tile_barrier) thread.tile.synced_at = now;
        if (thread.state != State::finished) thread.state = State::ready;
        thread.synced_at = now, thread.acquired_at = acquired_at;
    }
    if (end - first == int(block_threads)) block->synced_at = now;
}

bool release_tiles() {
    bool has_released = false;
    for (int number = 0; number < int(block_threads); number += 32) {
        if (block->thread(number).state != State::at_tile_barrier) continue;
        const int first = block->thread(number).tile.first, end = first + block->thread(number).tile.count;
        int arrived = first;
        const auto is_done = [](State state) { return state == State::at_tile_barrier || state == State::finished; };
        while (arrived < end && is_done(block->thread(arrived).state)) ++arrived;
        if (arrived == end) release_threads(first, end), has_released = true;
    }
    return has_released;
}

// No thread is ready. Returns what they all wait for.
State common_state() {
    Thread *waiter = nullptr, *returned = nullptr;
    block->yes_votes = block->voters = 0;
    for (uint32_t number = 0; number < block_threads; ++number) {
        Thread& thread = block->thread(number);
        if (thread.state == State::finished) {
            returned = returned ?: &thread;
            continue;
        }
        waiter = waiter ?: &thread;
        if (thread.state != waiter->state || thread.site != waiter->site || thread.state == State::at_tile_barrier) {
            select(*waiter);
            fault("barrier", waiter->waits_at, "all threads of a block must reach the same barrier; move it out of the branch or loop",
                  "waits at a barrier that only part of the block reaches: thread (%u, %u, %u) waits at another, at @%p@",
                  thread.index.x, thread.index.y, thread.index.z, thread.waits_at);
        }
        ++block->voters, block->yes_votes += thread.offer;
    }
    if (waiter && returned) {
        select(*waiter);
        warn("barrier", waiter->waits_at, "today's GPUs allow it, but that thread does none of the block's shared work; guard the accesses instead",
             "waits at a barrier that only part of the block reaches: thread (%u, %u, %u) has returned",
             returned->index.x, returned->index.y, returned->index.z);
    }
    return waiter ? waiter->state : State::finished;
}

Thread& in_kernel_or_fail(const void* where) {
    if (!current) fault("crash", where, "launch a kernel that calls it", "the host calls a function that only kernels may call");
    return *current;
}

Meeting meet_at(unsigned mask, Bits offer, const void* where) {
    Thread& me = in_kernel_or_fail(where);
    if (!(mask >> me.number % 32 & 1)) {
        fault("barrier", where, "the mask must name every lane that makes the call", "is not in the mask 0x%08x of its own warp call", mask);
    }
    me.mask = mask, me.offer = offer;
    wait(State::at_warp_call, where);
    return {me.met, me.warp->offers};
}

}  // namespace

void wait(State state, const void* where) {
    Thread& me = *current;
    if (bad_index.kind) fault(bad_index);
    if (is_overdue && state != State::finished) stop_overdue(where);
    settle_write();
    me.state = state, me.waits_at = where;
    switch_to(me.context, next_from(*me.warp, me.number % 32 + 1));
}

void start_threads() {
    block->started_at = block->synced_at = ++now;
    for (uint32_t number = 0; number < block_threads; ++number) {
        if (number % 32 == 0) {
            Warp* warp = block->warps[number / 32] = spare_warps ?: new_warp();
            spare_warps = warp->next, warp->count = block_threads - number < 32 ? block_threads - number : 32;
        }
        Thread& thread = block->thread(number);
        thread.index = {number % blockDim.x, number / blockDim.x % blockDim.y, number / blockDim.x / blockDim.y};
        thread.number = number, thread.who = block->first_who + number, thread.state = State::ready;
        thread.synced_at = now, thread.acquired_at = 0, thread.has_worked = false, thread.last_read = nullptr, thread.polled = nullptr;
        thread.trace.running = thread.trace.last = nullptr, thread.trace.turn = 0;
    }
}

void end_threads() {
    for (int warp = (block_threads - 1) / 32; warp >= 0; --warp) block->warps[warp]->next = spare_warps, spare_warps = block->warps[warp];
}

// Returns `finished`, `at_grid_barrier`, or `ready` if it waits for another block's write.
State run_block() {
    for (int turns = 0;;) {
        bool can_go_on = false;
        for (uint32_t warp = 0; 32 * warp < block_threads; ++warp) can_go_on |= run_warp(*block->warps[warp]);
        if (release_tiles()) continue;
        if (can_go_on) {
            if (block->is_polling && ++turns >= MOST_WARP_TURNS) return State::ready;
            continue;
        }
        if (const State state = common_state(); state != State::at_barrier) return state;
        release_threads(0, block_threads);
    }
}

void pass_grid_barrier() { release_threads(0, block_threads); }

// Returns whether the thread is looking at one place again and again.
bool poll(const void* address) {
    const bool is_again = current->polled == address;
    block->is_polling |= is_again, current->polled = address;
    return is_again;
}

void after_atomic(bool has_changed) {
    if (!current) return;
    current->is_indivisible = false;
    static unsigned fruitless;  // a thread may also poll several places in turn
    if (!has_changed && (poll(current->last_read) || ++fruitless % 4096 == 0)) let_others_run();
}

void let_others_run() {
    if (current) block->is_polling = true, wait(State::ready, CALLER);
}

bool in_kernel() { return current; }

Bits ticks() {
    static Bits count;
    return count += 1000;
}

Bits* block_scratch() { return block->scratch; }

int barrier(int site, Vote vote, bool predicate) {
    Thread& me = in_kernel_or_fail(CALLER);
    me.site = site, me.offer = predicate;
    if (wishes.counts) record_barrier(CALLER);
    wait(State::at_barrier, CALLER);
    return vote == Vote::count ? block->yes_votes : vote == Vote::all ? block->yes_votes == block->voters : block->yes_votes > 0;
}

void tile_barrier(int first, int count) {
    Thread& me = in_kernel_or_fail(CALLER);
    me.tile = {first, first + count < int(block_threads) ? count : int(block_threads) - first, me.tile.synced_at};
    wait(State::at_tile_barrier, CALLER);
}

void grid_barrier() {
    in_kernel_or_fail(CALLER).site = 0;
    if (!shape.is_cooperative) {
        fault("launch", CALLER, "launch it with cudaLaunchCooperativeKernel", "synchronises the grid, but the launch was not cooperative");
    }
    if (wishes.counts) record_barrier(CALLER);
    wait(State::at_grid_barrier, CALLER);
}

Meeting meet(unsigned mask, Bits offer) { return meet_at(mask, offer, CALLER); }

Bits shuffle(unsigned mask, Bits value, int from_lane) {
    const Meeting meeting = meet_at(mask, value, CALLER);
    if (meeting.lanes >> from_lane & 1) return meeting.offers[from_lane];
    if (mask >> from_lane & 1 && from_lane < current->warp->count) {
        fault("barrier", CALLER, "let every lane make the call, with a neutral value where it has none; or take the mask from __ballot_sync",
              "shuffles from lane %d, which is in the mask 0x%08x but has returned", from_lane, mask);
    }
    warn("barrier", CALLER, "its value is undefined; the simulator gives 0", "shuffles from lane %d, which takes no part in the call", from_lane);
    return 0;
}

unsigned active_lanes(int line) {
    in_kernel_or_fail(CALLER).site = line;
    wait(State::converging, CALLER);
    return current->met;
}

}  // namespace sim
