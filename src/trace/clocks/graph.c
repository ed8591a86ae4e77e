#include "trace/clocks/graph.h"

#include <math.h>

#define MARGIN_TICKS 2.5 // for the rounding in a warp
#define TOLERANCE_TICKS 0.01
#define LEAST_ROUNDS 256

struct moment {
    uint32_t clock;
    uint64_t time;
};

struct cause {     // of a node's value; a cycle of these is a contradiction
    uint32_t node; // from 1, as is the edge; 0 for none
    uint32_t edge;
};

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    if (a->clock != b->clock)
        return a->clock < b->clock ? -1 : 1;
    return (a->time > b->time) - (a->time < b->time);
}

static uint32_t node_at(const struct graph *graph, uint32_t clock, uint64_t time)
{
    size_t low = graph->first[clock], high = graph->first[clock + 1];
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (graph->times[middle] < time)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}

static uint32_t root_of(uint32_t *roots, uint32_t clock)
{
    while (roots[clock] != clock)
        clock = roots[clock] = roots[roots[clock]];
    return clock;
}

static void find_nodes(struct graph *graph, const struct host_clock *clocks,
                       const struct precedences *precedences)
{
    VECTOR(struct moment) moments = {0};
    for (uint32_t i = 0; i < graph->clock_count; i++) {
        vector_push(&moments, (struct moment){i, clock_base(&clocks[i], 0, 0)});
        vector_push(&moments, (struct moment){i, clock_base(&clocks[i], 0, clocks[i].length)});
    }
    VECTOR_EACH (it, precedences) {
        vector_push(&moments, (struct moment){it->from, it->before});
        vector_push(&moments, (struct moment){it->to, it->after});
    }
    vector_sort(&moments, compare_moments);
    graph->times = memory_zeroed(moments.count, sizeof *graph->times);
    for (size_t i = 0; i < moments.count; i++) {
        if (!i || compare_moments(&moments.items[i - 1], &moments.items[i]))
            graph->times[graph->node_count++] = moments.items[i].time;
        graph->first[moments.items[i].clock + 1] = graph->node_count;
    }
    vector_fini(&moments);
}

void graph_init(struct graph *graph, const struct host_clock *clocks, size_t clock_count,
                const struct precedences *precedences)
{
    *graph = (struct graph){.clock_count = clock_count,
                            .first = memory_zeroed(clock_count + 1, sizeof *graph->first),
                            .roots = memory_zeroed(clock_count, sizeof *graph->roots)};
    find_nodes(graph, clocks, precedences);
    graph->causes = memory_zeroed(graph->node_count, sizeof *graph->causes);
    graph->visits = memory_zeroed(graph->node_count, sizeof *graph->visits);
    for (uint32_t i = 0; i < clock_count; i++)
        graph->roots[i] = i;
    VECTOR_EACH (it, precedences) {
        double slack = (double)((int64_t)it->after - (int64_t)it->before) - MARGIN_TICKS;
        vector_push(&graph->edges, (struct edge){node_at(graph, it->from, it->before),
                                                 node_at(graph, it->to, it->after), slack, false});
        uint32_t a = root_of(graph->roots, it->from), b = root_of(graph->roots, it->to);
        graph->roots[a > b ? a : b] = a > b ? b : a;
    }
    for (uint32_t i = 0; i < clock_count; i++)
        graph->roots[i] = root_of(graph->roots, i);
}

void graph_fini(struct graph *graph)
{
    free(graph->first);
    free(graph->times);
    free(graph->roots);
    free(graph->causes);
    free(graph->visits);
    vector_fini(&graph->edges);
}

static bool lower(struct graph *graph, double *values, size_t node, size_t by, double step,
                  size_t edge)
{
    if (!(values[by] + step < values[node] - TOLERANCE_TICKS))
        return false;
    values[node] = values[by] + step;
    graph->causes[node] = (struct cause){(uint32_t)by + 1, (uint32_t)edge};
    return true;
}

static void follow_clock(struct graph *graph, size_t clock, struct rate_limits limits,
                         enum graph_side side, double *values)
{
    double rise = limits.slope + limits.play, fall = fmin(limits.play - limits.slope, 1);
    double onward = side == GRAPH_GREATEST ? rise : fall;
    double backward = side == GRAPH_GREATEST ? fall : rise;
    const uint64_t *times = graph->times;
    size_t first = graph->first[clock], last = graph->first[clock + 1] - 1;
    for (size_t node = first; node < last; node++)
        lower(graph, values, node + 1, node, onward * (double)(times[node + 1] - times[node]), 0);
    for (size_t node = last; node > first; node--)
        lower(graph, values, node - 1, node, backward * (double)(times[node] - times[node - 1]), 0);
}

static bool follow_edges(struct graph *graph, enum graph_side side, double *values)
{
    bool moved = false;
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct edge *edge = &graph->edges.items[i];
        if (!edge->dropped)
            moved |= side == GRAPH_GREATEST
                         ? lower(graph, values, edge->from, edge->to, edge->slack, i + 1)
                         : lower(graph, values, edge->to, edge->from, edge->slack, i + 1);
    }
    return moved;
}

static void drop_cycle(struct graph *graph, uint32_t start)
{
    uint32_t at = start;
    do {
        const struct cause *cause = &graph->causes[at - 1];
        if (cause->edge)
            graph->edges.items[cause->edge - 1].dropped = true;
        at = cause->node;
    } while (at != start);
}

static bool find_cycles(struct graph *graph, bool drop)
{
    bool found = false;
    memset(graph->visits, 0, graph->node_count * sizeof *graph->visits);
    for (uint32_t start = 1; start <= graph->node_count; start++) {
        uint32_t at = start;
        for (; at && !graph->visits[at - 1]; at = graph->causes[at - 1].node)
            graph->visits[at - 1] = start;
        if (at && graph->visits[at - 1] == start) {
            found = true;
            if (drop)
                drop_cycle(graph, at);
        }
    }
    return found;
}

// The least solution is the greatest of the negated system. A round takes every path one message
// further, and a path has little reason to visit a clock twice.
bool graph_solve(struct graph *graph, const struct rate_limits *limits, enum graph_side side,
                 bool drop, double *values)
{
    memset(graph->causes, 0, graph->node_count * sizeof *graph->causes);
    for (size_t node = 0; node < graph->node_count; node++)
        values[node] *= side;
    bool moved = true;
    for (size_t round = 0; moved; round++) {
        for (size_t clock = 0; clock < graph->clock_count; clock++)
            follow_clock(graph, clock, limits[clock], side, values);
        if (round > LEAST_ROUNDS + 2 * graph->clock_count || find_cycles(graph, drop))
            return false;
        moved = follow_edges(graph, side, values);
    }
    for (size_t node = 0; node < graph->node_count; node++)
        values[node] *= side;
    return true;
}
