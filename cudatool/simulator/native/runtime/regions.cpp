// Which allocation or variable an address belongs to. Each lies far from the next, so even a wild index still tells
// which was meant, and a freed address is not soon used again.
#include <initializer_list>

#include "native/runtime/state.h"

namespace sim {

alignas(VARIABLE_ALIGNMENT) char dynamic_shared[MOST_SHARED_BYTES];

namespace {

// Variables lie in the program's image, at low addresses.
constexpr uintptr_t IMAGE_END = 1ul << 31, HEAP_START = 1ul << 44, HEAP_END = 1ul << 46;
constexpr int IMAGE_SLOT_BITS = 16, HEAP_SLOT_BITS = 26;
constexpr size_t HEAP_SLOT = 1ul << HEAP_SLOT_BITS;
Region* slots[(IMAGE_END >> IMAGE_SLOT_BITS) + (HEAP_END >> HEAP_SLOT_BITS) + 1];

inline Region*& slot_at(uintptr_t address) {
    if (address < IMAGE_END) return slots[address >> IMAGE_SLOT_BITS];
    return slots[(IMAGE_END >> IMAGE_SLOT_BITS) + ((address < HEAP_END ? address : HEAP_END) >> HEAP_SLOT_BITS)];
}

Region *live_regions, *pinned_regions;
size_t allocated_bytes;

Region* add_region(Region*& list, const Region& region) {
    Region* added = (Region*)malloc(sizeof region);
    *added = region, added->next = list, added->usable = region.bytes, added->origin = region.start;
    return list = added;
}

void unlist(Region** list, const Region* region) {
    while (*list != region) list = &(*list)->next;
    *list = region->next;
}

void claim(Region* region, uintptr_t from, uintptr_t to) {
    for (; from < to; from += HEAP_SLOT) slot_at(from) = region;
}

// The middle of enough slots that no live allocation has.
char* find_room(size_t margin) {
    static uintptr_t next = HEAP_START;
    for (size_t free = 0, tried = 0; tried < HEAP_END; tried += HEAP_SLOT) {
        if (next == HEAP_END) next = HEAP_START, free = 0;
        const Region* owner = slot_at(next);
        next += HEAP_SLOT, free = owner && !owner->freed_at ? 0 : free + HEAP_SLOT;
        if (free == 2 * margin) return (char*)next - margin;
    }
    return nullptr;
}

}  // namespace

inline Region* region_at(const void* address) { return slot_at(uintptr_t(address)); }

void* zeroed(size_t bytes) {
    constexpr int LAZY = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* memory = bytes < 1 << 18 ? calloc(bytes + 1, 1) : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, LAZY, -1, 0);
    if (!memory || memory == MAP_FAILED) fault("crash", nullptr, "use smaller arrays", "the simulator is out of memory");
    return memory;
}

void discard(void* memory, size_t bytes) {
    if (bytes < 1 << 18) free(memory);
    else if (memory) munmap(memory, bytes);
}

void forget(History& history) {
    discard(history.writes, history.cells * sizeof(Touch));
    discard(history.reads, history.cells * sizeof(Touch));
    history = {};
}

// A history takes several times the room of its array.
size_t total_bytes() { return size_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 4 >> 20 << 20; }
size_t free_bytes() { return total_bytes() - allocated_bytes; }

SIM_COLD void* allocate(size_t bytes, Space space, const void* where) {
    if (!bytes || bytes > free_bytes()) return nullptr;
    const size_t margin = (4 * bytes / HEAP_SLOT + 1) * HEAP_SLOT;
    char* start = find_room(margin);
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != start) {
        return nullptr;
    }
    Region* region = add_region(live_regions, {.start = start, .space = space, .bytes = bytes, .allocated_at = where});
    region->is_kernels_own = current;
    if (space != Space::pinned) region->written = (char*)zeroed(bytes);
    if (space == Space::managed) memset(start, POISON, bytes);
    claim(region, uintptr_t(start) - margin, uintptr_t(start) + margin);
    allocated_bytes += bytes;
    return start;
}

// A buffer of the launcher's, which has mapped it already.
SIM_COLD Region* adopt(char* start, size_t bytes, char* written, size_t margin, const char* name) {
    Region* region = add_region(live_regions, {.start = start, .space = Space::device, .written = written, .bytes = bytes});
    region->name = name;
    claim(region, uintptr_t(start) - margin, uintptr_t(start) + margin);
    return region;
}

SIM_COLD void release(void* start, const void* where) {
    Region& region = *region_at(start);
    if (region.freed_at) fault("use_after_free", where, "free each allocation once", "frees again what @%p@ freed", region.freed_at);
    unlist(&live_regions, &region);
    munmap(region.start, region.bytes);
    discard(region.written, region.bytes);
    forget(region.history);
    region.usable = 0, region.written = nullptr, region.freed_at = where ?: CALLER;
    allocated_bytes -= region.bytes;
}

SIM_COLD void release_all() {
    for (Region *region = live_regions, *next; region; region = next) {
        next = region->next;
        if (region->allocated_at) release(region->start, nullptr);
    }
}

__attribute__((destructor(101))) SIM_COLD void report_leaks() {
    for (const Region* region = live_regions; region; region = region->next) {
        if (!region->allocated_at || region->is_kernels_own) continue;
        warn("leak", region->allocated_at, region->space == Space::pinned ? "call cudaFreeHost" : "call cudaFree",
             "the %zu bytes allocated here are never freed", region->bytes);
    }
}

SIM_COLD void pin(void* start, size_t bytes) {
    add_region(pinned_regions, {.start = (char*)start, .space = Space::pinned, .bytes = bytes});
}

Region* pinned_at(const void* address) {
    Region* region = pinned_regions;
    while (region && size_t((const char*)address - region->start) >= region->bytes) region = region->next;
    return region;
}

SIM_COLD bool unpin(void* start) {
    Region* region = pinned_at(start);
    if (!region || region->start != start) return false;
    unlist(&pinned_regions, region);
    forget(region->history);
    return true;
}

SIM_COLD Region* add_variable(Space space, char* start, size_t bytes) {
    Region* region = add_region(live_regions, {.start = start, .space = space, .bytes = bytes, .is_variable = true});
    constexpr size_t SLOT = 1 << IMAGE_SLOT_BITS;
    for (char* at = start; at < start + bytes; at += SLOT) slot_at(uintptr_t(at)) = region;
    for (char* at : {start - 1, start + bytes}) slot_at(uintptr_t(at)) = slot_at(uintptr_t(at)) ?: region;
    return region;
}

Region& dynamic_region() {
    static Region* region = add_variable(Space::shared, dynamic_shared, MOST_SHARED_BYTES);
    return *region;
}

bool declare(Space space, const char* name, const volatile void* start, size_t bytes, size_t element, size_t row, size_t alignment) {
    Region* region = start == dynamic_shared ? &dynamic_region() : region_at((const void*)start);
    if (!region || region->start != start) region = add_variable(space, (char*)start, bytes);
    region->name = name, region->element = element, region->row = row, region->alignment = alignment;
    if (current && region->used_at != launched_at) use(*region);
    return true;
}

void expose(const void* variable) { region_at(variable)->is_exposed = true; }

// The host's own variables fill the gaps between those of the device.
inline bool is_beside_variable(const Region& region, const void* address) {
    return region.is_variable && size_t((const char*)address - region.start) >= region.bytes;
}

SIM_COLD Place place_of(const void* address) {
    const Region* region = region_at(address);
    if (!region || is_beside_variable(*region, address)) region = pinned_at(address);
    if (!region) return {Space::host};
    return {region->space, region->start, region->bytes, region->freed_at != nullptr, region->is_variable};
}

Space space_of(const volatile void* address) {
    const bool is_local = current && size_t((const char*)address - current->stack) < STACK_BYTES;
    return is_local ? Space::local : place_of((const void*)address).space;
}

SIM_COLD Text name_of(const Region& region) {
    if (region.name) return Text("%s", region.name);
    return region.allocated_at ? Text("the array from @%p@", region.allocated_at) : Text("the registered array");
}

// As the source would spell it: tile[3][17].
SIM_COLD Text element_text(const Region& region, const char* address, size_t size) {
    const long element = region.element ?: size, offset = address - region.origin, row = region.row;
    const long index = (offset < 0 ? offset - element + 1 : offset) / element;
    if (!region.name || strchr(region.name, ' ')) return Text("element %ld of %s", index, *name_of(region));
    if (region.is_variable && region.bytes == region.element && !index) return name_of(region);
    if (row && index >= 0) return Text("%s[%ld][%ld]", region.name, index / row, index % row);
    return Text("%s[%ld]", region.name, index);
}

}  // namespace sim
