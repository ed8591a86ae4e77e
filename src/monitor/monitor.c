// The monitor's loop: answer the agents, drain their rings, and write the recording as it grows.
#include "monitor/monitor.h"

#include "format/writer.h"
#include "monitor/agent_file.h"
#include "monitor/attach/halt.h"
#include "monitor/attach/refusal.h"
#include "monitor/counters.h"
#include "monitor/drain.h"
#include "monitor/foresight.h"
#include "monitor/launch.h"
#include "monitor/machine.h"
#include "monitor/memory/loads.h"
#include "monitor/memory/threads.h"
#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/order/order.h"
#include "monitor/process.h"
#include "monitor/procfs.h"
#include "monitor/program.h"
#include "monitor/requests.h"
#include "monitor/stream.h"
#include "totals/totals.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#define TICK_NS (20 * MILLISECONDS)
#define SLICE_NS 200000
#define SAVE_NS (1000 * MILLISECONDS)
#define FIRST_SAVE_NS (250 * MILLISECONDS)
// Opening debug information can hold the program up, so a short run leaves that to its end.
#define FIRST_LINES_NS (5000 * MILLISECONDS)
#define LINES_NS (5 * MILLISECONDS)
#define STUCK_LINES_NS (50 * MILLISECONDS)
#define TOTALS_SHARE 200 // storing the totals takes at most one part in this many of the time
// After the command has ended: how long a child may take to join, and how long the user waits for
// processes that live on.
#define FORK_PATIENCE_NS (200 * MILLISECONDS)
#define LINGER_NS (1000 * MILLISECONDS)
#define ATTACH_RETRY_NS 100000
#define ATTACHED_SAVE_NS (20 * MILLISECONDS)
#define NO_OWN_COMMAND (-1) // in place of its pid

struct schedule {
    uint64_t check_ns, save_ns, totals_ns, lines_ns;
    uint32_t bell; // as it was at the last look
};

static void add_anchor(struct monitor *monitor)
{
    // The tightest of a few tries, in case one is interrupted.
    struct def_anchor anchor = {0};
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = clock_cycles(), ns = clock_ns(CLOCK_MONOTONIC);
        uint64_t spread = clock_cycles() - before;
        if (spread < best)
            anchor = (struct def_anchor){clock_ticks_at(monitor->clock, before + spread / 2), ns};
        best = spread < best ? spread : best;
    }
    // Past the stored events only the last anchor is of use, and the recording must stop growing.
    struct defs *defs = &monitor->defs;
    size_t last = defs->anchors.count - 1;
    uint64_t stored_until = defs_run(defs)->events_until;
    if (stored_until && last > 2 && defs->anchors.items[last - 1].ticks > stored_until) {
        defs->anchors.items[last] = anchor;
        defs_touch(defs, DEFS_ANCHOR, last);
    } else {
        defs_add(defs, DEFS_ANCHOR, &anchor);
    }
}

static void update_run(struct monitor *monitor, uint64_t end, bool finally)
{
    add_anchor(monitor);
    governor_report(monitor, end, finally);
    control_report(monitor, end);
    defs_run(&monitor->defs)->end = end;
    const char *roll = monitor->hosts.roll ? basename(monitor->hosts.roll) : NULL;
    defs_run(&monitor->defs)->recording = roll ? XXH3_64bits(roll, strlen(roll)) | 1 : 0;
    defs_touch(&monitor->defs, DEFS_RUN, 1);
}

static void note_escapes(struct monitor *monitor)
{
    static const char *const texts[ESCAPE_LIMIT] = {
        [ESCAPE_PID_NAMESPACE] = "a process in a new PID namespace was not measured",
        [ESCAPE_NO_ACCESS] = "a program was started after a change of user, root or namespace "
                             "that put Weft out of its reach, so it was not measured",
        [ESCAPE_NO_MEMORY] = "a process was not measured: its memory or its environment had no "
                             "room for Weft",
        [ESCAPE_SECCOMP] =
            "a process installed a seccomp filter, and was not measured from then on",
        [ESCAPE_ORPHANED] = "a process was not measured: its parent ended during the vfork",
    };
    for (unsigned reason = 0; reason < ESCAPE_LIMIT; reason++)
        if (monitor->shared.session->escapes >> reason & 1)
            monitor_note(monitor, NOTE_MISSING, "%s", texts[reason]);
}

static void save(struct monitor *monitor, struct schedule *schedule)
{
    VECTOR_EACH (process, &monitor->living)
        VECTOR_EACH (stream, &(*process)->streams)
            if ((*stream)->tid) {
                stream_report_stuck_call(monitor, *stream);
                counts_report(monitor, *stream);
                stack_flush(&(*stream)->stack);
            }
    stances_report(monitor);
    if (monitor->stances.has_news)
        names_find_lines(monitor, clock_ns(CLOCK_MONOTONIC) + STUCK_LINES_NS);
    monitor->stances.has_news = false;
    uint64_t now = clock_ticks(monitor->clock);
    note_escapes(monitor);
    update_run(monitor, now, false);
    writer_flush(monitor->writer);

    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    schedule->save_ns = began_ns + SAVE_NS - TICK_NS;
    if (began_ns >= schedule->totals_ns) {
        WEFT_SCOPED(buffer_fini) struct buffer totals = {0};
        totals_encode(monitor->totals, now, &totals);
        struct weft_error retried_later;
        writer_store_totals(monitor->writer, &totals, &retried_later);
        schedule->totals_ns = began_ns + (clock_ns(CLOCK_MONOTONIC) - began_ns) * TOTALS_SHARE;
    }
    if (began_ns >= schedule->lines_ns)
        names_find_lines(monitor, clock_ns(CLOCK_MONOTONIC) + LINES_NS);
}

static void look_at_processes(struct monitor *monitor, struct schedule *schedule, int command_pid)
{
    VECTOR_EACH (each, &monitor->living) {
        struct process *process = *each;
        if (!process->def)
            continue;
        uint64_t began = clock_ticks(monitor->clock);
        drain_process(monitor, process);
        monitor->governor.drain_ticks += (double)(clock_ticks(monitor->clock) - began);
        drain_retire_threads(monitor, process);
        governor_tend(monitor, process);
    }
    loads_look(monitor);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns >= schedule->check_ns || !command_pid) {
        process_check_lives(monitor, command_pid);
        requests_free_abandoned(monitor);
        // Without a second anchor, a recording that is cut short has no clock rate.
        if (schedule->check_ns && monitor->defs.anchors.count == 2)
            add_anchor(monitor);
        schedule->check_ns = now_ns + TICK_NS / 2;
    }
    stances_look(monitor);
    if (control_look(monitor) || monitor->stances.has_news)
        schedule->save_ns = schedule->totals_ns = 0;
    if (now_ns >= schedule->save_ns)
        save(monitor, schedule);
}

// Returns how long the monitor may then sleep. A window's edges come first and last, so that no
// other work falls inside it.
static uint64_t work(struct monitor *monitor, struct schedule *schedule, int command_pid)
{
    uint64_t began = clock_ticks(monitor->clock);
    if (requests_serve(monitor))
        monitor->ledger.serving_ticks += (double)(clock_ticks(monitor->clock) - began);
    governor_close_windows(monitor);
    order_tend(monitor);
    uint32_t bell = monitor->shared.session->bell;
    bool is_wanted = bell != schedule->bell || !command_pid || !governor_is_between_looks(monitor);
    schedule->bell = bell;
    if (is_wanted || loads_want_look(monitor))
        look_at_processes(monitor, schedule, command_pid);
    bool is_attaching = monitor->attach.is_entering = attach_advance(monitor);
    uint64_t idle_ns = loads_before_sleep(monitor, governor_run(monitor));
    return is_attaching && idle_ns > ATTACH_RETRY_NS ? ATTACH_RETRY_NS : idle_ns;
}

static int serve_command(struct monitor *monitor, struct launch *launch, struct schedule *schedule)
{
    int pid = launch->pid, status;
    for (;;) {
        uint32_t bell = monitor->shared.session->bell;
        launch_forward_signals(launch);
        if (launch_has_ended(launch))
            process_before_reaping(monitor, pid);
        if (launch_reap(launch, &status))
            break;
        shared_wait(&monitor->shared, bell, work(monitor, schedule, pid));
    }
    monitor->command_end = clock_ticks(monitor->clock);
    process_reaped(monitor, pid, status);
    return status;
}

// Serves the processes that outlive the command. False if some are left when `patience_ns` is up.
static bool serve_survivors(struct monitor *monitor, struct launch *launch,
                            struct schedule *schedule, uint64_t patience_ns)
{
    struct session *session = monitor->shared.session;
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC), seen_ns = began_ns;
    for (;;) {
        uint32_t bell = session->bell;
        bool forking = session->forks_pending;
        uint64_t idle_ns = work(monitor, schedule, 0);
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (process_any_followed(monitor))
            seen_ns = now_ns;
        else if (!(forking || session->forks_pending) || now_ns - seen_ns > FORK_PATIENCE_NS)
            return true;
        if (launch_forward_signals(launch))
            return true;
        if (now_ns - began_ns > patience_ns)
            return false;
        // Nothing rings when a survivor dies, and in the foreground the user is waiting for that.
        bool hurries = patience_ns != UINT64_MAX && idle_ns > MILLISECONDS;
        shared_wait(&monitor->shared, bell, hurries ? MILLISECONDS : idle_ns);
    }
}

// Returns the pid of the copy in the original, 0 in the copy, and -1 if there is none.
static int move_to_background(struct monitor *monitor)
{
    int ready[2];
    if (pipe2(ready, O_CLOEXEC))
        return -1;
    // A child does not get the rings of perf events. Its next look opens the timers again.
    VECTOR_EACH (process, &monitor->living)
        VECTOR_EACH (stream, &(*process)->streams)
            sampler_end_thread(monitor, &(*stream)->sampler);
    loads_before_fork(monitor);
    stances_before_fork(monitor);
    int pid = fork();
    if (!pid) {
        setsid();
        shared_take_over(&monitor->shared);
        if (monitor->options->roll)
            guests_release_last(&monitor->guests);
        dup2(STDIN_FILENO, STDERR_FILENO); // /dev/null by now
    }
    close(ready[1]);
    char end_of_file;
    if (pid > 0)
        TEMP_FAILURE_RETRY(read(ready[0], &end_of_file, 1));
    close(ready[0]);
    return pid;
}

static void note_what_was_not_found(struct monitor *monitor)
{
    // The ranks may all have run on other hosts.
    bool is_one_of_many = monitor->hosts.sent || monitor->guests.last.job.origin.id;
    if (is_one_of_many && monitor->defs.processes.count == 1)
        return;
    const char *on = monitor->hosts.roll ? " on " : "";
    const char *host = *on ? defs_run(&monitor->defs)->host : "";
    const struct choice *choice = &monitor->options->choice;
    VECTOR_EACH (pattern, &choice->include)
        if (!pattern->matched)
            monitor_note(monitor, NOTE_MISSING, "--functions '%s' matched no function%s%s",
                         pattern->text, on, host);
    VECTOR_EACH (pattern, &choice->exclude)
        if (!pattern->matched)
            monitor_note(monitor, NOTE_INFO, "--exclude '%s' matched no function%s%s",
                         pattern->text, on, host);
    bool any_joined = false;
    VECTOR_EACH (process, &monitor->processes)
        any_joined |= (*process)->unit != 0;
    if (any_joined && monitor->defs.processes.count == 1 && monitor->options->paused)
        monitor_note(monitor, NOTE_INFO, "the run was paused, and was never switched on");
    else if (any_joined && monitor->defs.processes.count == 1)
        monitor_note(monitor, NOTE_MISSING,
                     "only shells and launchers ran; --launchers measures them too");
    else if (!any_joined && !monitor->notes.count)
        monitor_note(monitor, NOTE_MISSING, "the program ended before Weft could get inside it");
}

static bool finish(struct monitor *monitor, struct launch *launch, struct weft_error *err)
{
    if (process_any_followed(monitor))
        monitor_note(monitor, NOTE_LOST,
                     "Weft was stopped while some processes were still running");
    endings_listen(monitor);
    process_end_all(monitor);
    const struct def_run *run = defs_run(&monitor->defs);
    order_close(monitor, (int)run->status + (run->ending == ENDING_SIGNALED ? 128 : 0));
    uint64_t end = monitor->command_end;
    VECTOR_EACH (process, &monitor->defs.processes)
        end = process->end > end ? process->end : end;
    note_escapes(monitor);
    note_what_was_not_found(monitor);
    stances_report(monitor);
    names_find_lines(monitor, UINT64_MAX);
    names_list_watched(monitor);
    if (!monitor->options->roll)
        hosts_gather(monitor, launch);
    defs_run(&monitor->defs)->finished = 1;
    update_run(monitor, end, true);

    WEFT_SCOPED(buffer_fini) struct buffer totals = {0};
    totals_encode(monitor->totals, end, &totals);
    ledger_report(monitor, end); // again, so that it covers the totals too
    defs_touch(&monitor->defs, DEFS_RUN, 1);
    struct writer *writer = monitor->writer;
    monitor->writer = NULL;
    bool closed = writer_close(writer, &totals, err);
    guests_sign_out(monitor);
    return closed;
}

// The monitor holds a descriptor for each process and each library.
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

// A short time slice lets the monitor in promptly when every CPU is busy, so that a window ends on
// time. It gains no larger share, and kernels before 6.12 ignore it.
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } wish = {0};
    if (syscall(SYS_sched_getattr, 0, &wish, sizeof wish, 0) || wish.policy != SCHED_OTHER)
        return;
    wish.slice_ns = SLICE_NS;
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

// `stranger` is as for shared_open().
static bool prepare(struct monitor *monitor, long stranger, struct weft_error *err)
{
    struct monitor_options *options = monitor->options;
    defs_run(&monitor->defs)->totals_only = options->profile_only;
    if (!agent_locate(&monitor->agent_path, err) ||
        !shared_open(&monitor->shared, options->budget_ppm, stranger, err) ||
        !hosts_open_part(monitor, err) || !order_open(monitor, err))
        return false;
    monitor->agent_fd = open(monitor->agent_path, O_RDONLY | O_CLOEXEC);
    monitor->totals = totals_new(&monitor->defs);
    monitor->shared.session->probes_runtimes = choice_may_reach_runtimes(&options->choice);
    monitor->shared.session->began_paused = options->paused;
    counters_start(monitor);
    memory_start(monitor);
    governor_start(monitor);
    loads_start(monitor);
    machine_describe(monitor);
    return true;
}

static void start_clock(struct monitor *monitor)
{
    monitor->clock = (struct clock){clock_cycles(), clock_ns(CLOCK_MONOTONIC)};
    struct def_run *run = defs_run(&monitor->defs);
    run->started_unix_ns = clock_ns(CLOCK_REALTIME);
    run->start_cycles = monitor->clock.start_cycles;
    run->for_ranks = monitor->options->roll != NULL;
    add_anchor(monitor);
}

// The command must not inherit any of this.
static struct schedule settle_in(struct monitor *monitor)
{
    ledger_start(monitor);
    allow_many_descriptors();
    ask_for_short_slices();
    memory_prepare_heap();
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    return (struct schedule){.save_ns = began_ns + FIRST_SAVE_NS,
                             .lines_ns = began_ns + FIRST_LINES_NS};
}

static bool start_command(struct monitor *monitor, struct launch *launch, struct schedule *schedule,
                          struct weft_error *err)
{
    const struct monitor_options *options = monitor->options;
    struct exec_request request = {getpid(), gettid(), AT_FDCWD, .path = ""};
    strncat(request.path, options->program, sizeof request.path - 1);
    struct exec_reply agent = {0};
    WEFT_SCOPED(buffer_fini) struct buffer text = {0};
    WEFT_SCOPED(words_fini) struct words changed = {0};
    if (hosts_send(monitor, NULL, options->program, options->command, &text))
        changed = words_split((char *)text.items, text.count);
    else
        program_inspect(monitor, &request, &agent);
    start_clock(monitor);
    if (!launch_start(launch, options->program, changed.count ? changed.items : options->command,
                      &agent, &monitor->shared.session->bell, err)) {
        if (monitor->hosts.roll)
            roll_remove(monitor->hosts.roll);
        return false;
    }
    *schedule = settle_in(monitor);
    if (agent.follow)
        foresight_read(monitor, &request, 0);
    return true;
}

// A trial of the prices must not be cut off as it stores them.
static void end_pricing(struct monitor **monitor)
{
    pricing_free((*monitor)->governor.pricing);
}

static struct monitor *the_monitor(struct monitor_options *options)
{
    // Weft exits next, and the kernel frees a hundred mapped files faster than it could.
    static struct monitor monitor;
    monitor = (struct monitor){.options = options, .agent_fd = -1, .shared.fd = -1};
    defs_init(&monitor.defs);
    return &monitor;
}

static bool conclude(struct monitor *monitor, struct launch *launch, struct schedule *schedule,
                     int status, struct monitor_outcome *outcome, struct weft_error *err)
{
    struct def_run *run = defs_run(&monitor->defs);
    run->ending = WIFSIGNALED(status) ? ENDING_SIGNALED : ENDING_EXITED;
    run->status = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    outcome->started = true;
    outcome->status = (int)run->status + (WIFSIGNALED(status) ? 128 : 0);

    if (!serve_survivors(monitor, launch, schedule, LINGER_NS)) {
        schedule->totals_ns = schedule->lines_ns = 0;
        save(monitor, schedule);
        launch_fini(launch);
        int pid = move_to_background(monitor);
        if (pid > 0) {
            if (!jobs_launcher_lives(monitor)) // or else the ranks are yet to come
                guests_sign_out(monitor);
            outcome->background_pid = pid;
            return true;
        }
        if (!pid) {
            serve_survivors(monitor, launch, schedule, UINT64_MAX);
            _exit(!finish(monitor, launch, err));
        }
    }
    launch_dismiss_witness(launch);
    bool finished = finish(monitor, launch, err);
    outcome->verdict = order_verdict(monitor);
    return finished;
}

bool monitor_run(struct monitor_options *options, struct monitor_outcome *outcome,
                 struct weft_error *err)
{
    WEFT_SCOPED(launch_fini) struct launch launch;
    launch_init(&launch);
    WEFT_SCOPED(end_pricing) struct monitor *monitor = the_monitor(options);
    *outcome = (struct monitor_outcome){0};
    struct schedule schedule;
    if (!prepare(monitor, -1, err) || !start_command(monitor, &launch, &schedule, err)) {
        outcome->exec_failed = launch.pid != 0;
        return false;
    }
    int status = serve_command(monitor, &launch, &schedule);
    return conclude(monitor, &launch, &schedule, status, outcome, err);
}

static void serve_guests(struct monitor *monitor, struct launch *launch, struct schedule *schedule)
{
    for (;;) {
        uint32_t bell = monitor->shared.session->bell;
        // A batch system warns every process before it kills them. The ranks may still act on that.
        if (launch_forward_signals(launch)) {
            schedule->totals_ns = 0;
            save(monitor, schedule);
        }
        if (!guests_serve(monitor))
            break;
        shared_wait(&monitor->shared, bell, work(monitor, schedule, NO_OWN_COMMAND));
    }
    guests_close(&monitor->guests);
    monitor->command_end = clock_ticks(monitor->clock);
}

bool monitor_serve(struct monitor_options *options, int listener, struct monitor_outcome *outcome,
                   struct weft_error *err)
{
    struct launch launch = {.witness_socket = -1};
    WEFT_SCOPED(end_pricing) struct monitor *monitor = the_monitor(options);
    *outcome = (struct monitor_outcome){0};
    if (!prepare(monitor, -1, err)) {
        guests_refuse(listener, err);
        return false;
    }
    if (options->trouble)
        monitor_note(monitor, NOTE_MISSING, "nothing was counted on %s: %s",
                     defs_run(&monitor->defs)->host, options->trouble);
    monitor->shared.session->tracer_pid = getpid();
    launch_listen(&monitor->shared.session->bell);
    guests_open(monitor, listener);
    start_clock(monitor);
    writer_flush(monitor->writer); // so that a part that is cut off at once still names its host
    struct schedule schedule = settle_in(monitor);
    serve_guests(monitor, &launch, &schedule);
    dup2(monitor->guests.last.error_fd, STDERR_FILENO);
    return conclude(monitor, &launch, &schedule, monitor->guests.status, outcome, err);
}

static void serve_a_moment(struct monitor *monitor, void *schedule)
{
    uint32_t bell = monitor->shared.session->bell;
    work(monitor, schedule, 0);
    shared_wait(&monitor->shared, bell, ATTACH_RETRY_NS);
}

// False if the user gave up first, or if no process let Weft in.
static bool get_in(struct monitor *monitor, struct launch *launch, struct schedule *schedule,
                   struct weft_error *err)
{
    bool is_wanted = true;
    monitor->clock = (struct clock){clock_cycles(), clock_ns(CLOCK_MONOTONIC)};
    while (attach_prepare(monitor) && (is_wanted = !launch_forward_signals(launch)))
        halt_nap(ATTACH_RETRY_NS);
    // The recording begins only now.
    start_clock(monitor);
    VECTOR_EACH (mapping, &monitor->defs.mappings)
        *mapping = (struct def_mapping){mapping->process, mapping->module, mapping->bias, 0,
                                        !!mapping->end};
    VECTOR_EACH (row, &monitor->defs.processes) {
        row->begin = 0;
        row->end = row->end != 0;
    }
    VECTOR_EACH (process, &monitor->living)
        (*process)->governor.reviewed_at = (*process)->governor.promoted_at = 0;
    monitor->ledger.is_aside = true;
    *schedule = settle_in(monitor);
    for (monitor->attach.is_entering = true; is_wanted && monitor->attach.is_entering;) {
        uint32_t bell = monitor->shared.session->bell;
        uint64_t idle_ns = work(monitor, schedule, NO_OWN_COMMAND);
        if (monitor->attach.is_entering)
            shared_wait(&monitor->shared, bell, idle_ns);
        is_wanted = !monitor->attach.is_entering || !launch_forward_signals(launch);
    }
    schedule->save_ns = clock_ns(CLOCK_MONOTONIC) + ATTACHED_SAVE_NS;
    return is_wanted ? attach_any(monitor, err)
                     : weft_fail(err, WEFT_ERR_USAGE, "interrupted before recording began");
}

static void serve_attached(struct monitor *monitor, struct launch *launch,
                           struct schedule *schedule, uint64_t for_ns)
{
    uint64_t end_ns = for_ns ? clock_ns(CLOCK_MONOTONIC) + for_ns : UINT64_MAX;
    for (;;) {
        uint32_t bell = monitor->shared.session->bell;
        uint64_t idle_ns = work(monitor, schedule, NO_OWN_COMMAND),
                 now_ns = clock_ns(CLOCK_MONOTONIC);
        if (launch_forward_signals(launch) || now_ns >= end_ns || !attach_count_living(monitor))
            return;
        shared_wait(&monitor->shared, bell, idle_ns < end_ns - now_ns ? idle_ns : end_ns - now_ns);
    }
}

// Its own monitor does the recording.
static bool run_paused_for(struct monitor *monitor, struct launch *launch,
                           const struct attach_request *request)
{
    int pid = attach_switch_paused_run(monitor, true);
    if (!pid)
        return false;
    request->tell(0, request->context);
    uint64_t end_ns = request->for_ns ? clock_ns(CLOCK_MONOTONIC) + request->for_ns : UINT64_MAX;
    while (!launch_forward_signals(launch) && clock_ns(CLOCK_MONOTONIC) < end_ns && !kill(pid, 0))
        halt_nap(MILLISECONDS);
    attach_switch_paused_run(monitor, false);
    return true;
}

// The run ended as the first process did, unless that goes on.
static void describe_ending(struct monitor *monitor, int pid)
{
    struct def_run *run = defs_run(&monitor->defs);
    run->ending = ENDING_DETACHED;
    VECTOR_EACH (row, &monitor->defs.processes)
        if (row->pid == (uint64_t)pid && row->ending != ENDING_REPLACED) {
            run->ending = row->ending;
            run->status = row->status;
        }
}

bool monitor_attach(struct monitor_options *options, const struct attach_request *request,
                    struct monitor_outcome *outcome, struct weft_error *err)
{
    struct launch launch = {.witness_socket = -1};
    WEFT_SCOPED(end_pricing) struct monitor *monitor = the_monitor(options);
    *outcome = (struct monitor_outcome){0};
    int first = (int)request->pids.items[0];
    signal(SIGXFSZ, SIG_IGN);
    if (!prepare(monitor, refusal_is_peer(first) ? -1 : refusal_status_number(first, "Uid"), err))
        return false;
    machine_describe_folder(monitor, first);
    allow_many_descriptors();
    requests_read_catalog(monitor);
    launch_listen(&monitor->shared.session->bell);
    VECTOR_EACH (pid, &request->pids)
        attach_add(monitor, (int)*pid);

    struct schedule schedule;
    struct weft_error trouble;
    outcome->started = get_in(monitor, &launch, &schedule, err);
    if (outcome->started) {
        request->tell(attach_count_living(monitor), request->context);
        serve_attached(monitor, &launch, &schedule, request->for_ns);
    }
    outcome->was_paused = !outcome->started && run_paused_for(monitor, &launch, request);
    bool is_clean = attach_leave_all(monitor, serve_a_moment, &schedule, &trouble);
    describe_ending(monitor, first);
    if (!outcome->started || !finish(monitor, &launch, err))
        return false;
    *err = is_clean ? *err : trouble;
    return is_clean;
}
