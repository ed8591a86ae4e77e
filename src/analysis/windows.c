// One-sided accesses: by pair of ranks, and by window and offset.
#include "analysis/lapses.h"

#include <inttypes.h>

static const char *const kind_words[RMA_WINDOW_KIND_LIMIT] = {"exposed", "allocated", "shared",
                                                              "dynamic", "static",    "opaque"};

const char *access_word(unsigned access_class)
{
    static const char *const words[ACCESS_LIMIT] = {"put", "get", "atomic"};
    return access_class < ACCESS_LIMIT ? words[access_class] : "unknown";
}

static void add_pairs(struct analysis *analysis)
{
    struct communication *out = &analysis->report->communication;
    TABLE_EACH (row, analysis->totals, accesses) {
        struct shape shape = shape_of(row->shape);
        struct rank_name origin = roster_name(&analysis->roster, row->process);
        pair_rows *pairs = shape.inner ? &out->inner_rma : &out->rma;
        vector_push(pairs, (struct pair_row){.job = origin.job,
                                             .from = origin.rank,
                                             .to = peer_name(row->peer),
                                             .model = model_word(shape.model),
                                             .op = access_word(shape.operation),
                                             .inner = shape.inner,
                                             .exact = accesses_are_exact(analysis, row->process,
                                                                         peer_name(row->peer)),
                                             .volume = {row->count, row->bytes}});
    }
    pairs_merge(&out->rma);
    pairs_merge(&out->inner_rma);
}

const char *window_label(const struct analysis *analysis, uint64_t id)
{
    const struct def_window *def = &analysis->defs->windows.items[id];
    if (!id || text_or_null(def->name))
        return id ? def->name : "(others)";
    const char *place = location_of_call(analysis->report, analysis->defs, def->site, false).label;
    return report_printf(analysis->report, "#%" PRIu64 "%s%s", id, place ? " from " : "",
                         place ? place : "");
}

static struct window_row describe(struct analysis *analysis, uint64_t id)
{
    const struct defs *defs = analysis->defs;
    const struct def_window *def = &defs->windows.items[id];
    const struct def_communicator *communicator = &defs->communicators.items[def->communicator];
    const struct total_windows *made = TABLE_FIND(analysis->whole, windows, id, 0);
    struct window_row row = {
        .id = id,
        .communicator = def->communicator,
        .ranks = communicator->size,
        .size_bytes = made ? made->bytes : 0,
        .largest_part_bytes = made ? made->bytes_max : 0,
        .size_exact = analysis->roster.is_sound || (made && made->parts >= communicator->size),
        .job = def->communicator ? roster_job_name(&analysis->roster, communicator->job) : UNKNOWN,
        .has_addresses = def->kind == RMA_WINDOW_DYNAMIC,
        .name = text_or_null(def->name),
        .label = window_label(analysis, id),
        .model = def->communicator ? model_word(def->model) : NULL,
        .kind =
            def->communicator && def->kind < RMA_WINDOW_KIND_LIMIT ? kind_words[def->kind] : NULL,
        .at = location_of_call(analysis->report, defs, def->site, false),
        .exact = flow_is_exact(analysis, 0, FLOW_ACCESSES)};
    return row;
}

// The two tables start with the same four keys.
static int compare_keys(const uint64_t *a, const uint64_t *b)
{
    int sign = 0;
    for (size_t i = 0; !sign && i < table_layouts[TABLE_accesses].keys; i++)
        sign = compare_numbers(a[i], b[i]);
    return sign;
}

static int compare_bins(const void *left, const void *right)
{
    const struct total_offsets *a = left, *b = right;
    int sign = compare_keys(left, right);
    return sign ? sign : compare_numbers(a->offset, b->offset);
}

struct bins {
    const struct total_offsets *items;
    size_t count;
};

static struct bins find_bins(struct bins all, const struct total_accesses *of)
{
    size_t first = 0, end = all.count;
    while (first < end) {
        size_t middle = first + (end - first) / 2;
        if (compare_keys((const uint64_t *)&all.items[middle], (const uint64_t *)of) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < all.count &&
           !compare_keys((const uint64_t *)&all.items[end], (const uint64_t *)of))
        end++;
    return (struct bins){all.items + first, end - first};
}

// NULL if the model counts offsets in bytes.
static const struct total_units *unit_of(const struct analysis *analysis, uint64_t process,
                                         uint64_t window)
{
    const struct total_units *own = TABLE_FIND(analysis->whole, units, process, window);
    return own ? own : TABLE_FIND(analysis->whole, units, 0, window);
}

// An origin reckons offsets in its own unit, but they are meant in the target's. Returns false if
// those may differ, and makes the range an estimate.
static bool correct_for_units(const struct analysis *analysis, const struct total_accesses *of,
                              struct access_row *row)
{
    const struct rank *target =
        roster_peer(&analysis->roster, roster_rank(&analysis->roster, of->process), of->peer);
    const struct total_units *own = unit_of(analysis, of->process, of->window);
    const struct total_units *theirs =
        target ? unit_of(analysis, target->process, of->window) : NULL;
    if (!own || !theirs)
        return !own;
    if (own->least == theirs->most && own->most == theirs->least)
        return true;
    double scale = ratio((double)theirs->most, (double)own->most);
    double size = fmin(ratio((double)of->bytes, (double)of->count), (double)of->high);
    row->low = ticks_from((double)of->low * scale);
    row->high = ticks_from(((double)of->high - size) * scale + size);
    return false;
}

static void add_access(const struct analysis *analysis, struct window_row *window,
                       const struct total_accesses *of, struct bins bins)
{
    struct shape shape = shape_of(of->shape);
    bool exact = accesses_are_exact(analysis, of->process, peer_name(of->peer));
    struct access_row row = {.origin = roster_name(&analysis->roster, of->process).rank,
                             .target = peer_name(of->peer),
                             .op = access_word(shape.operation),
                             .volume = {of->count, of->bytes},
                             .low = of->low,
                             .high = of->high,
                             .inner = shape.inner,
                             .exact = exact,
                             .range_exact = exact && of->window,
                             .first_bin = window->bins.count};
    if (!correct_for_units(analysis, of, &row)) {
        row.range_exact = false;
        bins.count = 0;
    }
    row.bin_count = bins.count;
    double binned = 0;
    for (const struct total_offsets *bin = bins.items; bin < bins.items + bins.count; bin++) {
        uint64_t end = bin->offset + (UINT64_C(1) << bin->shift % 64);
        binned += (double)bin->count;
        vector_push(&window->bins,
                    (struct bin_row){row.origin,
                                     row.target,
                                     row.op,
                                     bin->offset > row.low ? bin->offset : row.low,
                                     end > bin->offset && end < row.high ? end : row.high,
                                     {bin->count, bin->bytes}});
    }
    row.coverage = fmin(ratio(binned, (double)of->count), 1);
    window->inner = row.inner && (window->inner || !window->accesses.count);
    volume_add(&window->volume, of->count, of->bytes);
    vector_push(&window->accesses, row);
}

static int compare_accesses(const void *left, const void *right)
{
    const struct access_row *a = left, *b = right;
    int sign = compare_numbers((uint64_t)a->target, (uint64_t)b->target);
    sign = sign ? sign : compare_numbers((uint64_t)a->origin, (uint64_t)b->origin);
    sign = sign ? sign : -strcmp(a->op, b->op);
    return sign ? sign : compare_numbers(a->inner, b->inner);
}

static int compare_windows(const void *left, const void *right)
{
    const struct window_row *a = left, *b = right;
    int sign = compare_numbers(!a->volume.count, !b->volume.count);
    sign = sign ? sign : compare_numbers(a->inner, b->inner);
    sign = sign ? sign : compare_numbers(b->volume.bytes, a->volume.bytes);
    return sign ? sign : compare_numbers(a->id, b->id);
}

static struct window_row *window_of(struct analysis *analysis, size_t *numbers, uint64_t id)
{
    struct communication *out = &analysis->report->communication;
    if (!numbers[id]) {
        vector_push(&out->windows, describe(analysis, id));
        numbers[id] = out->windows.count;
    }
    return &out->windows.items[numbers[id] - 1];
}

void pass_windows(struct analysis *analysis)
{
    add_pairs(analysis);
    size_t count = TABLE_COUNT(analysis->totals, offsets);
    WEFT_SCOPED(memory_drop) struct total_offsets *sorted = memory_zeroed(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = TABLE_ROWS(analysis->totals, offsets)[i];
    qsort(sorted, count, sizeof *sorted, compare_bins);

    WEFT_SCOPED(memory_drop)
    size_t *numbers = memory_zeroed(analysis->defs->windows.count, sizeof *numbers);
    TABLE_EACH (row, analysis->totals, windows)
        window_of(analysis, numbers, row->window);
    TABLE_EACH (row, analysis->totals, accesses)
        add_access(analysis, window_of(analysis, numbers, row->window), row,
                   find_bins((struct bins){sorted, count}, row));
    VECTOR_EACH (window, &analysis->report->communication.windows)
        vector_sort(&window->accesses, compare_accesses);
    vector_sort(&analysis->report->communication.windows, compare_windows);
}
