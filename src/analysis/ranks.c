// Each rank's time and traffic, and the ranks that came to no good end.
#include "analysis/lapses.h"
#include "base/bytes.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#define MAX_RUNS_IN_NOTE 8

struct model_sums {
    uint64_t calls[MODEL_LIMIT];
    double ticks[MODEL_LIMIT];
    struct call_time time;
};

void communication_fini(struct communication *c)
{
    VECTOR_EACH (rank, &c->ranks)
        vector_fini(&rank->models);
    VECTOR_EACH (window, &c->windows) {
        vector_fini(&window->accesses);
        vector_fini(&window->bins);
    }
    void *arrays[] = {c->jobs.items,
                      c->ranks.items,
                      c->balance.models.items,
                      c->call_sites.items,
                      c->polling.items,
                      c->message_pairs.items,
                      c->rma.items,
                      c->inner_rma.items,
                      c->unmatched.items,
                      c->sizes.items,
                      c->communicators.items,
                      c->collectives.items,
                      c->windows.items,
                      c->files.items,
                      c->clocks.items,
                      c->unmatched_sites.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

struct rank_run {
    uint64_t first, last;
};

struct rank_list {
    VECTOR(struct rank_run) runs; // in ascending order
    uint64_t count;
};

static void list_add(struct rank_list *list, uint64_t first, uint64_t end)
{
    if (first >= end)
        return;
    list->count += end - first;
    if (list->runs.count && vector_last(&list->runs)->last + 1 == first)
        vector_last(&list->runs)->last = end - 1;
    else
        vector_push(&list->runs, (struct rank_run){first, end - 1});
}

static void list_fini(struct rank_list *list)
{
    vector_fini(&list->runs);
}

static const char *list_text(struct report *report, const struct rank_list *list, size_t most_runs)
{
    if (!list->count)
        return NULL;
    struct buffer text = {0};
    for (size_t i = 0; i < list->runs.count && i <= most_runs; i++) {
        struct rank_run run = list->runs.items[i];
        char word[48] = ",...";
        if (i < most_runs)
            snprintf(word, sizeof word,
                     run.last > run.first ? ",%" PRIu64 "-%" PRIu64 : ",%" PRIu64, run.first,
                     run.last);
        buffer_append(&text, word + !i, strlen(word + !i));
    }
    buffer_append(&text, "", 1);
    return report_keep(report, (char *)text.items);
}

static void note_list(struct analysis *analysis, uint64_t job, const struct rank_list *list,
                      const char *of_one, const char *of_several)
{
    struct report *report = analysis->report;
    if (!list->count)
        return;
    const char *in_job =
        analysis->roster.jobs.count > 1 ? report_printf(report, " of job %" PRIu64, job) : "";
    report_note(report, NOTE_LOST,
                report_printf(report, "rank%s %s%s %s", list->count > 1 ? "s" : "",
                              list_text(report, list, MAX_RUNS_IN_NOTE), in_job,
                              list->count > 1 ? of_several : of_one));
}

// A launcher kills the other ranks when one dies, so the first to go is named apart.
static void note_killed(struct analysis *analysis, uint64_t job, const struct rank_list *killed,
                        const struct rank *first)
{
    struct report *report = analysis->report;
    const struct def_process *process = &analysis->defs->processes.items[first->process];
    const char *name =
        process->status && process->status < NSIG ? sigabbrev_np((int)process->status) : NULL;
    const char *by = name ? report_printf(report, " by SIG%s", name) : "";
    note_list(analysis, job, killed, report_printf(report, "was killed%s", by),
              report_printf(report, "were killed, first rank %u%s", first->rank, by));
}

static void add_job(struct analysis *analysis, uint64_t number)
{
    struct report *report = analysis->report;
    const struct def_process *processes = analysis->defs->processes.items;
    const struct job *job = &analysis->roster.jobs.items[number - 1];
    const struct rank *ranks = analysis->roster.ranks.items + job->first;
    const struct rank *first_killed = NULL, *first_aborted = NULL;
    WEFT_SCOPED(list_fini) struct rank_list missing = {0};
    WEFT_SCOPED(list_fini) struct rank_list killed = {0};
    WEFT_SCOPED(list_fini) struct rank_list aborted = {0};
    for (const struct rank *rank = ranks; rank < ranks + job->count; rank++) {
        list_add(&missing, rank > ranks ? rank[-1].rank + 1 : 0, rank->rank);
        if (rank->fate < FATE_KILLED)
            continue;
        list_add(rank->fate == FATE_KILLED ? &killed : &aborted, rank->rank, rank->rank + 1);
        const struct rank **first = rank->fate == FATE_KILLED ? &first_killed : &first_aborted;
        if (!*first || processes[rank->process].end < processes[(*first)->process].end)
            *first = rank;
    }
    list_add(&missing, ranks[job->count - 1].rank + 1, job->size);
    vector_push(&report->communication.jobs,
                (struct job_row){
                    number, job->size, job->count, text_or_null(processes[ranks->process].name),
                    list_text(report, &missing, SIZE_MAX), list_text(report, &killed, SIZE_MAX),
                    list_text(report, &aborted, SIZE_MAX)});
    if (first_aborted) {
        const char *text = report_printf(report, "aborted the job with code %" PRId32,
                                         (int32_t)processes[first_aborted->process].abort_code);
        note_list(analysis, number, &aborted, text, text);
    }
    if (first_killed)
        note_killed(analysis, number, &killed, first_killed);
    note_list(
        analysis, number, &missing,
        report_printf(report, "is missing from the recording; the job had %" PRIu64, job->size),
        report_printf(report, "are missing from the recording; the job had %" PRIu64, job->size));
}

static void time_add(struct time_row *sum, const struct time_row *more)
{
    sum->measured_s += more->measured_s;
    for (size_t state = 0; state < STATE_LIMIT; state++)
        sum->states_s[state] += more->states_s[state];
    sum->outside_s += more->outside_s;
    sum->off_s += more->off_s;
    sum->removed_s += more->removed_s;
    sum->removed_error_s += more->removed_error_s;
    sum->estimated_states |= more->estimated_states;
    sum->states_exact = !sum->estimated_states;
}

// `rows` has one for each of the roster's, from 1. The first takes what is no rank's.
static void add_processes(const struct analysis *analysis, struct rank_row *rows)
{
    const struct defs *defs = analysis->defs;
    for (size_t i = 0; i < analysis->roster.ranks.count; i++) {
        uint32_t id = analysis->roster.ranks.items[i].process;
        const struct def_process *process = &defs->processes.items[id];
        struct ending ending = ending_of(analysis->report, process->ending, process->status);
        rows[i + 1] = (struct rank_row){
            .id = roster_name(&analysis->roster, id),
            .pid = (int64_t)process->pid,
            .exit_status = ending.exit_status,
            .signal = ending.signal,
            .aborted = process->aborted,
            .abort_code = process->aborted ? (int32_t)process->abort_code : NO_CODE,
            .name = text_or_null(process->name),
            .host = host_of_process(defs, id),
            .ending = ending.word,
            .begin_s = seconds(analysis, process->begin),
            .end_s = process->end ? seconds(analysis, process->end) : NAN,
            .traffic_exact = true};
    }
    for (size_t id = 1; id < defs->processes.count; id++) {
        struct rank_row *row = &rows[analysis->roster.rank_of_process[id]];
        time_add(&row->time, &analysis->process_times[id]);
        row->traffic_exact &= flow_is_exact(analysis, id, FLOW_ALL);
    }
}

static void add_traffic(const struct analysis *analysis, struct rank_row *rows)
{
    const struct roster *roster = &analysis->roster;
    TABLE_EACH (channel, analysis->totals, channels) {
        struct rank_row *row = &rows[roster->rank_of_process[channel->process]];
        struct shape shape = shape_of(channel->shape);
        if (!shape.inner)
            volume_add(shape.kind == TRAFFIC_SENT ? &row->sent : &row->received, channel->count,
                       channel->bytes);
    }
    TABLE_EACH (collective, analysis->totals, collectives) {
        struct rank_row *row = &rows[roster->rank_of_process[collective->process]];
        if (shape_of(collective->shape).inner)
            continue;
        row->collectives += collective->count;
        row->collective_sent_bytes += collective->sent;
        row->collective_received_bytes += collective->received;
    }
    TABLE_EACH (access, analysis->totals, accesses) {
        struct shape shape = shape_of(access->shape);
        if (shape.inner || shape.operation >= ACCESS_LIMIT)
            continue;
        volume_add(&rows[roster->rank_of_process[access->process]].accesses[shape.operation],
                   access->count, access->bytes);
        const struct rank *target =
            roster_peer(roster, roster_rank(roster, access->process), access->peer);
        if (target)
            volume_add(&rows[target - roster->ranks.items + 1].targeted, access->count,
                       access->bytes);
    }
}

static void model_add(struct model_sums *sums, uint64_t model, const struct total_profile *row,
                      const struct call_time *time)
{
    sums->calls[model] += row->calls + row->untimed + row->untraced;
    sums->ticks[model] += time->self + time->unseen;
    call_time_add(&sums->time, time);
}

// The share of communication is of the threads that could have any, so that a rank's OpenMP workers
// do not water it down.
static void add_threads(const struct analysis *analysis, const bool *calling, struct rank_row *rows)
{
    TABLE_EACH (thread, analysis->totals, threads) {
        const struct def_thread *def = &analysis->defs->threads.items[thread->thread];
        const struct rank *rank = roster_rank(&analysis->roster, def->process);
        if (!rank || map_get(&analysis->helpers, thread->thread))
            continue;
        struct rank_row *row = &rows[rank - analysis->roster.ranks.items + 1];
        const uint64_t states[] = STATES_OF(thread);
        row->threads += thread->count;
        if (calling[thread->thread] || (!def->number && def->process == rank->process))
            for (size_t state = 0; state < STATE_LIMIT; state++)
                row->calling_s += seconds(analysis, states[state]);
    }
}

static struct model_row model_row_of(const struct analysis *analysis, const struct model_sums *sums,
                                     size_t model)
{
    return (struct model_row){model_word(model), sums->calls[model],
                              sums->ticks[model] * analysis->tick_s};
}

static bool model_is_used(const struct model_sums *sums, size_t model)
{
    return sums->calls[model] || sums->ticks[model] > 0;
}

static void finish_rank(struct analysis *analysis, struct rank_row row,
                        const struct model_sums *sums)
{
    struct balance_row *all = &analysis->report->communication.balance;
    double ticks = sums->time.self + sums->time.unseen;
    row.computing_s = row.time.states_s[STATE_RUNNING];
    row.communication_s = fmin(ticks * analysis->tick_s, row.calling_s);
    row.communication_share = row.communication_s / row.calling_s;
    row.verdict = call_time_verdict(analysis, &sums->time, ticks);
    for (size_t model = MODEL_MPI; model_communicates(model); model++)
        if (model_is_used(sums, model))
            vector_push(&row.models, model_row_of(analysis, sums, model));
    vector_push(&analysis->report->communication.ranks, row);

    all->ranks++;
    all->computing_s += row.computing_s;
    all->communication_s += row.communication_s;
    if (isnan(all->share_min) || row.communication_share < all->share_min) {
        all->share_min = row.communication_share;
        all->least = row.id;
    }
    if (isnan(all->share_max) || row.communication_share > all->share_max) {
        all->share_max = row.communication_share;
        all->most = row.id;
    }
}

// A selection may hold none of the calls that a thread made inside it.
static bool lacks_sums(const struct analysis *analysis)
{
    VECTOR_EACH (subject, &analysis->subjects)
        if (subject->cut && model_communicates(subject->region->model))
            return true;
    return false;
}

static void add_ranks(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    const struct roster *roster = &analysis->roster;
    struct balance_row *balance = &analysis->report->communication.balance;
    size_t count = roster->ranks.count + 1;
    WEFT_SCOPED(memory_drop) struct rank_row *rows = memory_zeroed(count, sizeof *rows);
    WEFT_SCOPED(memory_drop) struct model_sums *sums = memory_zeroed(count, sizeof *sums);
    WEFT_SCOPED(memory_drop) bool *calling = memory_zeroed(defs->threads.count, sizeof *calling);
    WEFT_SCOPED(memory_drop) struct call_time *times = call_times_of_rows(analysis);
    struct model_sums all = {.time.may_lack = lacks_sums(analysis)};
    for (size_t i = 0; i < count; i++)
        sums[i] = all;
    *balance = (struct balance_row){.share_min = NAN,
                                    .share_max = NAN,
                                    .least = {UNKNOWN, UNKNOWN},
                                    .most = {UNKNOWN, UNKNOWN}};
    TABLE_EACH (row, analysis->totals, profile) {
        const struct def_region *region = &defs->regions.items[row->region];
        uint32_t rank = roster->rank_of_process[defs->threads.items[row->thread].process];
        const struct call_time *time = &times[row - TABLE_ROWS(analysis->totals, profile)];
        if (!model_communicates(region->model) || !rank)
            continue;
        calling[row->thread] = true;
        model_add(&sums[rank], region->model, row, time);
        model_add(&all, region->model, row, time);
        balance->setup_s += region->state == STATE_OVERHEAD ? seconds(analysis, row->self) : 0;
    }
    add_processes(analysis, rows);
    add_traffic(analysis, rows);
    add_threads(analysis, calling, rows);
    double calling_s = 0;
    for (size_t i = 1; i < count; i++) {
        calling_s += rows[i].calling_s;
        if (rows[i].threads || !analysis->report->selection.active)
            finish_rank(analysis, rows[i], &sums[i]);
    }
    balance->share = balance->communication_s / calling_s;
    balance->verdict = call_time_verdict(analysis, &all.time, all.time.self + all.time.unseen);
    for (size_t model = MODEL_MPI; model_communicates(model); model++)
        if (model_is_used(&all, model))
            vector_push(&balance->models, model_row_of(analysis, &all, model));
}

void pass_ranks(struct analysis *analysis)
{
    bool *present = &analysis->report->communication.present;
    *present = analysis->roster.ranks.count;
    VECTOR_EACH (region, &analysis->defs->regions)
        *present |= model_communicates(region->model);
    for (size_t number = 1; number <= analysis->roster.jobs.count; number++)
        add_job(analysis, number);
    if (analysis->roster.ranks.count)
        add_ranks(analysis);
}
