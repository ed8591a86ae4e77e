// The call-path tree that all threads share.
//
// A node holds only self time, so that a path's total is the sum of its subtree however the tree
// is folded. There are two kinds of folding. A call to a region that is already on the path goes
// back to that region's node. And when the tree is full, its lightest paths are folded into a
// child of region 0; refusing new paths instead would let start-up code use up every node.
#pragma once

#include "totals/tables.h"

#define TREE_MAX_NODES (1u << 16)

enum {
    NODE_ROOT,
    NODE_VOID, // takes the time that belongs to no figure
    NODE_FIRST,
};

struct node {
    uint64_t self, calls, untimed;
    // Timer samples' elapsed time: all while it was the innermost open node, the part of that in
    // untraced calls, and that in its own untraced calls.
    uint64_t sampled, lent, borrowed;
    uint64_t doubt; // how far the added-up calls that it gave time to, or is, may have put it off
    uint32_t parent, region;
    uint16_t depth;
    bool reentered;  // recursive calls were folded into it
    bool calls_back; // some of its callees' time is in an ancestor
    bool repeats;    // it is of an ancestor's region, and only samples lead to it
    bool open;       // set for tree_prune(): a thread is inside
};

struct tree {
    VECTOR(struct node) nodes; // a parent comes before its children
    struct map steps;          // node and region -> where that call leads
};

void tree_init(struct tree *tree);
void tree_fini(struct tree *tree);

// The node that a call of `region` from `from` leads to.
uint32_t tree_step(struct tree *tree, uint32_t from, uint32_t region);

// The same for an untraced call that a sample shows. It never goes back up, so that the time stays
// under the node that it is taken from.
uint32_t tree_step_down(struct tree *tree, uint32_t from, uint32_t region);

static inline bool tree_is_full(const struct tree *tree)
{
    return tree->steps.count >= TREE_MAX_NODES;
}

// Keeps the open and the heaviest nodes. Returns each old node's new index, for the caller to free.
uint32_t *tree_prune(struct tree *tree);

// Fills the empty paths table; node NODE_FIRST becomes its first row.
void tree_store(const struct tree *tree, struct tables *out);
