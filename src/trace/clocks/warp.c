#include "trace/clocks/clock.h"

void warp_add(struct warp *warp, uint64_t from, uint64_t to)
{
    if (warp->count) {
        struct knot *last = vector_last(warp);
        to = to > last->to ? to : last->to;
        last->slope = (double)(to - last->to) / (double)(from - last->from);
    }
    vector_push(warp, (struct knot){from, to, 1});
}

size_t warp_find(const struct warp *warp, uint64_t time)
{
    size_t low = 1, high = warp->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (warp->items[middle].from <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low - 1;
}
