// What a warp's request costs the hardware, summed for each instruction.
#include "native/runtime/state.h"

// From cudatool/simulator/annotations.py: the known alignment of each access, and the line of each comparison.
struct Annotation {
    uint32_t address, value;
};
extern __attribute__((weak)) const Annotation __start_sim_annotations[], __stop_sim_annotations[];

namespace sim {

enum SiteKind : uint8_t { LOAD, STORE, GLOBAL_ATOMIC, SHARED_LOAD, SHARED_STORE, SHARED_ATOMIC, BRANCH, BARRIER, BASIC_BLOCK };

struct Cost {
    int actual, ideal;
};

// For a branch, the addresses are where the lanes go.
struct Request {
    unsigned lanes, width;
    uintptr_t addresses[32];
};

struct Site {
    const void* address;
    SiteKind kind;
    unsigned alignment;
    double requests, lanes, cost, ideal;
    Request last, worst;
    Cost last_cost;
    int worst_excess, worst_warp;
    uint3 worst_block;
    Site *next_in_bucket, *next_used;
};

namespace {

constexpr int SECTOR = 32, BANKS = 32, BANK_BYTES = 4, SITE_BUCKETS = 4096;
Site *site_buckets[SITE_BUCKETS], *used_sites;
double idle_threads;

unsigned annotation_of(const void* address) {
    for (const Annotation* each = __start_sim_annotations; each < __stop_sim_annotations; ++each) {
        if (each->address == uintptr_t(address)) return each->value;
    }
    return 0;
}

SIM_COLD Site* add_site(Site*& bucket, const void* address, SiteKind kind) {
    Site* site = (Site*)zeroed(sizeof *site);
    site->address = address, site->kind = kind, site->alignment = annotation_of(address), site->next_in_bucket = bucket;
    return bucket = site;
}

inline Site& site_at(const void* address, SiteKind kind) {
    Site*& bucket = site_buckets[uintptr_t(address) % SITE_BUCKETS];
    for (Site* site = bucket; site; site = site->next_in_bucket) {
        if (site->address == address && site->kind == kind) return *site;
    }
    return *add_site(bucket, address, kind);
}

// The distinct values of address / unit, in order.
int distinct(const Request& request, unsigned lanes, unsigned unit, uintptr_t* values) {
    int count = 0;
    FOR_LANES(lane, lanes) {
        const uintptr_t value = request.addresses[lane] >> __builtin_ctz(unit);
        int at = count;
        while (at && values[at - 1] > value) --at;
        if (at && values[at - 1] == value) continue;
        for (int i = count++; i > at; --i) values[i] = values[i - 1];
        values[at] = value;
    }
    return count;
}

Cost sectors(const Request& request) {
    uintptr_t values[32];
    const int bytes = distinct(request, request.lanes, request.width, values) * request.width;
    return {distinct(request, request.lanes, SECTOR, values), (bytes + SECTOR - 1) / SECTOR};
}

bool pairs_agree(const Request& request, int distance) {
    FOR_LANES(lane, request.lanes) {
        if (request.lanes >> (lane ^ distance) & 1 && request.addresses[lane] != request.addresses[lane ^ distance]) return false;
    }
    return true;
}

// A wavefront serves a word of each bank. Wide accesses go by half or quarter warps, of which two go together
// where neighbouring lanes load the same.
Cost wavefronts(const Request& request, bool is_load) {
    const unsigned unit = request.width > BANK_BYTES ? request.width : BANK_BYTES, columns = BANKS * BANK_BYTES / unit;
    const int together = columns << (columns < 32 && is_load && (pairs_agree(request, 1) || pairs_agree(request, 2)));
    int actual = 0;
    for (int first = 0; first < 32; first += together) {
        uintptr_t words[32];
        int depths[BANKS] = {}, deepest = 0;
        const int count = distinct(request, request.lanes & ~0u >> (32 - together) << first, unit, words);
        for (int i = 0; i < count; ++i) deepest += ++depths[words[i] % columns] > deepest;
        actual += deepest;
    }
    const int packed = (__builtin_popcount(request.lanes) + columns - 1) / columns;
    return {actual, packed < actual ? packed : actual};
}

// Most requests are their site's last one, moved by whole sectors or words.
inline bool repeats(const Request& request, const Request& last, unsigned unit) {
    if (request.lanes != last.lanes || request.width != last.width) return false;
    const int first = __builtin_ctz(request.lanes);
    const uintptr_t shift = request.addresses[first] - last.addresses[first];
    uintptr_t difference = shift & (unit - 1);
    FOR_LANES(lane, request.lanes) difference |= request.addresses[lane] - last.addresses[lane] - shift;
    return !difference;
}

Cost cost_of(Site& site, const Request& request) {
    uintptr_t ways[32];
    if (site.kind == BARRIER) return {};
    if (site.kind == BRANCH) return {request.width && distinct(request, request.lanes, 1, ways) > 1, 0};
    const bool is_shared = site.kind >= SHARED_LOAD;
    if (!repeats(request, site.last, is_shared ? BANK_BYTES : SECTOR)) {
        site.last = request, site.last_cost = is_shared ? wavefronts(request, site.kind == SHARED_LOAD) : sectors(request);
    }
    return site.last_cost;
}

void count(Site& site, const Request& request, int warp) {
    const Cost cost = cost_of(site, request);
    if (!site.requests) site.next_used = used_sites, used_sites = &site, site.worst_excess = -1;
    site.requests += block->weight, site.lanes += block->weight * __builtin_popcount(request.lanes);
    site.cost += block->weight * cost.actual, site.ideal += block->weight * cost.ideal;
    if (cost.actual - cost.ideal <= site.worst_excess) return;
    site.worst = request, site.worst_excess = cost.actual - cost.ideal, site.worst_block = block->index, site.worst_warp = warp;
}

void count_block() {
    for (uint32_t number = 0; number < block_threads; ++number) idle_threads += block->weight * !block->thread(number).has_worked;
}

void scale_counts(double factor) {
    for (Site* site = used_sites; site; site = site->next_used) {
        site->requests *= factor, site->lanes *= factor, site->cost *= factor, site->ideal *= factor;
    }
    idle_threads *= factor;
}

SIM_COLD void send_counts() {
    static const char* const KINDS[] = {"load", "store", "atomic", "shared_load", "shared_store", "shared_atomic", "branch", "barrier"};
    for (; Site* site = used_sites; used_sites = site->next_used) {
        const Request& worst = site->worst;
        const void* first = (const void*)worst.addresses[__builtin_ctz(worst.lanes)];
        const Region* array = site->kind < BRANCH ? region_at(first) ?: pinned_at(first) : nullptr;
        char lanes[32 * 24], *end = lanes;
        for (int lane = 0; lane < 32; ++lane) {
            const long value = site->kind < BRANCH || worst.width ? worst.addresses[lane] - uintptr_t(array ? array->start : nullptr) : 0;
            end += worst.lanes >> lane & 1 ? sprintf(end, " %ld", value) : sprintf(end, " -");
        }
        send_record("site\t%s\t%lx\t%s\t%.0f %.0f %.0f %.0f %u %u %u %u %d\t%s\n", KINDS[site->kind], uintptr_t(site->address),
                    array && array->name ? array->name : "", site->requests, site->lanes, site->cost, site->ideal,
                    array ? worst.width : 0, site->worst_block.x, site->worst_block.y, site->worst_block.z, site->worst_warp, lanes);
        site->requests = site->lanes = site->cost = site->ideal = 0;
    }
    send_record("idle\t%.0f\n", idle_threads);
    idle_threads = 0;
}

}  // namespace
}  // namespace sim
