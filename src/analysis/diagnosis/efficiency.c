// The POP hierarchy of efficiencies. docs/diagnosis.md has the formulas.
#include "analysis/diagnosis/inquiry.h"

// Plain threads are compared if they live this long and work this much, as shares of the run.
#define LEAST_LIFE 0.5
#define LEAST_WORK 0.02
#define LEAST_WORK_OF_MEMBERS 0.9 // as a share of all threads'

static double useful_in(const struct inquiry *inquiry, uint32_t thread, bool in_team)
{
    const uint64_t *spent = inquiry->threads[thread].spent[in_team];
    return (double)(spent[EFFORT_COMPUTE] + spent[EFFORT_SLEEP] + spent[EFFORT_IO]);
}

// Calls that were only added up passed for computing. Where they lay is not known, so a selection
// of regions gets its share by time.
static double summed_of(const struct inquiry *inquiry, uint32_t thread)
{
    const struct course_thread *facts = &inquiry->course.threads[thread];
    double useful = useful_in(inquiry, thread, false) + useful_in(inquiry, thread, true);
    double share = inquiry->scope->regions ? useful / ((double)(facts->end - facts->begin) + 1) : 1;
    return fmin(useful, (double)facts->summed_ticks * share);
}

double efficiency_useful(const struct inquiry *inquiry, uint32_t thread)
{
    return useful_in(inquiry, thread, false) + useful_in(inquiry, thread, true) -
           summed_of(inquiry, thread);
}

double efficiency_uncommunicative(const struct inquiry *inquiry, uint32_t thread)
{
    const struct thread_facts *facts = &inquiry->threads[thread];
    return efficiency_useful(inquiry, thread) +
           (double)(facts->spent[0][EFFORT_RUNTIME] + facts->spent[1][EFFORT_RUNTIME]);
}

static bool is_busy_thread(const struct inquiry *inquiry, uint32_t thread)
{
    const struct course_thread *facts = &inquiry->course.threads[thread];
    double length = (double)(inquiry->end - inquiry->begin);
    return (double)(facts->end - facts->begin) >= LEAST_LIFE * length &&
           (double)inquiry->threads[thread].computed >= LEAST_WORK * length;
}

void efficiency_choose_members(struct inquiry *inquiry)
{
    size_t threads = inquiry->defs->threads.count, members = 0;
    for (uint32_t thread = 1; thread < threads; thread++) {
        const struct course_thread *facts = &inquiry->course.threads[thread];
        members += inquiry->threads[thread].is_member =
            inquiry->threads[thread].is_selected && (facts->communicates || facts->in_team);
    }
    inquiry->members = members;
    if (members)
        return;
    double all = 0, theirs = 0;
    for (uint32_t thread = 1; thread < threads; thread++) {
        double computed =
            inquiry->threads[thread].is_selected ? (double)inquiry->threads[thread].computed : 0;
        all += computed;
        theirs += is_busy_thread(inquiry, thread) ? computed : 0;
        members += computed > 0 && is_busy_thread(inquiry, thread);
    }
    if (!members || theirs < LEAST_WORK_OF_MEMBERS * all)
        return;
    inquiry->members = members;
    for (uint32_t thread = 1; thread < threads; thread++)
        inquiry->threads[thread].is_member =
            inquiry->threads[thread].is_selected && is_busy_thread(inquiry, thread);
}

double efficiency_ideal(const struct inquiry *inquiry, const struct scenario *scenarios)
{
    double summed = 0, callers = 0, most = 0;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++) {
        if (!inquiry->threads[thread].is_member)
            continue;
        most = fmax(most, efficiency_useful(inquiry, thread));
        summed += inquiry->course.threads[thread].communicates ? summed_of(inquiry, thread) : 0;
        callers += inquiry->course.threads[thread].communicates;
    }
    double ideal = scenarios[LANE_IDEAL].span - (callers ? summed / callers : 0);
    return fmin(fmax(ideal, most), scenarios[LANE_AS_IS].span);
}

struct household_work { // a process's
    uint32_t lead;      // its first member, which forks its teams
    double threads, in_teams;
};

static void fill_hybrid(const struct inquiry *inquiry, struct efficiency_row *row, double span)
{
    const struct defs *defs = inquiry->defs;
    WEFT_SCOPED(memory_drop)
    struct household_work *all = memory_zeroed(defs->processes.count, sizeof *all);
    for (uint32_t thread = 1; thread < defs->threads.count; thread++) {
        struct household_work *work = &all[defs->threads.items[thread].process];
        if (!inquiry->threads[thread].is_member)
            continue;
        if (!work->lead ||
            defs->threads.items[thread].number < defs->threads.items[work->lead].number)
            work->lead = thread;
        work->threads++;
        work->in_teams += useful_in(inquiry, thread, true);
    }
    double processes = 0, outside = 0, most_outside = 0, serial_loss = 0, busy = 0;
    for (const struct household_work *work = all; work < all + defs->processes.count; work++) {
        if (!work->lead)
            continue;
        double serial =
            fmax(0, useful_in(inquiry, work->lead, false) - summed_of(inquiry, work->lead));
        double own = inquiry->course.threads[work->lead].communicates
                         ? fmin(efficiency_uncommunicative(inquiry, work->lead), span)
                         : span;
        processes++;
        outside += own;
        most_outside = fmax(most_outside, own);
        serial_loss += serial * (1 - 1 / work->threads);
        busy += serial + work->in_teams / work->threads;
    }
    row->process = outside / processes / span;
    row->process_load_balance = outside / processes / most_outside;
    row->process_communication = most_outside / span;
    row->thread = fmin(1, row->parallel / row->process);
    row->parallel_region = fmin(1, fmax(busy / outside, row->thread));
    row->serial_region = row->thread / row->parallel_region;
    row->additive_load_balance = 1 - (most_outside - outside / processes) / span;
    row->additive_parallel_region = 1 - fmax(0, outside - busy) / processes / span;
    row->additive_serial_region = 1 - serial_loss / processes / span;
    row->additive_thread = row->additive_parallel_region + row->additive_serial_region - 1;
}

static struct efficiency_row blank_row(void)
{
    return (struct efficiency_row){.serialization = NAN,
                                   .transfer = NAN,
                                   .process = NAN,
                                   .process_load_balance = NAN,
                                   .process_communication = NAN,
                                   .thread = NAN,
                                   .parallel_region = NAN,
                                   .serial_region = NAN,
                                   .additive_load_balance = NAN,
                                   .additive_thread = NAN,
                                   .additive_parallel_region = NAN,
                                   .additive_serial_region = NAN,
                                   .ideal_s = NAN,
                                   .instructions = NAN,
                                   .cycles = NAN,
                                   .ipc = NAN,
                                   .frequency_hz = NAN};
}

static void fill_ratios(struct efficiency_row *row)
{
    row->runtime_s = fmax(row->runtime_s, row->useful_max_s);
    row->useful_mean_s = row->useful_s / (double)row->threads;
    row->parallel = row->useful_mean_s / row->runtime_s;
    row->load_balance = row->useful_mean_s / row->useful_max_s;
    row->communication = row->useful_max_s / row->runtime_s;
    row->present = row->useful_s > 0;
}

void efficiency_fill(struct inquiry *inquiry, const struct scenario *scenarios)
{
    const struct defs *defs = inquiry->defs;
    struct efficiency_row row = blank_row();
    WEFT_SCOPED(map_fini) struct map ranks = {0};
    double counts[USEFUL_COUNT_LIMIT] = {0}, counted_s = 0;
    bool has_teams = false;
    uint32_t job = 0;
    row.exact = !inquiry->scope->has_losses;
    for (uint32_t thread = 1; thread < defs->threads.count; thread++) {
        const struct course_thread *facts = &inquiry->course.threads[thread];
        const struct rank *rank =
            roster_rank(&inquiry->roster, defs->threads.items[thread].process);
        // Without its parallel regions or its waits, a thread's time is a blank. Jobs cannot be
        // compared.
        if (inquiry->threads[thread].is_selected && facts->hides_teams)
            return;
        if (!inquiry->threads[thread].is_member)
            continue;
        if ((rank && job && rank->job != job) || facts->hides_waits)
            return;
        if (rank)
            map_put(&ranks, rank->rank, job = rank->job);
        double useful_s = efficiency_useful(inquiry, thread) * inquiry->tick_s;
        row.threads++;
        row.useful_s += useful_s;
        row.useful_max_s = fmax(row.useful_max_s, useful_s);
        row.exact &= !facts->took_turns && !(facts->summed_ticks && inquiry->scope->regions);
        has_teams |= facts->in_team;
        counted_s += (double)inquiry->threads[thread].computed * inquiry->tick_s;
        for (size_t i = 0; i < USEFUL_COUNT_LIMIT; i++)
            counts[i] += facts->counts[i];
    }
    if (!row.threads)
        return;
    row.ranks = ranks.count;
    row.runtime_s = scenarios[LANE_AS_IS].span * inquiry->tick_s;
    fill_ratios(&row);
    row.ideal_s = fmax(efficiency_ideal(inquiry, scenarios) * inquiry->tick_s, row.useful_max_s);
    row.serialization = row.useful_max_s / row.ideal_s;
    row.transfer = row.ideal_s / row.runtime_s;
    if (has_teams)
        fill_hybrid(inquiry, &row, row.runtime_s / inquiry->tick_s);
    if (!inquiry->scope->regions) { // readings are not kept by region
        row.instructions = counts[USEFUL_INSTRUCTIONS] > 0 ? counts[USEFUL_INSTRUCTIONS] : NAN;
        row.cycles = counts[USEFUL_CYCLES] > 0 ? counts[USEFUL_CYCLES] : NAN;
        row.ipc = row.instructions / row.cycles;
        row.frequency_hz = row.cycles / counted_s;
    }
    inquiry->report->diagnosis.efficiency = row;
}

// Totals do not tell when a call was made, so all ranks are taken to have run equally long.
void efficiency_from_totals(struct report *report)
{
    const struct communication *communication = &report->communication;
    struct efficiency_row row = blank_row();
    if (!communication->ranks.count || communication->jobs.count > 1 ||
        report->parallel_regions.count)
        return;
    double setup_s = communication->balance.setup_s / (double)communication->ranks.count;
    VECTOR_EACH (rank, &communication->ranks) {
        row.ranks = ++row.threads;
        row.useful_s += rank->computing_s;
        row.useful_max_s = fmax(row.useful_max_s, rank->computing_s);
        row.runtime_s += (rank->computing_s + rank->communication_s - setup_s) /
                         (double)communication->ranks.count;
    }
    fill_ratios(&row);
    report->diagnosis.efficiency = row;
}
