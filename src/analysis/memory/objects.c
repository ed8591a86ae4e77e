// One row for each data object, and the order of the passes on memory.
#include "analysis/lapses.h"
#include "analysis/memory/study.h"
#include "base/key.h"

#define NORMAL_95 1.96

// Each rank's copy of a variable is one object to a user, and so are the blocks of one call path.
static uint64_t identity_of(const struct defs *defs, uint32_t id)
{
    const struct def_datum *datum = &defs->data.items[id];
    if (datum->kind == DATUM_WINDOW)
        return KEY_OF(datum->kind, datum->window);
    bool stands_alone = !id || (datum->kind == DATUM_SEGMENT && !*datum->name);
    return KEY_OF(datum->kind, XXH3_64bits(datum->name, strlen(datum->name)), datum->module,
                  datum->path, defs->threads.items[datum->thread].number,
                  stands_alone ? id + 1 : 0);
}

static void add_datum(struct study *study, struct map *known, uint32_t id)
{
    const struct def_datum *datum = &study->analysis->defs->data.items[id];
    uint64_t identity = identity_of(study->analysis->defs, id);
    if (!map_get(known, identity)) {
        vector_push(&study->out->objects, data_describe(study->analysis, id));
        map_put(known, identity, study->out->objects.count);
    }
    study->rows[id] = (uint32_t)map_get(known, identity);
    struct data_row *row = study_row(study, id);
    if (datum->kind != DATUM_WINDOW && datum->bytes > row->size_bytes)
        row->size_bytes = datum->bytes;
    row->element_bytes = datum->element_bytes ? datum->element_bytes : row->element_bytes;
}

static void add_part(struct study *study, const struct total_data_counts *counts)
{
    uint64_t key = part_key(study, counts->datum, counts->owner);
    if (!map_get(&study->part_numbers, key)) {
        vector_push(&study->parts,
                    (struct part){study->rows[counts->datum] - 1, study_datum(study, counts->datum),
                                  (uint32_t)counts->owner, .touched = {UINT64_MAX, 0}});
        map_put(&study->part_numbers, key, study->parts.count);
        study_row(study, counts->datum)->parts++;
    }
    struct extent *touched = &study->parts.items[map_get(&study->part_numbers, key) - 1].touched;
    touched->low = counts->low < touched->low ? counts->low : touched->low;
    touched->high = counts->high > touched->high ? counts->high : touched->high;
}

struct data_owner study_owner(const struct study *study, const struct part *part)
{
    const struct analysis *analysis = study->analysis;
    uint64_t process = analysis->defs->data.items[part->datum].process;
    if (part->owner || !process)
        return (struct data_owner){(int64_t)part->owner - 1, UNKNOWN};
    return (struct data_owner){roster_name(&analysis->roster, process).rank,
                               (int64_t)analysis->defs->processes.items[process].pid};
}

struct data_range study_range(const struct study *study, const struct part *part,
                              struct extent bytes)
{
    const struct def_datum *datum = &study->analysis->defs->data.items[part->datum];
    uint64_t phase = datum_phase(datum->address);
    struct data_range range = {study_owner(study, part), bytes.low > phase ? bytes.low - phase : 0,
                               bytes.high > phase ? bytes.high - phase : 0};
    const struct total_windows *made =
        datum->window ? TABLE_FIND(study->analysis->whole, windows, datum->window, 0) : NULL;
    uint64_t size = made ? made->bytes_max : datum->bytes;
    // Only the rounding to bins is taken back.
    const struct data_row *row = &study->out->objects.items[part->row];
    uint64_t bin = row->bin_bytes ? row->bin_bytes : study->out->summary.granularity_bytes;
    if (size > range.begin && size < range.end && range.end - size < bin)
        range.end = size;
    return range;
}

static bool figures_count_source(const struct data_figures *figures, enum touch_source source)
{
    return figures_are_sampled(figures) == (source == SOURCE_SAMPLE);
}

bool row_counts_source(const struct data_row *row, enum touch_source source)
{
    return figures_count_source(&row->figures, source);
}

bool study_rma_is_exact(const struct study *study)
{
    return flow_is_exact(study->analysis, 0, FLOW_ACCESSES) &&
           !study->analysis->scope->cuts_threads;
}

static void add_sources(const struct study *study, struct data_figures *figures,
                        const struct total_data_counts *counts)
{
    *(source_is_rma(counts->source)     ? &figures->rma
      : counts->source == SOURCE_SAMPLE ? &figures->samples
                                        : &figures->watched) += counts->accesses;
    figures->bytes += counts->source == SOURCE_SAMPLE ? 0 : counts->bytes;
    figures->sampled_s += seconds(study->analysis, counts->ticks);
}

// Until settle(), `local_share` is a count.
static void add_operations(const struct study *study, struct data_figures *figures,
                           const struct total_data_counts *counts)
{
    if (!figures_count_source(figures, counts->source))
        return;
    figures->accesses += counts->accesses;
    figures->reads += counts->operation == TOUCH_READ ? counts->accesses : 0;
    figures->writes += counts->operation == TOUCH_WRITE ? counts->accesses : 0;
    figures->atomics += counts->operation == TOUCH_ATOMIC ? counts->accesses : 0;
    int64_t rank = thread_name_of(study->analysis, counts->thread).of.rank;
    if (source_is_rma(counts->source) && counts->owner && rank == (int64_t)counts->owner - 1)
        figures->local_share += (double)counts->accesses;
}

static enum accuracy accuracy_of_counts(const struct study *study,
                                        const struct data_figures *figures)
{
    const struct analysis *analysis = study->analysis;
    if (figures_are_sampled(figures) || analysis->scope->cuts_threads)
        return ACCURACY_ESTIMATE;
    VECTOR_EACH (watch, &analysis->defs->watches)
        if (*watch->doubt && ((watch->rma && figures->rma) || (watch->hits && figures->watched)))
            return ACCURACY_ESTIMATE;
    return analysis->scope->has_losses || (figures->rma && !study_rma_is_exact(study))
               ? ACCURACY_AT_LEAST
               : ACCURACY_EXACT;
}

static void settle(const struct study *study, struct data_figures *figures)
{
    bool is_sampled = figures_are_sampled(figures);
    figures->source = source_word(is_sampled                        ? SOURCE_SAMPLE
                                  : figures->watched > figures->rma ? SOURCE_WATCHPOINT
                                                                    : SOURCE_RMA);
    figures->accuracy = accuracy_of_counts(study, figures);
    figures->exact = figures->accuracy == ACCURACY_EXACT;
    figures->error = is_sampled ? NORMAL_95 * sqrt((double)figures->samples) : NAN;
    figures->sampled_s = figures->samples ? figures->sampled_s : NAN;
    figures->local_share =
        figures->rma && !is_sampled ? figures->local_share / (double)figures->rma : NAN;
}

static int compare_figures(const struct data_figures *a, const struct data_figures *b)
{
    int sign = figures_are_sampled(a) - figures_are_sampled(b);
    return sign ? sign : compare_numbers(b->accesses, a->accesses);
}

static int compare_users(const void *left, const void *right)
{
    const struct data_user *a = left, *b = right;
    int sign = compare_figures(&a->figures, &b->figures);
    return sign ? sign : compare_numbers(a->thread, b->thread);
}

static int compare_rows(const void *left, const void *right)
{
    const struct data_row *a = left, *b = right;
    int sign = compare_figures(&a->figures, &b->figures);
    return sign ? sign : compare_numbers(a->datum, b->datum);
}

static struct data_figures *user_of(struct study *study, struct map *users,
                                    const struct total_data_counts *counts)
{
    struct data_row *row = study_row(study, counts->datum);
    uint64_t key = (uint64_t)study->rows[counts->datum] << 32 | counts->thread;
    if (!map_get(users, key)) {
        vector_push(&row->users, (struct data_user){thread_name_of(study->analysis, counts->thread),
                                                    .thread = (uint32_t)counts->thread});
        map_put(users, key, row->users.count);
    }
    return &row->users.items[map_get(users, key) - 1].figures;
}

static bool is_sound(const struct total_data_counts *counts)
{
    return counts->source < TOUCH_SOURCE_LIMIT && counts->low <= counts->high &&
           counts->high <= DATA_OFFSET_LIMIT;
}

static void add_rows(struct study *study)
{
    const struct tables *totals = study->analysis->measured;
    WEFT_SCOPED(map_fini) struct map known = {0}, users = {0};
    TABLE_EACH (counts, totals, data_counts) {
        if (!is_sound(counts))
            continue;
        if (!study->rows[counts->datum])
            add_datum(study, &known, (uint32_t)counts->datum);
        add_part(study, counts);
        add_sources(study, &study_row(study, counts->datum)->figures, counts);
        add_sources(study, user_of(study, &users, counts), counts);
        study_row(study, counts->datum)->spills += counts->spills;
    }
    TABLE_EACH (counts, totals, data_counts) {
        if (!is_sound(counts))
            continue;
        add_operations(study, &study_row(study, counts->datum)->figures, counts);
        add_operations(study, user_of(study, &users, counts), counts);
    }
    VECTOR_EACH (row, &study->out->objects) {
        settle(study, &row->figures);
        VECTOR_EACH (user, &row->users)
            settle(study, &user->figures);
        vector_sort(&row->users, compare_users);
    }
}

// The passes refer to rows by their places, so this comes before them.
static void sort_rows(struct study *study)
{
    const struct defs *defs = study->analysis->defs;
    WEFT_SCOPED(memory_drop) uint32_t *moved = memory_zeroed(defs->data.count + 1, sizeof *moved);
    vector_sort(&study->out->objects, compare_rows);
    for (uint32_t i = 0; i < study->out->objects.count; i++)
        moved[study->rows[study->out->objects.items[i].datum]] = i + 1;
    for (size_t id = 0; id < defs->data.count; id++)
        study->rows[id] = moved[study->rows[id]];
    VECTOR_EACH (part, &study->parts)
        part->row = study->rows[part->datum] - 1;
}

static void summarise(struct study *study)
{
    const struct analysis *analysis = study->analysis;
    struct memory_summary *summary = &study->out->summary;
    const struct def_watch *settings = vector_last(&analysis->defs->watches);
    bool is_static = *settings->text;
    summary->mode = is_static ? "static" : "dynamic";
    summary->granularity_bytes = settings->shift ? UINT64_C(1) << settings->shift : 0;
    summary->counters = settings->counters;
    VECTOR_EACH (row, &study->out->objects) {
        summary->spills += row->spills;
        summary->rma += row->figures.rma;
        summary->samples += row->figures.samples;
        summary->watched += row->figures.watched;
        summary->sampled_s += row->figures.samples ? row->figures.sampled_s : 0;
    }
    uint64_t sampled = 0;
    TABLE_EACH (row, analysis->measured, samples)
        sampled += row->self;
    summary->address_coverage =
        sampled && !is_static ? fmin(summary->sampled_s / seconds(analysis, sampled), 1) : NAN;
}

static void read_events(struct study *study)
{
    struct report *report = study->analysis->report;
    struct weft_error err;
    if (!report->trace || report->without_paths || !study->out->objects.count)
        return;
    if (defs_run(study->analysis->defs)->totals_only)
        report_note(report, NOTE_INFO,
                    "--profile-only stored no events, so memory has no histograms or placement");
    else if (!histograms_fill(study, &err))
        report_note(
            report, NOTE_MISSING,
            report_printf(report, "the histograms of memory could not be read: %s", err.text));
}

void pass_memory(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    if (defs->watches.count == 1 && !TABLE_COUNT(analysis->whole, data_counts))
        return;
    if (analysis->scope->regions || analysis->scope->names_tasks) {
        report_note(analysis->report, NOTE_INFO,
                    "accesses to memory cannot be narrowed by --region or --task; record with "
                    "--watch WHAT,in=REGION instead");
        return;
    }
    struct study study = {analysis, analysis->report->memory = NEW(struct memory_tables),
                          .rows = memory_zeroed(defs->data.count, sizeof *study.rows)};
    add_rows(&study);
    sort_rows(&study);
    data_tell_namesakes_apart(&study);
    summarise(&study);
    sharing_judge(&study);
    VECTOR_EACH (row, &study.out->objects)
        findings_word_verdict(&study, row);
    flows_fill(&study);
    watches_fill(&study);
    read_events(&study);
    free(study.rows);
    vector_fini(&study.parts);
    vector_fini(&study.series);
    map_fini(&study.part_numbers);
    map_fini(&study.pages);
}

void memory_tables_free(struct memory_tables *tables)
{
    if (!tables)
        return;
    VECTOR_EACH (row, &tables->objects) {
        vector_fini(&row->users);
        vector_fini(&row->verdict.pairs);
        vector_fini(&row->histogram);
        vector_fini(&row->over_time);
        vector_fini(&row->heat.bands);
        free(row->heat.cells);
        vector_fini(&row->placement);
    }
    vector_fini(&tables->objects);
    vector_fini(&tables->flows);
    vector_fini(&tables->watches);
    free(tables);
}
