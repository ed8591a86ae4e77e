// The corrections that the clocks may get, as a system of difference constraints.
//
// A node is a moment on one clock, and its unknown is what is added to that base time. A message
// bounds the difference of two nodes on different clocks. A clock's possible rates bound that of
// its neighbouring nodes. Shortest paths then give the greatest and the least solution, and the
// mean of two solutions is one too.
#pragma once

#include "trace/clocks/evidence.h"

struct rate_limits { // of one clock
    double slope;    // of the correction, as far as it is known
    double play;     // how far the true slope may be from that
};

struct edge {
    uint32_t from, to; // nodes
    double slack;      // the correction of `from` is at most that of `to` and this
    bool dropped;
};

struct graph {
    size_t clock_count, node_count;
    size_t *first;   // by clock, and one more: its nodes start here
    uint64_t *times; // by node, ascending within a clock
    uint32_t *roots; // by clock: the lowest one that messages connect it with
    VECTOR(struct edge) edges;
    struct cause *causes;
    uint32_t *visits;
};

// Each clock's first and last base time are nodes too.
void graph_init(struct graph *graph, const struct host_clock *clocks, size_t clock_count,
                const struct precedences *precedences);
void graph_fini(struct graph *graph);

enum graph_side {
    GRAPH_GREATEST = 1, // solution that is nowhere above the given values
    GRAPH_LEAST = -1,   // and nowhere below
};

// Moves `values`, which may be infinite, to that solution. False if there is none. Then, with
// `drop`, some edges that contradict each other have been marked, and no longer count.
bool graph_solve(struct graph *graph, const struct rate_limits *limits, enum graph_side side,
                 bool drop, double *values);
