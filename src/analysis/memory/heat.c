// Accesses over time, and the heat map by address and time. A counter is spread evenly over the
// time from its first touch to its last.
#include "analysis/lapses.h"
#include "analysis/memory/study.h"

#define INTERVALS 64
#define BANDS 64
#define MAPS_OF_A_KIND 16 // for counted objects, and for sampled ones

static int compare_parts(const void *left, const void *right, void *state)
{
    const struct study *study = state;
    const struct part *a = &study->parts.items[*(const uint32_t *)left];
    const struct part *b = &study->parts.items[*(const uint32_t *)right];
    if (a->row != b->row)
        return compare_numbers(a->row, b->row);
    struct data_owner of_a = study_owner(study, a), of_b = study_owner(study, b);
    int sign = compare_numbers((uint64_t)of_a.rank, (uint64_t)of_b.rank);
    return sign ? sign : compare_numbers((uint64_t)of_a.pid, (uint64_t)of_b.pid);
}

// The first of the parts from `from` on that has another owner, or is of another row.
static size_t owner_end(struct study *study, const uint32_t *parts, size_t from, size_t count)
{
    size_t end = from + 1;
    while (end < count && !compare_parts(&parts[from], &parts[end], study))
        end++;
    return end;
}

// One owner's heap blocks lie on top of each other.
static struct extent extent_of(const struct study *study, const uint32_t *parts, size_t count)
{
    struct extent all = {UINT64_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        const struct part *part = &study->parts.items[parts[i]];
        struct data_range range = study_range(study, part, part->touched);
        all.low = range.begin < all.low ? range.begin : all.low;
        all.high = range.end > all.high ? range.end : all.high;
    }
    all.high += all.high <= all.low;
    return all;
}

static void add_bands(struct data_heat *heat, struct data_owner owner, struct extent *extent,
                      uint64_t most, uint64_t granule)
{
    uint64_t granules = (extent->high - extent->low + granule - 1) / granule;
    uint64_t width = (granules + most - 1) / most * granule, low = extent->low;
    for (; low < extent->high; low += width)
        vector_push(
            &heat->bands,
            (struct heat_band){
                {owner, low, low + width < extent->high ? low + width : extent->high}, owner});
    extent->high = low;
}

// Each owner gets the same number of bands, or if they are too many, a share of one.
static void lay_out(struct study *study, const uint32_t *parts, size_t count)
{
    struct data_heat *heat = &study->out->objects.items[study->parts.items[*parts].row].heat;
    uint64_t granule = study->out->summary.granularity_bytes;
    size_t owners = 0, done = 0;
    for (size_t at = 0; at < count; at = owner_end(study, parts, at, count))
        owners++;
    size_t owners_a_band = (owners + BANDS - 1) / BANDS;
    for (size_t at = 0, end; at < count; at = end, done++) {
        end = owner_end(study, parts, at, count);
        struct extent extent = extent_of(study, parts + at, end - at);
        struct data_owner owner = study_owner(study, &study->parts.items[parts[at]]);
        size_t first = heat->bands.count - (done % owners_a_band != 0);
        if (first == heat->bands.count)
            add_bands(heat, owner, &extent, owners < BANDS ? BANDS / owners : 1,
                      granule ? granule : 1u << LINE_SHIFT);
        vector_last(&heat->bands)->last_owner = owner;
        for (size_t i = at; i < end; i++) {
            struct part *part = &study->parts.items[parts[i]];
            part->first_band = (uint32_t)first;
            part->bands = (uint32_t)(heat->bands.count - first);
            part->drawn = extent;
        }
    }
    heat->cells = memory_zeroed(heat->bands.count * INTERVALS, sizeof *heat->cells);
}

void heat_prepare(struct study *study)
{
    const struct analysis *analysis = study->analysis;
    struct memory_summary *summary = &study->out->summary;
    uint64_t end = defs_run(analysis->defs)->end, begin = analysis->scope->begin;
    end = analysis->scope->end < end ? analysis->scope->end : end;
    summary->begin_s = seconds(analysis, begin);
    summary->interval_s = seconds(analysis, end > begin ? end - begin : 1) / INTERVALS;
    summary->intervals = INTERVALS;

    size_t count = study->parts.count, maps[2] = {0};
    WEFT_SCOPED(memory_drop) uint32_t *parts = memory_zeroed(count, sizeof *parts);
    for (uint32_t i = 0; i < count; i++)
        parts[i] = i;
    qsort_r(parts, count, sizeof *parts, compare_parts, study);
    for (size_t at = 0; at < count;) {
        const struct data_row *row = &study->out->objects.items[study->parts.items[parts[at]].row];
        if (maps[figures_are_sampled(&row->figures)]++ < MAPS_OF_A_KIND)
            lay_out(study, parts + at, row->parts);
        at += row->parts;
    }
}

struct span { // in cells, and cut to them
    double from, to;
    size_t first, end;
};

static struct span span_of(double from, double to, size_t cells)
{
    const double thinnest = 1e-6;
    from = fmin(fmax(from, 0), (double)cells - 2 * thinnest);
    to = fmax(fmin(to, (double)cells), from + thinnest);
    return (struct span){from, to, (size_t)from, (size_t)ceil(to)};
}

static double share_of(const struct span *span, size_t cell)
{
    return (fmin(span->to, (double)cell + 1) - fmax(span->from, (double)cell)) /
           (span->to - span->from);
}

static double interval_at(const struct study *study, uint64_t time, uint64_t ago)
{
    const struct memory_summary *summary = &study->out->summary;
    return (seconds(study->analysis, ago < time ? time - ago : 0) - summary->begin_s) /
           summary->interval_s;
}

static double band_at(const struct part *part, uint64_t offset)
{
    return ((double)offset - (double)part->drawn.low) * part->bands /
           (double)(part->drawn.high - part->drawn.low);
}

void heat_add(struct study *study, const struct part *part, const struct record_MEMORY_COUNT *count,
              uint64_t time)
{
    struct data_row *row = &study->out->objects.items[part->row];
    struct span when = span_of(interval_at(study, time, count->age),
                               interval_at(study, time, count->quiet), INTERVALS);
    vector_extend(&row->over_time, when.end);
    for (size_t i = when.first; i < when.end; i++)
        row->over_time.items[i].accesses += (double)count->accesses * share_of(&when, i);
    if (!part->bands || !count->granules)
        return;
    struct data_range range =
        study_range(study, part,
                    (struct extent){count->first << count->shift, (count->first + count->granules)
                                                                      << count->shift});
    struct span where = span_of(band_at(part, range.begin), band_at(part, range.end), part->bands);
    double touches = (double)count->each * (double)count->granules;
    for (size_t band = where.first; band < where.end; band++) {
        double *cells = row->heat.cells + (part->first_band + band) * INTERVALS;
        double in_band = touches * share_of(&where, band);
        for (size_t i = when.first; i < when.end; i++)
            cells[i] += in_band * share_of(&when, i);
    }
}

void heat_finish(struct study *study)
{
    const struct memory_summary *summary = &study->out->summary;
    VECTOR_EACH (row, &study->out->objects) {
        size_t kept = 0;
        for (size_t i = 0; i < row->over_time.count; i++) {
            double begin_s = summary->begin_s + (double)i * summary->interval_s;
            double accesses = row->over_time.items[i].accesses;
            if (accesses > 0)
                row->over_time.items[kept++] =
                    (struct data_interval){begin_s, begin_s + summary->interval_s, accesses};
        }
        row->over_time.count = kept;
    }
}
