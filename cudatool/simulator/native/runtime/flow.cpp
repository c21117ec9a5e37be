// The basic blocks that lanes have passed, and the order in which a warp runs them so that its lanes reconverge: each
// comes after those that lead to it, and a loop's whole body comes before what follows it (a weak topological order).
#include "native/runtime/state.h"

namespace sim {

struct Site;
struct Node {
    const void *address, *comparison;
    unsigned line;  // of the comparison
    Node** successors;
    int successor_count;
    int rank, loop_end, visit;
    Site* branch;
    Node *next_in_bucket, *below;
};

namespace {

constexpr int NODE_BUCKETS = 1024, RANKED = 1 << 30;
Node *node_buckets[NODE_BUCKETS], entry_node, *unranked;
bool has_new_edges;
int visits, next_rank;

// Bourdoncle's algorithm. Ranks are given from the last to the first.
int rank_from(Node* node) {
    node->below = unranked, unranked = node;
    int head = node->visit = ++visits;
    bool is_loop = false;
    for (int i = 0; i < node->successor_count; ++i) {
        const int reached = node->successors[i]->visit ?: rank_from(node->successors[i]);
        if (reached <= head) head = reached, is_loop = true;
    }
    if (head != node->visit) return head;
    for (; unranked != node; unranked = unranked->below) unranked->visit = 0;
    unranked = node->below, node->visit = RANKED, node->loop_end = --next_rank;
    for (int i = 0; is_loop && i < node->successor_count; ++i) {
        if (!node->successors[i]->visit) rank_from(node->successors[i]);
    }
    node->rank = --next_rank;
    return head;
}

SIM_COLD Node* add_edge(Node* from, const void* address) {
    Node*& bucket = node_buckets[uintptr_t(address) % NODE_BUCKETS];
    Node* to = bucket;
    while (to && to->address != address) to = to->next_in_bucket;
    if (!to) to = (Node*)zeroed(sizeof *to), to->address = address, to->next_in_bucket = bucket, bucket = to;
    from->successors = (Node**)realloc(from->successors, (from->successor_count + 1) * sizeof to);
    has_new_edges = true;
    return from->successors[from->successor_count++] = to;
}

inline Node* successor(Node* from, const void* address) {
    for (int i = 0; i < from->successor_count; ++i) {
        if (from->successors[i]->address == address) return from->successors[i];
    }
    return add_edge(from, address);
}

// Lower goes first. A lane that goes round a loop again waits at its end for the others.
int urgency(const Node* last, const Node* next) {
    if (has_new_edges) {
        for (Node* node : node_buckets) {
            for (; node; node = node->next_in_bucket) node->visit = 0;
        }
        has_new_edges = false, visits = next_rank = 0;
        rank_from(&entry_node);
    }
    return last && next->rank <= last->rank ? next->loop_end : next->rank;
}

}  // namespace
}  // namespace sim
