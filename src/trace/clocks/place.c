// The clocks as far as the definitions tell. Real-time clocks are believed unless they contradict
// the start of a job: no rank gets through its runtime's start-up before all have begun.
#include "base/map.h"
#include "trace/clocks/align.h"

#include <math.h>
#include <xxhash.h>

#define CYCLES_PER_TICK 4
// A counter that is this far from the real-time clock was reset between two parts.
#define RESET_S 1.0
#define RESET_SHARE 1e-3

struct host {
    const struct part *first, *longest; // the longest has the best measure of the tick
    bool has_threads, placed;
    double real_start, start; // of its tick 0, in ticks after the reference's
};

struct arrival { // of one job's ranks on one host, in ticks after that host's start
    uint64_t job;
    size_t host;
    double last_begun, first_joined;
};

struct placing {
    struct trace *trace;
    VECTOR(struct host) hosts; // as the trace's clocks
    double tick_s;
};

static double seconds_between(uint64_t from_ns, uint64_t to_ns)
{
    return 1e-9 * (double)(int64_t)(to_ns - from_ns);
}

static bool shares_counter(const struct part *a, const struct part *b)
{
    const struct def_run *ours = defs_run(&a->defs), *theirs = defs_run(&b->defs);
    double real_s = seconds_between(ours->started_unix_ns, theirs->started_unix_ns);
    double ticks = (double)(int64_t)(theirs->start_cycles - ours->start_cycles) / CYCLES_PER_TICK;
    bool has_rate = a->defs.anchors.count > 2;
    if (!has_rate && b->defs.anchors.count < 3)
        return true;
    double counted_s = ticks * defs_seconds_per_tick(has_rate ? &a->defs : &b->defs);
    return fabs(counted_s - real_s) <= RESET_S + RESET_SHARE * fabs(real_s);
}

static uint64_t anchored_ticks(const struct part *part)
{
    if (part->defs.anchors.count < 3)
        return 0;
    uint64_t first = part->defs.anchors.items[1].ticks;
    uint64_t last = vector_last(&part->defs.anchors)->ticks;
    return last > first ? last - first : 0;
}

static void add_to_host(struct placing *placing, struct map *known, struct part *part)
{
    const struct def_run *run = defs_run(&part->defs);
    uint64_t key = XXH3_64bits_withSeed(run->host, strlen(run->host),
                                        XXH3_64bits(run->boot_id, strlen(run->boot_id)));
    bool can_share = *run->boot_id && run->start_cycles;
    size_t number = can_share ? map_get(known, key) : 0;
    if (!number || !shares_counter(placing->hosts.items[number - 1].longest, part)) {
        vector_push(&placing->hosts, (struct host){.first = part, .longest = part});
        number = placing->hosts.count;
        if (can_share)
            map_put(known, key, number);
    }
    struct host *host = &placing->hosts.items[number - 1];
    if (run->start_cycles < defs_run(&host->first->defs)->start_cycles)
        host->first = part;
    if (anchored_ticks(part) > anchored_ticks(host->longest))
        host->longest = part;
    host->has_threads |= part->defs.threads.count > 1;
    part->clock = &placing->trace->clocks.items[number - 1];
}

static bool has_ranks(const struct part *part)
{
    VECTOR_EACH (process, &part->defs.processes)
        if (process->ranks > 1)
            return true;
    return false;
}

// The reference is the first host with a rank, since messages can tie the others to it.
static void find_hosts(struct placing *placing)
{
    struct trace *trace = placing->trace;
    WEFT_SCOPED(map_fini) struct map known = {0};
    vector_extend(&trace->clocks, trace->parts.count); // the parts point into it
    VECTOR_EACH (part, &trace->parts)
        if (has_ranks(*part))
            add_to_host(placing, &known, *part);
    VECTOR_EACH (part, &trace->parts)
        if (!(*part)->clock)
            add_to_host(placing, &known, *part);
    trace->clocks.count = placing->hosts.count;
}

static void set_starts(struct placing *placing)
{
    struct trace *trace = placing->trace;
    VECTOR_EACH (each, &trace->parts) {
        struct part *part = *each;
        const struct host *host = &placing->hosts.items[part->clock - trace->clocks.items];
        const struct def_run *run = defs_run(&part->defs);
        part->start =
            (run->start_cycles - defs_run(&host->first->defs)->start_cycles) / CYCLES_PER_TICK;
        uint64_t end = time_plus(part->start, run->end);
        part->clock->length = end > part->clock->length ? end : part->clock->length;
    }
}

// The merged tick is the reference's. A host that lost its anchors is taken to have the same.
static void set_rates(struct placing *placing)
{
    struct trace *trace = placing->trace;
    const struct host *ruler = placing->hosts.items;
    VECTOR_EACH (host, &placing->hosts)
        if (!anchored_ticks(ruler->longest))
            ruler = host;
    const struct defs *own = &ruler->longest->defs;
    if (anchored_ticks(ruler->longest)) {
        defs_add(trace->defs, DEFS_ANCHOR, &own->anchors.items[1]);
        defs_add(trace->defs, DEFS_ANCHOR, vector_last(&own->anchors));
    }
    placing->tick_s = defs_seconds_per_tick(trace->defs);
    for (size_t i = 0; i < placing->hosts.count; i++) {
        struct host *host = &placing->hosts.items[i];
        struct host_clock *clock = &trace->clocks.items[i];
        const struct def_run *run = defs_run(&host->first->defs);
        clock->unix_ns = run->started_unix_ns;
        clock->rate = anchored_ticks(host->longest)
                          ? defs_seconds_per_tick(&host->longest->defs) / placing->tick_s
                          : 1;
        clock->told = (struct trace_clock){run->host, CLOCK_BY_REAL_TIME, 0, NAN, NAN, NAN, NAN};
        if (clock->unix_ns && trace->clocks.items->unix_ns)
            host->real_start =
                seconds_between(trace->clocks.items->unix_ns, clock->unix_ns) / placing->tick_s;
        host->start = host->real_start;
    }
    trace->clocks.items->told =
        (struct trace_clock){.host = trace->clocks.items->told.host, .basis = CLOCK_IS_REFERENCE};
    placing->hosts.items->placed = true;
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    if (a->job != b->job)
        return a->job < b->job ? -1 : 1;
    return (a->host > b->host) - (a->host < b->host);
}

static void place_by_arrival(struct placing *placing, const struct arrival *arrival,
                             const struct arrival *anchor)
{
    struct host *host = &placing->hosts.items[arrival->host];
    struct trace_clock *told = &placing->trace->clocks.items[arrival->host].told;
    double base = placing->hosts.items[anchor->host].start;
    double earliest = base + anchor->last_begun - arrival->first_joined;
    double latest = base + anchor->first_joined - arrival->last_begun;
    if (host->start < earliest || host->start > latest) {
        host->start = base + anchor->first_joined - arrival->first_joined;
        told->basis = CLOCK_BY_START;
    }
    told->uncertainty_s = fmax(host->start - earliest, latest - host->start) * placing->tick_s +
                          placing->trace->clocks.items[anchor->host].told.uncertainty_s;
    host->placed = true;
}

static void place_job(struct placing *placing, const struct arrival *arrivals, size_t count)
{
    const struct arrival *anchor = arrivals;
    for (size_t i = count; i--;)
        if (placing->hosts.items[arrivals[i].host].placed)
            anchor = &arrivals[i];
    placing->hosts.items[anchor->host].placed |= arrivals[count - 1].host != arrivals->host;
    for (size_t i = 0; i < count; i++)
        if (!placing->hosts.items[arrivals[i].host].placed && &arrivals[i] != anchor)
            place_by_arrival(placing, &arrivals[i], anchor);
}

static void place_jobs(struct placing *placing)
{
    struct trace *trace = placing->trace;
    VECTOR(struct arrival) arrivals = {0};
    VECTOR_EACH (each, &trace->parts) {
        const struct part *part = *each;
        double start = (double)part->start, rate = part->clock->rate;
        VECTOR_EACH (row, &part->defs.processes)
            if (row->ranks > 1 && row->joined)
                vector_push(&arrivals,
                            (struct arrival){row->job, (size_t)(part->clock - trace->clocks.items),
                                             (start + (double)row->begin) * rate,
                                             (start + (double)row->joined) * rate});
    }
    vector_sort(&arrivals, compare_arrivals);
    size_t kept = 0;
    VECTOR_EACH (arrival, &arrivals) {
        struct arrival *last = kept ? &arrivals.items[kept - 1] : NULL;
        if (last && !compare_arrivals(last, arrival)) {
            last->last_begun = fmax(last->last_begun, arrival->last_begun);
            last->first_joined = fmin(last->first_joined, arrival->first_joined);
        } else {
            arrivals.items[kept++] = *arrival;
        }
    }
    for (size_t first = 0, end = 0; first < kept; first = end) {
        while (end < kept && arrivals.items[end].job == arrivals.items[first].job)
            end++;
        place_job(placing, arrivals.items + first, end - first);
    }
    vector_fini(&arrivals);
}

static double length_of(const struct placing *placing, size_t host)
{
    const struct host_clock *clock = &placing->trace->clocks.items[host];
    return (double)clock->length * clock->rate;
}

// A host that measured nothing ran a launcher, so the job lay within its time.
static void place_launchers(struct placing *placing)
{
    double begin = INFINITY, end = -INFINITY;
    for (size_t i = 0; i < placing->hosts.count; i++) {
        const struct host *host = &placing->hosts.items[i];
        if (host->has_threads || host->placed) {
            begin = fmin(begin, host->start);
            end = fmax(end, host->start + length_of(placing, i));
        }
    }
    for (size_t i = 0; i < placing->hosts.count; i++) {
        struct host *host = &placing->hosts.items[i];
        double flush = end - length_of(placing, i);
        double start = fmin(fmax(host->start, fmin(begin, flush)), fmax(begin, flush));
        if (!host->has_threads && !host->placed && start != host->start) {
            host->start = start;
            placing->trace->clocks.items[i].told.basis = CLOCK_BY_START;
        }
    }
}

static void set_offsets(struct placing *placing)
{
    struct trace *trace = placing->trace;
    double origin = 0;
    VECTOR_EACH (host, &placing->hosts)
        origin = fmin(origin, round(host->start));
    for (size_t i = 0; i < placing->hosts.count; i++) {
        const struct host *host = &placing->hosts.items[i];
        struct host_clock *clock = &trace->clocks.items[i];
        clock->offset = ticks_within_limit(round(host->start) - origin);
        clock->told.offset_s = (host->real_start - host->start) * placing->tick_s;
    }
}

static void note_wrong_clocks(struct trace *trace)
{
    const struct trace_clock *worst = NULL;
    size_t count = 0;
    VECTOR_EACH (clock, &trace->clocks) {
        if (clock->told.basis != CLOCK_BY_START || fabs(clock->told.offset_s) < 0.1)
            continue;
        count++;
        if (!worst || fabs(clock->told.offset_s) > fabs(worst->offset_s))
            worst = &clock->told;
    }
    if (worst)
        defs_note(trace->defs, NOTE_INFO,
                  "the real-time clock of %s is about %.1f s %s that of %s%s; times are corrected "
                  "for that",
                  worst->host, fabs(worst->offset_s), worst->offset_s > 0 ? "ahead of" : "behind",
                  trace->clocks.items->told.host, count > 1 ? ", and others differ too" : "");
}

void clocks_place(struct trace *trace)
{
    struct placing placing = {.trace = trace};
    find_hosts(&placing);
    if (!placing.hosts.items)
        return;
    set_starts(&placing);
    set_rates(&placing);
    place_jobs(&placing);
    place_launchers(&placing);
    set_offsets(&placing);
    note_wrong_clocks(trace);
    vector_fini(&placing.hosts);
}
