#include "analysis/task_scope.h"

#include "analysis/tasks.h"
#include "totals/family.h"
#include "trace/trace.h"

#include <xxhash.h>

enum { // a task's bits, below the number of its label
    IS_CHOSEN = 1,
    WAS_MET = 2,
    LABEL_SHIFT = 2,
};

struct label { // what many tasks have in common
    struct record_TASK_NAME name;
    uint64_t is_late;
    uint64_t is_named; // or else the record is lost, and only the entry is known
};

struct overhang { // an absence that began before the scope's end, and ends after it
    uint64_t process, time;
    struct record_TASK_IN in;
    size_t first_region, region_count;
    bool is_late, is_last;
    bool is_frame; // only its region counts, and it may end inside the scope
};

struct task_scope {
    const struct defs *defs;
    struct map tasks; // task_key() -> its label and bits
    VECTOR(struct label) labels;
    VECTOR(struct overhang) overhangs;
    VECTOR(uint32_t) regions; // that were open in those
    struct tables tables;     // what the totals are to get besides
    struct task_history history;
};

struct lane {
    VECTOR(uint32_t) stack;
    uint32_t groups_were_out;
    bool off;
};

struct survey {
    const struct scope *scope;
    struct task_scope *out;
    struct map label_of_hash;
    struct lane *lanes; // by thread
};

static uint64_t task_key(uint64_t process, uint64_t task)
{
    return process << 32 | (uint32_t)task;
}

static void set_label(struct survey *survey, uint64_t key, const struct label *label)
{
    uint64_t hash = XXH3_64bits(label, sizeof *label);
    if (!map_get(&survey->label_of_hash, hash)) {
        vector_push(&survey->out->labels, *label);
        map_put(&survey->label_of_hash, hash, survey->out->labels.count);
    }
    map_put(&survey->out->tasks, key, map_get(&survey->label_of_hash, hash) << LABEL_SHIFT);
}

static void see_name(struct survey *survey, const struct lane *lane, uint64_t process,
                     const struct record_TASK_NAME *name)
{
    struct label label = {*name, lane->groups_were_out >> GROUP_TASK_LIFE & 1, true};
    label.name.task = label.name.thread = 0;
    label.name.parent = name->parent != 0;
    if (name->task)
        set_label(survey, task_key(process, name->task), &label);
}

// Each function once, as the totals have it. False if the task was outside the selected regions.
static bool keep_open_regions(struct survey *survey, const struct lane *lane, uint64_t depth)
{
    const bool *selected = survey->scope->regions;
    size_t first = 0, own = depth < lane->stack.count ? lane->stack.count - depth : 0;
    while (selected && first < lane->stack.count && !selected[lane->stack.items[first]])
        first++;
    WEFT_SCOPED(map_fini) struct map families = {0};
    for (size_t i = first > own ? first : own; i < lane->stack.count; i++) {
        uint64_t family = family_key(survey->out->defs, lane->stack.items[i]);
        if (!map_get(&families, family))
            vector_push(&survey->out->regions, lane->stack.items[i]);
        map_put(&families, family, 1);
    }
    return !selected || first < lane->stack.count;
}

static void see_absence(struct survey *survey, uint32_t thread, const struct event *event,
                        const struct record_TASK_IN *in)
{
    const struct scope *scope = survey->scope;
    const struct lane *lane = &survey->lanes[thread];
    struct task_scope *out = survey->out;
    uint64_t process = out->defs->threads.items[thread].process;
    if (in->task && !map_get(&out->tasks, task_key(process, in->task)))
        set_label(survey, task_key(process, in->task), &(struct label){.name.entry = in->entry});
    bool is_last = event->kind == EVENT_TASK_LEFT;
    if (event->time < scope->end || lane->off || (scope->threads && !scope->threads[thread]) ||
        time_before(time_before(event->time, in->ready), in->blocked) >= scope->end ||
        (is_last && scope->regions))
        return;
    size_t first = out->regions.count;
    if (keep_open_regions(survey, lane, in->depth))
        vector_push(&out->overhangs,
                    (struct overhang){process, event->time, *in, first, out->regions.count - first,
                                      lane->groups_were_out >> GROUP_TASK_SWITCH & 1, is_last,
                                      false});
}

static void see_last_frame(struct survey *survey, uint32_t thread, uint64_t time,
                           const struct record_TASK_LEFT_IN *left)
{
    const struct scope *scope = survey->scope;
    struct task_scope *out = survey->out;
    if (scope->regions || !left->region || (scope->threads && !scope->threads[thread]) ||
        !scope_overlap(scope, time_before(time, left->ticks), time))
        return;
    vector_push(&out->overhangs, (struct overhang){out->defs->threads.items[thread].process, time,
                                                   task_last_absence(left), out->regions.count, 1,
                                                   .is_frame = true});
    vector_push(&out->regions, (uint32_t)left->region);
}

static void survey_batch(void *state, const struct event_batch *batch)
{
    struct survey *survey = state;
    struct lane *lane = &survey->lanes[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        switch (event->kind) {
        case EVENT_ENTER:
        case EVENT_RESUME:
            vector_push(&lane->stack, event->id);
            break;
        case EVENT_LEAVE:
        case EVENT_SUSPEND:
            lane->stack.count -= lane->stack.count > 0;
            break;
        case EVENT_MEASURE_OFF:
        case EVENT_MEASURE_ON:
            lane->off = event->kind == EVENT_MEASURE_OFF;
            break;
        case EVENT_HOOKS_OUT:
            if (batch->fields[event->id] < GROUP_LIMIT)
                lane->groups_were_out |= 1u << batch->fields[event->id];
            break;
        case EVENT_TASK_NAME:
            see_name(survey, lane, survey->out->defs->threads.items[batch->thread].process,
                     EVENT_FIELDS(batch, event, TASK_NAME));
            break;
        case EVENT_TASK_IN:
            see_absence(survey, batch->thread, event, EVENT_FIELDS(batch, event, TASK_IN));
            break;
        case EVENT_TASK_LEFT: {
            struct record_TASK_IN in = absence_of(EVENT_FIELDS(batch, event, TASK_LEFT));
            see_absence(survey, batch->thread, event, &in);
            break;
        }
        case EVENT_TASK_LEFT_IN:
            see_last_frame(survey, batch->thread, event->time,
                           EVENT_FIELDS(batch, event, TASK_LEFT_IN));
            break;
        case EVENT_THREAD_END:
            vector_fini(&lane->stack);
            break;
        default:
            break;
        }
    }
}

static bool survey_all(struct trace *trace, const struct scope *scope, struct weft_error *err)
{
    size_t threads = trace_defs(trace)->threads.count;
    struct survey survey = {scope, scope->tasks,
                            .lanes = memory_zeroed(threads, sizeof(struct lane))};
    bool done =
        trace_replay(trace, &(struct trace_window){.end = UINT64_MAX}, survey_batch, &survey, err);
    for (size_t thread = 0; thread < threads; thread++)
        vector_fini(&survey.lanes[thread].stack);
    free(survey.lanes);
    map_fini(&survey.label_of_hash);
    return done;
}

// Returns whether the word matches a task of these processes.
static bool choose_by(struct scope *scope, const bool *processes, const char *word)
{
    struct task_scope *tasks = scope->tasks;
    uint64_t first = 0, last = 0;
    bool is_range = selection_parse_range(word, &first, &last), found = false;
    WEFT_SCOPED(memory_drop) bool *matches = memory_zeroed(tasks->labels.count + 1, sizeof(bool));
    for (size_t i = 0; !is_range && i < tasks->labels.count; i++) {
        const struct record_TASK_NAME *name = &tasks->labels.items[i].name;
        matches[i + 1] =
            selection_glob_matches(word, task_entry_name(tasks->defs, name->entry)) ||
            selection_glob_matches(word, text_or_null(tasks->defs->texts.items[name->name].text));
    }
    scope->lists_tasks &= is_range;
    MAP_EACH (task, &tasks->tasks) {
        uint32_t number = (uint32_t)task->key;
        if (processes[task->key >> 32] &&
            (is_range ? number >= first && number <= last : matches[task->value >> LABEL_SHIFT])) {
            task->value |= IS_CHOSEN;
            found = true;
        }
    }
    return found;
}

static bool choose(const struct selection *selection, struct report *report, struct scope *scope,
                   struct weft_error *err)
{
    const struct defs *defs = scope->tasks->defs;
    WEFT_SCOPED(memory_drop) bool *processes = memory_zeroed(defs->processes.count, sizeof(bool));
    for (size_t id = 1; id < defs->threads.count; id++)
        processes[defs->threads.items[id].process] |= !scope->threads || scope->threads[id];
    scope->lists_tasks = scope->names_tasks;
    VECTOR_EACH (list, &selection->tasks) {
        const char *before = report->selection.task;
        report->selection.task =
            report_printf(report, "%s%s%s", before ? before : "", before ? "," : "", *list);
        WEFT_SCOPED(memory_drop) char *copy = memory_text(*list);
        for (char *rest = copy, *word; (word = strsep(&rest, ","));)
            if (!choose_by(scope, processes, word))
                return weft_fail(err, WEFT_ERR_USAGE,
                                 "no task matches '%s'; 'weft report --show tasks' lists them",
                                 word);
    }
    return true;
}

bool task_scope_resolve(const struct selection *selection, const struct tables *whole,
                        struct report *report, struct scope *scope, struct weft_error *err)
{
    if (!TABLE_COUNT(whole, task_kinds))
        return !scope->names_tasks ||
               weft_fail(err, WEFT_ERR_USAGE,
                         "--task needs user-level threads, and this run had none");
    scope->tasks = NEW(struct task_scope);
    scope->tasks->defs = trace_defs(report->trace);
    if (!survey_all(report->trace, scope, err) || !choose(selection, report, scope, err))
        return false;
    uint64_t chosen = 0, key = 0;
    MAP_EACH (task, &scope->tasks->tasks) {
        chosen += task->value & IS_CHOSEN;
        key = task->value & IS_CHOSEN ? task->key : key;
    }
    return chosen != 1 || task_history_read(report->trace, scope, key >> 32, (uint32_t)key,
                                            &scope->tasks->history, err);
}

void task_scope_free(struct task_scope *tasks)
{
    if (!tasks)
        return;
    map_fini(&tasks->tasks);
    vector_fini(&tasks->labels);
    vector_fini(&tasks->overhangs);
    vector_fini(&tasks->regions);
    vector_fini(&tasks->history.changes);
    tables_fini(&tasks->tables);
    free(tasks);
}

const struct task_history *task_scope_history(const struct task_scope *tasks)
{
    return &tasks->history;
}

bool task_scope_has(const struct scope *scope, uint64_t process, uint64_t task)
{
    return !scope->names_tasks ||
           (task && map_get(&scope->tasks->tasks, task_key(process, task)) & IS_CHOSEN);
}

void task_scope_meet(const struct scope *scope, uint64_t process, uint64_t time,
                     struct record_TASK_IN *in)
{
    struct task_scope *tasks = scope->tasks;
    uint64_t woken = time_before(time, in->ready);
    if (woken < scope->begin)
        in->object = 0;
    in->blocked = scope_overlap(scope, time_before(woken, in->blocked), woken);
    in->ready = scope_overlap(scope, woken, time);

    uint64_t known = in->task ? map_get(&tasks->tasks, task_key(process, in->task)) : 0;
    if (!known)
        return;
    const struct label *label = &tasks->labels.items[(known >> LABEL_SHIFT) - 1];
    in->entry = label->name.entry;
    if (known & WAS_MET)
        return;
    map_put(&tasks->tasks, task_key(process, in->task), known | WAS_MET);
    struct record_TASK_NAME name = label->name;
    name.task = in->task;
    if (label->is_named)
        tasks_add_name(&(struct task_books){tasks->defs, &tasks->tables, process, label->is_late},
                       &name);
}

// The record does not say which regions the task was in.
void task_scope_add_left(const struct scope *scope, uint64_t process, uint64_t time,
                         const struct record_TASK_LEFT *left, bool is_late)
{
    if (scope->regions || !task_scope_has(scope, process, left->task))
        return;
    struct record_TASK_IN in = absence_of(left);
    task_scope_meet(scope, process, time, &in);
    tasks_add_left(
        &(struct task_books){scope->tasks->defs, &scope->tasks->tables, process, is_late},
        &(struct record_TASK_LEFT){in.task, in.entry, left->state, in.blocked, in.ready, in.object,
                                   in.flags});
}

static void add_overhang(const struct scope *scope, const struct overhang *overhang)
{
    struct task_scope *tasks = scope->tasks;
    struct record_TASK_IN in = overhang->in;
    bool was_woken = !overhang->is_last && time_before(overhang->time, in.ready) < scope->end;
    in.flags &= was_woken ? UINT64_MAX : ~(uint64_t)TASK_IN_WOKEN;
    task_scope_meet(scope, overhang->process, overhang->time, &in);
    for (size_t i = 0; i < overhang->region_count; i++)
        tasks_add_away(&tasks->tables, tasks->regions.items[overhang->first_region + i], &in);
    if (in.task && !overhang->is_frame)
        tasks_add_absence(
            &(struct task_books){tasks->defs, &tasks->tables, overhang->process, overhang->is_late},
            &in, was_woken);
}

void task_scope_finish(const struct scope *scope, struct tables *totals)
{
    VECTOR_EACH (overhang, &scope->tasks->overhangs)
        if (task_scope_has(scope, overhang->process, overhang->in.task))
            add_overhang(scope, overhang);
    tables_merge(totals, &scope->tasks->tables);
}
