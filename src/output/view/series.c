#include "output/view/series.h"

#include <math.h>
#include <xxhash.h>

#define MOST_BINS 2048
#define MOST_VALUES 4096

static const char *const kind_words[SERIES_KIND_LIMIT] = {
    "cost", "summed", "unhooked", "unprobed", "untraced", "counter", "value", "heap"};

void series_init(struct series_set *set, uint64_t begin, uint64_t end, size_t budget_bytes)
{
    *set = (struct series_set){begin, end, budget_bytes / sizeof(float), .bin_count = MOST_BINS};
}

static void halve_bins(struct series_set *set)
{
    set->bin_count /= 2;
    VECTOR_EACH (series, &set->all) {
        struct series_bin *bins = series->bins;
        for (size_t i = 0; i < set->bin_count; i++)
            bins[i] = (struct series_bin){bins[2 * i].sum + bins[2 * i + 1].sum,
                                          bins[2 * i].weight + bins[2 * i + 1].weight};
        series->bins = memory_resize(bins, set->bin_count, sizeof *bins);
    }
}

// NULL for a value that there is no room for.
static struct series_bin *bins_of(struct series_set *set, struct series_key key)
{
    uint64_t hash = XXH3_64bits(&key, sizeof key), place = map_get(&set->places, hash);
    if (place)
        return set->all.items[place - 1].bins;
    if (key.kind == SERIES_VALUE && set->value_count++ >= MOST_VALUES) {
        set->lacks_values = true;
        return NULL;
    }
    while ((set->all.count + 1) * set->bin_count > set->most_bins && set->bin_count > 1)
        halve_bins(set);
    struct series_bin *bins = memory_zeroed(set->bin_count, sizeof *bins);
    vector_push(&set->all, (struct series){key, bins});
    map_put(&set->places, hash, set->all.count);
    return bins;
}

static double bin_ticks(const struct series_set *set)
{
    return (double)(set->end - set->begin) / (double)set->bin_count;
}

static size_t bin_at(const struct series_set *set, double ticks)
{
    size_t bin = (size_t)(ticks / bin_ticks(set));
    return bin < set->bin_count ? bin : set->bin_count - 1;
}

void series_spread(struct series_set *set, struct series_key key, uint64_t begin, uint64_t end,
                   double amount)
{
    if (begin >= end)
        begin = end ? end - 1 : end++;
    if (end <= set->begin || begin >= set->end)
        return;
    struct series_bin *bins = bins_of(set, key);
    double rate = amount / (double)(end - begin), width = bin_ticks(set);
    double from = begin > set->begin ? (double)(begin - set->begin) : 0;
    double until = (double)((end < set->end ? end : set->end) - set->begin);
    for (size_t bin = bin_at(set, from), last = bin_at(set, until); bin <= last; bin++) {
        double inside = fmin(until, (double)(bin + 1) * width) - fmax(from, (double)bin * width);
        bins[bin].sum += rate * fmax(inside, 0);
        bins[bin].weight += fmax(inside, 0);
    }
}

void series_add_value(struct series_set *set, struct series_key key, uint64_t time, double value)
{
    if (time < set->begin || time >= set->end || !isfinite(value))
        return;
    struct series_bin *bins = bins_of(set, key);
    if (bins) {
        bins += bin_at(set, (double)(time - set->begin));
        bins->sum += value;
        bins->weight++;
    }
}

json_t *series_pack(const struct series_set *set, struct packet *packet)
{
    json_t *list = json_array();
    VECTOR_EACH (series, &set->all) {
        size_t offset = packet->body.count;
        for (const struct series_bin *bin = series->bins; bin < series->bins + set->bin_count;
             bin++) {
            double weight = series->key.kind < SERIES_COUNTER ? bin_ticks(set) : bin->weight;
            float mean = weight > 0 ? (float)(bin->sum / weight) : NAN;
            uint32_t bits;
            memcpy(&bits, &mean, sizeof bits);
            bits = htole32(bits);
            buffer_append(&packet->body, &bits, sizeof bits);
        }
        json_array_append_new(list, json_pack("{ss sI sI so}", "kind", kind_words[series->key.kind],
                                              "track", (json_int_t)series->key.track, "id",
                                              (json_int_t)series->key.id, "bins",
                                              packet_since(packet, offset)));
    }
    return list;
}

void series_fini(struct series_set *set)
{
    VECTOR_EACH (series, &set->all)
        free(series->bins);
    vector_fini(&set->all);
    map_fini(&set->places);
}
