// A function that has a probe is counted anyway. Any other gets a tap while the program runs: one
// byte of its first block leads to a counting cell (docs/probes.md). The tap is open for one short
// window in each slice. Its length is set beforehand, since one that ended on a number of calls
// would overrate a function that is called in bursts.
#include "monitor/search/state.h"

#include "monitor/attach/halt.h"
#include "monitor/attach/refusal.h"
#include "monitor/attach/visit.h"
#include "monitor/attach/walk.h"
#include "monitor/planner.h"
#include "protocol/x86_64/visit.h"

#include <math.h>
#include <unistd.h>

#define WINDOW_CALLS 8000 // at a budget of 1%
#define LEAST_WINDOW_NS 200e3
#define MOST_GROWTH 8 // from one window to the next
#define CALLS_KEPT 0.75
#define WAKE_NS 15e3
#define WINDOW_WAKES 2
// Reading a module's code and placing the tap, which is spread over the windows that a test needs.
#define PLANNING_NS 500e3
#define PLANNING_NS_A_BYTE 2.0
#define ROOM_SHARE 0.5
#define MOST_STRIDE 64
#define WINDOWS_A_TEST 24
#define PATIENCE_NS 300e6 // for a thread to come by the agent; then one is borrowed
#define MOST_TRIES 100    // to find one
#define MOST_VISITS 8
#define OVERDUE_NS 1e6 // between looks at a thread that has yet to stop
#define VISIT_NS 500e3 // the most that this is expected to hold the thread up

static struct process *process_of(const struct monitor *monitor, uint32_t def)
{
    VECTOR_EACH (process, &monitor->living)
        if (def && (*process)->def == def)
            return *process;
    return NULL;
}

static const struct module *module_of(const struct process *process, const struct module_file *file)
{
    VECTOR_EACH (module, &process->modules)
        if (module->file == file && !module->unloaded_at_step)
            return module;
    return NULL;
}

static const struct probe *usual_probe(const struct process *process, uint32_t region)
{
    const struct probes *probes = &process->probes;
    uint32_t index = region < probes->uses.count ? probes->uses.items[region].probe : 0;
    return index ? &probes->all.items[index - 1] : NULL;
}

static struct count_probe *find_tap(const struct search *search, const struct process *process,
                                    uint32_t region)
{
    VECTOR_EACH (tap, &search->counts)
        if (tap->serial == process->serial && tap->region == region)
            return tap;
    return NULL;
}

static double window_calls(const struct monitor *monitor)
{
    return WINDOW_CALLS * sqrt(fmin(fmax(monitor->options->budget_ppm / 1e4, 1), 100));
}

static double price_in_every_slice(const struct monitor *monitor, const struct process *process,
                                   uint32_t region)
{
    double own_ns = WINDOW_WAKES * WAKE_NS;
    double visit_ns = 0;
    if (!find_tap(monitor->search, process, region)) {
        visit_ns = VISIT_NS / WINDOWS_A_TEST;
        const struct binary_info *info =
            binary_info(monitor->region_origins.items[region].file->binary);
        own_ns += (PLANNING_NS + PLANNING_NS_A_BYTE * (double)(info->code_end - info->code_start)) /
                  WINDOWS_A_TEST;
    }
    // The monitor may wake late, or the calls come more quickly than before.
    return (2 * window_calls(monitor) * process->governor.gated_ticks +
            (own_ns * search_competition(monitor) + visit_ns) * monitor->governor.ticks_per_ns) /
           monitor->search->slice_ticks;
}

// A tap that is too dear for every slice gets a window in one of so many.
static unsigned stride_for(const struct monitor *monitor, double price)
{
    return (unsigned)fmin(fmax(ceil(price / (ROOM_SHARE * monitor->search->room)), 1), MOST_STRIDE);
}

double counting_price(void *context, const struct experiment *experiment)
{
    const struct monitor *monitor = context;
    uint32_t region = experiment->focus[AXIS_FUNCTION];
    const struct process *process = process_of(monitor, experiment->busiest);
    if (!process || usual_probe(process, region))
        return 0;
    double price = price_in_every_slice(monitor, process, region);
    return price / stride_for(monitor, price);
}

static bool is_excluded(struct monitor *monitor, struct region_origin origin)
{
    struct choice only_exclusions = {.exclude = monitor->options->choice.exclude};
    if (!only_exclusions.exclude.count)
        return false;
    WEFT_SCOPED(memory_drop)
    bool *chosen = choice_select(&only_exclusions, origin.file->binary, true);
    return !chosen || !chosen[origin.function];
}

static struct count_probe *add_tap(struct monitor *monitor, struct process *process,
                                   uint32_t region)
{
    struct region_origin origin = monitor->region_origins.items[region];
    const struct module *module = module_of(process, origin.file);
    struct probes *probes = &process->probes;
    struct count_probe tap = {process->serial, region, .account = probes->accounts.count};
    tap.is_refused = !module || tap.account >= RING_COUNTERS || is_excluded(monitor, origin) ||
                     !lever_add_tap(process, module, origin.function, tap.account, &tap.lever);
    if (!tap.is_refused)
        vector_push(&probes->accounts, (struct account){.is_lent = true});
    vector_push(&monitor->search->counts, tap);
    return vector_last(&monitor->search->counts);
}

static uint64_t calls_seen(struct monitor *monitor, struct process *process,
                           const struct count_probe *tap)
{
    VECTOR_EACH (stream, &process->streams)
        counts_read(monitor, *stream);
    return process->probes.accounts.items[tap->account].seen;
}

static bool swing(struct process *process, const struct count_probe *tap, bool open)
{
    lever_swing(process, tap->lever, open);
    if (levers_commit(process))
        gaps_publish(process);
    return process->levers.all.items[tap->lever].is_set;
}

static void close_window(struct monitor *monitor, struct process *process, struct count_probe *tap)
{
    double calls = (double)(calls_seen(monitor, process, tap) - tap->seen_before);
    double ticks = (double)(clock_ticks(monitor->clock) - tap->opened_at);
    swing(process, tap, false);
    tap->opened_at = 0;
    tap->count = (struct call_count){process->def, calls / ticks, 0};
    tap->recent_calls = tap->recent_calls * CALLS_KEPT + calls;
    tap->recent_ticks = tap->recent_ticks * CALLS_KEPT + ticks;
    tap->window_ticks =
        fmin(fmin(window_calls(monitor) * tap->recent_ticks / fmax(tap->recent_calls, 1),
                  MOST_GROWTH * tap->window_ticks),
             monitor->search->slice_ticks);
    monitor->search->fresh_cost += calls * process->governor.gated_ticks;
}

static uint64_t check_windows(struct monitor *monitor, bool slice_ends)
{
    uint64_t due = UINT64_MAX;
    VECTOR_EACH (tap, &monitor->search->counts) {
        struct process *process = monitor->processes.items[tap->serial - 1];
        tap->opened_at = process->ended ? 0 : tap->opened_at;
        uint64_t end = tap->opened_at + (uint64_t)tap->window_ticks;
        if (tap->opened_at && (slice_ends || clock_ticks(monitor->clock) >= end))
            close_window(monitor, process, tap);
        due = tap->opened_at && end < due ? end : due;
    }
    return due;
}

void counting_take_sample(struct search *search, const struct stream *stream, uint32_t function)
{
    struct count_probe *tap = find_tap(search, stream->process, function);
    if (tap)
        tap->sampled_tid = stream->tid;
}

static long sleeps_of(uint32_t tid)
{
    return refusal_status_number((int)tid, "voluntary_ctxt_switches");
}

// A stop can cut a blocking system call short, and a filter can kill for those of the agent.
static bool only_computes(const struct process *process, const struct count_probe *tap)
{
    int tid = (int)tap->watched_tid;
    return refusal_status_number(tid, "Seccomp") == refusal_status_number(getpid(), "Seccomp") &&
           refusal_status_number(tid, "Seccomp_filters") ==
               refusal_status_number(getpid(), "Seccomp_filters") &&
           target_thread_state(process->pid, tid) == 'R' &&
           sleeps_of(tap->watched_tid) == tap->sleeps;
}

// A loop that makes no traced call never brings its thread by the agent.
static void borrow_thread(struct monitor *monitor, struct process *process, struct count_probe *tap)
{
    struct target target;
    struct weft_error ignored; // the experiment is deferred if no try succeeds
    if (target_open(&target, monitor, process->pid) &&
        target_survey(&target, &ignored) == STEP_DONE && target.agent) {
        target.place = process->agent;
        target.only_tid = tap->watched_tid;
        // What the stop would otherwise have to read, while the thread waits.
        walk_warm(target.modules.items);
        walk_warm(target.libc);
        walk_warm(target.agent);
        walk_warm(
            target_module_at(&target, process->levers.all.items[tap->lever].gate.opening.address));
        uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        if (only_computes(process, tap)) { // still
            tap->visits++;
            visit_agent(&target, VISIT_ORDERS_SYMBOL, "", &ignored);
        }
        double ticks =
            (double)(clock_ns(CLOCK_MONOTONIC) - began_ns) * monitor->governor.ticks_per_ns;
        monitor->search->fresh_cost += ticks;
        if (process->streams.count)
            ledger_charge(&process->streams.items[0]->ledger, COST_PATCHING, ticks);
    }
    target_close(&target);
}

uint64_t counting_tend(struct monitor *monitor)
{
    // The monitor serves requests meanwhile, so this comes where no process is being looked at.
    VECTOR_EACH (tap, &monitor->search->counts) {
        struct process *process = monitor->processes.items[tap->serial - 1];
        if (!tap->wants_visit)
            continue;
        if (!process->ended && levers_are_waiting(&process->levers) && only_computes(process, tap))
            borrow_thread(monitor, process, tap);
        tap->wants_visit = false;
        tap->watched_tid = 0;
    }
    uint64_t due = check_windows(monitor, false);
    if (!halt_tend_overdue())
        return due;
    uint64_t soon =
        clock_ticks(monitor->clock) + (uint64_t)(OVERDUE_NS * monitor->governor.ticks_per_ns);
    return soon < due ? soon : due;
}

static bool is_counting(const struct experiment *experiment)
{
    return experiment->is_running && experiment->axis == AXIS_CALLS;
}

static double waiting_in(const struct process *process)
{
    double sum = 0, busy = 0;
    VECTOR_EACH (stream, &process->streams) {
        sum += 1 - 1 / observe_load(*stream);
        busy += (*stream)->sampler.wait_share > 0;
    }
    return busy > 0 ? sum / busy : 0;
}

void counting_collect(struct monitor *monitor)
{
    struct search *search = monitor->search;
    check_windows(monitor, true);
    VECTOR_EACH (each, &search->consultant.experiments) {
        struct experiment *experiment = *each;
        const struct process *process =
            is_counting(experiment) ? process_of(monitor, experiment->busiest) : NULL;
        if (!process)
            continue;
        const struct probe *probe = usual_probe(process, experiment->focus[AXIS_FUNCTION]);
        const struct count_probe *tap = find_tap(search, process, experiment->focus[AXIS_FUNCTION]);
        if (probe)
            experiment->count = (struct call_count){process->def, probe->rate, waiting_in(process)};
        else if (tap && tap->count.process)
            experiment->count =
                (struct call_count){tap->count.process, tap->count.rate, waiting_in(process)};
    }
    VECTOR_EACH (tap, &search->counts)
        tap->count = (struct call_count){0};
}

// Watches a thread that runs the function, and then asks for it to be borrowed. False on giving up.
static bool await_mapping(const struct monitor *monitor, struct count_probe *tap)
{
    uint64_t now = clock_ticks(monitor->clock);
    if (!tap->watched_tid && tap->sampled_tid) {
        tap->watched_tid = tap->sampled_tid;
        tap->sleeps = sleeps_of(tap->watched_tid);
        tap->ordered_at = now;
    }
    if (!tap->watched_tid ||
        (double)(now - tap->ordered_at) < PATIENCE_NS * monitor->governor.ticks_per_ns)
        return true;
    tap->wants_visit = tap->tries++ < MOST_TRIES && tap->visits < MOST_VISITS;
    return tap->wants_visit;
}

// Returns TRIAL_TESTING, or why the count cannot be had.
static enum trial_state open_window(struct monitor *monitor, struct process *process,
                                    uint32_t region)
{
    const struct probe *probe = usual_probe(process, region);
    if (probe)
        return probe->state == PROBE_OUT ? TRIAL_NO_PROBE : TRIAL_TESTING;
    struct count_probe *tap = find_tap(monitor->search, process, region);
    tap = tap ? tap : add_tap(monitor, process, region);
    const struct lever *lever = tap->is_refused ? NULL : &process->levers.all.items[tap->lever];
    if (!lever || lever->gone || lever->kind != GATE_TRUE)
        return TRIAL_NO_PROBE;
    double per_ns = monitor->governor.ticks_per_ns;
    if (lever->pending)
        return await_mapping(monitor, tap) ? TRIAL_TESTING : TRIAL_NO_VISIT;
    uint32_t slice = monitor->search->consultant.slice;
    if (tap->opened_at || slice < tap->next_slice)
        return TRIAL_TESTING;
    if (!swing(process, tap, true)) { // the agent is at work on the code
        swing(process, tap, false);
        return TRIAL_TESTING;
    }
    tap->next_slice = slice + stride_for(monitor, price_in_every_slice(monitor, process, region));
    tap->seen_before = calls_seen(monitor, process, tap);
    tap->opened_at = clock_ticks(monitor->clock);
    tap->window_ticks = fmax(tap->window_ticks, LEAST_WINDOW_NS * per_ns);
    return TRIAL_TESTING;
}

void counting_begin(struct monitor *monitor)
{
    struct consultant *consultant = &monitor->search->consultant;
    VECTOR_EACH (each, &consultant->experiments) {
        struct experiment *experiment = *each;
        struct process *process =
            is_counting(experiment) ? process_of(monitor, experiment->busiest) : NULL;
        enum trial_state state =
            process && !process->silent
                ? open_window(monitor, process, experiment->focus[AXIS_FUNCTION])
                : TRIAL_TESTING;
        if (state != TRIAL_TESTING)
            consultant_defer(consultant, experiment, state);
    }
}
