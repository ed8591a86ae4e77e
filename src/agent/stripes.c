#include "agent/stripes.h"

// Pieces that touch become one.
static struct stripe simplified(struct stripe stripe)
{
    if (stripe.count > 1 && stripe.stride == (int64_t)stripe.bytes)
        return (struct stripe){stripe.offset, stripe.bytes * stripe.count, 1, 0};
    return stripe;
}

static bool absorb(struct stripe *last, struct stripe next)
{
    int64_t distance = next.offset - last->offset;
    if (!last->count || next.count > 1)
        return false;
    if (last->count == 1 && distance == (int64_t)last->bytes) {
        last->bytes += next.bytes;
        return true;
    }
    if (next.bytes != last->bytes ||
        (last->count > 1 && distance != (int64_t)last->count * last->stride))
        return false;
    last->stride = last->count++ == 1 ? distance : last->stride;
    return true;
}

static void append(struct stripes *stripes, struct stripe stripe)
{
    if (!stripe.count || !stripe.bytes)
        return;
    stripes->room -= stripe.bytes * stripe.count;
    stripe = simplified(stripe);
    if (absorb(&stripes->last, stripe))
        return;
    if (stripes->last.count)
        stripes->take(stripes, stripes->last);
    stripes->last = stripe;
}

void stripes_add(struct stripes *stripes, struct stripe stripe)
{
    if (stripe.bytes * stripe.count <= stripes->room) {
        append(stripes, stripe);
        return;
    }
    stripe.count = stripes->room / stripe.bytes;
    append(stripes, stripe);
    append(stripes, (struct stripe){stripe.offset + (int64_t)stripe.count * stripe.stride,
                                    stripes->room, 1, 0});
}

void stripes_add_grid(struct stripes *stripes, int64_t offset, const struct stripe *pattern,
                      size_t length, const struct level *levels, size_t depth)
{
    struct stripe whole;
    // For as long as the pattern is one piece, a level makes it one stripe.
    while (depth && length == 1 && (pattern->count == 1 || levels->count == 1)) {
        whole = levels->count == 1 ? *pattern
                                   : simplified((struct stripe){pattern->offset, pattern->bytes,
                                                                levels->count, levels->stride});
        pattern = &whole;
        levels++, depth--;
    }
    for (size_t i = 0; !depth && i < length; i++) {
        struct stripe moved = pattern[i];
        moved.offset += offset;
        stripes_add(stripes, moved);
    }
    for (uint64_t i = 0; depth && length && i < levels[depth - 1].count && stripes->room; i++)
        stripes_add_grid(stripes, offset + (int64_t)i * levels[depth - 1].stride, pattern, length,
                         levels, depth - 1);
}
