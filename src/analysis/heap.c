// Heap use by process, task, thread, source line and call path.
#include "analysis/tasks.h"

#include <xxhash.h>

#define MAX_PATH_FRAMES 128 // more than the monitor makes

// Every table of the heap has these columns after its keys.
typedef struct total_heap_sites heap_sums;

struct merged { // the rows that a user takes for one
    heap_sums sums;
    uint64_t id; // of the first
    // Their peaks may have come at different times, so these only bound the whole's.
    double peaks, peak_squares;
    size_t count;
};

struct merger {
    VECTOR(struct merged) rows;
    struct map numbers;
    struct tables sums;
};

static void merger_add(struct merger *merger, uint64_t identity, uint64_t id, const void *row)
{
    size_t number = map_get(&merger->numbers, identity);
    if (!number) {
        vector_push(&merger->rows, (struct merged){.id = id});
        map_put(&merger->numbers, identity, number = merger->rows.count);
    }
    heap_sums part;
    memcpy(&part, row, sizeof part);
    part.site = number;
    part.unused = 0;
    struct merged *merged = &merger->rows.items[number - 1];
    tables_add(&merger->sums, TABLE_heap_sites, &part);
    merged->sums = TABLE_ROWS(&merger->sums, heap_sites)[number - 1];
    merged->peaks += (double)part.peak;
    merged->peak_squares += pow((double)part.peak_error, 2);
    merged->count++;
}

static void merger_fini(struct merger *merger)
{
    vector_fini(&merger->rows);
    map_fini(&merger->numbers);
    tables_fini(&merger->sums);
}

static struct heap_figure figure_of(double value, double error, bool may_lack, bool may_exceed)
{
    bool is_estimate = error > 0;
    enum accuracy accuracy = is_estimate + may_lack + may_exceed > 1 ? ACCURACY_UNBOUNDED
                             : is_estimate                           ? ACCURACY_ESTIMATE
                             : may_lack                              ? ACCURACY_AT_LEAST
                             : may_exceed                            ? ACCURACY_AT_MOST
                                                                     : ACCURACY_EXACT;
    return (struct heap_figure){value > 0 ? (int64_t)fmin(value + 0.5, 0x1p62) : 0, accuracy,
                                is_estimate ? error : NAN};
}

static double error_of(double variance)
{
    return variance > 0 ? Z_95 * sqrt(variance) : 0;
}

static struct heap_figures figures_of(const struct analysis *analysis, const heap_sums *sums)
{
    const struct scope *scope = analysis->scope;
    const struct def_run *run = defs_run(analysis->defs);
    // A selection is made of events, and its blocks' frees may come after the last stored one.
    bool lacks_frees = sums->partial || scope->run_has_losses ||
                       (analysis->measured != analysis->whole &&
                        analysis->report->selection.active && run->events_until);
    bool lacks_blocks = sums->partial || sums->blind || scope->has_losses;
    bool lacks_live = lacks_blocks || sums->stopped || sums->unfollowed;
    struct heap_figures figures = {
        figure_of(sums->allocations, error_of(sums->allocations_variance), lacks_blocks, false),
        figure_of(sums->bytes, error_of(sums->bytes_variance), lacks_blocks, false),
        figure_of((double)sums->peak, (double)sums->peak_error, lacks_live, sums->partial),
        figure_of(sums->at_peak, error_of(sums->at_peak_variance), lacks_live, lacks_live),
        figure_of(sums->left_blocks, error_of(sums->left_blocks_variance), lacks_live, lacks_frees),
        figure_of(sums->left_bytes, error_of(sums->left_bytes_variance), lacks_live, lacks_frees),
        sums->recorded,
    };
    if (sums->stopped >= sums->processes)
        figures.at_peak = figures.never_freed_blocks = figures.never_freed =
            (struct heap_figure){UNKNOWN, ACCURACY_UNBOUNDED, NAN};
    return figures;
}

static struct heap_figures merged_figures(const struct analysis *analysis,
                                          const struct merged *merged)
{
    struct heap_figures figures = figures_of(analysis, &merged->sums);
    struct heap_figure *peak = &figures.peak;
    bool may_lack = peak->accuracy == ACCURACY_AT_LEAST || peak->accuracy == ACCURACY_UNBOUNDED;
    bool came_together = TABLE_COUNT(analysis->measured, heap_processes) == 1 &&
                         merged->peaks <= fmax(merged->sums.at_peak, merged->sums.left_bytes);
    // The row for all that found a table full has the greatest of their peaks.
    if (!merged->id || merged->sums.stopped)
        *peak = figure_of((double)peak->value, peak->error, true, merged->sums.partial);
    else if (merged->count > 1 && merged->peak_squares > 0) {
        double least = (double)peak->value, doubt = (merged->peaks - least) / 2;
        *peak = figure_of(least + doubt, sqrt(merged->peak_squares) + doubt, may_lack, false);
    } else if (merged->count > 1)
        *peak = figure_of(merged->peaks, 0, may_lack,
                          !came_together && merged->peaks > (double)peak->value);
    return figures;
}

static double beyond_doubt(const struct heap_figure *figure)
{
    return fmax((double)figure->value - (figure->error > 0 ? figure->error : 0), 0);
}

int heap_compare(const struct heap_figure *a, const struct heap_figure *b)
{
    return compare_descending(beyond_doubt(a), beyond_doubt(b));
}

static int by_peak(const struct heap_figures *a, const struct heap_figures *b)
{
    int sign = heap_compare(&a->peak, &b->peak);
    return sign ? sign : compare_descending((double)a->bytes.value, (double)b->bytes.value);
}

static int compare_processes(const void *left, const void *right)
{
    const struct heap_process_row *a = left, *b = right;
    int sign = by_peak(&a->figures, &b->figures);
    return sign ? sign : (a->pid > b->pid) - (a->pid < b->pid);
}

static int compare_tasks(const void *left, const void *right)
{
    const struct heap_task_row *a = left, *b = right;
    int sign = by_peak(&a->figures, &b->figures);
    return sign ? sign : compare_texts(a->entry, b->entry);
}

static int compare_threads(const void *left, const void *right)
{
    const struct heap_thread_row *a = left, *b = right;
    int sign = by_peak(&a->figures, &b->figures);
    sign = sign ? sign : (a->id.pid > b->id.pid) - (a->id.pid < b->id.pid);
    return sign ? sign : (a->id.number > b->id.number) - (a->id.number < b->id.number);
}

static int compare_paths(const void *left, const void *right)
{
    const struct heap_place_row *a = left, *b = right;
    int sign = by_peak(&a->figures, &b->figures);
    sign = sign ? sign : compare_texts(a->path, b->path);
    return sign ? sign : compare_texts(a->allocator, b->allocator);
}

static int compare_lines(const void *left, const void *right)
{
    const struct heap_place_row *a = left, *b = right;
    int sign = compare_descending((double)a->figures.bytes.value, (double)b->figures.bytes.value);
    return sign ? sign : compare_texts(a->at.label, b->at.label);
}

static void add_processes(struct analysis *analysis)
{
    struct heap_tables *heap = &analysis->report->heap;
    struct heap_process_row *all = &heap->summary;
    WEFT_SCOPED(merger_fini) struct merger merger = {0};
    TABLE_EACH (sums, analysis->measured, heap_processes) {
        const struct def_process *process = &analysis->defs->processes.items[sums->process];
        struct heap_process_row row = {(int64_t)process->pid,
                                       roster_name(&analysis->roster, sums->process),
                                       text_or_null(process->name),
                                       figures_of(analysis, (const heap_sums *)sums),
                                       sums->processes,
                                       sums->stray_frees,
                                       sums->interval,
                                       sums->stopped};
        vector_push(&heap->processes, row);
        merger_add(&merger, 0, 0, sums);
        all->processes += row.processes;
        all->stray_frees += row.stray_frees;
        all->interval_bytes =
            row.interval_bytes > all->interval_bytes ? row.interval_bytes : all->interval_bytes;
        all->stopped |= row.stopped;
    }
    VECTOR_EACH (merged, &merger.rows)
        all->figures = figures_of(analysis, &merged->sums);
    vector_sort(&heap->processes, compare_processes);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, hash);
}

// What an unknown owner allocated may belong to any task.
static void doubt_owner(struct heap_figures *figures)
{
    struct heap_figure *all[] = {
        &figures->allocations,        &figures->bytes,      &figures->peak, &figures->at_peak,
        &figures->never_freed_blocks, &figures->never_freed};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i]->accuracy =
            all[i]->accuracy <= ACCURACY_AT_LEAST ? ACCURACY_AT_LEAST : ACCURACY_UNBOUNDED;
}

static void add_owners(struct analysis *analysis)
{
    struct heap_tables *heap = &analysis->report->heap;
    WEFT_SCOPED(merger_fini) struct merger merger = {0};
    TABLE_EACH (sums, analysis->measured, heap_owners) {
        if (sums->thread)
            vector_push(&heap->threads,
                        (struct heap_thread_row){thread_name_of(analysis, sums->thread),
                                                 figures_of(analysis, (const heap_sums *)sums)});
        else
            merger_add(&merger, mix_text(0, analysis->defs->texts.items[sums->entry].text),
                       sums->entry, sums);
    }
    bool has_unknown = TABLE_FIND(analysis->whole, heap_owners, 0, 0);
    VECTOR_EACH (merged, &merger.rows) {
        struct heap_task_row row = {task_entry_name(analysis->defs, merged->id),
                                    merged_figures(analysis, merged)};
        if (!merged->id)
            row = (struct heap_task_row){"(unknown)", figures_of(analysis, &merged->sums)};
        else if (has_unknown)
            doubt_owner(&row.figures);
        vector_push(&heap->tasks, row);
    }
    vector_sort(&heap->tasks, compare_tasks);
    vector_sort(&heap->threads, compare_threads);
}

// Copies of a call share its line. Without lines, each is a row.
static uint64_t mix_site(uint64_t hash, const struct def_site *site)
{
    const uint64_t place[] = {site->module, site->line, site->line ? 0 : site->address};
    hash = XXH3_64bits_withSeed(place, sizeof place, hash);
    return mix_text(mix_text(hash, site->function), site->file);
}

static struct location place_of(struct analysis *analysis, uint64_t site, const char *unknown)
{
    struct location at = location_of_call(analysis->report, analysis->defs, site, true);
    at.label = at.label ? at.label : unknown;
    return at;
}

static void add_lines(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    WEFT_SCOPED(merger_fini) struct merger merger = {0};
    WEFT_SCOPED(map_fini) struct map frame_at = {0};
    for (size_t id = defs->frames.count; --id;)
        if (text_or_null(defs->frames.items[id].callee))
            map_put(&frame_at, defs->frames.items[id].site, id);
    TABLE_EACH (sums, analysis->measured, heap_sites)
        merger_add(&merger, mix_site(0, &defs->sites.items[sums->site]), sums->site, sums);
    VECTOR_EACH (merged, &merger.rows)
        vector_push(&analysis->report->heap.lines,
                    (struct heap_place_row){
                        place_of(analysis, merged->id, "(others)"),
                        text_or_null(defs->frames.items[map_get(&frame_at, merged->id)].callee),
                        NULL, merged_figures(analysis, merged)});
    vector_sort(&analysis->report->heap.lines, compare_lines);
}

// Innermost first. A damaged table may have a loop.
static size_t list_sites(const struct defs *defs, uint64_t frame, uint64_t sites[MAX_PATH_FRAMES])
{
    size_t count = 0;
    for (; frame && count < MAX_PATH_FRAMES; frame = defs->frames.items[frame].parent)
        sites[count++] = defs->frames.items[frame].site;
    return count;
}

static const char *describe_path(struct analysis *analysis, uint64_t frame, const char **labels)
{
    uint64_t sites[MAX_PATH_FRAMES];
    size_t count = list_sites(analysis->defs, frame, sites);
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        if (!labels[sites[i]])
            labels[sites[i]] = place_of(analysis, sites[i], "...").label;
        buffer_append(&text, " < ", i ? 3 : 0);
        buffer_append(&text, labels[sites[i]], strlen(labels[sites[i]]));
    }
    buffer_append(&text, "", 1);
    const char *path = report_keep(analysis->report, (char *)text.items);
    return count ? path : "(others)";
}

static void add_paths(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    WEFT_SCOPED(merger_fini) struct merger merger = {0};
    TABLE_EACH (sums, analysis->measured, heap_paths) {
        uint64_t sites[MAX_PATH_FRAMES], hash = mix_text(0, defs->frames.items[sums->path].callee);
        for (size_t i = list_sites(defs, sums->path, sites); i--;)
            hash = mix_site(hash, &defs->sites.items[sites[i]]);
        merger_add(&merger, hash, sums->path, sums);
    }
    WEFT_SCOPED(memory_drop) const char **labels = memory_zeroed(defs->sites.count, sizeof *labels);
    VECTOR_EACH (merged, &merger.rows) {
        const struct def_frame *frame = &defs->frames.items[merged->id];
        vector_push(&analysis->report->heap.paths,
                    (struct heap_place_row){location_of(defs, frame->site),
                                            text_or_null(frame->callee),
                                            describe_path(analysis, merged->id, labels),
                                            merged_figures(analysis, merged)});
    }
    vector_sort(&analysis->report->heap.paths, compare_paths);
}

void pass_heap(struct analysis *analysis)
{
    if (!TABLE_COUNT(analysis->measured, heap_processes))
        return;
    add_processes(analysis);
    add_owners(analysis);
    add_lines(analysis);
    if (!analysis->report->without_paths)
        add_paths(analysis);
}

void heap_tables_fini(struct heap_tables *tables)
{
    vector_fini(&tables->processes);
    vector_fini(&tables->tasks);
    vector_fini(&tables->threads);
    vector_fini(&tables->lines);
    vector_fini(&tables->paths);
}
