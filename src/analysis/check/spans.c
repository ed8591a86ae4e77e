#include "analysis/check/spans.h"

#include "base/key.h"

#include <stddef.h>

static uint64_t priority_of(const struct span *span)
{
    return KEY_OF(span->begin, span->end, span->key);
}

static int compare(const struct span *a, const struct span *b)
{
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

static void measure(struct span *span)
{
    span->reach = span->end;
    for (int side = 0; side < 2; side++)
        if (span->sides[side] && span->sides[side]->reach > span->reach)
            span->reach = span->sides[side]->reach;
}

struct span *spans_put(struct span **root, struct span *span)
{
    struct span *top = *root;
    int sign = top ? compare(span, top) : 0;
    if (!sign) {
        span->sides[0] = top ? top->sides[0] : NULL;
        span->sides[1] = top ? top->sides[1] : NULL;
        measure(*root = span);
        return top;
    }
    int side = sign > 0;
    struct span *old = spans_put(&top->sides[side], span);
    if (!old && top->sides[side] == span && priority_of(span) > priority_of(top)) {
        top->sides[side] = span->sides[!side];
        span->sides[!side] = top;
        *root = span;
    }
    measure(top);
    measure(*root);
    return old;
}

void spans_visit(struct span *root, uint64_t begin, uint64_t end, span_visitor *visit, void *state)
{
    for (; root && root->reach > begin; root = root->sides[1]) {
        spans_visit(root->sides[0], begin, end, visit, state);
        if (root->begin >= end)
            return;
        if (root->end > begin)
            visit(state, root);
    }
}

void spans_drain(struct span **root, span_visitor *visit, void *state)
{
    struct span *top = *root;
    *root = NULL;
    if (!top)
        return;
    struct span *sides[] = {top->sides[0], top->sides[1]};
    visit(state, top);
    spans_drain(&sides[0], visit, state);
    spans_drain(&sides[1], visit, state);
}
