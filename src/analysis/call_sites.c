// Calls into communication runtimes by where they were made, their polling loops, and the sizes of
// what they moved.
#include "analysis/lapses.h"

#include <xxhash.h>

struct site {
    uint32_t region; // the first of them
    struct call_site_row row;
    struct call_time time;
    struct call_estimate unseen;
    struct polling_row polling;
    bool seen;
};

struct sites {
    struct analysis *analysis;
    VECTOR(struct site) all; // the first takes every other region
    uint32_t *of_region;
};

// The compiler may copy a call, so its line says more than its address.
static uint64_t site_key(const struct analysis *analysis, uint32_t region)
{
    const struct def_site *site =
        &analysis->defs->sites.items[analysis->defs->regions.items[region].site];
    const uint64_t place[] = {analysis->subject_ids[region], site->module, site->line,
                              site->line ? 0 : site->address};
    uint64_t key = XXH3_64bits(place, sizeof place);
    const char *texts[] = {site->file, site->function};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        key = texts[i] ? XXH3_64bits_withSeed(texts[i], strlen(texts[i]), key) : key;
    return key;
}

static struct site *site_of(const struct sites *sites, uint64_t region)
{
    return &sites->all.items[sites->of_region[region]];
}

static void group_regions(struct sites *sites)
{
    const struct defs *defs = sites->analysis->defs;
    WEFT_SCOPED(map_fini) struct map numbers = {0};
    vector_extend(&sites->all, 1);
    for (uint32_t region = 1; region < defs->regions.count; region++) {
        if (!model_communicates(defs->regions.items[region].model))
            continue;
        uint64_t key = site_key(sites->analysis, region);
        if (!map_get(&numbers, key)) {
            map_put(&numbers, key, sites->all.count);
            vector_push(&sites->all, (struct site){.region = region,
                                                   .row = {.traffic_exact = true,
                                                           .over_ranks = {NAN, 0, NAN},
                                                           .most = {UNKNOWN, UNKNOWN}}});
        }
        sites->of_region[region] = (uint32_t)map_get(&numbers, key);
    }
    const struct total_paths *paths = TABLE_ROWS(sites->analysis->whole, paths);
    TABLE_EACH (path, sites->analysis->whole, paths)
        if (path->parent && sites->of_region[paths[path->parent - 1].region])
            site_of(sites, path->region)->row.inner = true;
}

// `ticks` has 1 + the time of each site and rank.
static void add_spreads(struct sites *sites, const struct map *ticks)
{
    const struct analysis *analysis = sites->analysis;
    MAP_EACH (entry, ticks) {
        struct call_site_row *row = &sites->all.items[entry->key >> 32].row;
        const struct rank *rank = &analysis->roster.ranks.items[(uint32_t)entry->key - 1];
        struct rank_name name = roster_name(&analysis->roster, rank->process);
        double time_s = seconds(analysis, entry->value - 1);
        if (!row->ranks++ || time_s > row->over_ranks.max_s ||
            (time_s == row->over_ranks.max_s && name.rank < row->most.rank))
            row->most = name;
        row->over_ranks.min_s = fmin(row->over_ranks.min_s, time_s);
        row->over_ranks.max_s = fmax(row->over_ranks.max_s, time_s);
        row->over_ranks.mean_s += time_s;
    }
}

static void add_calls(struct sites *sites)
{
    const struct analysis *analysis = sites->analysis;
    WEFT_SCOPED(memory_drop) struct call_time *times = call_times_of_rows(analysis);
    WEFT_SCOPED(map_fini) struct map by_rank = {0};
    for (size_t i = 0; i < TABLE_COUNT(analysis->totals, profile); i++) {
        const struct total_profile *row = &TABLE_ROWS(analysis->totals, profile)[i];
        if (!sites->of_region[row->region])
            continue;
        struct site *site = site_of(sites, row->region);
        uint64_t process = analysis->defs->threads.items[row->thread].process;
        site->seen = true;
        site->row.calls += row->calls + row->untimed + row->untraced;
        site->polling.polls += row->summed_calls;
        site->polling.polls_s += seconds(analysis, row->summed);
        call_time_add(&site->time, &times[i]);
        call_estimate_add(&site->unseen, analysis->corrections[i].unseen);
        uint64_t rank = analysis->roster.rank_of_process[process];
        uint64_t key = (uint64_t)sites->of_region[row->region] << 32 | rank;
        double before = fmax((double)map_get(&by_rank, key), 1);
        if (rank)
            map_put(&by_rank, key, ticks_from(before + times[i].total + times[i].unseen));
    }
    add_spreads(sites, &by_rank);
}

static const char *size_kind_word(struct shape shape)
{
    if (shape.kind == TRAFFIC_ACCESS)
        return access_word(shape.operation);
    return shape.kind == TRAFFIC_SENT ? "message" : "collective";
}

static int compare_sizes(const void *left, const void *right)
{
    const struct size_row *a = left, *b = right;
    int sign = compare_numbers(a->inner, b->inner);
    sign = sign ? sign : compare_numbers(a->traffic_kind, b->traffic_kind);
    sign = sign ? sign : strcmp(a->model, b->model);
    sign = sign ? sign : strcmp(a->kind, b->kind);
    return sign ? sign : compare_numbers(a->size_class, b->size_class);
}

static void add_sizes(struct analysis *analysis)
{
    TABLE_EACH (moved, analysis->totals, moved) {
        struct shape shape = shape_of(moved->shape);
        shape.operation = shape.kind == TRAFFIC_ACCESS ? shape.operation : 0;
        if (shape.kind != TRAFFIC_RECEIVED && shape.size_class < SIZE_CLASS_LIMIT && moved->count)
            tables_add(&analysis->by_subject, TABLE_moved,
                       &(struct total_moved){shape_key(shape), 0, moved->count, moved->bytes, 0});
    }
    TABLE_EACH (moved, &analysis->by_subject, moved) {
        struct shape shape = shape_of(moved->shape);
        uint64_t least = shape.size_class ? UINT64_C(1) << (shape.size_class - 1) : 0;
        vector_push(&analysis->report->communication.sizes,
                    (struct size_row){.kind = size_kind_word(shape),
                                      .model = model_word(shape.model),
                                      .inner = shape.inner,
                                      .exact = flow_is_exact(analysis, 0, flow_of(shape.kind)),
                                      .traffic_kind = shape.kind,
                                      .access_class = shape.operation,
                                      .size_class = shape.size_class,
                                      .min_bytes = least,
                                      .max_bytes = least ? least - 1 + least : 0,
                                      .volume = {moved->count, moved->bytes}});
    }
    vector_sort(&analysis->report->communication.sizes, compare_sizes);
}

static void add_traffic(struct sites *sites)
{
    const struct analysis *analysis = sites->analysis;
    TABLE_EACH (moved, analysis->totals, moved) {
        struct call_site_row *row = &site_of(sites, moved->region)->row;
        struct shape shape = shape_of(moved->shape);
        bool comes_in = shape.kind == TRAFFIC_RECEIVED ||
                        (shape.kind == TRAFFIC_ACCESS && shape.operation == ACCESS_GET);
        row->operations += moved->count;
        row->bytes += comes_in ? 0 : moved->bytes;
        row->received_bytes += comes_in ? moved->bytes : moved->received;
        row->inner |= shape.inner;
        row->traffic_exact &= flow_is_exact(analysis, 0, flow_of(shape.kind));
    }
    TABLE_EACH (loops, analysis->totals, polling) {
        struct polling_row *row = &site_of(sites, loops->region)->polling;
        row->loops += loops->loops;
        row->loops_s += seconds(analysis, loops->span);
        row->longest_s = fmax(row->longest_s, seconds(analysis, loops->span_max));
    }
}

static uint64_t namesake_key(const struct analysis *analysis, const struct site *site)
{
    const char *function =
        analysis->defs->sites.items[analysis->defs->regions.items[site->region].site].function;
    return XXH3_64bits_withSeed(function, function ? strlen(function) : 0,
                                analysis->subject_ids[site->region]);
}

static void finish_site(struct analysis *analysis, const struct site *site, bool has_namesakes)
{
    const struct def_region *region = &analysis->defs->regions.items[site->region];
    const struct subject *subject = subject_of(analysis, site->region);
    enum accuracy of_all = subject->row.figures.calls_accuracy;
    struct call_site_row row = site->row;
    row.name = subject->row.name;
    row.model = subject->row.model;
    row.state = subject->row.state;
    row.at = location_of_call(analysis->report, analysis->defs, region->site, has_namesakes);
    row.calls += ticks_from(site->unseen.calls);
    row.calls_accuracy =
        of_all == ACCURACY_ESTIMATE && !(site->unseen.calls > 0) ? ACCURACY_AT_LEAST : of_all;
    row.calls_error = row.calls_accuracy == ACCURACY_ESTIMATE
                          ? sqrt(site->unseen.squares) + site->unseen.doubt
                          : NAN;
    row.traffic_exact &= of_all == ACCURACY_EXACT;
    row.self_s = (site->time.self + site->time.unseen) * analysis->tick_s;
    row.total_s = (site->time.total + site->time.unseen) * analysis->tick_s;
    row.verdict = call_time_verdict(analysis, &site->time, row.total_s / analysis->tick_s);
    row.over_ranks.mean_s /= (double)row.ranks;
    vector_push(&analysis->report->communication.call_sites, row);

    struct polling_row polling = site->polling;
    polling.name = row.name;
    polling.model = row.model;
    polling.at = row.at;
    polling.polls_exact = of_all == ACCURACY_EXACT;
    // Under a budget, a loop that ends with an untraced call has no record of its own.
    polling.exact = polling.polls_exact && !defs_run(analysis->defs)->budget_ppm;
    if (polling.loops)
        vector_push(&analysis->report->communication.polling, polling);
}

static int compare_places(const char *a, const struct location *at_a, const char *b,
                          const struct location *at_b)
{
    int sign = strcmp(a, b);
    sign = sign ? sign : compare_texts(at_a->label, at_b->label);
    return sign ? sign : compare_numbers(at_a->address, at_b->address);
}

static int compare_sites(const void *left, const void *right)
{
    const struct call_site_row *a = left, *b = right;
    int sign = compare_descending(a->total_s, b->total_s);
    return sign ? sign : compare_places(a->name, &a->at, b->name, &b->at);
}

static int compare_loops(const void *left, const void *right)
{
    const struct polling_row *a = left, *b = right;
    int sign = compare_descending(a->loops_s, b->loops_s);
    return sign ? sign : compare_places(a->name, &a->at, b->name, &b->at);
}

void pass_call_sites(struct analysis *analysis)
{
    if (!analysis->report->communication.present)
        return;
    struct sites sites = {
        analysis, {0}, memory_zeroed(analysis->defs->regions.count, sizeof(uint32_t))};
    group_regions(&sites);
    add_calls(&sites);
    add_traffic(&sites);
    WEFT_SCOPED(map_fini) struct map namesakes = {0};
    VECTOR_EACH (site, &sites.all)
        map_put(&namesakes, namesake_key(analysis, site),
                map_get(&namesakes, namesake_key(analysis, site)) + 1);
    VECTOR_EACH (site, &sites.all)
        if (site->seen)
            finish_site(analysis, site, map_get(&namesakes, namesake_key(analysis, site)) > 1);
    vector_sort(&analysis->report->communication.call_sites, compare_sites);
    vector_sort(&analysis->report->communication.polling, compare_loops);
    add_sizes(analysis);
    vector_fini(&sites.all);
    free(sites.of_region);
}
