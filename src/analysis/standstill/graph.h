// Who can still go on. A node needs all of its successors to go on, or any one of them. What is
// left when that has been followed through is deadlocked. It knows nothing of threads.
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

// There are two verdicts. The strict one gives the program the benefit of every doubt.
enum verdict_kind {
    STRICT,
    LENIENT,
    VERDICT_KINDS
};

enum edge_weight {
    EDGE_FIRM,
    EDGE_DOUBTFUL,   // the strict verdict takes it to be met
    EDGE_FARFETCHED, // one more way out of an `any` node, which the lenient verdict ignores
};

struct edge {
    uint32_t to;
    enum edge_weight weight;
};

struct node {
    bool any;      // with no edges, such a node never goes on
    bool is_fresh; // its doubtful edges count as met in both verdicts
    bool is_stuck[VERDICT_KINDS];
    VECTOR(struct edge) edges;
};

typedef VECTOR(struct node) wait_graph;

uint32_t nodes_add(wait_graph *nodes, bool any);
void nodes_link(wait_graph *nodes, uint32_t from, uint32_t to, enum edge_weight weight);
// Sets `is_stuck`, in linear time.
void nodes_solve(wait_graph *nodes);
void nodes_fini(wait_graph *nodes);
