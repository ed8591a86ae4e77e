// Locks, and the other things that threads waited on.
#include "analysis/gaps.h"

#define HOLD_TRACING_S 80e-9

static int compare_sites(const void *left, const void *right)
{
    const struct site_row *a = left, *b = right;
    int sign = compare_descending(a->wait_s, b->wait_s);
    if (!sign)
        sign = compare_descending(a->hold_s, b->hold_s);
    return sign ? sign : (a->at.address > b->at.address) - (a->at.address < b->at.address);
}

static int compare_holders(const void *left, const void *right)
{
    const struct holder_row *a = left, *b = right;
    int sign = compare_descending(a->wait_s, b->wait_s);
    return sign ? sign : (a->id.number > b->id.number) - (a->id.number < b->id.number);
}

static int compare_locks(const void *left, const void *right)
{
    const struct lock_row *a = left, *b = right;
    int sign = compare_descending(a->wait_s, b->wait_s);
    if (!sign)
        sign = compare_descending(a->hold_s, b->hold_s);
    return sign ? sign : strcmp(a->id.label, b->id.label);
}

static int compare_waits(const void *left, const void *right)
{
    const struct wait_row *a = left, *b = right;
    int sign = compare_descending(a->wait_s, b->wait_s);
    return sign ? sign : strcmp(a->id.label, b->id.label);
}

// The traced acquisitions that did not wait are a sample of the untraced ones, and stand in for
// them. Each sample includes some tracing that the others did not have: anything up to
// HOLD_TRACING_S. So half of that is taken out, and the other half goes into the error.
static void estimate_hold(const struct analysis *analysis, const struct gaps *gaps,
                          const struct total_locks *lock, struct lock_row *row)
{
    uint64_t unseen = row->acquisitions - lock->traced + lock->unpaired;
    row->hold_s = row->hold_traced_s = seconds(analysis, lock->hold);
    row->hold_max_s = seconds(analysis, lock->hold_max);
    row->hold_error_s = row->hold_coverage = NAN;
    row->hold_exact = row->acquisitions_exact && unseen == 0;
    if (unseen == 0)
        return;
    row->hold_coverage = fmax(1 - (double)unseen / (double)row->acquisitions, 0);
    if (!lock->samples) {
        row->hold_s = NAN;
        if (!lock->traced)
            row->hold_traced_s = row->hold_max_s = NAN;
        return;
    }
    // The totals have estimated most of them from samples of the same thread and time.
    uint64_t estimated =
        estimated_count(lock->estimated, gaps_unseen(analysis, gaps, UNSEEN_HOLDS, lock->object));
    struct estimate rest =
        estimate_from_sample(unseen - (estimated < unseen ? estimated : unseen), lock->samples,
                             lock->sample_hold, lock->sample_squares);
    struct estimate in_gaps = gaps_unseen(analysis, gaps, UNSEEN_HOLD_TICKS, lock->object);
    // The windows' own estimate is multiplied up with its error.
    double gain = lock->estimate ? 1 + in_gaps.sum / (double)lock->estimate : 1;
    rest.sum += in_gaps.sum;
    rest.variance += in_gaps.variance +
                     fmin((gain * gain - 1) * lock->estimate_variance, in_gaps.sum * in_gaps.sum);
    // One holder at a time cannot hold it for longer than the run lasted.
    uint64_t end = defs_run(analysis->defs)->end;
    end = end < analysis->scope->end ? end : analysis->scope->end;
    double room_s = row->id.address && !lock->shared && end > analysis->scope->begin
                        ? fmax(seconds(analysis, end - analysis->scope->begin) - row->hold_s, 0)
                        : INFINITY;
    double estimate_s = fmin(((double)lock->estimate + rest.sum) * analysis->tick_s, room_s);
    double tracing_s = fmin(estimate_s, (double)unseen * HOLD_TRACING_S);
    estimate_s -= tracing_s / 2;
    row->hold_s += estimate_s;
    double scatter_s = Z_95 * sqrt(lock->estimate_variance + rest.variance) * analysis->tick_s;
    row->hold_error_s = fmin(scatter_s + tracing_s / 2, fmax(estimate_s, room_s - estimate_s));
}

static bool may_miss(const struct analysis *analysis, bool has_untraced)
{
    return analysis->scope->has_losses || (analysis->scope->cuts_threads && has_untraced);
}

// Brief waits are added up, and have no moment of their own that a selection could test.
static bool has_brief_waits(const struct analysis *analysis)
{
    TABLE_EACH (row, analysis->whole, profile)
        if (row->brief && analysis->defs->regions.items[row->region].state == STATE_SYNC)
            return true;
    return false;
}

// A thread with too many hot objects counts the rest without their address, and any object of
// that type may be among them. Returns one bit for each such type.
static uint64_t pooled_types(const struct analysis *analysis)
{
    const struct def_object *objects = analysis->defs->objects.items;
    uint64_t types = 0;
    TABLE_EACH (lock, analysis->whole, locks)
        if (lock->object && lock->untraced && !objects[lock->object].address)
            types |= UINT64_C(1) << lock->type % 64;
    TABLE_EACH (wait, analysis->whole, waits)
        if (wait->object && wait->untraced && !objects[wait->object].address)
            types |= UINT64_C(1) << wait->type % 64;
    return types;
}

static bool may_be_pooled(const struct analysis *analysis, uint64_t pooled, uint64_t object,
                          uint64_t type)
{
    return pooled >> type % 64 & 1 && analysis->defs->objects.items[object].address;
}

// The groups that see the waits for an object of this type, and what notifies it.
static uint32_t groups_waiting(const struct gaps *gaps, uint64_t type)
{
    switch (type) {
    case OBJECT_MUTEX:
        return 1u << (gaps->has_slow_path ? GROUP_MUTEX_WAIT : GROUP_MUTEX) |
               1u << GROUP_MUTEX_TIMED;
    case OBJECT_CONDITION:
        return 1u << GROUP_CONDITION;
    case OBJECT_BARRIER:
        return 1u << GROUP_BARRIER;
    case OBJECT_SEMAPHORE:
        return 1u << GROUP_SEMAPHORE;
    case OBJECT_FUTEX:
        return 1u << GROUP_FUTEX | 1u << GROUP_ONCE;
    default:
        return groups_releasing(type);
    }
}

static struct wait_estimate estimate_waits(const struct analysis *analysis, const struct gaps *gaps,
                                           uint64_t object, uint64_t *waits, double *wait_s)
{
    struct estimate count = gaps_unseen(analysis, gaps, UNSEEN_WAITS, object);
    struct estimate ticks = gaps_unseen(analysis, gaps, UNSEEN_WAIT_TICKS, object);
    struct wait_estimate estimate = {estimate_error(count),
                                     estimate_error(ticks) * analysis->tick_s,
                                     estimate_coverage(*waits, count)};
    *waits = estimated_count(*waits, count);
    *wait_s += ticks.sum * analysis->tick_s;
    return estimate;
}

static struct lock_row lock_row(const struct analysis *analysis, const struct gaps *gaps,
                                const struct total_locks *lock, uint64_t pooled, bool briefs)
{
    const struct total_locks *whole = TABLE_FIND(analysis->whole, locks, lock->object, lock->type);
    struct lock_row row = {
        .id = object_name_of(analysis, lock->object, lock->type),
        .acquisitions = lock->traced + lock->untraced,
        .acquisitions_exact = !may_miss(analysis, whole && whole->untraced) &&
                              !may_be_pooled(analysis, pooled, lock->object, lock->type),
        .waits_exact = !may_miss(analysis, briefs && whole && whole->untraced),
        .untraced = lock->untraced,
        .shared = lock->shared,
        .contended = lock->contended,
        .failed = lock->failed,
        .unfinished = lock->unfinished,
        .wait_s = seconds(analysis, lock->wait),
        .wait_max_s = seconds(analysis, lock->wait_max),
    };
    uint32_t out = gaps_around(analysis, gaps, lock->object);
    uint32_t waiting = groups_waiting(gaps, lock->type);
    struct estimate taken = gaps_unseen(analysis, gaps, UNSEEN_ACQUISITIONS, lock->object);
    row.acquisitions_error = estimate_error(taken);
    row.acquisitions_coverage = estimate_coverage(row.acquisitions, taken);
    row.acquisitions = estimated_count(row.acquisitions, taken);
    row.acquisitions_exact &= !(out & (groups_releasing(lock->type) | waiting));
    row.unseen = estimate_waits(analysis, gaps, lock->object, &row.contended, &row.wait_s);
    row.waits_exact &= !(out & waiting) && isnan(row.unseen.coverage);
    estimate_hold(analysis, gaps, lock, &row);
    return row;
}

// Sites and holders under object 0 belong to no one row, and are left out.
void pass_locks(struct analysis *analysis)
{
    struct report *report = analysis->report;
    size_t *numbers = memory_zeroed(analysis->defs->objects.count, sizeof *numbers);
    uint64_t pooled = pooled_types(analysis);
    bool briefs = has_brief_waits(analysis);
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    TABLE_EACH (lock, analysis->totals, locks) {
        vector_push(&report->locks, lock_row(analysis, &gaps, lock, pooled, briefs));
        numbers[lock->object] = lock->object ? report->locks.count : 0;
    }
    TABLE_EACH (site, analysis->totals, lock_sites) {
        struct site_row row = {location_labelled(report, analysis->defs, site->site), site->waits,
                               site->holds, seconds(analysis, site->wait),
                               seconds(analysis, site->hold)};
        if (numbers[site->object])
            vector_push(&report->locks.items[numbers[site->object] - 1].sites, row);
    }
    TABLE_EACH (holder, analysis->totals, lock_holders) {
        struct holder_row row = {thread_name_of(analysis, holder->thread), holder->waits,
                                 seconds(analysis, holder->wait)};
        if (numbers[holder->object])
            vector_push(&report->locks.items[numbers[holder->object] - 1].holders, row);
    }
    free(numbers);
    VECTOR_EACH (lock, &report->locks) {
        vector_sort(&lock->sites, compare_sites);
        vector_sort(&lock->holders, compare_holders);
    }
    vector_sort(&report->locks, compare_locks);
}

static void add_joins(struct analysis *analysis)
{
    TABLE_EACH (join, analysis->totals, joins) {
        const char *name = location_of(analysis->defs, join->entry).function;
        struct wait_row row = {.id = {name, "join", name ? name : "(threads)", .pid = UNKNOWN},
                               .waits = join->waits,
                               .notifies_exact = true,
                               .notifies_error = NAN,
                               .unseen = {NAN, NAN, NAN},
                               .waits_exact = !analysis->scope->has_losses,
                               .wait_s = seconds(analysis, join->wait),
                               .wait_max_s = seconds(analysis, join->wait_max)};
        vector_push(&analysis->report->waits, row);
    }
}

void pass_waits(struct analysis *analysis)
{
    struct report *report = analysis->report;
    size_t *numbers = memory_zeroed(analysis->defs->objects.count, sizeof *numbers);
    uint64_t pooled = pooled_types(analysis);
    bool briefs = has_brief_waits(analysis);
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    TABLE_EACH (wait, analysis->totals, waits) {
        bool had_gaps =
            gaps_around(analysis, &gaps, wait->object) & groups_waiting(&gaps, wait->type);
        struct estimate notifies = gaps_unseen(analysis, &gaps, UNSEEN_NOTIFIES, wait->object);
        const struct total_waits *whole =
            TABLE_FIND(analysis->whole, waits, wait->object, wait->type);
        bool missing = may_miss(analysis, whole && whole->untraced) ||
                       may_be_pooled(analysis, pooled, wait->object, wait->type);
        struct wait_row row = {.id = object_name_of(analysis, wait->object, wait->type),
                               .waits = wait->waits,
                               .failed = wait->failed,
                               .unfinished = wait->unfinished,
                               .notifies =
                                   estimated_count(wait->notifies + wait->untraced, notifies),
                               .notifies_error = estimate_error(notifies),
                               .notifies_exact = !missing && !had_gaps,
                               .waits_exact = !may_miss(analysis, briefs) && !had_gaps,
                               .wait_s = seconds(analysis, wait->wait),
                               .wait_max_s = seconds(analysis, wait->wait_max)};
        row.unseen = estimate_waits(analysis, &gaps, wait->object, &row.waits, &row.wait_s);
        vector_push(&report->waits, row);
        numbers[wait->object] = wait->object ? report->waits.count : 0;
    }
    TABLE_EACH (site, analysis->totals, wait_sites) {
        struct site_row row = {location_labelled(report, analysis->defs, site->site), site->waits,
                               0, seconds(analysis, site->wait), NAN};
        if (numbers[site->object])
            vector_push(&report->waits.items[numbers[site->object] - 1].sites, row);
    }
    free(numbers);
    add_joins(analysis);
    VECTOR_EACH (wait, &report->waits)
        vector_sort(&wait->sites, compare_sites);
    vector_sort(&report->waits, compare_waits);
}
