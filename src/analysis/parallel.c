// Parallel regions, and where tasks were made.
#include "analysis/gaps.h"

#define TEAM_TRACING_S 600e-9
#define WORK_GROUPS (1u << GROUP_OMP_PARALLEL | 1u << GROUP_OMP_WORK | 1u << GROUP_OMP_CHUNK)

struct untimed { // a region's executions that were only counted, or not even seen
    struct estimate unseen, wall;
    double timed;     // how many of them `wall` is of
    double forkers_s; // the lives of the threads that forked them
};

static void add_untimed(const struct analysis *analysis, const struct gaps *gaps, uint64_t region,
                        struct untimed *sum)
{
    const struct total_untraced_teams *counted =
        TABLE_FIND(analysis->totals, untraced_teams, 0, region);
    struct estimate in_gaps = gaps_unseen(analysis, gaps, UNSEEN_TEAM_TICKS, region);
    gaps_add_unseen(analysis, gaps, UNSEEN_FORKS, region, &sum->unseen);
    sum->timed += gaps_unseen(analysis, gaps, UNSEEN_TEAMS, region).sum;
    sum->wall.sum += in_gaps.sum;
    sum->wall.variance += in_gaps.variance;
    if (!counted || !(counted->wall > 0))
        return;
    double gain = 1 + in_gaps.sum / counted->wall; // the windows' error is multiplied up too
    sum->timed += (double)counted->forks;
    sum->wall.sum += counted->wall;
    sum->wall.variance += fmin(gain * gain * counted->variance, pow(gain * counted->wall, 2));
}

// Each sample includes some tracing that the others did not have: anything up to TEAM_TRACING_S.
// So half of that is taken out, and the other half goes into the error.
static void estimate_wall(const struct analysis *analysis, struct parallel_row *row,
                          const struct untimed *untimed, double executions)
{
    if (!(untimed->timed >= 1) || !(untimed->wall.sum > 0) || isnan(row->total_s))
        return;
    double scale = fmax(executions / untimed->timed, 1) * analysis->tick_s;
    double wall_s = untimed->wall.sum * scale;
    double tracing_s = fmin(wall_s, executions * TEAM_TRACING_S);
    double room_s = untimed->forkers_s > 0 ? fmax(untimed->forkers_s - row->total_s, 0) : INFINITY;
    row->total_s += (fmin(wall_s - tracing_s, room_s) + fmin(wall_s, room_s)) / 2;
    row->total_error_s = fmin(Z_95 * sqrt(untimed->wall.variance) * scale + tracing_s / 2, room_s);
}

static void add_team(const struct analysis *analysis, struct parallel_row *row,
                     const struct total_teams *team)
{
    row->count += team->forks;
    row->total_s = (isnan(row->total_s) ? 0 : row->total_s) + seconds(analysis, team->wall);
    row->max_s = fmax(row->max_s, seconds(analysis, team->wall_max));
    if (team->outer) {
        row->nested_count += team->forks;
        row->nested_in = subject_of(analysis, team->outer)->row.label;
    }
}

static void add_member(const struct analysis *analysis, struct parallel_row *row,
                       const struct total_members *totals)
{
    struct member_row member = {.team_size = totals->seat >> SEAT_BITS,
                                .index = totals->seat & ((1u << SEAT_BITS) - 1),
                                .count = totals->count};
    const uint64_t states[] = STATES_OF(totals);
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        member.states_s[state] = seconds(analysis, states[state]);
        row->states_s[state] += member.states_s[state];
    }
    vector_push(&row->members, member);
}

static int compare_members(const void *left, const void *right)
{
    const struct member_row *a = left, *b = right;
    if (a->team_size != b->team_size)
        return a->team_size < b->team_size ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

// Teams of each size are balanced among themselves, and weigh by their time. A team with members
// that were not measured has no balance.
static double load_balance(const struct parallel_row *row)
{
    double means_s = 0, maxima_s = 0;
    for (size_t first = 0, end = 0; first < row->members.count; first = end) {
        uint64_t size = row->members.items[first].team_size;
        double sum_s = 0, max_s = 0;
        for (; end < row->members.count && row->members.items[end].team_size == size; end++) {
            sum_s += row->members.items[end].states_s[STATE_RUNNING];
            max_s = fmax(max_s, row->members.items[end].states_s[STATE_RUNNING]);
        }
        if (end - first != size)
            return NAN;
        means_s += sum_s / (double)size;
        maxima_s += max_s;
    }
    return maxima_s > 0 ? fmin(means_s / maxima_s, 1) : NAN;
}

static void finish_row(const struct analysis *analysis, struct parallel_row *row,
                       const struct subject *subject, const struct untimed *untimed)
{
    uint64_t untraced = subject->row.figures.untraced_calls;
    vector_sort(&row->members, compare_members);
    row->load_balance = load_balance(row);
    if (row->members.count) {
        row->team_min = row->members.items[0].team_size;
        row->team_max = vector_last(&row->members)->team_size;
    } else {
        for (size_t state = 0; state < STATE_LIMIT; state++)
            row->states_s[state] = NAN;
    }
    uint64_t traced = row->count;
    row->count_error = estimate_error(untimed->unseen);
    row->count_coverage = estimate_coverage(traced + untraced, untimed->unseen);
    row->count = estimated_count(traced + untraced, untimed->unseen);
    row->count_exact = subject->row.figures.calls_exact && isnan(row->count_error);
    row->times_exact = row->count_exact && !untraced && subject->row.figures.total_exact;
    row->time_coverage = row->count > traced ? (double)traced / (double)row->count : NAN;
    row->total_traced_s = row->total_s;
    row->total_error_s = NAN;
    estimate_wall(analysis, row, untimed, (double)(row->count - traced));
    // Compensation takes the same share of the wall time as of the members' time.
    const struct figures *figures = &subject->row.figures;
    if (figures->all_timed && row->count == traced && !figures->total_exact)
        row->total_error_s = figures->total_verdict.error_s * ratio(row->total_s, figures->total_s);
}

static int compare_regions(const void *left, const void *right)
{
    const struct parallel_row *a = left, *b = right;
    int sign = compare_descending(a->total_s, b->total_s);
    return sign ? sign : strcmp(a->label, b->label);
}

static int compare_task_sites(const void *left, const void *right)
{
    const struct task_site_row *a = left, *b = right;
    if (a->created != b->created)
        return a->created > b->created ? -1 : 1;
    return (a->at.address > b->at.address) - (a->at.address < b->at.address);
}

void pass_parallel(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct parallel_row *rows = memory_zeroed(analysis->subjects.count, sizeof *rows);
    for (size_t id = 0; id < analysis->subjects.count; id++) {
        const struct function_row *named = &analysis->subjects.items[id].row;
        rows[id] = (struct parallel_row){.name = named->name,
                                         .label = named->label,
                                         .under = named->under,
                                         .at = named->at,
                                         .total_s = NAN,
                                         .max_s = NAN,
                                         .chunks = named->chunks,
                                         .iterations = named->iterations,
                                         .work_exact = named->work_exact};
    }
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    WEFT_SCOPED(memory_drop)
    struct untimed *untimed = memory_zeroed(analysis->subjects.count, sizeof *untimed);
    for (size_t region = 1; region < analysis->defs->regions.count; region++)
        if (analysis->defs->regions.items[region].role == ROLE_PARALLEL)
            add_untimed(analysis, &gaps, region, &untimed[analysis->subject_ids[region]]);
    TABLE_EACH (row, analysis->totals, profile) {
        const struct total_threads *thread = TABLE_FIND(analysis->totals, threads, row->thread, 0);
        if (row->untraced)
            untimed[analysis->subject_ids[row->region]].forkers_s +=
                row->thread && thread && thread->end > thread->begin
                    ? seconds(analysis, thread->end - thread->begin)
                    : INFINITY;
    }
    TABLE_EACH (team, analysis->totals, teams)
        add_team(analysis, &rows[analysis->subject_ids[team->region]], team);
    TABLE_EACH (member, analysis->totals, members) {
        struct total_members merged = *member;
        merged.region = analysis->subject_ids[member->region];
        tables_add(&analysis->by_subject, TABLE_members, &merged);
    }
    TABLE_EACH (member, &analysis->by_subject, members)
        add_member(analysis, &rows[member->region], member);
    for (size_t id = 0; id < analysis->subjects.count; id++) {
        const struct subject *subject = &analysis->subjects.items[id];
        if (subject->seen && subject->region->role == ROLE_PARALLEL) {
            finish_row(analysis, &rows[id], subject, &untimed[id]);
            rows[id].work_exact &= !(gaps.any & WORK_GROUPS);
            vector_push(&report->parallel_regions, rows[id]);
        } else {
            vector_fini(&rows[id].members);
        }
    }
    free(rows);
    vector_sort(&report->parallel_regions, compare_regions);

    bool all_traced = !analysis->scope->has_losses && !(gaps.any >> GROUP_OMP_TASK & 1);
    VECTOR_EACH (subject, &analysis->subjects)
        all_traced &= subject->region->role != ROLE_TASK || subject->row.figures.all_timed;
    TABLE_EACH (site, analysis->totals, tasks)
        vector_push(&report->task_sites,
                    (struct task_site_row){location_of(analysis->defs, site->site), site->created,
                                           site->dependences, all_traced});
    vector_sort(&report->task_sites, compare_task_sites);
}
