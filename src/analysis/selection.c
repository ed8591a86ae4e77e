// From the user's words to the times, threads and regions that they stand for.
#include "analysis/task_scope.h"

#include <ctype.h>
#include <fnmatch.h>

void selection_fini(struct selection *selection)
{
    vector_fini(&selection->threads);
    vector_fini(&selection->processes);
    vector_fini(&selection->ranks);
    vector_fini(&selection->tasks);
    vector_fini(&selection->regions);
}

void scope_fini(struct scope *scope)
{
    free(scope->threads);
    free(scope->regions);
    task_scope_free(scope->tasks);
}

// A name such as "operator[]" means itself too.
bool selection_glob_matches(const char *glob, const char *name)
{
    return name && (!strcmp(glob, name) || !fnmatch(glob, name, 0));
}

bool selection_parse_range(const char *word, uint64_t *first, uint64_t *last)
{
    char *end;
    if (!isdigit((unsigned char)*word))
        return false;
    *first = *last = strtoull(word, &end, 10);
    if (*end == '-') {
        *last = UINT64_MAX;
        if (isdigit((unsigned char)*++end))
            *last = strtoull(end, &end, 10);
    }
    return !*end;
}

static bool word_matches(const char *word, uint64_t number, const char *name)
{
    uint64_t first, last;
    if (selection_parse_range(word, &first, &last))
        return number >= first && number <= last;
    return selection_glob_matches(word, name);
}

struct names {
    const struct defs *defs;
    struct roster roster;
};

static void names_fini(struct names *names)
{
    roster_fini(&names->roster);
}

typedef bool matcher(const struct names *names, const char *word, size_t id);

static bool thread_matches(const struct names *names, const char *word, size_t id)
{
    const struct defs *defs = names->defs;
    return word_matches(word, defs->threads.items[id].number, defs->threads.items[id].name);
}

static bool process_matches(const struct names *names, const char *word, size_t thread)
{
    const struct defs *defs = names->defs;
    const struct def_process *process = &defs->processes.items[defs->threads.items[thread].process];
    return word_matches(word, process->pid, process->name);
}

// "2-5", or "1:2-5" in the first job only.
static bool rank_matches(const struct names *names, const char *word, size_t thread)
{
    const struct rank *rank =
        roster_rank(&names->roster, names->defs->threads.items[thread].process);
    const char *colon = strchr(word, ':');
    char *end = NULL;
    if (!rank || (colon && (strtoull(word, &end, 10) != rank->job || end != colon)))
        return false;
    return word_matches(colon ? colon + 1 : word, rank->rank, NULL);
}

// A construct goes by its enclosing function too, which brings in the workers of its team.
bool selection_region_matches(const struct defs *defs, const char *word, size_t id)
{
    const struct def_region *region = &defs->regions.items[id];
    return selection_glob_matches(word, region->name) ||
           (region->role >= ROLE_PARALLEL &&
            selection_glob_matches(word, defs->sites.items[region->site].function));
}

static bool region_matches(const struct names *names, const char *word, size_t id)
{
    return selection_region_matches(names->defs, word, id);
}

struct choice {
    const char *noun, *section, *separators;
    matcher *matches;
    const char *const *lists;
    size_t list_count, id_count;
};

// Sets the ids that any word matches, and the text of all the words. Each word must match an id.
static bool choose(const struct choice *choice, const struct names *names, struct report *report,
                   bool **chosen, const char **text, struct weft_error *err)
{
    if (!choice->list_count)
        return true;
    *chosen = memory_zeroed(choice->id_count, sizeof **chosen);
    for (size_t i = 0; i < choice->list_count; i++) {
        *text = report_printf(report, "%s%s%s", i ? *text : "", i ? "," : "", choice->lists[i]);
        WEFT_SCOPED(memory_drop) char *copy = memory_text(choice->lists[i]);
        for (char *rest = copy, *word; (word = strsep(&rest, choice->separators));) {
            bool found = false;
            for (size_t id = 1; id < choice->id_count; id++)
                if (choice->matches(names, word, id))
                    found = (*chosen)[id] = true;
            if (!found)
                return weft_fail(err, WEFT_ERR_USAGE,
                                 "no %s matches '%s'; 'weft report --show %s' lists them",
                                 choice->noun, word, choice->section);
        }
    }
    return true;
}

// NULL stands for all. It may take `*other` over.
static void narrow(bool **chosen, bool **other, size_t count)
{
    if (!*chosen) {
        *chosen = *other;
        *other = NULL;
    }
    for (size_t id = 0; *other && id < count; id++)
        (*chosen)[id] &= (*other)[id];
}

static bool resolve_names(const struct selection *selection, const struct defs *defs,
                          struct report *report, struct scope *out, struct weft_error *err)
{
    const struct choice threads = {"thread",
                                   "threads",
                                   ",",
                                   thread_matches,
                                   selection->threads.items,
                                   selection->threads.count,
                                   defs->threads.count};
    const struct choice processes = {"process",
                                     "processes",
                                     ",",
                                     process_matches,
                                     selection->processes.items,
                                     selection->processes.count,
                                     defs->threads.count};
    const struct choice regions = {
        "function or region",     "functions,regions", "", region_matches, selection->regions.items,
        selection->regions.count, defs->regions.count};
    const struct choice ranks = {"rank",
                                 "ranks",
                                 ",",
                                 rank_matches,
                                 selection->ranks.items,
                                 selection->ranks.count,
                                 defs->threads.count};
    struct selection_row *row = &report->selection;
    WEFT_SCOPED(names_fini) struct names names = {.defs = defs};
    roster_init(&names.roster, defs, NULL);
    if (selection->ranks.count && !names.roster.ranks.count)
        return weft_fail(err, WEFT_ERR_USAGE, "--rank needs a parallel job, and this run had none");
    WEFT_SCOPED(memory_drop) bool *by_name = NULL;
    WEFT_SCOPED(memory_drop) bool *by_rank = NULL;
    if (!choose(&threads, &names, report, &by_name, &row->thread, err) ||
        !choose(&processes, &names, report, &out->threads, &row->process, err) ||
        !choose(&ranks, &names, report, &by_rank, &row->rank, err) ||
        !choose(&regions, &names, report, &out->regions, &row->region, err))
        return false;
    out->names_threads = by_name;
    narrow(&out->threads, &by_name, defs->threads.count);
    narrow(&out->threads, &by_rank, defs->threads.count);
    return true;
}

static uint64_t ticks_at(double time_s, double tick_s)
{
    double ticks = round(time_s / tick_s);
    return ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
}

static bool resolve_times(const struct selection *selection, const struct defs *defs,
                          struct report *report, struct scope *out, struct weft_error *err)
{
    const struct def_run *run = defs_run(defs);
    double tick_s = defs_seconds_per_tick(defs), wall_s = (double)run->end * tick_s;
    double stored_s = run->events_until ? (double)run->events_until * tick_s : wall_s;
    struct selection_row *row = &report->selection;
    row->from_s = selection->has_from ? selection->from_s : 0;
    row->to_s = selection->has_to ? fmin(selection->to_s, wall_s) : wall_s;
    if (selection->has_to && selection->to_s <= row->from_s)
        return weft_fail(err, WEFT_ERR_USAGE, "the selection is empty: it runs from %g s to %g s",
                         row->from_s, selection->to_s);
    if (selection->has_from && row->from_s >= wall_s)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "the selection begins at %g s, but the run ended at %.4g s", row->from_s,
                         wall_s);
    if (run->totals_only)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "a selection needs events, and this run was recorded with --profile-only");
    if (run->events_until && row->from_s >= stored_s)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "the selection begins at %g s, but events were stored only up to %.4g s; "
                         "record again with a larger --max-size",
                         row->from_s, stored_s);
    out->begin = ticks_at(row->from_s, tick_s);
    out->end = row->to_s < wall_s ? ticks_at(row->to_s, tick_s) : UINT64_MAX;
    row->complete = row->to_s <= stored_s;
    if (!row->complete) {
        report_note(report, NOTE_LOST,
                    report_printf(report,
                                  "the selection reaches past the stored events: its figures stop "
                                  "at %.4g s of %.4g s",
                                  stored_s, wall_s));
        row->to_s = stored_s;
        out->end = run->events_until;
    }
    return true;
}

bool selection_find_window(const struct selection *selection, const struct defs *defs,
                           uint64_t *begin, uint64_t *end, bool **threads, struct weft_error *err)
{
    WEFT_SCOPED(report_fini) struct report report = {0};
    WEFT_SCOPED(scope_fini) struct scope scope = {.end = UINT64_MAX};
    bool is_timed = selection->has_from || selection->has_to;
    if ((is_timed && !resolve_times(selection, defs, &report, &scope, err)) ||
        !resolve_names(selection, defs, &report, &scope, err))
        return false;
    *begin = scope.begin;
    *end = scope.end;
    *threads = scope.threads;
    scope.threads = NULL;
    return true;
}

bool selection_resolve(const struct selection *selection, const struct defs *defs,
                       struct report *report, struct scope *out, struct weft_error *err)
{
    report->selection.active = true;
    if (!resolve_times(selection, defs, report, out, err) ||
        !resolve_names(selection, defs, report, out, err))
        return false;
    out->names_tasks = selection->tasks.count;
    out->cuts_threads = out->begin || out->end != UINT64_MAX || out->regions || out->names_tasks;
    return true;
}
