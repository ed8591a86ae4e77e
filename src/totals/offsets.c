#include "totals/offsets.h"

void offsets_fini(struct offsets *offsets)
{
    vector_fini(&offsets->histograms);
    map_fini(&offsets->of_row);
}

static void widen(struct histogram *histogram)
{
    struct histogram wider = {.row = histogram->row,
                              .shift = histogram->shift + 1,
                              .first = histogram->first / 2,
                              .last = histogram->last / 2};
    for (uint64_t i = 0; i <= histogram->last - histogram->first; i++) {
        uint64_t number = histogram->first + i;
        wider.bins[number / 2 % OFFSET_BINS].count += histogram->bins[number % OFFSET_BINS].count;
        wider.bins[number / 2 % OFFSET_BINS].bytes += histogram->bins[number % OFFSET_BINS].bytes;
    }
    *histogram = wider;
}

// `last` is inclusive.
static void make_room(struct histogram *histogram, uint64_t low, uint64_t last)
{
    for (;; widen(histogram)) {
        uint64_t from = low >> histogram->shift, to = last >> histogram->shift;
        from = from < histogram->first ? from : histogram->first;
        to = to > histogram->last ? to : histogram->last;
        if (to - from < OFFSET_BINS) {
            histogram->first = from;
            histogram->last = to;
            return;
        }
    }
}

void offsets_add(struct offsets *offsets, size_t row, uint64_t low, uint64_t high, uint64_t bytes)
{
    size_t number = offsets->latest;
    if (!number || offsets->histograms.items[number - 1].row != row)
        number = map_get(&offsets->of_row, row);
    if (!number) {
        if (offsets->histograms.count >= MAX_HISTOGRAMS)
            return;
        vector_push(&offsets->histograms,
                    (struct histogram){.row = row, .first = low, .last = low});
        map_put(&offsets->of_row, row, number = offsets->histograms.count);
    }
    offsets->latest = number;
    struct histogram *histogram = &offsets->histograms.items[number - 1];
    uint64_t last = high > low ? high - 1 : low, given = 0;
    make_room(histogram, low, last);
    uint64_t at = low >> histogram->shift;
    histogram->bins[at % OFFSET_BINS].count++;
    for (; at < last >> histogram->shift; at++) {
        uint64_t covered = ((at + 1) << histogram->shift) - low;
        uint64_t so_far = bytes == high - low
                              ? covered
                              : (uint64_t)((unsigned __int128)bytes * covered / (high - low));
        histogram->bins[at % OFFSET_BINS].bytes += so_far - given;
        given = so_far;
    }
    histogram->bins[at % OFFSET_BINS].bytes += bytes - given;
}

void offsets_store(const struct offsets *offsets, struct tables *out)
{
    VECTOR_EACH (histogram, &offsets->histograms) {
        const struct total_accesses *of = &TABLE_ROWS(out, accesses)[histogram->row];
        for (uint64_t i = 0; i <= histogram->last - histogram->first; i++) {
            uint64_t number = histogram->first + i;
            struct offset_bin bin = histogram->bins[number % OFFSET_BINS];
            if (bin.count || bin.bytes)
                tables_add(out, TABLE_offsets,
                           &(struct total_offsets){of->window, of->peer, of->process, of->shape,
                                                   histogram->shift, number << histogram->shift,
                                                   bin.count, bin.bytes});
        }
    }
}
