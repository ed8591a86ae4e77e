// A search from each nesting for a way back to its outer lock, as in Havelund's GoodLock. Locks
// that can be in no cycle are peeled off first, which in a sound program leaves none.
#include "analysis/check/lock_graph.h"

#define MOST_VISITS 100000000
#define MOST_DEPTH 1000

struct node {
    uint32_t first, count; // of the nestings in which it is the outer lock
    uint32_t waiting;      // while peeling: the nestings that still lead to it
    uint32_t round;        // of the search that last reached it
    const struct nesting *by;
};

struct graph {
    const struct inspection *inspection;
    nestings *all;
    struct node *nodes;
    struct id_list queue;
    struct map reported; // pairs of places
    uint32_t round;
    uint64_t visits;
    bool is_whole;
};

static int compare_nestings(const void *left, const void *right)
{
    const struct nesting *a = left, *b = right;
    int sign = compare_numbers(a->outer.lock, b->outer.lock);
    return sign ? sign : compare_numbers(a->inner_at.time, b->inner_at.time);
}

static const struct nesting *first_of(const struct graph *graph, uint32_t lock)
{
    return graph->all->items + graph->nodes[lock].first;
}

static void peel(struct graph *graph, size_t locks)
{
    for (uint32_t lock = 0; lock < locks; lock++)
        if (!graph->nodes[lock].waiting)
            vector_push(&graph->queue, lock);
    while (graph->queue.count) {
        uint32_t lock = graph->queue.items[--graph->queue.count];
        for (uint32_t i = 0; i < graph->nodes[lock].count; i++) {
            uint32_t inner = first_of(graph, lock)[i].inner.lock;
            if (!--graph->nodes[inner].waiting)
                vector_push(&graph->queue, inner);
        }
    }
}

static bool excludes(struct claim a, struct claim b)
{
    return a.lock == b.lock && !(a.shared && b.shared);
}

// Whether two threads could be in these at once.
static bool may_overlap(const struct nesting *a, const struct nesting *b)
{
    for (unsigned i = 0; i <= a->guard_count; i++)
        for (unsigned k = 0; k <= b->guard_count; k++)
            if (excludes(i ? a->guards[i - 1] : a->outer, k ? b->guards[k - 1] : b->outer))
                return false;
    return true;
}

static bool have_two_threads(const struct nesting *a, const struct nesting *b)
{
    return a->inner_at.thread != b->inner_at.thread || a->other_inner_at.thread ||
           b->other_inner_at.thread;
}

struct hunt {
    struct graph *graph;
    const struct nesting *start;
    bool alone;
    bool is_hasty; // it turned back where another way to the same lock might have led on
};

// Whether `next` can go on from the way by which its outer lock was reached.
static bool may_follow(struct hunt *hunt, const struct nesting *next)
{
    struct graph *graph = hunt->graph;
    const struct nesting *start = hunt->start, *last = graph->nodes[next->outer.lock].by;
    graph->visits++;
    if (graph->nodes[next->inner.lock].round == graph->round ||
        !graph->nodes[next->inner.lock].count || !may_overlap(start, next) ||
        (next->inner.lock == start->outer.lock && !excludes(next->inner, start->outer)) ||
        (last == start && !hunt->alone && !have_two_threads(start, next)))
        return false;
    bool fits = excludes(last->inner, next->outer);
    for (const struct nesting *each = last; fits && each != start; graph->visits++) {
        fits = may_overlap(each, next);
        each = graph->nodes[each->outer.lock].by;
    }
    hunt->is_hasty |= !fits && last != start;
    return fits;
}

static void reach(struct graph *graph, const struct nesting *by)
{
    graph->nodes[by->inner.lock].round = graph->round;
    graph->nodes[by->inner.lock].by = by;
}

// These two return the nesting that closes a cycle, or NULL. The first reaches each lock once.
static const struct nesting *find_shortest_way(struct hunt *hunt)
{
    struct graph *graph = hunt->graph;
    graph->queue.count = 0;
    vector_push(&graph->queue, hunt->start->inner.lock);
    for (size_t head = 0; head < graph->queue.count; head++) {
        uint32_t lock = graph->queue.items[head];
        for (uint32_t i = 0; i < graph->nodes[lock].count; i++) {
            const struct nesting *next = first_of(graph, lock) + i;
            if (!may_follow(hunt, next))
                continue;
            if (next->inner.lock == hunt->start->outer.lock)
                return next;
            reach(graph, next);
            vector_push(&graph->queue, next->inner.lock);
        }
    }
    return NULL;
}

static const struct nesting *find_any_way(struct hunt *hunt, uint32_t lock, unsigned depth)
{
    struct graph *graph = hunt->graph;
    graph->is_whole &= depth < MOST_DEPTH;
    for (uint32_t i = 0;
         i < graph->nodes[lock].count && depth < MOST_DEPTH && graph->visits <= MOST_VISITS; i++) {
        const struct nesting *next = first_of(graph, lock) + i;
        if (!may_follow(hunt, next))
            continue;
        if (next->inner.lock == hunt->start->outer.lock)
            return next;
        reach(graph, next);
        const struct nesting *last = find_any_way(hunt, next->inner.lock, depth + 1);
        if (last)
            return last;
        graph->nodes[next->inner.lock].round = 0;
    }
    return NULL;
}

static const struct nesting *find_way_back(struct graph *graph, const struct nesting *start,
                                           bool alone)
{
    struct hunt hunt = {graph, start, alone, false};
    graph->round++;
    reach(graph, start);
    const struct nesting *last = find_shortest_way(&hunt);
    if (last || alone || !hunt.is_hasty)
        return last;
    graph->round++;
    reach(graph, start);
    return find_any_way(&hunt, start->inner.lock, 0);
}

static uint64_t places_of(const struct graph *graph, const struct nesting *nesting)
{
    return KEY_OF(inspection_place(graph->inspection, &nesting->outer_at),
                  inspection_place(graph->inspection, &nesting->inner_at));
}

static void report(struct graph *graph, const struct nesting *start, const struct nesting *last,
                   bool alone, struct cycle_listener listener)
{
    size_t length = 1;
    for (const struct nesting *each = last; each != start; each = graph->nodes[each->outer.lock].by)
        length++;
    const struct nesting **cycle = memory_zeroed(length, sizeof(const struct nesting *));
    for (size_t i = length; i--; last = graph->nodes[last->outer.lock].by) {
        cycle[i] = last;
        map_put(&graph->reported, places_of(graph, last), 1);
    }
    listener.found(listener.state, cycle, length, alone);
    free((void *)cycle);
}

bool lock_graph_search(const struct inspection *inspection, nestings *all, size_t locks,
                       struct cycle_listener listener)
{
    struct graph graph = {inspection, all, memory_zeroed(locks, sizeof(struct node)),
                          .is_whole = true};
    vector_sort(all, compare_nestings);
    for (size_t i = all->count; i--;) {
        graph.nodes[all->items[i].outer.lock].first = (uint32_t)i;
        graph.nodes[all->items[i].outer.lock].count++;
        graph.nodes[all->items[i].inner.lock].waiting++;
    }
    peel(&graph, locks);
    for (int alone = 0; alone < 2; alone++) {
        VECTOR_EACH (start, all) {
            if (!graph.nodes[start->outer.lock].waiting || graph.visits > MOST_VISITS ||
                map_get(&graph.reported, places_of(&graph, start)))
                continue;
            const struct nesting *last = find_way_back(&graph, start, alone);
            if (last)
                report(&graph, start, last, alone, listener);
        }
        graph.is_whole &= alone || graph.visits <= MOST_VISITS;
    }
    free(graph.nodes);
    vector_fini(&graph.queue);
    map_fini(&graph.reported);
    return graph.is_whole;
}
