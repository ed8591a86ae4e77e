// Where each thread's and each process's time went.
#include "analysis/gaps.h"
#include "analysis/pass.h"

static void add_time(const struct analysis *analysis, struct time_row *time,
                     const struct total_threads *thread)
{
    const uint64_t states[] = STATES_OF(thread);
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        time->states_s[state] += seconds(analysis, states[state]);
        time->measured_s += seconds(analysis, states[state]);
    }
    time->outside_s += seconds(analysis, thread->outside);
    time->off_s += seconds(analysis, thread->off);
    const struct total_threads *measured =
        TABLE_FIND(analysis->measured, threads, thread->thread, 0);
    time->removed_s += seconds(analysis, thread->tool - measured->tool);
    time->removed_error_s = PRICE_ERROR * time->removed_s;
    time->states_exact = !removal_is_material(time->removed_s, time->states_s[STATE_RUNNING]);
    time->estimated_states = time->states_exact ? 0 : 1u << STATE_RUNNING | 1u << STATE_TOOL;
}

static void mark_moved(struct time_row *time, size_t state, double moved_s)
{
    if (removal_is_material(moved_s, time->states_s[state]))
        time->estimated_states |= 1u << state;
    if (removal_is_material(moved_s, time->states_s[STATE_RUNNING]))
        time->estimated_states |= 1u << STATE_RUNNING;
    time->states_exact = !time->estimated_states;
}

// Waits between turns were moved out of running, and tasks out of waiting. A thread may have had
// all of a call's estimate.
static void mark_unseen_waits(struct analysis *analysis, const size_t *numbers)
{
    const struct defs *defs = analysis->defs;
    struct gaps gaps;
    bool hides_waits = false;
    gaps_init(&gaps, analysis);
    TABLE_EACH (row, analysis->totals, profile) {
        const struct def_region *region = &defs->regions.items[row->region];
        uint64_t process = defs->threads.items[row->thread].process;
        bool is_task = region->group == GROUP_OMP_TASK;
        if (!numbers[row->thread] || (region->state == STATE_RUNNING && !is_task) ||
            !(gaps.groups[process] >> region->group % GROUP_LIMIT & 1))
            continue;
        size_t state = is_task ? STATE_SYNC : region->state % STATE_LIMIT;
        bool hides = group_blocks_for_long(region->group); // waits that fit into no window
        hides_waits |= hides;
        double moved_s = is_task || hides
                             ? INFINITY
                             : gaps_unseen(analysis, &gaps, UNSEEN_CALL_TICKS, row->region).sum *
                                   analysis->tick_s;
        mark_moved(&analysis->report->threads.items[numbers[row->thread] - 1].time, state, moved_s);
        mark_moved(&analysis->process_times[process], state, moved_s);
        mark_moved(&analysis->report->time, state, moved_s);
    }
    if (hides_waits)
        report_note(analysis->report, NOTE_MISSING,
                    "the hooks on some waits took turns, and a long wait between two turns counts "
                    "as running; --budget off sees every wait");
    gaps_fini(&gaps);
}

// The sums of calls that cross an edge of the selection are left out, and so pass for running.
static void mark_cut_sums(struct analysis *analysis, const size_t *numbers)
{
    TABLE_EACH (row, analysis->whole, profile) {
        if (!analysis->scope->cuts_threads || !row->summed || !numbers[row->thread])
            continue;
        const struct total_profile *inside =
            TABLE_FIND(analysis->measured, profile, row->thread, row->region);
        double lacking_s =
            seconds(analysis, row->summed) - (inside ? seconds(analysis, inside->summed) : 0);
        size_t state = analysis->defs->regions.items[row->region].state % STATE_LIMIT;
        uint64_t process = analysis->defs->threads.items[row->thread].process;
        mark_moved(&analysis->report->threads.items[numbers[row->thread] - 1].time, state,
                   lacking_s);
        mark_moved(&analysis->process_times[process], state, lacking_s);
        mark_moved(&analysis->report->time, state, lacking_s);
    }
}

static int compare_shares(const void *left, const void *right)
{
    const struct share_row *a = left, *b = right;
    int sign = compare_descending(a->self_s, b->self_s);
    return sign ? sign : strcmp(a->label, b->label);
}

static void add_share(const struct analysis *analysis, struct thread_row *thread,
                      const struct total_profile *row)
{
    const struct subject *subject = &analysis->subjects.items[row->region];
    if (!row->region || subject->region->role == ROLE_PSEUDO)
        return;
    bool timed = row_has_time(analysis, row);
    uint64_t owned = profile_owned(row);
    struct figures figures = {.calls = row->calls + row->untimed + row->untraced,
                              .untimed_calls = row->untimed,
                              .untraced_calls = row->untraced,
                              .summed_calls = summed_calls_of(row),
                              .self_has_untraced = subject->row.figures.self_has_untraced,
                              .self_s = seconds(analysis, owned),
                              .total_s =
                                  seconds(analysis, row->total > owned ? row->total : owned)};
    figures_judge(analysis, subject, correction_of(analysis, row), &figures);
    struct share_row share = {.name = subject->row.name,
                              .module = subject->row.at.module,
                              .kind = subject->row.kind,
                              .label = subject->row.label,
                              .calls = figures.calls,
                              .calls_accuracy = figures.calls_accuracy,
                              .calls_exact = figures.calls_exact,
                              .times_exact = figures.times_exact,
                              .calls_error = figures.calls_error,
                              .self_s = timed ? figures.self_s : NAN,
                              .total_s = timed ? figures.total_s : NAN,
                              .sample_coverage = figures.sample_coverage,
                              .self_verdict = figures.self_verdict,
                              .total_verdict = figures.total_verdict};
    vector_push(&thread->functions, share);
}

static void add_thread(struct analysis *analysis, const struct total_threads *totals)
{
    const struct defs *defs = analysis->defs;
    const struct def_thread *thread = &defs->threads.items[totals->thread];
    struct thread_row row = {.id = thread_name_of(analysis, totals->thread),
                             .tid = totals->thread ? (int64_t)thread->tid : UNKNOWN,
                             .process = text_or_null(defs->processes.items[thread->process].name),
                             .entry = location_of(defs, thread->entry).function,
                             .found_in = text_or_null(thread->found_in),
                             .count = totals->count,
                             .begin_s = seconds(analysis, totals->begin),
                             .end_s = seconds(analysis, totals->end),
                             .functions_folded = totals->folded,
                             .helper = map_get(&analysis->helpers, totals->thread)};
    add_time(analysis, &row.time, totals);
    if (!row.helper) {
        add_time(analysis, &analysis->report->time, totals);
        add_time(analysis, &analysis->process_times[thread->process], totals);
        analysis->report->selection.threads += totals->count;
    }
    vector_push(&analysis->report->threads, row);
}

static int compare_by_process(const void *left, const void *right, void *state)
{
    const struct analysis *analysis = state;
    const struct def_thread *threads = analysis->defs->threads.items;
    const uint32_t *ranks = analysis->roster.rank_of_process;
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    if (!a || !b)
        return !a - !b;
    if (ranks[threads[a].process] != ranks[threads[b].process])
        return ranks[threads[a].process] < ranks[threads[b].process] ? -1 : 1;
    if (threads[a].process != threads[b].process)
        return threads[a].process < threads[b].process ? -1 : 1;
    if (threads[a].number != threads[b].number)
        return threads[a].number < threads[b].number ? -1 : 1;
    return (a > b) - (a < b);
}

void pass_threads(struct analysis *analysis)
{
    struct report *report = analysis->report;
    uint64_t *ids = memory_zeroed(TABLE_COUNT(analysis->totals, threads), sizeof *ids);
    size_t count = 0;
    TABLE_EACH (thread, analysis->totals, threads) {
        bool never_selected = (analysis->scope->regions || analysis->scope->names_tasks) &&
                              thread->off == thread->end - thread->begin;
        if (!never_selected && !thread->unused)
            ids[count++] = thread->thread;
    }
    qsort_r(ids, count, sizeof *ids, compare_by_process, analysis);

    size_t *numbers = memory_zeroed(analysis->defs->threads.count, sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        add_thread(analysis, TABLE_FIND(analysis->totals, threads, ids[i], 0));
        numbers[ids[i]] = i + 1;
    }
    mark_unseen_waits(analysis, numbers);
    mark_cut_sums(analysis, numbers);
    TABLE_EACH (row, &analysis->by_subject, profile)
        if (row->thread && numbers[row->thread])
            add_share(analysis, &report->threads.items[numbers[row->thread] - 1], row);
    TABLE_EACH (io, analysis->totals, io) {
        if (io->thread && numbers[io->thread]) {
            report->threads.items[numbers[io->thread] - 1].read_bytes += io->read_bytes;
            report->threads.items[numbers[io->thread] - 1].written_bytes += io->written_bytes;
        }
    }
    VECTOR_EACH (thread, &report->threads)
        vector_sort(&thread->functions, compare_shares);
    free(numbers);
    free(ids);
}
