// Parallel regions, and where tasks were made.
#include "analysis/pass.h"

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

static void finish_row(struct parallel_row *row, const struct subject *subject)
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
    row->count += untraced;
    row->count_exact = subject->row.figures.calls_exact;
    row->times_exact = row->count_exact && !untraced && subject->row.figures.total_exact;
    row->time_coverage = untraced ? 1 - (double)untraced / (double)row->count : NAN;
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
            finish_row(&rows[id], subject);
            vector_push(&report->parallel_regions, rows[id]);
        } else {
            vector_fini(&rows[id].members);
        }
    }
    free(rows);
    vector_sort(&report->parallel_regions, compare_regions);

    bool all_traced = !analysis->scope->has_losses;
    VECTOR_EACH (subject, &analysis->subjects)
        all_traced &= subject->region->role != ROLE_TASK || subject->row.figures.all_timed;
    TABLE_EACH (site, analysis->totals, tasks)
        vector_push(&report->task_sites,
                    (struct task_site_row){location_of(analysis->defs, site->site), site->created,
                                           site->dependences, all_traced});
    vector_sort(&report->task_sites, compare_task_sites);
}
