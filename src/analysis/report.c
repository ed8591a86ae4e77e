#include "analysis/memory/results.h"
#include "analysis/task_scope.h"
#include "analysis/whole.h"
#include "base/words.h"
#include "trace/trace.h"

static void (*const passes[])(struct analysis *) = {
    pass_helpers,    pass_subjects, pass_labels,    pass_functions,   pass_paths,    pass_threads,
    pass_parallel,   pass_locks,    pass_waits,     pass_io,          pass_lapses,   pass_ranks,
    pass_call_sites, pass_messages, pass_unmatched, pass_collectives, pass_windows,  pass_values,
    pass_search,     pass_tasks,    pass_heap,      pass_samples,     pass_counters, pass_probes,
    pass_cost,       pass_memory,   pass_controls,  pass_standstill,  pass_run,
};

static const struct scope whole_run = {.end = UINT64_MAX};

static double mean_period(const struct tables *totals)
{
    double elapsed = 0, samples = 0;
    TABLE_EACH (row, totals, owners) {
        elapsed += (double)row->elapsed;
        samples += (double)row->samples;
    }
    return ratio(elapsed, samples);
}

static void analyse(const struct defs *defs, const struct tables *totals,
                    const struct tables *whole, const struct scope *scope, struct report *out)
{
    struct analysis analysis = {
        .defs = defs,
        .measured = totals,
        .totals = totals,
        .whole = whole,
        .scope = scope,
        .tick_s = defs_seconds_per_tick(defs),
        .report = out,
        .processes = memory_zeroed(defs->processes.count, sizeof(bool)),
        .process_times = memory_zeroed(defs->processes.count, sizeof(struct time_row)),
    };
    for (size_t id = 0; id < defs->processes.count; id++)
        analysis.processes[id] = !scope->threads;
    for (size_t id = 0; scope->threads && id < defs->threads.count; id++)
        analysis.processes[defs->threads.items[id].process] |= scope->threads[id];

    analysis.sample_period = mean_period(whole);
    roster_init(&analysis.roster, defs, whole);
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        if (passes[i] != pass_paths || !out->without_paths)
            passes[i](&analysis);

    vector_fini(&analysis.subjects);
    tables_fini(&analysis.by_subject);
    tables_fini(&analysis.corrected);
    vector_fini(&analysis.merged_corrections);
    map_fini(&analysis.limits);
    map_fini(&analysis.untraced);
    roster_fini(&analysis.roster);
    map_fini(&analysis.helpers);
    tables_fini(&analysis.without_helpers);
    free(analysis.lapses);
    free(analysis.corrections);
    free(analysis.subject_ids);
    free(analysis.processes);
    free(analysis.process_times);
}

void report_from_totals(const struct defs *defs, const struct tables *totals, struct report *out)
{
    *out = (struct report){0};
    analyse(defs, totals, totals, &whole_run, out);
}

static size_t count_losses(const struct defs *defs)
{
    size_t count = 0;
    VECTOR_EACH (note, &defs->notes)
        count += note->level >= NOTE_LOST;
    return count;
}

static bool selects_something(const struct selection *selection)
{
    return selection && (selection->has_from || selection->has_to || selection->threads.count ||
                         selection->processes.count || selection->ranks.count ||
                         selection->regions.count || selection->tasks.count);
}

// Whether some calls of a selected region have no events to mark their inside.
static bool misses_regions(const struct scope *scope, const struct defs *defs,
                           const struct tables *whole)
{
    if (!scope->regions)
        return false;
    VECTOR_EACH (probe, &defs->probes)
        if (scope->regions[probe->region] && probe->limited < scope->end &&
            (probe->turns_ticks || probe->out_ticks))
            return true;
    // The later roles are constructs that lie inside a parallel region, which matches with them.
    TABLE_EACH (row, whole, profile)
        if (scope->regions[row->region] && (row->untraced || row->untimed) &&
            defs->regions.items[row->region].role <= ROLE_PARALLEL)
            return true;
    return false;
}

static bool analyse_selection(const struct selection *selection, struct report *report,
                              struct weft_error *err)
{
    const struct defs *defs = trace_defs(report->trace);
    const struct tables *whole = &report->basis->whole;
    struct scope *scope = &report->basis->scope;
    WEFT_SCOPED(tables_fini) struct tables part = {0};
    uint64_t longest_span = 0;
    TABLE_EACH (thread, whole, threads)
        longest_span = thread->longest_span > longest_span ? thread->longest_span : longest_span;
    if (!selection_resolve(selection, defs, report, scope, err) ||
        !task_scope_resolve(selection, whole, report, scope, err))
        return false;
    // A task may have been running, and its hooks out, for any length of time.
    if (!replay_totals(report->trace, scope, scope->tasks ? scope->begin : longest_span, &part,
                       err))
        return false;
    report->selection.complete &= !count_losses(defs);
    scope->has_losses = !report->selection.complete || misses_regions(scope, defs, whole);
    analyse(defs, &part, whole, scope, report);
    if (report->threads.count || report->tasks.kinds.count)
        return true;
    const char *cause = scope->regions ? "no selected thread was inside such a region at that time"
                                       : "no selected thread has stored events at that time";
    if (scope->names_tasks)
        cause = "no such task was alive in that part of the run";
    return weft_fail(err, WEFT_ERR_USAGE, "the selection matches nothing: %s",
                     report->selection.complete ? cause : report->notes.items[0].text);
}

static void add_pairing(struct report *report)
{
    struct trace_pairing pairing = trace_pairing(report->trace);
    report->communication.messages.not_paired = pairing.unpaired;
    if (pairing.unpaired)
        report_note(
            report, NOTE_INFO,
            report_printf(report,
                          "%s of %s traced receives are not paired with their sends: messages "
                          "may have been under way when Weft attached, and nothing shows how many",
                          word_count(pairing.unpaired).text, word_count(pairing.receives).text));
}

static void add_clocks(struct report *report)
{
    static const char *const bases[] = {"reference", "real_time", "start", "messages"};
    for (size_t i = 0; i < trace_clock_count(report->trace); i++) {
        struct trace_clock clock = trace_clock(report->trace, i);
        vector_push(&report->communication.clocks,
                    (struct clock_row){clock.host, bases[clock.basis], clock.offset_s, clock.drift,
                                       clock.drift_error, clock.wander_s, clock.uncertainty_s});
    }
}

static bool fill(const struct selection *selection, struct report *report, struct weft_error *err)
{
    report->basis = NEW(struct basis);
    struct tables *whole = &report->basis->whole;
    struct scope *scope = &report->basis->scope;
    bool stored;
    if ((!report->trace && !trace_open(report->path, &report->trace, err)) ||
        (selects_something(selection) && !trace_align(report->trace, err)) ||
        (!report->without_paths && !trace_renumber(report->trace, err)) ||
        !whole_load(report, whole, &stored, err))
        return false;
    const struct defs *defs = trace_defs(report->trace);
    *scope = whole_run;
    report->run.live = trace_live_parts(report->trace);
    // Stored totals make up for lost events, but not for the part of the run after them.
    scope->has_losses = scope->run_has_losses =
        stored ? !defs_run(defs)->finished && (!report->run.live || count_losses(defs))
               : count_losses(defs) || defs_run(defs)->events_until;
    if (!selects_something(selection))
        analyse(defs, whole, whole, scope, report);
    else if (!analyse_selection(selection, report, err))
        return false;
    report->run.source = stored && !report->selection.active ? "totals" : "events";
    report->run.totals_complete &= stored || !defs_run(defs)->events_until;
    report->run.size_bytes = trace_size_bytes(report->trace);
    add_clocks(report);
    add_pairing(report);
    return true;
}

static bool open_into(const char *path, const struct selection *selection, struct report *out,
                      struct weft_error *err)
{
    out->path = report_keep(out, memory_text(path));
    if (fill(selection, out, err))
        return true;
    report_fini(out);
    return false;
}

bool report_open(const char *path, const struct selection *selection, struct report *out,
                 struct weft_error *err)
{
    *out = (struct report){0};
    return open_into(path, selection, out, err);
}

bool report_of_trace(struct trace *trace, const char *path, const struct selection *selection,
                     struct report *out, struct weft_error *err)
{
    *out = (struct report){.trace = trace};
    return open_into(path, selection, out, err);
}

bool report_open_brief(const char *path, struct report *out, struct weft_error *err)
{
    *out = (struct report){.without_paths = true};
    return open_into(path, NULL, out, err);
}

bool report_of_trace_brief(struct trace *trace, const char *path, struct report *out,
                           struct weft_error *err)
{
    *out = (struct report){.without_paths = true, .trace = trace};
    return open_into(path, NULL, out, err);
}

void report_fini(struct report *report)
{
    VECTOR_EACH (thread, &report->threads)
        vector_fini(&thread->functions);
    VECTOR_EACH (region, &report->parallel_regions)
        vector_fini(&region->members);
    VECTOR_EACH (lock, &report->locks) {
        vector_fini(&lock->sites);
        vector_fini(&lock->holders);
    }
    VECTOR_EACH (wait, &report->waits)
        vector_fini(&wait->sites);
    VECTOR_EACH (row, &report->counts)
        vector_fini(&row->metrics);
    communication_fini(&report->communication);
    task_tables_fini(&report->tasks);
    heap_tables_fini(&report->heap);
    memory_tables_free(report->memory);
    standstill_fini(&report->standstill);
    diagnosis_tables_fini(&report->diagnosis);
    if (report->basis) {
        tables_fini(&report->basis->whole);
        scope_fini(&report->basis->scope);
    }
    VECTOR_EACH (text, &report->strings)
        free(*text);
    void *arrays[] = {
        report->functions.items,
        report->profile.items,
        report->regions.items,
        report->constructs.items,
        report->paths.items,
        report->threads.items,
        report->parallel_regions.items,
        report->task_sites.items,
        report->locks.items,
        report->waits.items,
        report->io.items,
        report->values.items,
        report->search.items,
        report->sampled_functions.items,
        report->sampled_lines.items,
        report->counters.items,
        report->counts.items,
        report->processes.items,
        report->modules.items,
        report->skipped.items,
        report->probes.items,
        report->cost.sources.items,
        report->thread_costs.items,
        report->cost_over_time.items,
        report->larger_budgets.items,
        report->controls.items,
        report->notes.items,
        report->strings.items,
        report->basis,
    };
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    trace_drop(&report->trace);
    *report = (struct report){0};
}
