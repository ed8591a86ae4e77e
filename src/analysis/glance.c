#include "analysis/glance.h"

#include "analysis/pass.h"
#include "trace/trace.h"

#include <xxhash.h>

#define LEAST_SPAN_S 1e-3

struct pairing {
    struct glance *glance;
    const struct report *now, *before;
    struct map earlier; // a key of the table at hand -> its row
};

static uint64_t mix(uint64_t key, const char *text, int64_t number)
{
    return XXH3_64bits_withSeed(text ? text : "", text ? strlen(text) : 0,
                                XXH3_64bits_withSeed(&number, sizeof number, key));
}

static uint64_t key_of_rank(struct rank_name name)
{
    return mix((uint64_t)(name.job == UNKNOWN ? 1 : name.job), NULL, name.rank);
}

// A process may learn its rank between two reports.
static uint64_t key_of_thread(const struct thread_row *row)
{
    return mix(mix((uint64_t)row->id.pid, row->process, row->id.number), NULL, row->tid);
}

static uint64_t key_of_function(const struct function_row *row)
{
    return mix(mix(mix(0, row->name, 0), row->kind, 0), row->at.module,
               strcmp(row->kind, "function") ? (int64_t)row->at.address : 0);
}

static uint64_t key_of_object(const struct object_name *id)
{
    return mix(mix(0, id->type, id->pid), NULL, (int64_t)id->address);
}

static uint64_t key_of_pair(const struct pair_row *row)
{
    return mix(mix(mix(row->inner, row->model, row->from), row->op, row->to), NULL, row->job);
}

static uint64_t key_of_collective(const struct collective_row *row)
{
    return mix(mix(mix(row->inner, row->model, (int64_t)row->size), row->operation, row->job),
               row->label, 0);
}

// Goes through a table's rows, with `old` at the earlier report's row of the same key, or a blank.
#define EACH_PAIRED(row, old, pairing, table, key)                                      \
    map_fini(&(pairing)->earlier);                                                      \
    VECTOR_EACH (row, &(pairing)->before->table)                                        \
        map_put(&(pairing)->earlier, key, (uintptr_t)row);                              \
    VECTOR_EACH (row, &(pairing)->now->table)                                           \
        for (const __typeof__(*row) blank = {0},                                        \
                                    *found = (void *)map_get(&(pairing)->earlier, key), \
                                    *old = found ? found : &blank;                      \
             old; old = NULL)

// An estimate may also shrink, and what was not measured stays so.
static double growth(double now, double before)
{
    return isnan(now) ? now : fmax(now - (isnan(before) ? 0 : before), 0);
}

static double rate(const struct glance *glance, uint64_t now, uint64_t before)
{
    return growth((double)now, (double)before) / glance->span_s;
}

// False if it has no time in the span.
static bool share_out(const struct time_row *now, const struct time_row *before,
                      struct load_row *out)
{
    static const enum activity_share shares[STATE_LIMIT] = {
        SHARE_BUSY, SHARE_WAITING, SHARE_IO, SHARE_IDLE, SHARE_IDLE, SHARE_BUSY, SHARE_WEFT};
    double sum = 0;
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        double more = fmax(growth(now->states_s[state], before->states_s[state]), 0);
        out->shares[shares[state]] += more;
        sum += more;
    }
    for (size_t i = 0; i < SHARE_LIMIT; i++)
        out->shares[i] = sum > 0 ? out->shares[i] / sum : NAN;
    out->overall_busy =
        (now->states_s[STATE_RUNNING] + now->states_s[STATE_OVERHEAD]) / now->measured_s;
    out->exact = now->states_exact;
    return sum > 0;
}

// A call that no hook saw passes for running, unless the monitor has found the thread stuck in it.
static void correct_by_stance(const struct glance *glance, struct load_row *row)
{
    const struct stance_row *stance = row->stance;
    if (!stance || stance->region || stance->away || !(stance->for_s > 0) ||
        (stance->state_id != STANCE_WAITING && stance->state_id != STANCE_IO &&
         stance->state_id != STANCE_SLEEPING))
        return;
    double moved = fmin(stance->for_s / glance->span_s, row->shares[SHARE_BUSY]);
    row->shares[SHARE_BUSY] -= moved;
    row->shares[stance->state_id == STANCE_WAITING ? SHARE_WAITING
                : stance->state_id == STANCE_IO    ? SHARE_IO
                                                   : SHARE_IDLE] += moved;
    row->exact = false;
}

static uint64_t key_of_stance(const struct thread_name *id)
{
    return mix(mix(key_of_rank(id->of), NULL, id->pid), NULL, id->number);
}

static void add_to_group(struct load_row *group, const struct load_row *thread, double weight)
{
    for (size_t i = 0; i < SHARE_LIMIT; i++)
        group->shares[i] += weight * thread->shares[i];
    group->exact &= thread->exact;
    if (!group->stance || (thread->stance && thread->stance->stuck && !group->stance->stuck))
        group->stance = thread->stance;
}

static void settle_group(struct load_row *group)
{
    double sum = 0;
    for (size_t i = 0; i < SHARE_LIMIT; i++)
        sum += group->shares[i];
    for (size_t i = 0; i < SHARE_LIMIT; i++)
        group->shares[i] = sum > 0 ? group->shares[i] / sum : NAN;
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_name *a = &((const struct load_row *)left)->thread->id,
                             *b = &((const struct load_row *)right)->thread->id;
    const int64_t first[] = {a->of.job, a->of.rank, a->pid, a->number},
                  second[] = {b->of.job, b->of.rank, b->pid, b->number};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

static struct load_row group_of(const struct time_row *time, const struct rank_row *rank)
{
    double busy_s = time->states_s[STATE_RUNNING] + time->states_s[STATE_OVERHEAD];
    return (struct load_row){
        .rank = rank, .overall_busy = busy_s / time->measured_s, .exact = true};
}

static void add_loads(struct pairing *pairing)
{
    struct glance *glance = pairing->glance;
    WEFT_SCOPED(map_fini) struct map stances = {0};
    WEFT_SCOPED(map_fini) struct map ranks = {0};
    VECTOR_EACH (stance, &pairing->now->standstill.stances)
        if (!stance->away)
            map_put(&stances, key_of_stance(&stance->id), (uintptr_t)stance);
    VECTOR_EACH (rank, &pairing->now->communication.ranks) {
        vector_push(&glance->ranks, group_of(&rank->time, rank));
        map_put(&ranks, key_of_rank(rank->id), glance->ranks.count);
    }
    glance->all = group_of(&pairing->now->time, NULL);
    bool any_off = false;
    EACH_PAIRED (thread, old, pairing, threads, key_of_thread(thread)) {
        struct load_row row = {thread,
                               .stance = (void *)map_get(&stances, key_of_stance(&thread->id))};
        any_off |= thread->time.off_s > old->time.off_s;
        if (thread->helper || !share_out(&thread->time, &old->time, &row))
            continue;
        correct_by_stance(glance, &row);
        vector_push(&glance->threads, row);
        double weight = fmax(thread->time.measured_s - old->time.measured_s, LEAST_SPAN_S);
        size_t rank =
            thread->id.of.rank == UNKNOWN ? 0 : map_get(&ranks, key_of_rank(thread->id.of));
        add_to_group(&glance->all, &row, weight);
        if (rank)
            add_to_group(&glance->ranks.items[rank - 1], &row, weight);
    }
    vector_sort(&glance->threads, compare_threads);
    settle_group(&glance->all);
    VECTOR_EACH (rank, &glance->ranks)
        settle_group(rank);
    glance->is_paused = (any_off || !pairing->now->threads.count) && !glance->threads.count;
}

static int compare_functions(const void *left, const void *right)
{
    const struct hot_row *a = left, *b = right;
    int sign = compare_descending(a->share, b->share);
    sign = sign ? sign : compare_descending(a->calls_per_s, b->calls_per_s);
    sign = sign ? sign : compare_descending(a->overall_share, b->overall_share);
    return sign ? sign : compare_texts(a->function->label, b->function->label);
}

// The difference of two bounds is no bound.
static enum accuracy accuracy_of_growth(enum accuracy now, enum accuracy before, bool is_recent)
{
    return !is_recent || (now == ACCURACY_EXACT && before == ACCURACY_EXACT) ? now
                                                                             : ACCURACY_ESTIMATE;
}

static void add_functions(struct pairing *pairing)
{
    static const char *const states[] = {"traced", "counted", "turns", "out"};
    struct glance *glance = pairing->glance;
    const struct report *now = pairing->now;
    const struct defs *defs = trace_defs(now->trace);
    WEFT_SCOPED(map_fini) struct map limits = {0}; // the most limited of any living process
    VECTOR_EACH (probe, &defs->probes) {
        const struct def_region *region = &defs->regions.items[probe->region];
        uint64_t key = mix(0, region->name, 0);
        if (probe->state > map_get(&limits, key) &&
            (!now->run.live || !defs->processes.items[probe->process].end))
            map_put(&limits, key, probe->state);
    }
    double measured_s = growth(now->time.measured_s, pairing->before->time.measured_s);
    EACH_PAIRED (function, old, pairing, profile, key_of_function(function)) {
        const struct figures *figures = &function->figures, *earlier = &old->figures;
        uint64_t state = map_get(&limits, mix(0, function->name, 0));
        bool is_function = !strcmp(function->kind, "function");
        bool is_counted = state < PROBE_TURNS && figures->calls_accuracy == ACCURACY_AT_LEAST &&
                          earlier->calls_accuracy == ACCURACY_AT_LEAST;
        enum accuracy calls =
            accuracy_of_growth(figures->calls_accuracy, earlier->calls_accuracy, glance->is_recent);
        vector_push(&glance->functions,
                    (struct hot_row){
                        function, key_of_function(function), is_function ? states[state] : NULL,
                        measured_s > 0
                            ? fmin(growth(figures->self_s, earlier->self_s) / measured_s, 1)
                            : NAN,
                        figures->self_s / now->time.measured_s,
                        state == PROBE_OUT && glance->is_recent
                            ? NAN
                            : rate(glance, figures->calls, earlier->calls),
                        accuracy_of_growth(figures->self_verdict.accuracy,
                                           earlier->self_verdict.accuracy, glance->is_recent),
                        is_counted ? ACCURACY_AT_LEAST : calls});
        if (isnan(figures->self_s))
            vector_last(&glance->functions)->share = NAN;
    }
    vector_sort(&glance->functions, compare_functions);
}

static int compare_locks(const void *left, const void *right)
{
    const struct contention_row *a = left, *b = right;
    int sign = compare_descending(a->waiting_threads, b->waiting_threads);
    sign = sign ? sign : compare_descending(a->uses_per_s, b->uses_per_s);
    return sign ? sign : compare_texts(a->id->label, b->id->label);
}

static void add_lock(struct glance *glance, struct contention_row row)
{
    if (row.waiting_threads > 0 || row.uses_per_s > 0 || row.waits_per_s > 0)
        vector_push(&glance->locks, row);
}

static void add_locks(struct pairing *pairing)
{
    struct glance *glance = pairing->glance;
    EACH_PAIRED (lock, old, pairing, locks, key_of_object(&lock->id))
        add_lock(glance, (struct contention_row){
                             &lock->id, growth(lock->wait_s, old->wait_s) / glance->span_s,
                             lock->wait_s, rate(glance, lock->contended, old->contended),
                             rate(glance, lock->acquisitions, old->acquisitions), lock->waits_exact,
                             lock->acquisitions_exact});
    EACH_PAIRED (wait, old, pairing, waits, key_of_object(&wait->id))
        add_lock(glance,
                 (struct contention_row){
                     &wait->id, growth(wait->wait_s, old->wait_s) / glance->span_s, wait->wait_s,
                     rate(glance, wait->waits, old->waits), NAN, wait->waits_exact, true});
    vector_sort(&glance->locks, compare_locks);
}

static int compare_flows(const void *left, const void *right)
{
    const struct flow_row *a = left, *b = right;
    int sign = compare_descending(a->bytes_per_s, b->bytes_per_s);
    sign = sign ? sign : compare_descending(a->per_s, b->per_s);
    sign = sign ? sign : compare_descending((double)b->from, (double)a->from);
    return sign ? sign : compare_descending((double)b->to, (double)a->to);
}

static void add_flow(struct glance *glance, struct flow_row row, struct volume now,
                     struct volume before)
{
    row.per_s = rate(glance, now.count, before.count);
    row.bytes_per_s = rate(glance, now.bytes, before.bytes);
    row.overall_bytes = now.bytes;
    if (row.per_s > 0)
        vector_push(&glance->flows, row);
}

static void add_flows(struct pairing *pairing)
{
    struct glance *glance = pairing->glance;
    EACH_PAIRED (pair, old, pairing, communication.message_pairs, key_of_pair(pair))
        if (!pair->inner)
            add_flow(
                glance,
                (struct flow_row){"messages", NULL, pair->from, pair->to, .exact = pair->exact},
                pair->volume, old->volume);
    EACH_PAIRED (pair, old, pairing, communication.rma, key_of_pair(pair))
        add_flow(glance,
                 (struct flow_row){pair->op, NULL, pair->from, pair->to, .exact = pair->exact},
                 pair->volume, old->volume);
    EACH_PAIRED (row, old, pairing, communication.collectives, key_of_collective(row))
        if (!row->inner)
            add_flow(glance,
                     (struct flow_row){row->operation, row->label, UNKNOWN, UNKNOWN,
                                       .exact = row->exact},
                     (struct volume){row->calls, row->sent_bytes},
                     (struct volume){old->calls, old->sent_bytes});
    EACH_PAIRED (row, old, pairing, io, mix(0, row->name, 0))
        if (row->read_bytes || row->written_bytes)
            add_flow(glance,
                     (struct flow_row){row->name, NULL, UNKNOWN, UNKNOWN, .exact = row->sums_exact},
                     (struct volume){row->calls, row->read_bytes + row->written_bytes},
                     (struct volume){old->calls, old->read_bytes + old->written_bytes});
    vector_sort(&glance->flows, compare_flows);
}

static double delay_s(const struct report *report)
{
    return report->run.wall_s * report->cost.observed / (1 + report->cost.observed);
}

void glance_init(struct glance *glance, const struct report *report, const struct report *before)
{
    static const struct report none;
    bool is_recent = before && report->run.wall_s - before->run.wall_s > LEAST_SPAN_S;
    struct pairing pairing = {glance, report, .before = is_recent ? before : &none};
    *glance = (struct glance){
        .span_s = fmax(report->run.wall_s - pairing.before->run.wall_s, LEAST_SPAN_S),
        .is_recent = is_recent,
        .rates_exact = !is_recent || !trace_part_count(report->trace),
        .budget =
            isfinite(report->cost.last_budget) ? report->cost.last_budget : report->cost.budget,
        .cost = report->cost.observed,
    };
    double added_s = is_recent ? growth(delay_s(report), delay_s(before)) : NAN;
    if (is_recent)
        glance->cost = added_s < glance->span_s ? added_s / (glance->span_s - added_s) : NAN;
    add_loads(&pairing);
    add_functions(&pairing);
    add_locks(&pairing);
    add_flows(&pairing);
    map_fini(&pairing.earlier);
}

void glance_fini(struct glance *glance)
{
    vector_fini(&glance->ranks);
    vector_fini(&glance->threads);
    vector_fini(&glance->functions);
    vector_fini(&glance->locks);
    vector_fini(&glance->flows);
}
