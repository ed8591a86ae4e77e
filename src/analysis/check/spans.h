// A set of ranges that finds those which overlap another: a treap, ordered by start, whose nodes
// know the last end below them. The caller owns the nodes. NULL is an empty one.
#pragma once

#include <stdint.h>

struct span {
    uint64_t begin, end; // the end is exclusive
    uint64_t key;        // tells apart the spans of one range
    uint64_t reach;
    struct span *sides[2];
};

// Returns the span with the same range and key that it has put out, or NULL.
struct span *spans_put(struct span **root, struct span *span);

typedef void span_visitor(void *state, struct span *span);
// The visitor may not change the set.
void spans_visit(struct span *root, uint64_t begin, uint64_t end, span_visitor *visit, void *state);
// Empties the set. The visitor may free each span, or put it into any set.
void spans_drain(struct span **root, span_visitor *visit, void *state);
