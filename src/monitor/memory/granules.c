#include "monitor/memory/granules.h"

// Wide enough for any stripe that a program may write into its ring.
typedef __int128 wide;

static void add_piece(struct granule_runs *runs, wide begin, wide end, struct byte_range range,
                      unsigned shift)
{
    begin = begin > range.begin ? begin : range.begin;
    end = end < range.end ? end : range.end;
    if (begin < end)
        vector_push(runs, (struct granule_run){(uint64_t)begin >> shift,
                                               (((uint64_t)end - 1) >> shift) + 1});
}

bool granules_add(struct granule_runs *runs, struct stripe stripe, struct byte_range range,
                  unsigned shift)
{
    wide offset = stripe.offset, stride = stripe.stride, bytes = stripe.bytes;
    wide count = stripe.count < DATA_OFFSET_LIMIT ? stripe.count : DATA_OFFSET_LIMIT;
    if (!count || !bytes)
        return true;
    if (count == 1 || !stride) {
        add_piece(runs, offset, offset + bytes, range, shift);
        return runs->count <= GRANULES_MOST_RUNS;
    }
    if (stride < 0) {
        offset += (count - 1) * stride;
        stride = -stride;
    }
    // The pieces that reach into the range.
    wide first = offset + bytes > range.begin ? 0 : (range.begin - offset - bytes) / stride + 1;
    wide end = offset < range.end ? (range.end - offset - 1) / stride + 1 : 0;
    end = end < count ? end : count;
    if (first >= end)
        return true;
    if (stride - bytes < 1 << shift) { // no granule fits in a gap
        add_piece(runs, offset + first * stride, offset + (end - 1) * stride + bytes, range, shift);
        return runs->count <= GRANULES_MOST_RUNS;
    }
    if (runs->count + (end - first) > GRANULES_MOST_RUNS)
        return false;
    for (wide i = first; i < end; i++)
        add_piece(runs, offset + i * stride, offset + i * stride + bytes, range, shift);
    return true;
}

static int by_first(const void *left, const void *right)
{
    const struct granule_run *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void granules_settle(struct granule_runs *runs)
{
    size_t sorted = 1, kept = 0;
    while (sorted < runs->count && runs->items[sorted - 1].first <= runs->items[sorted].first)
        sorted++;
    if (sorted < runs->count)
        vector_sort(runs, by_first);
    VECTOR_EACH (run, runs) {
        if (!kept || run->first > runs->items[kept - 1].end)
            runs->items[kept++] = *run;
        else if (run->end > runs->items[kept - 1].end)
            runs->items[kept - 1].end = run->end;
    }
    runs->count = kept;
}
