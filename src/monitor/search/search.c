// The search as a client of the governor: how much it may spend, and what its instruments cost.
#include "monitor/search/state.h"

#include <math.h>

#define SEARCH_SHARE 0.2 // of the budget
#define SLICES_SHARE 0.4 // of that, for gathering the evidence
#define STACKS_SHARE 0.4 // of the rest, at most
#define SAVED_NS 2000e6  // what it leaves unspent is kept for this long
#define ADVANCED_NS 1000e6
#define SAMPLE_BOOST 0.6

// A slice at the usual budget. A smaller one has fewer samples and windows, so its slices are
// longer.
#define SLICE_NS 60e6
#define USUAL_BUDGET 0.05
#define LEAST_SLICE_NS 35e6
#define MOST_SLICE_NS 2000e6
#define PHASE_NS 700e6 // for which a change must last
#define LEAST_HOLD 8

#define SMALL_CALL_NS 100.0
#define READING_NS 1500.0 // of an experiment, and more for each observation
#define OBSERVATION_NS 15.0
#define FIRST_PEEK_NS 25e3

static double budget_of(const struct monitor *monitor)
{
    return monitor->options->budget_ppm ? monitor->options->budget_ppm / 1e6 : 1;
}

static double room_of(const struct monitor *monitor)
{
    return SEARCH_SHARE * budget_of(monitor) * monitor->governor.throttle;
}

static double usual_slice_ns(const struct monitor *monitor)
{
    return fmin(fmax(SLICE_NS * sqrt(USUAL_BUDGET / budget_of(monitor)), LEAST_SLICE_NS),
                MOST_SLICE_NS);
}

static void store_phase(void *context)
{
    struct monitor *monitor = context;
    rows_store(monitor);
    monitor->search->stored.count = 0;
}

void search_start(struct monitor *monitor)
{
    if (!monitor->options->search)
        return;
    struct search *search = monitor->search = NEW(struct search);
    search->consultant = (struct consultant){.paths = &search->paths,
                                             .context = monitor,
                                             .line_of = foci_line,
                                             .price_count = counting_price,
                                             .end_phase = store_phase};
    consultant_start(&search->consultant, 0);
}

// Stacks that are too dear for every look are read less often.
static double peek_gap_ticks(const struct monitor *monitor)
{
    return monitor->search->peek_work * search_competition(monitor) /
           (STACKS_SHARE * (1 - SLICES_SHARE) * room_of(monitor));
}

static struct tariff tariff_of(const struct monitor *monitor)
{
    const struct search *search = monitor->search;
    const struct governor *governor = &monitor->governor;
    double per_ns = governor->ticks_per_ns, competition = search_competition(monitor);
    double reading_ns = READING_NS + OBSERVATION_NS * search->mean_observations;
    // A sample costs the monitor about as much as its thread.
    double samples = SAMPLE_BOOST * SAMPLE_SHARE * budget_of(monitor) * (1 + competition);
    return (struct tariff){.room = (1 - SLICES_SHARE) * room_of(monitor),
                           .is_in_debt = search->credit < 0,
                           .reading = reading_ns * per_ns * competition / search->slice_ticks,
                           .stacks = search->peek_work * competition /
                                     fmax(governor->gap_ns * per_ns, peek_gap_ticks(monitor)),
                           .samples = governor->throttle < 1 ? INFINITY : samples};
}

static void keep_books(struct monitor *monitor, double ticks)
{
    struct search *search = monitor->search;
    double per_ns = monitor->governor.ticks_per_ns;
    double bought = monitor->governor.sample_boost * SAMPLE_SHARE * budget_of(monitor) * ticks;
    double spent = search->fresh_work * search_competition(monitor) + search->fresh_cost + bought;
    search->credit = fmin(search->credit + room_of(monitor) * ticks - spent,
                          SEARCH_SHARE * budget_of(monitor) * SAVED_NS * per_ns);
    search->fresh_work = search->fresh_cost = 0;
    // Experiments that cost more than was predicted would otherwise keep it in debt for ever.
    double work = search->slice_work + (search->credit < 0 ? search->step_work : 0);
    double affordable = work * search_competition(monitor) / (SLICES_SHARE * room_of(monitor));
    search->slice_ticks =
        fmin(fmax(usual_slice_ns(monitor) * per_ns, affordable), MOST_SLICE_NS * per_ns);
}

static double own_ticks(const struct monitor *monitor)
{
    return (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) * monitor->governor.ticks_per_ns;
}

// The first slices are dear with names that are met for the first time.
static void follow_work(double *mean, double work)
{
    *mean += (fmin(work, 2 * *mean + SLICE_NS / 1000) - *mean) / 4;
}

static void end_slice(struct monitor *monitor, uint64_t now)
{
    struct search *search = monitor->search;
    struct consultant *consultant = &search->consultant;
    double began = own_ticks(monitor);
    counting_collect(monitor);
    slices_close(monitor, now);
    double closed = own_ticks(monitor);
    follow_work(&search->slice_work, closed - began);
    search->mean_observations += ((double)search->evidence.count - search->mean_observations) / 4;
    keep_books(monitor, (double)(now - consultant->now));

    search->mean_slice +=
        ((double)(now - consultant->now) - search->mean_slice) / fmin(consultant->slice + 1, 8);
    if (!consultant->is_wary)
        consultant->hold = (size_t)fmax(
            PHASE_NS * monitor->governor.ticks_per_ns / search->mean_slice, LEAST_HOLD);
    struct tariff tariff = tariff_of(monitor);
    search->room = tariff.room;
    consultant_step(consultant, &search->evidence, &tariff, now);
    search->evidence.count = 0;
    rows_tell(monitor);
    counting_begin(monitor);
    follow_work(&search->step_work, own_ticks(monitor) - closed);
    monitor->governor.search_cost = consultant->cost;
    monitor->governor.sample_boost = consultant->wants_samples ? SAMPLE_BOOST : 0;
}

void search_look(struct monitor *monitor, uint64_t now)
{
    struct search *search = monitor->search;
    if (!search)
        return;
    double per_ns = monitor->governor.ticks_per_ns;
    if (!(search->slice_ticks > 0)) { // the clock's rate is known by now
        search->consultant.small_call_ticks = SMALL_CALL_NS * per_ns;
        search->slice_ticks = usual_slice_ns(monitor) * per_ns;
        search->peek_work = FIRST_PEEK_NS * per_ns;
        search->credit = SEARCH_SHARE * budget_of(monitor) * ADVANCED_NS * per_ns;
    }
    double half_gap = monitor->governor.gap_ns * per_ns / 2;
    bool ends_slice =
        (double)now - (double)search->consultant.now + half_gap >= search->slice_ticks;
    bool peeks = search->consultant.wants_stacks &&
                 (double)(now - search->peeked_at) + half_gap >= peek_gap_ticks(monitor);
    if (!ends_slice && !peeks)
        return;
    double began = own_ticks(monitor);
    if (peeks) {
        search->peeked_at = now;
        stacks_peek_at_some(monitor);
        double work = fmin(own_ticks(monitor) - began, 4 * FIRST_PEEK_NS * STACKS_A_LOOK * per_ns);
        search->peek_work += (work - search->peek_work) / 8;
    }
    if (ends_slice)
        end_slice(monitor, now);
    search->fresh_work += own_ticks(monitor) - began;
}

uint64_t search_tend(struct monitor *monitor)
{
    return monitor->search ? counting_tend(monitor) : UINT64_MAX;
}

void search_report(struct monitor *monitor, uint64_t end, bool finally)
{
    struct search *search = monitor->search;
    if (!search)
        return;
    if (!finally) {
        rows_store(monitor);
        return;
    }
    consultant_finish(&search->consultant,
                      end > search->consultant.now ? end : search->consultant.now);
    monitor->search = NULL;
}
