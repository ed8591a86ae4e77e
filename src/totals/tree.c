#include "totals/tree.h"

// Each kept node may gain a child for what was folded, so half of the tree is free afterwards.
#define NODES_KEPT (TREE_MAX_NODES / 4)

void tree_init(struct tree *tree)
{
    *tree = (struct tree){0};
    vector_extend(&tree->nodes, NODE_FIRST);
}

void tree_fini(struct tree *tree)
{
    vector_fini(&tree->nodes);
    map_fini(&tree->steps);
}

static uint64_t step_key(uint32_t from, uint32_t region)
{
    return (uint64_t)from << 32 | region;
}

static uint32_t child_of(struct tree *tree, uint32_t parent, uint32_t region, bool repeats)
{
    uint64_t key = step_key(parent, region) | (uint64_t)repeats << 63;
    uint32_t child = (uint32_t)map_get(&tree->steps, key);
    if (child)
        return child;
    struct node node = {.parent = parent,
                        .region = region,
                        .depth = tree->nodes.items[parent].depth + 1,
                        .repeats = repeats};
    map_put(&tree->steps, key, tree->nodes.count);
    vector_push(&tree->nodes, node);
    return (uint32_t)tree->nodes.count - 1;
}

uint32_t tree_step(struct tree *tree, uint32_t from, uint32_t region)
{
    struct node *nodes = tree->nodes.items;
    if (from != NODE_ROOT && !nodes[from].region)
        return from;
    uint32_t known = (uint32_t)map_get(&tree->steps, step_key(from, region));
    if (known)
        return known;
    for (uint32_t at = from; at != NODE_ROOT; at = nodes[at].parent) {
        if (nodes[at].region == region) {
            nodes[at].reentered = true;
            for (uint32_t between = from; between != at; between = nodes[between].parent)
                nodes[between].calls_back = true;
            map_put(&tree->steps, step_key(from, region), at);
            return at;
        }
    }
    return child_of(tree, from, nodes[from].depth + 1 < PATH_MAX_DEPTH ? region : 0, false);
}

uint32_t tree_step_down(struct tree *tree, uint32_t from, uint32_t region)
{
    const struct node *nodes = tree->nodes.items;
    if (from != NODE_ROOT && !nodes[from].region)
        return from;
    if (nodes[from].depth + 1 >= PATH_MAX_DEPTH)
        return child_of(tree, from, 0, false);
    uint32_t known = (uint32_t)map_get(&tree->steps, step_key(from, region));
    if (known > from)
        return known;
    uint32_t at = from;
    while (at != NODE_ROOT && nodes[at].region != region)
        at = nodes[at].parent;
    return at == from && at != NODE_ROOT ? from : child_of(tree, from, region, at != NODE_ROOT);
}

struct rank {
    uint64_t weight;
    uint32_t node;
    bool open;
};

// A parent never ranks below its child, so any first part of the ranking is a tree.
static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    if (a->open != b->open)
        return a->open ? -1 : 1;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return a->node < b->node ? -1 : 1;
}

static bool *choose_kept(const struct tree *tree)
{
    size_t count = tree->nodes.count;
    struct rank *ranks = memory_zeroed(count, sizeof *ranks);
    for (size_t i = count - 1; i >= NODE_FIRST; i--) {
        const struct node *node = &tree->nodes.items[i];
        ranks[i].node = (uint32_t)i;
        ranks[i].weight += node->self + node->borrowed;
        ranks[i].open |= node->open;
        ranks[node->parent].weight += ranks[i].weight;
        ranks[node->parent].open |= ranks[i].open;
    }
    qsort(ranks + NODE_FIRST, count - NODE_FIRST, sizeof *ranks, compare_ranks);
    bool *kept = memory_zeroed(count, sizeof *kept);
    for (size_t i = NODE_FIRST; i < count && i < NODES_KEPT; i++)
        kept[ranks[i].node] = true;
    free(ranks);
    return kept;
}

uint32_t *tree_prune(struct tree *tree)
{
    bool *kept = choose_kept(tree);
    uint32_t *moved = memory_zeroed(tree->nodes.count, sizeof *moved);
    moved[NODE_VOID] = NODE_VOID;
    struct tree pruned;
    tree_init(&pruned);
    for (size_t i = NODE_FIRST; i < tree->nodes.count; i++) {
        const struct node *old = &tree->nodes.items[i];
        uint32_t parent = moved[old->parent];
        bool inside_fold = parent != NODE_ROOT && !pruned.nodes.items[parent].region;
        moved[i] = inside_fold ? parent
                               : child_of(&pruned, parent, kept[i] ? old->region : 0,
                                          kept[i] && old->repeats);
        struct node *node = &pruned.nodes.items[moved[i]];
        node->self += old->self;
        node->calls += old->calls;
        node->untimed += old->untimed;
        node->sampled += old->sampled;
        node->lent += old->lent;
        node->borrowed += old->borrowed;
        node->doubt += old->doubt;
        node->reentered |= kept[i] && old->reentered;
        node->calls_back |= old->calls_back;
    }
    free(kept);
    tree_fini(tree);
    *tree = pruned;
    return moved;
}

void tree_store(const struct tree *tree, struct tables *out)
{
    for (size_t i = NODE_FIRST; i < tree->nodes.count; i++) {
        const struct node *node = &tree->nodes.items[i];
        uint64_t parent = node->parent == NODE_ROOT ? 0 : node->parent - NODE_FIRST + 1;
        *TABLE_ROW(out, paths, parent, node->region) =
            (struct total_paths){parent,     node->region,    node->calls,      node->untimed,
                                 node->self, node->reentered, node->calls_back, node->sampled,
                                 node->lent, node->borrowed,  node->doubt};
    }
}
