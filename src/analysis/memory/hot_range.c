// The range of an object that has far more than its share of the accesses, if there is one.
#include "analysis/lapses.h"
#include "analysis/memory/study.h"

#define DENSER 3 // than the object as a whole
#define LEAST_SHARE 0.25
#define LEAST_ACCESSES 32 // in the range

struct rise {
    uint64_t at;
    double by;
};

struct stretch {
    const struct part *part;
    struct extent bytes;
    double touches, surplus;
};

static int by_place(const void *left, const void *right)
{
    return compare_numbers(((const struct rise *)left)->at, ((const struct rise *)right)->at);
}

static double touches_in(const struct data_row *row, const struct bin *bin)
{
    return (double)bin->count * (double)(bin->bytes.high - bin->bytes.low) / (double)row->bin_bytes;
}

// Kadane's search for the stretch with the most touches above `floor` in each bin.
static void search(const struct data_row *row, const struct part *part, const struct rise *rises,
                   size_t count, double floor, struct stretch *best)
{
    struct stretch open = {0};
    double level = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        level += rises[i].by;
        double bins = (double)(rises[i + 1].at - rises[i].at) / (double)row->bin_bytes;
        if (open.surplus <= 0)
            open = (struct stretch){part, .bytes.low = rises[i].at};
        open.bytes.high = rises[i + 1].at;
        open.touches += level * bins;
        open.surplus += (level - floor) * bins;
        if (open.surplus > best->surplus)
            *best = open;
    }
}

static double object_bins(const struct study *study, const struct data_row *row,
                          const struct bins *bins)
{
    double touched = 0;
    uint32_t last = UINT32_MAX;
    VECTOR_EACH (bin, bins) {
        uint32_t number = study->series.items[bin->series].part;
        const struct part *part = &study->parts.items[number];
        touched += number != last ? (double)(part->touched.high - part->touched.low) : 0;
        last = number;
    }
    double size = (double)row->size_bytes * (row->kind_id == DATUM_WINDOW ? 1 : (double)row->parts);
    return fmax(touched, size) / (double)row->bin_bytes;
}

void hot_range_find(const struct study *study, struct data_row *row, const struct bins *bins)
{
    double all = 0;
    VECTOR_EACH (bin, bins)
        all += row_counts_source(row, study->series.items[bin->series].source)
                   ? touches_in(row, bin)
                   : 0;
    if (!(all > 0))
        return;
    double floor = DENSER * all / object_bins(study, row, bins);
    struct stretch best = {0};
    VECTOR(struct rise) rises = {0};
    VECTOR_EACH (bin, bins) {
        const struct series *series = &study->series.items[bin->series];
        if (row_counts_source(row, series->source)) {
            vector_push(&rises, (struct rise){bin->bytes.low, (double)bin->count});
            vector_push(&rises, (struct rise){bin->bytes.high, -(double)bin->count});
        }
        if (bin != vector_last(bins) && study->series.items[bin[1].series].part == series->part)
            continue;
        vector_sort(&rises, by_place);
        search(row, &study->parts.items[series->part], rises.items, rises.count, floor, &best);
        rises.count = 0;
    }
    vector_fini(&rises);
    double share = best.touches / all;
    if (best.part && share >= LEAST_SHARE &&
        share * (double)row->figures.accesses >= LEAST_ACCESSES) {
        row->hot = study_range(study, best.part, best.bytes);
        row->hot_begin = (int64_t)row->hot.begin;
        row->hot_share = share;
    }
}
