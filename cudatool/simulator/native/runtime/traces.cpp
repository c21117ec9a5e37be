// For counting, each lane records its basic blocks and accesses, and its warp is then replayed in lockstep.
#include "native/runtime/state.h"

namespace sim {

struct Event {
    uint32_t site, size : 24;
    SiteKind kind : 8;
    uintptr_t address;

    // A basic block's `size` says that its test was counted with an earlier one.
    Node* node() const { return (Node*)address; }
};

namespace {

// A lane lets the others catch up after this many, so that traces stay short.
constexpr int EVENTS_PER_TURN = 256;
constexpr unsigned WIDEST = 16;
constexpr int MOST_MERGED = 64, MOST_JOINED_TESTS = 8;
uint64_t replayed_events;

SIM_COLD void grow(Trace& trace) {
    const size_t room = 2 * (trace.limit - trace.start) + 2 * EVENTS_PER_TURN;
    Event* moved = (Event*)realloc(trace.start, room * sizeof(Event));
    for (Event** place : {&trace.next, &trace.end, &trace.open}) *place = moved + (*place - trace.start);
    trace.start = moved, trace.limit = moved + room;
}

inline void record(Trace& trace, const void* site, size_t size, SiteKind kind, const void* address) {
    *trace.end++ = {uint32_t(uintptr_t(site)), uint32_t(size), kind, uintptr_t(address)};
    if (__builtin_expect(trace.end == trace.limit, 0)) grow(trace);
}

inline void enter_basic_block(Trace& trace, const void* address) {
    if (__builtin_expect(!trace.start, 0)) grow(trace);
    trace.running = successor(trace.running ?: &entry_node, address);
    record(trace, address, 0, BASIC_BLOCK, trace.running);
    trace.open = trace.end - 1;
}

inline void note_comparison(const void* where) {
    Node* node = current ? current->trace.running : nullptr;
    if (node && where > node->comparison) node->comparison = where, node->line = annotation_of(where);
}

struct Gathered {
    Site* site;
    Request request;
    unsigned size, alignment;
};

unsigned alignment_of(const Gathered& access) {
    const Region* array = region_at((const void*)access.request.addresses[__builtin_ctz(access.request.lanes)]);
    unsigned known = access.site->alignment ?: access.size & -access.size;
    if (array && array->is_variable) {
        // ptxas places a static shared array itself, so the size of its elements is as good as an alignment.
        const bool is_placed = array->space == Space::shared && array->start != dynamic_shared;
        if (const unsigned own = is_placed ? array->element & -array->element : array->alignment; own > known) known = own;
    }
    if (access.site->kind == GLOBAL_ATOMIC || access.site->kind == SHARED_ATOMIC) known = access.size;
    return known < WIDEST ? known : WIDEST;
}

// How far `other` lies past `first` in every lane, or else WIDEST.
long distance(const Request& first, const Request& other) {
    if (first.lanes != other.lanes) return WIDEST;
    const long apart = other.addresses[__builtin_ctz(first.lanes)] - first.addresses[__builtin_ctz(first.lanes)];
    FOR_LANES(lane, first.lanes) {
        if (long(other.addresses[lane] - first.addresses[lane]) != apart) return WIDEST;
    }
    return apart;
}

void count_at(const Gathered& access, long offset, unsigned width, int warp) {
    Request part = access.request;
    part.width = width;
    FOR_LANES(lane, part.lanes) part.addresses[lane] += offset;
    count(*access.site, part, warp);
}

// g++ and nvcc cut a struct into different accesses. nvcc's are as wide as the struct's alignment allows.
void count_as_nvcc_would(Gathered* accesses, int total, int warp) {
    for (Gathered* access = accesses; access < accesses + total; ++access) {
        const unsigned size = access->size, alignment = access->alignment;
        if (!size) continue;
        if (size == alignment) {
            count(*access->site, access->request, warp);
            continue;
        }
        if (size > alignment || size & (size - 1)) {
            const unsigned width = size % alignment ? size & -size : alignment;
            for (unsigned offset = 0; offset < size; offset += width) count_at(*access, offset, width, warp);
            continue;
        }
        const long within = access->request.addresses[__builtin_ctz(access->request.lanes)] % alignment;
        unsigned bytes = ((1u << size) - 1) << within;
        for (Gathered* other = access + 1; other < accesses + total; ++other) {
            if (other->site->kind != access->site->kind || other->alignment != alignment || other->size != size) continue;
            const long offset = within + distance(access->request, other->request);
            if (offset >= 0 && offset + size <= alignment) bytes |= ((1u << size) - 1) << offset, other->size = 0;
        }
        const bool is_load = access->site->kind == LOAD || access->site->kind == SHARED_LOAD;
        for (unsigned width = alignment; bytes; width /= 2) {
            for (unsigned offset = 0; offset < alignment; offset += width) {
                const unsigned part = ((1u << width) - 1) << offset, used = __builtin_popcount(bytes & part);
                if (used < width && !(is_load && 2 * used > width)) continue;  // a load may fetch a member too many
                count_at(*access, offset - within, width, warp);
                bytes &= ~part;
            }
        }
    }
}

inline bool has_access(const Trace& trace) { return trace.next < trace.end && trace.next->kind != BASIC_BLOCK; }

// Where a lane goes from `node`. The tests of `a && b` on one line are one branch, as they are on a GPU.
inline uint32_t way_from(const Node* node, Trace& trace) {
    Event* event = trace.next;
    for (const Node* last = node; node->line && event + 1 < trace.end && event < trace.next + MOST_JOINED_TESTS; ++event) {
        const Node* next = event->node();
        if (next->line != node->line || next == node || next == last || event[1].kind != BASIC_BLOCK) break;
        event->size = true, last = next;
    }
    return event < trace.end ? event->site : 0;
}

// The lanes of `group` are all at the start of one basic block.
void replay_basic_block(Warp& warp, unsigned group) {
    const int number = warp.lanes[0].number / 32;
    const Event start = *warp.lanes[__builtin_ctz(group)].trace.next;
    Node* node = start.node();
    FOR_LANES(lane, group) warp.lanes[lane].trace.last = node, ++warp.lanes[lane].trace.next;
    if (start.size) return;

    static Gathered accesses[MOST_MERGED];
    int total = 0;
    Request branch;
    branch.lanes = group, branch.width = 0;
    for (unsigned busy = group; busy;) {
        const int leader = __builtin_ctz(busy);
        Trace& leading = warp.lanes[leader].trace;
        if (!has_access(leading)) {
            branch.addresses[leader] = way_from(node, leading);
            branch.width |= branch.addresses[leader] != branch.addresses[__builtin_ctz(group)];
            busy &= busy - 1;
            continue;
        }
        const Event first = *leading.next;
        Gathered& access = accesses[total];
        unsigned lanes = 0;
        FOR_LANES(lane, busy) {
            Trace& trace = warp.lanes[lane].trace;
            if (trace.next == trace.end || trace.next->site != first.site || trace.next->kind != first.kind) continue;
            access.request.addresses[lane] = trace.next++->address, lanes |= 1u << lane;
        }
        access.site = &site_at((const void*)uintptr_t(first.site), first.kind);
        access.request.lanes = lanes, access.request.width = access.size = first.size;
        if (first.kind == BARRIER) {
            count(*access.site, access.request, number);
            continue;
        }
        access.alignment = alignment_of(access);
        if (++total == MOST_MERGED) count_as_nvcc_would(accesses, total, number), total = 0;
    }
    count_as_nvcc_would(accesses, total, number);
    if (!node->comparison && !branch.width) return;
    node->branch = node->branch ?: &site_at(node->comparison ?: node->address, BRANCH);
    count(*node->branch, branch, number);
}

// The lanes that the warp would run next. None, if that depends on what a lane has yet to do.
unsigned next_group(Warp& warp) {
    unsigned present = 0, unfinished = 0, together = 0;
    uint32_t first_site = 0;
    for (int lane = 0; lane < warp.count; ++lane) {
        const Thread& thread = warp.lanes[lane];
        const Trace& trace = thread.trace;
        if (trace.next == trace.end) continue;
        if (trace.next == trace.open && thread.state != State::finished) {
            if (thread.state == State::at_barrier || thread.state == State::at_grid_barrier) continue;
            unfinished |= 1u << lane;
        }
        unfinished |= unsigned(thread.state == State::ready && trace.open - trace.next <= MOST_JOINED_TESTS) << lane;
        first_site = first_site ?: trace.next->site;
        present |= 1u << lane, together |= unsigned(trace.next->site == first_site) << lane;
    }
    if (together != present) {
        int most_urgent = RANKED;
        FOR_LANES(lane, present) {
            const Trace& trace = warp.lanes[lane].trace;
            const int own = urgency(trace.last, trace.next->node());
            if (own < most_urgent) most_urgent = own, together = 0;
            together |= unsigned(own == most_urgent) << lane;
        }
    }
    return together & unfinished ? 0 : together;
}

}  // namespace

inline void record_access(const Region& region, const Access& access) {
    const int kind = (region.space == Space::shared ? SHARED_LOAD : LOAD) + (access.manner == ATOMIC && access.writes ? 2 : access.writes);
    current->has_worked = true;
    record(current->trace, access.where, access.size, SiteKind(kind), access.address);
}

void record_barrier(const void* where) {
    record(current->trace, where, 0, BARRIER, nullptr);
    enter_basic_block(current->trace, where);
}

void replay(Warp& warp) {
    while (const unsigned group = next_group(warp)) replay_basic_block(warp, group);
    for (int lane = 0; lane < warp.count; ++lane) {
        Trace& trace = warp.lanes[lane].trace;
        const long done = trace.next - trace.start;
        if (done < trace.end - trace.next) continue;
        memmove(trace.start, trace.next, (trace.end - trace.next) * sizeof(Event));
        trace.next -= done, trace.end -= done, trace.open -= done, replayed_events += done;
    }
}

#define COMPARISON_HOOK(name) \
    void __sanitizer_cov_trace_##name() { note_comparison(CALLER); }

extern "C" {
COMPARISON_HOOK(cmp1) COMPARISON_HOOK(cmp2) COMPARISON_HOOK(cmp4) COMPARISON_HOOK(cmp8) COMPARISON_HOOK(cmpf) COMPARISON_HOOK(cmpd)
COMPARISON_HOOK(const_cmp1) COMPARISON_HOOK(const_cmp2) COMPARISON_HOOK(const_cmp4) COMPARISON_HOOK(const_cmp8) COMPARISON_HOOK(switch)

void __sanitizer_cov_trace_pc() {
    Thread* me = current;
    if (!me) return;
    enter_basic_block(me->trace, CALLER);
    if (++me->trace.turn % (EVENTS_PER_TURN / 4) == 0 && !me->is_indivisible) wait(State::ready, CALLER);
}
}

}  // namespace sim
