// Builds the course of a report's selection, and runs the passes over it.
#include "analysis/diagnosis/suspects.h"
#include "analysis/memory/findings.h"
#include "base/parallel.h"
#include "totals/family.h"

#define DEFAULT_MEMORY_BYTES ((size_t)32 << 20)
#define LAST_WORK_SLACK_S 1e-3 // others may compute for a moment while a process exits

static void inquiry_fini(struct inquiry *inquiry)
{
    void *arrays[] = {
        inquiry->threads,         inquiry->activities,    inquiry->owners.items,
        inquiry->loads.items,     inquiry->most_threads,  inquiry->spots.items,
        inquiry->cells.items,     inquiry->charges.items, inquiry->debits.items,
        inquiry->worst,           inquiry->on_path,       inquiry->contentions.items,
        inquiry->stalled_on_path,
    };
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    map_fini(&inquiry->callers);
    course_fini(&inquiry->course);
    roster_fini(&inquiry->roster);
}

static uint32_t *find_clones(const struct defs *defs)
{
    uint32_t *same_as = memory_zeroed(defs->regions.count, sizeof *same_as);
    WEFT_SCOPED(map_fini) struct map firsts = {0};
    for (uint32_t region = 1; region < defs->regions.count; region++) {
        same_as[region] = region;
        if (defs->regions.items[region].role != ROLE_FUNCTION)
            continue;
        uint64_t key = family_branch_key(defs, region);
        if (!map_get(&firsts, key))
            map_put(&firsts, key, region);
        same_as[region] = (uint32_t)map_get(&firsts, key);
    }
    return same_as;
}

// A worker's stack starts at its parallel region, so that gets the contexts which all of its forks
// were in.
static void pass_contexts_to_teams(const struct inquiry *inquiry, uint8_t *contexts)
{
    const struct defs *defs = inquiry->defs;
    const struct tables *whole = &inquiry->report->basis->whole;
    const struct total_paths *paths = TABLE_ROWS(whole, paths);
    size_t count = TABLE_COUNT(whole, paths);
    WEFT_SCOPED(memory_drop) uint8_t *inside = memory_zeroed(count + 1, 1);
    WEFT_SCOPED(map_fini) struct map forks = {0}; // region -> 256 + those contexts
    for (size_t number = 1; number <= count; number++) {
        const struct total_paths *path = &paths[number - 1];
        inside[number] = inside[path->parent] | contexts[path->region];
        if (path->parent && defs->regions.items[path->region].role == ROLE_PARALLEL) {
            uint64_t common = map_get(&forks, path->region);
            map_put(&forks, path->region, (common ? common : 0x1ff) & (0x100u | inside[number]));
        }
    }
    MAP_EACH (entry, &forks)
        contexts[entry->key] |= (uint8_t)entry->value;
}

// Weft attaches to ranks one after another, and leaves them so. A rank would seem to do nothing
// while only the others are recorded.
static void keep_to_common_time(const struct defs *defs, struct course_plan *plan)
{
    uint64_t begin = plan->begin, end = plan->end, ranks = 0;
    VECTOR_EACH (process, &defs->processes) {
        if (!process->attached || !process->ranks)
            continue;
        ranks++;
        if (!defs->processes.items[process->parent].ranks && process->begin > begin)
            begin = process->begin;
        if (process->ending == ENDING_DETACHED && process->end < end)
            end = process->end;
    }
    if (ranks > 1 && begin < end) {
        plan->begin = begin;
        plan->end = end;
    }
}

static bool begin_course(struct inquiry *inquiry, struct weft_error *err)
{
    const struct defs *defs = inquiry->defs;
    const struct scope *scope = inquiry->scope;
    WEFT_SCOPED(memory_drop) uint32_t *same_as = find_clones(defs);
    WEFT_SCOPED(memory_drop) uint8_t *contexts = memory_zeroed(defs->regions.count, 1);
    if (!predictions_mark_regions(inquiry, contexts, err))
        return false;
    for (size_t region = 1; region < defs->regions.count; region++)
        contexts[region] |=
            (defs->regions.items[region].role == ROLE_PARALLEL ? CONTEXT_IN_TEAM : 0) |
            (scope->regions && scope->regions[region] ? CONTEXT_SELECTED : 0);
    pass_contexts_to_teams(inquiry, contexts);
    uint64_t until = defs_run(defs)->events_until;
    inquiry->is_cut = until && until < scope->end;
    size_t memory_bytes = inquiry->options->memory_bytes;
    struct course_plan plan = {.begin = scope->begin,
                               .end = inquiry->is_cut ? until : scope->end,
                               .same_as = same_as,
                               .contexts = contexts,
                               .outer_context = scope->regions ? 0 : CONTEXT_SELECTED,
                               .memory_bytes = memory_bytes ? memory_bytes : DEFAULT_MEMORY_BYTES,
                               .progress = inquiry->options->progress,
                               .progress_share = STRANDS_SHARE};
    keep_to_common_time(defs, &plan);
    return course_begin(inquiry->report->trace, &plan, &inquiry->course, err);
}

static void know_clock(const struct inquiry *inquiry, uint32_t thread, struct thread_facts *facts)
{
    const char *host = host_of_process(inquiry->defs, inquiry->defs->threads.items[thread].process);
    for (size_t i = 0; i < trace_clock_count(inquiry->report->trace); i++) {
        struct trace_clock clock = trace_clock(inquiry->report->trace, i);
        if (!compare_texts(clock.host, host)) {
            facts->host = (uint32_t)i;
            facts->clock_error = course_ticks(&inquiry->course,
                                              isnan(clock.uncertainty_s) ? 0 : clock.uncertainty_s);
        }
    }
}

static uint64_t active_until(const struct course_thread *thread)
{
    return thread->unended.place ? thread->unended.since : thread->end;
}

// Whether `thread` got further than `other`, which ended with it or left it working.
static bool outlasts(const struct inquiry *inquiry, uint32_t thread, uint32_t other)
{
    const struct course_thread *own = &inquiry->course.threads[thread],
                               *rival = &inquiry->course.threads[other];
    uint64_t slack = course_ticks(&inquiry->course, LAST_WORK_SLACK_S);
    if (own->last_work > rival->end + slack)
        return true;
    bool is_spare = inquiry->defs->threads.items[other].number || rival->unended.place;
    return is_spare && !inquiry->threads[thread].is_helper && own->end + slack >= rival->end &&
           (active_until(own) > active_until(rival) + slack ||
            (active_until(own) + slack >= active_until(rival) &&
             own->last_work > rival->last_work));
}

// Exiting ends all of a process's threads at once. Its first is the one that got there, unless it
// left the others working, or was still waiting when the process was killed or the selection ended.
static void find_closers(struct inquiry *inquiry)
{
    const struct defs *defs = inquiry->defs;
    const struct course_thread *all = inquiry->course.threads;
    WEFT_SCOPED(memory_drop)
    uint32_t *closers = memory_zeroed(defs->processes.count, sizeof *closers);
    for (int first = 1; first >= 0; first--) {
        for (uint32_t thread = 1; thread < defs->threads.count; thread++) {
            uint32_t *closer = &closers[defs->threads.items[thread].process];
            if (all[thread].is_present && (defs->threads.items[thread].number == 0) == first &&
                (!*closer || outlasts(inquiry, thread, *closer)))
                *closer = thread;
        }
    }
    for (const uint32_t *closer = closers; closer < closers + defs->processes.count; closer++) {
        const struct course_thread *last = &all[inquiry->last_thread];
        inquiry->threads[*closer].closes = true;
        if (*closer &&
            (!inquiry->last_thread || all[*closer].end > last->end ||
             (all[*closer].end == last->end && all[*closer].last_work > last->last_work)))
            inquiry->last_thread = *closer;
    }
}

static void know_threads(struct inquiry *inquiry)
{
    const struct scope *scope = inquiry->scope;
    WEFT_SCOPED(map_fini) struct map helpers = {0};
    if (!scope->names_threads)
        helpers_find(inquiry->defs, &inquiry->report->basis->whole, &inquiry->roster, &helpers);
    inquiry->threads = memory_zeroed(inquiry->defs->threads.count, sizeof *inquiry->threads);
    inquiry->begin = UINT64_MAX;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++) {
        const struct course_thread *facts = &inquiry->course.threads[thread];
        if (!facts->is_present)
            continue;
        inquiry->threads[thread].is_helper = map_get(&helpers, thread);
        inquiry->threads[thread].is_selected =
            (!scope->threads || scope->threads[thread]) && !inquiry->threads[thread].is_helper;
        know_clock(inquiry, thread, &inquiry->threads[thread]);
        inquiry->begin = facts->begin < inquiry->begin ? facts->begin : inquiry->begin;
        inquiry->end = facts->end > inquiry->end ? facts->end : inquiry->end;
        inquiry->unseen_ticks += facts->summed_ticks;
        inquiry->hides_waits |= facts->hides_waits;
    }
    find_closers(inquiry);
}

static void weave_course(struct inquiry *inquiry)
{
    course_weave(&inquiry->course, inquiry->options->progress, WEAVE_SHARE);
    inquiry->unseen_ticks += inquiry->course.unmatched_ticks;
}

// The first never waits, so any number of CPUs will do.
static void (*const passes[])(struct inquiry *) = {weave_course, blame_run, tally_run,
                                                   critical_run};

static void run_pass(void *inquiry, size_t index)
{
    passes[index](inquiry);
}

struct trials { // the lanes of the findings, and those of the user's changes
    struct inquiry *inquiry;
    struct scenario scenarios[2][LANES];
    size_t counts[2];
};

static void trials_fini(struct trials *trials)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        scenario_fini(&trials->scenarios[0][lane]);
        scenario_fini(&trials->scenarios[1][lane]);
    }
}

static void run_replay(void *state, size_t index)
{
    struct trials *trials = state;
    replay_run(trials->inquiry, trials->scenarios[index], trials->counts[index],
               index ? 0 : REPLAY_SHARE);
}

static bool conclude(struct inquiry *inquiry, struct weft_error *err)
{
    WEFT_SCOPED(trials_fini) struct trials trials = {.inquiry = inquiry};
    struct suspects suspects;
    size_t changes = inquiry->options->change_count;
    efficiency_choose_members(inquiry);
    suspects_choose(inquiry, &suspects, trials.scenarios[0]);
    trials.scenarios[0][LANE_IDEAL].ideal_network = true;
    trials.counts[0] = LANE_FIRST_FREE + suspects.count;
    trials.counts[1] = 1 + changes;
    if (!predictions_plan(inquiry, trials.scenarios[1], err))
        return false;
    parallel_run(changes ? 2 : 1, run_replay, &trials);
    if (!shelf_is_sound(inquiry->course.shelf, err))
        return false;
    tables_of_waits(inquiry);
    tables_of_critical_path(inquiry);
    tables_summarise(inquiry);
    efficiency_fill(inquiry, trials.scenarios[0]);
    predictions_fill(inquiry, trials.scenarios[1]);
    findings_fill(inquiry, &suspects, trials.scenarios[0]);
    memory_add_findings(inquiry->report);
    return true;
}

void report_lacks_diagnosis(struct report *report, const char *why)
{
    diagnosis_tables_fini(&report->diagnosis);
    report->diagnosis.present = true;
    report->diagnosis.summary =
        (struct diagnosis_row){.source = "totals",
                               .verdict = report_printf(report, "There is no diagnosis: %s.", why),
                               .from_s = NAN,
                               .to_s = NAN,
                               .waiting_s = NAN,
                               .weft_s = NAN,
                               .coverage = NAN};
    if (!report->selection.active)
        efficiency_from_totals(report);
    memory_add_findings(report);
}

static bool do_without_events(struct report *report, const struct diagnosis_options *options,
                              const char *why, struct weft_error *err)
{
    report_lacks_diagnosis(report, why);
    return !options->change_count ||
           weft_fail(err, WEFT_ERR_USAGE, "no change can be tried: %s", why);
}

bool report_diagnose(struct report *report, const struct diagnosis_options *options,
                     struct weft_error *err)
{
    static const struct diagnosis_options defaults;
    WEFT_SCOPED(inquiry_fini)
    struct inquiry inquiry = {.report = report,
                              .defs = trace_defs(report->trace),
                              .scope = &report->basis->scope,
                              .options = options ? options : &defaults};
    diagnosis_tables_fini(&report->diagnosis);
    report->diagnosis.present = true;
    if (report->run.profile_only)
        return do_without_events(report, inquiry.options, "--profile-only stored no events", err);
    if (inquiry.scope->names_tasks)
        return do_without_events(report, inquiry.options, "it cannot be narrowed by --task", err);
    roster_init(&inquiry.roster, inquiry.defs, &report->basis->whole);
    if (!begin_course(&inquiry, err))
        return false;
    inquiry.tick_s = defs_seconds_per_tick(inquiry.defs);
    know_threads(&inquiry);
    if (!inquiry.last_thread)
        return do_without_events(report, inquiry.options, "there are no events", err);
    owners_find(&inquiry);
    parallel_run(COUNT_OF(passes), run_pass, &inquiry);
    return shelf_is_sound(inquiry.course.shelf, err) && conclude(&inquiry, err);
}
