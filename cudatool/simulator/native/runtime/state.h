// What the parts of the runtime share. They are compiled as one text, and the user's code sees none of it.
#pragma once
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/launch.h"
#include "native/runtime/host.h"

#define SIM_COLD __attribute__((cold, noinline, optimize("O0")))

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace sim {

constexpr size_t STACK_BYTES = 512 << 10;

// ---- Accesses

enum Manner : uint32_t { PLAIN, VOLATILE, ATOMIC };
struct Access {
    const char* address;
    size_t size;
    bool writes;
    Manner manner;
    const void* where;
    bool is_struct() const { return size > 8 || size & (size - 1); }
};

// The clock ticks whenever threads synchronise. `who` counts threads through the grid.
struct Touch {
    uint32_t who, when;
    uint32_t site : 29, is_repeat : 1;  // a repeat wrote what another thread had just written
    Manner manner : 2;
};
inline uint32_t now = 1, launched_at, grid_synced_at, host_synced_at;

// An allocation or a variable. Its history has a last write and one read for every `1 << grain` bytes.
struct History {
    Touch *writes, *reads;
    unsigned grain;
    size_t cells;
};
struct Region {
    char* start;
    size_t usable;  // 0 once it is freed
    Space space;
    History history;
    uint32_t used_at, read_at, written_at;
    char* written;  // a flag for each byte, or null if all are written
    size_t bytes, element, row;
    const char *name, *origin;  // of the kernel's parameter, which may point into the middle
    const void *allocated_at, *freed_at;
    size_t alignment;  // of a variable's type
    bool is_variable, is_exposed, is_kernels_own;
    struct { size_t from, to; uint32_t when; const void* where; } async_copy;
    Region* next;
};

// What unwritten memory holds where code that is not instrumented may write it too.
constexpr char POISON = char(0xfb);

// ---- Threads

enum class State { ready, at_barrier, at_tile_barrier, at_grid_barrier, at_warp_call, converging, finished };

struct Event;
struct Node;
struct Trace {
    Event *start, *next, *end, *limit, *open;  // `next` is replayed next; `open` began the running basic block
    Node *running, *last;  // the last is the last that was replayed
    unsigned turn;
};

struct Warp;
struct Thread {
    uint32_t who, synced_at, acquired_at;
    bool has_worked, is_indivisible;
    const char* last_read;
    const void* last_read_where;
    char* stack;
    LocalArray* locals;
    Trace trace;
    State state;
    int number, site;
    uint3 index;
    Warp* warp;
    const void *waits_at, *polled;
    unsigned mask, met;  // the lanes that a warp call names, and those that took part
    Bits offer;
    struct { int first, count; uint32_t synced_at; } tile;
    void* context[5];
};

struct Warp {
    Thread lanes[32];
    int count;
    Bits offers[32];
    uint32_t synced_at, pair_synced_at[32][32];
    Warp* next;
};

struct SavedShared;
struct Block {
    uint32_t first_who, started_at, synced_at, released_at;
    uint3 index;
    Warp* warps[32];
    int yes_votes, voters;
    bool is_polling;
    double weight;  // how many blocks it stands for in a sample
    SavedShared* saved;
    Bits scratch[1024];
    Thread& thread(int number) { return warps[number / 32]->lanes[number % 32]; }
};

struct Call {
    const Kernel* kernel;
    void (*run)(void*);
    void* body;
    size_t bytes;
    Parameter* parameters;
    int count;
};

inline __thread Thread* current;  // null in host code
inline Block* block;
inline const Call* running;
inline Shape shape;
inline uint32_t block_threads;

// ---- reports.cpp

// What the launcher asked for, and a page on which it watches the progress.
struct Wishes {
    int lists_launches, counts, may_sample;
};
struct Progress {
    volatile uint64_t beats, blocks_done, blocks;
    char kernel[104];
};
inline Wishes wishes;
inline Progress* progress;
inline volatile bool is_overdue;

struct Text {
    char chars[400];
    __attribute__((format(printf, 2, 3))) Text(const char* format = "%s", ...);
    const char* operator*() const { return chars; }
};
struct Report {
    const char* kind;  // null if there is nothing to report
    const void* where;
    const char *hint, *kernel;
    char message[800], threads[80];
};
SIM_FORMAT Report report(const char* kind, const void* where, const char* hint, const char* format, ...);
void send(const char* level, const Report& report);
[[noreturn]] void fault(const Report& report);
[[noreturn]] void stop_overdue(const void* where);
__attribute__((format(printf, 1, 2))) void send_record(const char* format, ...);

// ---- What earlier parts need of later ones

inline Region* region_at(const void* address);
void use(Region& region);
void check_host(Region* region, const Access& access);
inline void settle_write();
void wait(State state, const void* where);
void replay(Warp& warp);
void record_barrier(const void* where);
void print_kernels_output();

inline Report unwritten_read, bad_index;  // faults that wait to be explained better
inline bool is_watching;                  // something needs to see each access
inline const char *tainted_start, *tainted_end;

}  // namespace sim
