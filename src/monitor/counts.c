#include "monitor/counts.h"

#include "monitor/names.h"

#define GAUGE_AFTER_CALLS 4096 // with fewer in a window, their price does not matter
#define MOST_DRIFT 1.8         // beyond this factor, the thread was interrupted

// How much dearer than its price the thread last found a call in a window.
static double price_drift(const struct stream *stream)
{
    double price = stream->process->governor.gated_ticks;
    double gauged =
        (double)stream->ring->counts.gauge_cycles / (RING_GAUGE_CALLS << CYCLES_PER_TICK_BITS);
    return gauged > price / MOST_DRIFT && gauged < price * MOST_DRIFT ? gauged - price : 0;
}

// Returns the calls.
static double read_cells(struct monitor *monitor, struct stream *stream)
{
    struct counts_seen *seen = &stream->counts;
    struct probes *probes = &stream->process->probes;
    const struct governor_process *governor = &stream->process->governor;
    size_t count = probes->accounts.count < RING_COUNTERS ? probes->accounts.count : RING_COUNTERS;
    if (count > seen->cell_count) {
        seen->cells = memory_resize(seen->cells, count, sizeof *seen->cells);
        memset(seen->cells + seen->cell_count, 0, (count - seen->cell_count) * sizeof *seen->cells);
        seen->cell_count = count;
    }
    const volatile uint64_t *counters = stream->ring->counts.calls;
    double steady = 0, in_turns = 0, hooked = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t total = counters[i], calls = total - seen->cells[i].read;
        if (total <= seen->cells[i].read)
            continue;
        struct account *account = &probes->accounts.items[i];
        struct probe *probe = &probes->all.items[account->probe];
        seen->cells[i].read = total;
        account->seen += calls;
        if (account->is_lent) {
            ledger_charge(&stream->ledger, COST_COUNTING, (double)calls * governor->gated_ticks);
        } else if (!account->region) {
            hooked += (double)calls;
        } else if (account->state == PROBE_TURNS) {
            in_turns += (double)calls * probe_weight(probe);
        } else {
            probe->calls += (double)calls;
            probes->steady_calls += (double)calls;
            steady += (double)calls * probe_weight(probe);
        }
    }
    ledger_charge(&stream->ledger, COST_COUNTING, steady * governor->counted_ticks);
    charge_credit(monitor, stream->process, PROBE_COUNTED, steady * governor->counted_ticks);
    double drift = price_drift(stream);
    charge_window(stream, COST_COUNTING, in_turns * (governor->window_call_ticks + drift));
    charge_window(stream, COST_ADAPTERS, hooked * (governor->hook_call_ticks + drift));
    return steady + in_turns;
}

static uint32_t region_of_tally(struct monitor *monitor, struct process *process, uint64_t key)
{
    uint64_t type = (key & TALLY_OBJECT_MASK) >> RAW_WORD_BITS, address = key & RAW_WORD_MASK;
    return names_api(monitor, process, (key >> TALLY_API_SHIFT) - 1,
                     type == TALLY_SITE ? address : 0, type == TALLY_BODY ? address : 0);
}

// A thread uses few, and the others are not worth bringing into the cache at every look.
static void list_tallies(struct counts_seen *seen, const struct ring *ring)
{
    if (!seen->tallies)
        seen->tallies = memory_zeroed(RING_TALLIES, sizeof *seen->tallies);
    seen->tallied = ring->tallied;
    seen->used_tallies.count = 0;
    for (uint16_t i = 0; i < RING_TALLIES; i++)
        if (ring->tallies[i].key)
            vector_push(&seen->used_tallies, i);
}

static double read_tallies(struct monitor *monitor, struct stream *stream)
{
    struct counts_seen *seen = &stream->counts;
    if (seen->tallied != stream->ring->tallied)
        list_tallies(seen, stream->ring);
    double all = 0;
    VECTOR_EACH (used, &seen->used_tallies) {
        size_t i = *used;
        const volatile struct tally *tally = &stream->ring->tallies[i];
        uint64_t total = tally->calls, key = tally->key, calls = total - seen->tallies[i].read;
        if (!key || total <= seen->tallies[i].read)
            continue;
        seen->tallies[i].read = total;
        all += (double)calls;
        uint32_t region = region_of_tally(monitor, stream->process, key);
        if (region)
            charge_tallied(monitor, stream, region, calls);
    }
    return all;
}

void counts_read(struct monitor *monitor, struct stream *stream)
{
    struct counts_seen *seen = &stream->counts;
    // Even a thread whose first event is still unread: a window may be all of its life.
    uint64_t now = clock_ticks(monitor->clock);
    seen->refuels = stream->ring->refuels;
    double calls = seen->refuels && monitor->options->budget_ppm ? read_cells(monitor, stream) : 0;
    if (calls > 0)
        stream->ledger.running_at = seen->read_at;
    double tallied = read_tallies(monitor, stream), exchanges = exchanges_read(monitor, stream);
    seen->calls += calls + tallied + exchanges;
    seen->functions += whole_number(calls);
    seen->tallies_read += whole_number(tallied);
    seen->exchanges += whole_number(exchanges);
    heap_read_counts(monitor, stream);
    seen->read_at = now;
}

static void report(struct stream *stream, struct count_seen *seen, uint32_t region, uint32_t object)
{
    uint64_t fields[] = {region, object, seen->read - seen->reported};
    seen->reported = seen->read;
    if (region)
        stack_put_record(&stream->stack, EVENT_UNTRACED, fields, COUNT_OF(fields));
}

void counts_report(struct monitor *monitor, struct stream *stream)
{
    struct counts_seen *seen = &stream->counts;
    struct process *process = stream->process;
    counts_read(monitor, stream);
    for (size_t i = 0; i < seen->cell_count; i++)
        if (seen->cells[i].read != seen->cells[i].reported)
            report(stream, &seen->cells[i], process->probes.accounts.items[i].region, 0);
    counts_report_tallies(monitor, stream);
    heap_report_counts(monitor, stream);
}

void counts_report_tallies(struct monitor *monitor, struct stream *stream)
{
    struct counts_seen *seen = &stream->counts;
    VECTOR_EACH (used, &seen->used_tallies) {
        size_t i = *used;
        if (seen->tallies[i].read == seen->tallies[i].reported)
            continue;
        uint64_t key = stream->ring->tallies[i].key;
        report(stream, &seen->tallies[i], region_of_tally(monitor, stream->process, key),
               names_object(monitor, stream->process, key & TALLY_OBJECT_MASK));
    }
    exchanges_report(monitor, stream);
}

// The thread may overwrite this as it takes fuel, and then only comes by sooner or later.
void counts_set_fuel(struct stream *stream, double calls)
{
    if (stream->tid && stream->counts.refuels)
        *(volatile int64_t *)&stream->ring->counts.fuel = (int64_t)whole_number(calls);
}

void counts_open_window(struct stream *stream, double calls)
{
    if (stream->tid && stream->counts.refuels)
        stream->ring->counts.gauge_fuel = (int64_t)whole_number(calls);
    counts_set_fuel(stream, GAUGE_AFTER_CALLS);
}

void counts_close_window(struct stream *stream)
{
    if (stream->tid && stream->counts.refuels)
        stream->ring->counts.gauge_fuel = 0;
    counts_set_fuel(stream, RING_FUEL);
}

void counts_fini(struct counts_seen *seen)
{
    free(seen->cells);
    free(seen->tallies);
    vector_fini(&seen->used_tallies);
}
