#include "monitor/ledger.h"

#include "monitor/state.h"

#include <math.h>

#define SMOOTHING_NS 100e6
#define REPORT_NS 100e6
#define MONITOR_MEMORY_NS 500e6 // after this, a wait for a CPU is no longer put down to the monitor
#define ABSENCE_NS 300e6        // longer than the monitor ever leaves the books open by choice
#define MOST_DELAY_SHARE 0.99

// These are timed, so there is nothing to predict them from.
static bool is_timed(enum cost_source source)
{
    return source >= COST_PATCHING;
}

static double own_cpu_ticks(const struct monitor *monitor)
{
    return (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) * monitor->governor.ticks_per_ns;
}

void ledger_start(struct monitor *monitor)
{
    monitor->ledger.start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

double ledger_start_delay(const struct monitor *monitor)
{
    const struct ledger *ledger = &monitor->ledger;
    return ledger->is_aside ? 0 : (double)ledger->start_cpu_ns * monitor->governor.ticks_per_ns;
}

void ledger_begin_late(struct process *process)
{
    clockid_t clock;
    if (!clock_getcpuclockid(process->pid, &clock))
        process->ledger.cpu_ns = clock_ns(clock);
}

void ledger_charge_wait(struct monitor *monitor, struct stream *stream, double ticks)
{
    struct ledger *ledger = &monitor->ledger;
    double owed = fmin(ticks, fmax(ledger->monitor_unpaid, 0));
    ledger->monitor_unpaid -= owed;
    ledger->monitor_paid += owed;
    ledger_charge(&stream->ledger, COST_MONITOR, owed);
    stream->ledger.wait_left = ticks - owed;
}

// A thread's wait is read before the monitor's time in the same interval is booked.
static void charge_waits_left(struct monitor *monitor)
{
    VECTOR_EACH (process, &monitor->living) {
        VECTOR_EACH (stream, &(*process)->streams) {
            ledger_charge_wait(monitor, *stream, (*stream)->ledger.wait_left);
            (*stream)->ledger.wait_left = 0;
        }
    }
}

static void charge_chores(struct stream *stream)
{
    uint64_t cycles = stream->ring->chore_cycles;
    uint64_t ticks = (cycles - stream->ledger.chores_seen) >> CYCLES_PER_TICK_BITS;
    if (cycles > stream->ledger.chores_seen && ticks < UINT32_MAX)
        ledger_charge(&stream->ledger, COST_MONITOR, (double)ticks);
    stream->ledger.chores_seen = cycles;
}

static double sum_of(const double costs[COST_SOURCE_LIMIT], bool timed_too)
{
    double sum = 0;
    for (enum cost_source source = 0; source < COST_SOURCE_LIMIT; source++)
        sum += timed_too || !is_timed(source) ? costs[source] : 0;
    return sum;
}

static void report_thread(struct stream *stream)
{
    struct ledger_thread *thread = &stream->ledger;
    if (sum_of(thread->unreported, true) < 1)
        return;
    // A later time could cut into a wait whose beginning the thread has yet to write.
    stack_advance(&stream->stack, thread->running_at);
    for (enum cost_source source = 0; source < COST_SOURCE_LIMIT; source++) {
        uint64_t fields[] = {source, whole_number(thread->unreported[source])};
        if (fields[1])
            stack_put_record(&stream->stack, EVENT_COST, fields, COUNT_OF(fields));
        thread->unreported[source] = 0;
    }
    stack_put_record(&stream->stack, EVENT_COST_PREDICTED,
                     &(uint64_t){whole_number(thread->unreported_predicted)}, 1);
    thread->unreported_predicted = 0;
}

// `forecast_share` is what had been predicted for each tick of priced cost.
static double take_fresh(struct ledger_thread *thread, double forecast_share,
                         double into[COST_SOURCE_LIMIT])
{
    double cost = sum_of(thread->fresh, true), priced = sum_of(thread->fresh, false);
    thread->unreported_predicted += priced * forecast_share + cost - priced;
    for (enum cost_source source = 0; source < COST_SOURCE_LIMIT; source++) {
        into[source] += thread->fresh[source];
        thread->unreported[source] += thread->fresh[source];
        thread->fresh[source] = 0;
    }
    return cost;
}

void ledger_end_thread(struct stream *stream)
{
    struct ledger_process *process = &stream->process->ledger;
    charge_chores(stream);
    double cost = take_fresh(&stream->ledger, 1, process->ended);
    process->ended_most = fmax(process->ended_most, cost);
    report_thread(stream);
}

static double take_cpu_ticks(const struct monitor *monitor, struct process *process)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(process->pid, &clock) || clock_gettime(clock, &used))
        return NAN;
    uint64_t ns = (uint64_t)used.tv_sec * 1000000000 + used.tv_nsec;
    double ticks = ns > process->ledger.cpu_ns ? (double)(ns - process->ledger.cpu_ns) : 0;
    process->ledger.cpu_ns = ns;
    return ticks * monitor->governor.ticks_per_ns;
}

static double smoothing(const struct monitor *monitor, double ticks)
{
    return 1 - exp(-ticks / (SMOOTHING_NS * monitor->governor.ticks_per_ns));
}

static void close_process(struct monitor *monitor, struct process *process, uint64_t now)
{
    struct ledger *ledger = &monitor->ledger;
    struct ledger_process *books = &process->ledger;
    uint64_t begin = monitor->defs.processes.items[process->def].begin;
    uint64_t from = begin > ledger->closed_at ? begin : ledger->closed_at;
    double ticks = now > from ? (double)(now - from) : 1, cpu = take_cpu_ticks(monitor, process);
    double busy = isnan(cpu) ? books->busy_cpus : fmin(cpu / ticks, process->threads_seen);
    probes_skip_silence(process, now);
    // No window could see that a job stood still, as after Ctrl-Z, but its CPU time tells.
    if (ticks > ABSENCE_NS * monitor->governor.ticks_per_ns && busy < books->busy_cpus &&
        !process->silent)
        process->probes.lost_ticks += ticks * (1 - busy / books->busy_cpus);
    // A young process has no past to be smoothed with.
    double weight =
        fmax(smoothing(monitor, ticks), ticks / fmax((double)now - (double)begin, ticks));
    books->busy_cpus += weight * (busy - books->busy_cpus);
    ledger->busy_ticks += books->busy_cpus * ticks;

    double priced = sum_of(books->ended, false), predicted = books->forecast * ticks;
    VECTOR_EACH (stream, &process->streams)
        priced += sum_of((*stream)->ledger.fresh, false);
    struct costs costs = {sum_of(books->ended, true), books->ended_most};
    VECTOR_EACH (stream, &process->streams) {
        if (!(*stream)->tid)
            continue;
        charge_chores(*stream);
        costs_add(&costs, take_fresh(&(*stream)->ledger, priced > 0 ? predicted / priced : 1,
                                     ledger->fresh));
    }
    for (enum cost_source source = 0; source < COST_SOURCE_LIMIT; source++) {
        ledger->fresh[source] += books->ended[source];
        books->ended[source] = 0;
    }
    books->ended_most = 0;
    ledger->fresh_predicted += predicted + costs.sum - priced;
    ledger->fresh_costs.sum += costs.sum;
    ledger->fresh_costs.most = fmax(ledger->fresh_costs.most, costs.most);
    if (costs.sum > 0)
        books->spread +=
            weight * (costs.sum / costs_delay(costs, books->busy_cpus) - books->spread);
}

void ledger_end_process(struct monitor *monitor, struct process *process)
{
    close_process(monitor, process, monitor->defs.processes.items[process->def].end);
}

// While a thread waits for an answer, the monitor's time is that thread's pause already.
static void close_monitor(struct monitor *monitor, double ticks)
{
    struct ledger *ledger = &monitor->ledger;
    double cpu = own_cpu_ticks(monitor);
    double before = ledger->monitor_cpu > 0
                        ? ledger->monitor_cpu
                        : (double)monitor->ledger.start_cpu_ns * monitor->governor.ticks_per_ns;
    double used = fmax(cpu - before - ledger->serving_ticks, 0);
    double kept = exp(-ticks / (MONITOR_MEMORY_NS * monitor->governor.ticks_per_ns));
    ledger->monitor_cpu = cpu;
    ledger->serving_ticks = 0;
    ledger->monitor_unpaid = ledger->monitor_unpaid * kept + used;
    ledger->monitor_used = ledger->monitor_used * kept + used;
    ledger->monitor_paid *= kept;
    ledger->competition = fmin(ledger->monitor_paid / fmax(ledger->monitor_used, 1), 1);
}

void ledger_book_monitor(struct monitor *monitor)
{
    double competition = monitor->ledger.competition; // the other threads have yet to pay
    close_monitor(monitor, 0);
    monitor->ledger.competition = competition;
}

void ledger_close(struct monitor *monitor, uint64_t now)
{
    struct ledger *ledger = &monitor->ledger;
    double ticks = now > ledger->closed_at ? (double)(now - ledger->closed_at) : 1;
    bool reports =
        (double)now - (double)ledger->reported_at > REPORT_NS * monitor->governor.ticks_per_ns;
    VECTOR_EACH (process, &monitor->living) {
        if ((*process)->def)
            close_process(monitor, *process, now);
        VECTOR_EACH (stream, &(*process)->streams)
            if (reports && (*stream)->tid)
                report_thread(*stream);
    }
    close_monitor(monitor, ticks);
    charge_waits_left(monitor);

    struct costs costs = ledger->fresh_costs;
    double busy_cpus = fmax(ledger->busy_ticks / ticks, 1);
    // Processes that start together each wait for the others' turn with the monitor.
    double delay = fmin(costs_delay(costs, busy_cpus), fmax(costs.most, ticks));
    double share = costs.sum > 0 ? delay / costs.sum : 1 / busy_cpus;
    for (enum cost_source source = 0; source < COST_SOURCE_LIMIT; source++) {
        ledger->ticks[source] += ledger->fresh[source];
        ledger->delay[source] += ledger->fresh[source] * share;
        ledger->fresh[source] = 0;
    }
    ledger->predicted_delay += ledger->fresh_predicted * share;
    ledger->base_ticks += (ticks - delay) * busy_cpus;
    ledger->fresh_costs = (struct costs){0};
    ledger->fresh_predicted = ledger->busy_ticks = 0;
    ledger->closed_at = now > ledger->closed_at ? now : ledger->closed_at;
    ledger->reported_at = reports ? now : ledger->reported_at;
}

double ledger_delay(const struct ledger *ledger)
{
    return sum_of(ledger->delay, true);
}

static void store_row(struct monitor *monitor, struct def_cost row)
{
    uint32_t *id = &monitor->ledger.rows[row.source];
    if (!*id && row.ticks) {
        *id = defs_add(&monitor->defs, DEFS_COST, &row);
    } else if (*id) {
        monitor->defs.costs.items[*id] = row;
        defs_touch(&monitor->defs, DEFS_COST, *id);
    }
}

void ledger_report(struct monitor *monitor, uint64_t end)
{
    struct ledger *ledger = &monitor->ledger;
    double inside = fmin(ledger_delay(ledger), MOST_DELAY_SHARE * (double)end);
    double scale = inside > 0 ? inside / ledger_delay(ledger) : 0, alone = (double)end - inside;
    double outside = ledger_start_delay(monitor) +
                     (ledger->is_aside ? 0 : (double)(clock_ticks(monitor->clock) - end));
    for (enum cost_source source = 0; source < COST_FINISH; source++)
        store_row(monitor, (struct def_cost){source, whole_number(ledger->ticks[source]),
                                             whole_number(scale * ledger->delay[source])});
    store_row(monitor,
              (struct def_cost){COST_FINISH, whole_number(outside), whole_number(outside)});

    struct def_run *run = defs_run(&monitor->defs);
    run->cost_ticks = whole_number(sum_of(ledger->ticks, true));
    run->base_ticks = whole_number(fmax(ledger->base_ticks, alone));
    run->cost_ppm = whole_number(1e6 * (inside + outside) / alone);
    run->predicted_ppm = whole_number(1e6 * (scale * ledger->predicted_delay + outside) / alone);
}
