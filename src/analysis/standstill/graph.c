#include "analysis/standstill/graph.h"

typedef VECTOR(uint32_t) node_list;

uint32_t nodes_add(wait_graph *nodes, bool any)
{
    vector_push(nodes, (struct node){.any = any});
    return (uint32_t)nodes->count - 1;
}

void nodes_link(wait_graph *nodes, uint32_t from, uint32_t to, enum edge_weight weight)
{
    vector_push(&nodes->items[from].edges, (struct edge){to, weight});
}

// Lists the node among its successors' waiters, and returns how many of those it needs.
static size_t enlist(const wait_graph *nodes, uint32_t id, enum verdict_kind verdict,
                     node_list *waiters)
{
    const struct node *node = &nodes->items[id];
    size_t open = 0, met = 0;
    VECTOR_EACH (edge, &node->edges) {
        if (edge->weight == EDGE_DOUBTFUL && (verdict == STRICT || node->is_fresh)) {
            met++;
        } else if (edge->weight != EDGE_FARFETCHED || verdict == STRICT) {
            open++;
            vector_push(&waiters[edge->to], id);
        }
    }
    return node->any ? !met : open;
}

static void solve(wait_graph *nodes, enum verdict_kind verdict)
{
    WEFT_SCOPED(memory_drop) node_list *waiters = memory_zeroed(nodes->count, sizeof *waiters);
    WEFT_SCOPED(memory_drop) size_t *needs = memory_zeroed(nodes->count, sizeof *needs);
    node_list freed = {0};
    for (uint32_t id = 0; id < nodes->count; id++)
        if (!(needs[id] = enlist(nodes, id, verdict, waiters)))
            vector_push(&freed, id);
    for (size_t i = 0; i < freed.count; i++)
        VECTOR_EACH (waiter, &waiters[freed.items[i]])
            if (needs[*waiter] && !--needs[*waiter])
                vector_push(&freed, *waiter);
    for (size_t id = 0; id < nodes->count; id++) {
        nodes->items[id].is_stuck[verdict] = needs[id];
        vector_fini(&waiters[id]);
    }
    vector_fini(&freed);
}

void nodes_solve(wait_graph *nodes)
{
    solve(nodes, STRICT);
    solve(nodes, LENIENT);
}

void nodes_fini(wait_graph *nodes)
{
    VECTOR_EACH (node, nodes)
        vector_fini(&node->edges);
    vector_fini(nodes);
}
