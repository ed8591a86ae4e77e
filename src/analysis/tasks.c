// User-level threads: their kinds, makers, stretches, waits, threads and values, and single ones.
#include "analysis/tasks.h"

#include <xxhash.h>

static const enum table_id task_tables[] = {
    TABLE_task_kinds, TABLE_task_stretches, TABLE_task_origins, TABLE_task_waits, TABLE_task_list,
    TABLE_task_names, TABLE_task_values,    TABLE_unseen_tasks, TABLE_task_others};

const char *task_entry_name(const struct defs *defs, uint64_t text)
{
    const char *name = text_or_null(defs->texts.items[text].text);
    return name ? name : TASK_UNNAMED;
}

const char *task_actor_name(const struct defs *defs, enum task_actor actor, uint64_t entry)
{
    if (actor == ACTOR_TASK)
        return task_entry_name(defs, entry);
    return actor == ACTOR_THREAD ? "(no task)" : NULL;
}

// Joins and sleeps have no object of their own, and neither has a plain suspension.
struct object_name task_object_name(const struct analysis *analysis, uint64_t object, uint64_t type)
{
    struct object_name name = object_name_of(analysis, object, type);
    if (!object && !type)
        name.type = "suspended";
    if (type == OBJECT_TASK)
        name.type = "join";
    if (!name.name && !name.address && (object || !type))
        name.label = NULL;
    return name;
}

// A name may have come from several processes, or as both a function's and a task's own.
static void merge_equal_texts(struct task_pass *pass)
{
    const struct defs *defs = pass->analysis->defs;
    WEFT_SCOPED(map_fini) struct map first_of_hash = {0};
    WEFT_SCOPED(memory_drop) uint32_t *firsts = memory_zeroed(defs->texts.count, sizeof *firsts);
    for (uint32_t id = 1; id < defs->texts.count; id++) {
        const char *text = text_or_null(defs->texts.items[id].text);
        uint64_t hash = text ? XXH3_64bits(text, strlen(text)) : 0;
        if (text && !map_get(&first_of_hash, hash))
            map_put(&first_of_hash, hash, id);
        firsts[id] = text ? (uint32_t)map_get(&first_of_hash, hash) : 0;
    }
    for (size_t i = 0; i < COUNT_OF(task_tables); i++) {
        const struct table_layout *layout = &table_layouts[task_tables[i]];
        const struct table *table = &pass->analysis->totals->of[task_tables[i]];
        for (size_t at = 0; at < table->cells.count; at += layout->width) {
            uint64_t row[TABLE_MAX_COLUMNS] = {0};
            memcpy(row, table->cells.items + at, layout->width * sizeof *row);
            for (size_t key = 0; key < layout->keys; key++)
                row[key] = layout->columns[key] == KEY_TEXT ? firsts[row[key]] : row[key];
            tables_add(&pass->tables, task_tables[i], row);
        }
    }
}

// The number of the entry's row, among the totals' and the report's; -1 if it has none.
static ptrdiff_t kind_of(const struct task_pass *pass, uint64_t entry)
{
    const struct total_task_kinds *row = TABLE_FIND(&pass->tables, task_kinds, entry, 0);
    return row ? row - TABLE_ROWS(&pass->tables, task_kinds) : -1;
}

static struct task_name name_task(const struct task_pass *pass, const struct map *names,
                                  uint64_t process, uint64_t task)
{
    const struct analysis *analysis = pass->analysis;
    uint64_t name = task ? map_get(names, process << 32 | (uint32_t)task) : 0;
    return (struct task_name){process ? (int64_t)analysis->defs->processes.items[process].pid
                                      : UNKNOWN,
                              task, text_or_null(analysis->defs->texts.items[name].text),
                              roster_name(&analysis->roster, process)};
}

static int compare_origins(const void *left, const void *right)
{
    const struct task_origin_row *a = left, *b = right;
    int sign = compare_texts(a->entry, b->entry);
    sign = sign ? sign : compare_texts(a->parent, b->parent);
    return sign ? sign : compare_texts(a->at.label, b->at.label);
}

static int by_count(const void *left, const void *right)
{
    const struct task_origin_row *a = left, *b = right;
    int sign = compare_descending((double)a->count, (double)b->count);
    return sign ? sign : compare_origins(left, right);
}

// The calls on one line make one row.
static void add_origins(const struct task_pass *pass)
{
    const struct defs *defs = pass->analysis->defs;
    struct report *report = pass->analysis->report;
    TABLE_EACH (origin, &pass->tables, task_origins) {
        ptrdiff_t number = kind_of(pass, origin->entry);
        if (number < 0)
            continue;
        struct task_row *kind = &report->tasks.kinds.items[number];
        if (!kind->at.module && origin->entry)
            kind->at = location_of(defs, origin->function);
        vector_push(&report->tasks.origins,
                    (struct task_origin_row){
                        kind->entry, task_actor_name(defs, origin->maker, origin->parent),
                        location_of_call(report, defs, origin->site, false), origin->count,
                        kind->figures.count.accuracy == ACCURACY_EXACT &&
                            kind->figures.count.count ==
                                TABLE_ROWS(&pass->tables, task_kinds)[number].count});
    }
    vector_sort(&report->tasks.origins, compare_origins);
    size_t kept = 0;
    VECTOR_EACH (row, &report->tasks.origins) {
        struct task_origin_row *rows = report->tasks.origins.items;
        if (kept && !compare_origins(&rows[kept - 1], row))
            rows[kept - 1].count += row->count;
        else
            rows[kept++] = *row;
    }
    report->tasks.origins.count = kept;
    vector_sort(&report->tasks.origins, by_count);
}

static int compare_stretches(const void *left, const void *right)
{
    const struct task_stretch_row *a = left, *b = right;
    int sign = compare_descending(a->longest_s, b->longest_s);
    sign = sign ? sign : compare_texts(a->entry, b->entry);
    sign = sign ? sign : compare_texts(a->at.function, b->at.function);
    return sign ? sign : compare_texts(a->worked.function, b->worked.function);
}

// Long stretches are kept apart by where they worked. Only the longest one's place is shown.
static void join_stretches(const struct task_pass *pass, struct tables *joined, struct map *worked)
{
    TABLE_EACH (sums, &pass->tables, task_stretches) {
        struct total_task_stretches row = *sums;
        row.worked = 0;
        size_t number = tables_add(joined, TABLE_task_stretches, &row);
        if (TABLE_ROWS(joined, task_stretches)[number - 1].longest == sums->longest)
            map_put(worked, number, sums->worked + 1);
    }
}

static void add_stretches(const struct task_pass *pass, const struct map *names)
{
    const struct analysis *analysis = pass->analysis;
    struct task_tables *out = &analysis->report->tasks;
    WEFT_SCOPED(tables_fini) struct tables joined = {0};
    WEFT_SCOPED(map_fini) struct map worked = {0};
    join_stretches(pass, &joined, &worked);
    size_t row_number = 0;
    TABLE_EACH (sums, &joined, task_stretches) {
        uint64_t site = map_get(&worked, ++row_number) - 1;
        ptrdiff_t number = kind_of(pass, sums->entry);
        if (number < 0 || (sums->guessed && !sums->longest))
            continue;
        struct task_stretch_row row = {out->kinds.items[number].entry,
                                       name_task(pass, names, sums->process, sums->task),
                                       location_of(analysis->defs, sums->site),
                                       location_of(analysis->defs, site),
                                       sums->count,
                                       seconds(analysis, sums->longest),
                                       seconds(analysis, sums->ticks),
                                       sums->guessed ? ACCURACY_ESTIMATE : ACCURACY_EXACT};
        vector_push(&out->stretches, row);
        struct task_figures *kind = &out->kinds.items[number].figures;
        if (!(kind->longest_s >= row.longest_s)) {
            kind->longest_s = row.longest_s;
            kind->longest_accuracy = sums->guessed ? ACCURACY_ESTIMATE : kind->ready_max_accuracy;
        }
    }
    vector_sort(&out->stretches, compare_stretches);
}

static int compare_waits(const void *left, const void *right)
{
    const struct task_wait_row *a = left, *b = right;
    int sign = compare_descending(a->blocked.time_s, b->blocked.time_s);
    sign = sign ? sign : compare_texts(a->entry, b->entry);
    sign = sign ? sign : compare_texts(a->id.label, b->id.label);
    return sign ? sign : compare_texts(a->waker, b->waker);
}

struct wait_sums { // of one entry
    double window_blocked, unsure_blocked;
};

// What an entry was blocked in the gaps is shared as its waits in the windows were, or failing
// those by what it was last seen to wait for.
static void add_wait(const struct task_pass *pass, const struct total_task_waits *wait,
                     ptrdiff_t number, struct wait_sums all)
{
    const struct analysis *analysis = pass->analysis;
    const struct kind_estimate *estimate = &pass->estimates[number];
    const struct task_row *kind = &analysis->report->tasks.kinds.items[number];
    double arrivals = (double)TABLE_ROWS(&pass->tables, task_kinds)[number].window_arrivals;
    bool by_windows = all.window_blocked > 0;
    double share = by_windows ? (double)wait->window_blocked / all.window_blocked
                              : ratio((double)wait->unsure_blocked, all.unsure_blocked);
    double blocked =
        estimate->blocked_scale * (double)wait->blocked + share * estimate->unsure_blocked;
    double more = estimate->unseen_switches * ratio((double)wait->window_waits, arrivals) +
                  (estimate->waits_scale - 1) * (double)wait->waits;
    uint64_t waits = wait->waits + (by_windows || estimate->waits_scale > 1 ? ticks_from(more)
                                                                            : wait->unsure_waits);
    if (!waits || (!wait->waits && !(blocked > 0)))
        return;
    enum accuracy counted = kind->figures.switches.accuracy;
    struct task_wait_row row = {
        .entry = kind->entry,
        .waker =
            task_actor_name(analysis->defs, wait->how & ((1u << TASK_ACTOR_BITS) - 1), wait->waker),
        .id = task_object_name(analysis, wait->object, wait->how >> TASK_ACTOR_BITS),
        .waits = {waits, counted == ACCURACY_ESTIMATE && !(more > 0) ? ACCURACY_AT_LEAST : counted,
                  NAN, more > 0 ? (double)wait->waits / (double)waits : NAN},
        .unfinished = wait->unfinished,
        .blocked = {blocked * analysis->tick_s, kind->figures.blocked.accuracy, NAN,
                    blocked > (double)wait->blocked ? (double)wait->blocked / blocked : NAN},
        .longest_s = wait->waits ? seconds(analysis, wait->longest) : NAN,
        .longest_accuracy = kind->figures.ready_max_accuracy};
    vector_push(&analysis->report->tasks.waits, row);
}

static void add_waits(const struct task_pass *pass)
{
    WEFT_SCOPED(memory_drop)
    struct wait_sums *sums = memory_zeroed(TABLE_COUNT(&pass->tables, task_kinds), sizeof *sums);
    TABLE_EACH (wait, &pass->tables, task_waits) {
        ptrdiff_t number = kind_of(pass, wait->entry);
        if (number < 0)
            continue;
        sums[number].window_blocked += (double)wait->window_blocked;
        sums[number].unsure_blocked += (double)wait->unsure_blocked;
    }
    TABLE_EACH (wait, &pass->tables, task_waits) {
        ptrdiff_t number = kind_of(pass, wait->entry);
        if (number >= 0)
            add_wait(pass, wait, number, sums[number]);
    }
    vector_sort(&pass->analysis->report->tasks.waits, compare_waits);
}

static int compare_threads(const void *left, const void *right)
{
    const struct task_thread_row *a = left, *b = right;
    if (a->id.pid != b->id.pid)
        return a->id.pid < b->id.pid ? -1 : 1;
    return (a->id.number > b->id.number) - (a->id.number < b->id.number);
}

// Both times are as measured, less Weft's pauses.
static void add_threads(const struct task_pass *pass)
{
    const struct analysis *analysis = pass->analysis;
    const struct scope *scope = analysis->scope;
    TABLE_EACH (sums, analysis->totals, task_threads) {
        const struct total_threads *thread =
            TABLE_FIND(analysis->measured, threads, sums->thread, 0);
        if (!thread)
            continue;
        const uint64_t states[] = STATES_OF(thread);
        double ticks = scope->regions || scope->names_tasks ? (double)thread->off : 0;
        for (size_t state = 0; state < STATE_TOOL; state++)
            ticks += (double)states[state];
        bool is_sampled = sums->unsure_running || sums->inferred_switches;
        double running = (double)sums->running;
        if (pass->has_untraced)
            running = fmin(running + fmax(pass->others_scale * sums->of_others, 0), ticks);
        struct task_thread_row row = {
            .id = thread_name_of(analysis, sums->thread),
            .time_s = ticks * analysis->tick_s,
            .share = fmin(ratio(running, ticks), 1),
            .held_s = seconds(analysis, sums->held),
            .running = task_time_sampled(
                analysis, running, sums->unsure_running ? (double)sums->unsure_running : running,
                (struct doubts){.sampled = is_sampled}),
            .switches = sums->switches + sums->inferred_switches,
            .switches_exact = !is_sampled && !pass->switches_were_out && !scope->has_losses};
        if (pass->has_untraced) {
            row.running = (struct task_time){row.running.time_s, ACCURACY_ESTIMATE, NAN, NAN};
            row.switches_exact = false;
        }
        vector_push(&analysis->report->tasks.threads, row);
    }
    vector_sort(&analysis->report->tasks.threads, compare_threads);
}

static int compare_singles(const void *left, const void *right)
{
    const struct task_single_row *a = left, *b = right;
    if (!a->task.number != !b->task.number)
        return a->task.number ? -1 : 1;
    int sign = compare_descending(a->running_s, b->running_s);
    sign = sign ? sign : compare_descending((double)b->task.pid, (double)a->task.pid);
    sign = sign ? sign : compare_descending((double)b->task.number, (double)a->task.number);
    return sign ? sign : compare_texts(a->entry, b->entry);
}

static void add_singles(const struct task_pass *pass, const struct map *names)
{
    const struct analysis *analysis = pass->analysis;
    TABLE_EACH (sums, &pass->tables, task_list) {
        ptrdiff_t number = kind_of(pass, sums->entry);
        if (number < 0)
            continue;
        const struct kind_estimate *estimate = &pass->estimates[number];
        const struct total_task_kinds *kind = &TABLE_ROWS(&pass->tables, task_kinds)[number];
        // Its unsure absences are moved towards the split of its kind's.
        double away = (double)sums->ready + (double)sums->blocked;
        double as_found = ratio((double)kind->unsure_ready,
                                (double)kind->unsure_ready + (double)kind->unsure_blocked);
        double moved = (estimate->ready_share - as_found) * (double)sums->unsure_away;
        double ready = fmin(fmax((double)sums->ready + moved, 0), away);
        struct task_single_row row = {
            .task = name_task(pass, names, sums->process, sums->task),
            .entry = task_entry_name(analysis->defs, sums->entry),
            .running_s = seconds(analysis, sums->running) * estimate->kept,
            .ready_s = ready * analysis->tick_s,
            .blocked_s = (away - ready) * analysis->tick_s,
            .switches = sums->switches,
            .migrations = sums->migrations,
            .ended = sums->task && sums->ended,
            .exact = !sums->unsure && !analysis->scope->has_losses &&
                     !removal_is_material(1 - estimate->kept, estimate->kept),
            .counts_exact = !sums->unsure && !analysis->scope->has_losses};
        vector_push(&analysis->report->tasks.singles, row);
    }
    vector_sort(&analysis->report->tasks.singles, compare_singles);
}

static int compare_values(const void *left, const void *right)
{
    const struct task_value_row *a = left, *b = right;
    int sign = compare_texts(a->name, b->name);
    return sign ? sign : compare_texts(a->entry, b->entry);
}

// A value does not show which stack it came from, so after an unseen switch it may be another's.
static void add_values(const struct task_pass *pass)
{
    const struct analysis *analysis = pass->analysis;
    TABLE_EACH (sums, &pass->tables, task_values) {
        ptrdiff_t number = kind_of(pass, sums->entry);
        const char *name = text_or_null(analysis->defs->texts.items[sums->name].text);
        if (number < 0 || !sums->count)
            continue;
        const struct task_row *kind = &analysis->report->tasks.kinds.items[number];
        vector_push(&analysis->report->tasks.values,
                    (struct task_value_row){kind->entry, name ? name : "(no name)", sums->count,
                                            sums->sum, sums->min, sums->sum / (double)sums->count,
                                            sums->max,
                                            kind->figures.switches.accuracy == ACCURACY_EXACT});
    }
    vector_sort(&analysis->report->tasks.values, compare_values);
}

static int compare_kinds(const void *left, const void *right)
{
    const struct task_row *a = left, *b = right;
    int sign = compare_descending(a->figures.running.time_s, b->figures.running.time_s);
    return sign ? sign : compare_texts(a->entry, b->entry);
}

void pass_tasks(struct analysis *analysis)
{
    if (!TABLE_COUNT(analysis->totals, task_kinds))
        return;
    struct task_pass pass = {.analysis = analysis};
    TABLE_EACH (gap, analysis->totals, gaps) {
        pass.switches_were_out |= gap->group == GROUP_TASK_SWITCH;
        pass.life_was_out |= gap->group == GROUP_TASK_LIFE && !analysis->scope->lists_tasks;
    }
    gaps_init(&pass.gaps, analysis);
    merge_equal_texts(&pass);
    WEFT_SCOPED(map_fini) struct map names = {0};
    TABLE_EACH (row, &pass.tables, task_names)
        if (row->name)
            map_put(&names, row->process << 32 | row->task, row->name);

    task_kinds_estimate(&pass);
    task_constructs_estimate(&pass);
    add_origins(&pass);
    add_stretches(&pass, &names);
    add_waits(&pass);
    add_threads(&pass);
    add_singles(&pass, &names);
    add_values(&pass);
    vector_sort(&analysis->report->tasks.kinds, compare_kinds);
    task_summary_fill(&pass);
    task_history_describe(analysis);

    free(pass.estimates);
    gaps_fini(&pass.gaps);
    tables_fini(&pass.tables);
}

void task_tables_fini(struct task_tables *tables)
{
    vector_fini(&tables->kinds);
    vector_fini(&tables->origins);
    vector_fini(&tables->stretches);
    vector_fini(&tables->waits);
    vector_fini(&tables->threads);
    vector_fini(&tables->singles);
    vector_fini(&tables->values);
    vector_fini(&tables->states);
}
