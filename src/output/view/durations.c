#include "output/view/durations.h"

#define MOST_BANDS 512
#define MOST_HISTOGRAMS 32768

void durations_init(struct durations *durations, size_t track_count)
{
    *durations = (struct durations){.track_count = track_count};
    while (track_count >> durations->band_shift > MOST_BANDS)
        durations->band_shift++;
}

// Bin 4 * N + K begins at 2^N * (1 + K / 4) ticks.
static unsigned bin_of(uint64_t ticks)
{
    unsigned power = 63 - (unsigned)__builtin_clzll(ticks | 1);
    if (power >= DURATION_BINS / DURATION_STEPS)
        return DURATION_BINS - 1;
    return power * DURATION_STEPS + (unsigned)((ticks * DURATION_STEPS >> power) % DURATION_STEPS);
}

static uint64_t key_of(uint32_t region, uint32_t band)
{
    return (uint64_t)region << 32 | band;
}

static void add_count(uint32_t *count, uint32_t more)
{
    *count = *count > UINT32_MAX - more ? UINT32_MAX : *count + more;
}

static void widen_bands(struct durations *durations)
{
    size_t kept = 0;
    durations->band_shift++;
    map_fini(&durations->places);
    durations->places = (struct map){0};
    VECTOR_EACH (row, &durations->all) {
        row->band /= 2;
        uint64_t place = map_get(&durations->places, key_of(row->region, row->band));
        if (!place) {
            map_put(&durations->places, key_of(row->region, row->band), kept + 1);
            durations->all.items[kept++] = *row;
            continue;
        }
        struct histogram *into = &durations->all.items[place - 1];
        into->ticks += row->ticks;
        into->longest = row->longest.ticks > into->longest.ticks ? row->longest : into->longest;
        for (size_t bin = 0; bin < DURATION_BINS; bin++)
            add_count(&into->counts[bin], row->counts[bin]);
    }
    durations->all.count = kept;
}

static struct histogram *histogram_of(struct durations *durations, uint32_t region, uint32_t place)
{
    for (;; widen_bands(durations)) {
        uint32_t band = place >> durations->band_shift;
        uint64_t found = map_get(&durations->places, key_of(region, band));
        if (found)
            return &durations->all.items[found - 1];
        if (durations->all.count < MOST_HISTOGRAMS) {
            vector_push(&durations->all, (struct histogram){.region = region, .band = band});
            map_put(&durations->places, key_of(region, band), durations->all.count);
            return vector_last(&durations->all);
        }
        if (!(durations->track_count >> durations->band_shift))
            return NULL;
    }
}

void durations_add(struct durations *durations, uint32_t region, uint32_t place,
                   struct timed_call call)
{
    struct histogram *row = histogram_of(durations, region, place);
    if (!row) {
        durations->lacks_regions = true;
        return;
    }
    row->ticks += call.ticks;
    if (call.ticks >= row->longest.ticks)
        row->longest = call;
    add_count(&row->counts[bin_of(call.ticks)], 1);
}

static int compare_rows(const void *left, const void *right, void *totals)
{
    const struct histogram *a = left, *b = right;
    uint64_t of_a = map_get(totals, a->region), of_b = map_get(totals, b->region);
    if (of_a != of_b)
        return of_a > of_b ? -1 : 1;
    return (a->region > b->region) - (a->region < b->region);
}

static void encode(const struct histogram *row, struct buffer *out)
{
    size_t first = 0, end = DURATION_BINS;
    while (!row->counts[first])
        first++;
    while (!row->counts[end - 1])
        end--;
    const uint64_t fields[] = {
        row->region,        row->band,          row->ticks, row->longest.track,
        row->longest.begin, row->longest.ticks, first,      end - first};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buffer_varint(out, fields[i]);
    for (size_t bin = first; bin < end; bin++)
        buffer_varint(out, row->counts[bin]);
}

json_t *durations_pack(struct durations *durations, size_t budget_bytes, struct packet *packet)
{
    WEFT_SCOPED(map_fini) struct map totals = {0};
    VECTOR_EACH (row, &durations->all)
        map_put(&totals, row->region, (map_get(&totals, row->region) + row->ticks) | 1);
    if (durations->all.count)
        qsort_r(durations->all.items, durations->all.count, sizeof *durations->all.items,
                compare_rows, &totals);
    size_t offset = packet->body.count;
    for (size_t i = 0; i < durations->all.count; i++) {
        const struct histogram *row = &durations->all.items[i];
        if (i && row->region != row[-1].region && packet->body.count - offset > budget_bytes) {
            durations->lacks_regions = true;
            durations->all.count = i;
            break;
        }
        encode(row, &packet->body);
    }
    return json_pack("{si sb so}", "bandSize", 1 << durations->band_shift, "lacksRegions",
                     durations->lacks_regions, "bytes", packet_since(packet, offset));
}

void durations_fini(struct durations *durations)
{
    vector_fini(&durations->all);
    map_fini(&durations->places);
}
