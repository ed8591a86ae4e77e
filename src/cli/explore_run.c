#include "cli/explore_run.h"

#include "analysis/report.h"
#include "monitor/clock.h"
#include "monitor/procfs.h"
#include "trace/trace.h"

#include <dirent.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOOK_S 0.2
// How long a deadlock must have stood. One that is only possible may be a slow transfer.
#define CERTAIN_S 0.5
#define POSSIBLE_S 5.0
#define GRACE_S 3.0 // before each harsher way of ending a run
#define NAP_MS 5

struct run_news {
    struct explore_link link;
    struct monitor_outcome outcome;
    bool has_returned, is_recorded;
    struct weft_error err;
};

static double now_s(void)
{
    return (double)clock_ns(CLOCK_MONOTONIC) * 1e-9;
}

bool supervisor_start(struct supervisor *supervisor, struct weft_error *err)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(ending); i++) {
        struct sigaction action;
        if (!sigaction(ending[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&wanted, ending[i]);
    }
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &supervisor->on_child);
    sigprocmask(SIG_BLOCK, &wanted, &supervisor->mask);
    supervisor->signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    supervisor->news = mmap(NULL, sizeof *supervisor->news, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return (supervisor->signals >= 0 && supervisor->news != MAP_FAILED &&
            !prctl(PR_SET_CHILD_SUBREAPER, 1)) ||
           weft_fail_errno(err, "cannot prepare to watch the runs");
}

void supervisor_obey(const struct supervisor *supervisor)
{
    if (supervisor->interruption)
        raise(supervisor->interruption);
    sigprocmask(SIG_SETMASK, &supervisor->mask, NULL);
}

static void read_signals(struct supervisor *supervisor)
{
    for (struct signalfd_siginfo info; read(supervisor->signals, &info, sizeof info) > 0;)
        if (info.ssi_signo != SIGCHLD)
            supervisor->interruption = (int)info.ssi_signo;
}

static _Noreturn void be_monitor(struct supervisor *supervisor, int parent)
{
    struct run_news *news = supervisor->news;
    close(supervisor->signals);
    streams_adopt(&supervisor->streams);
    sigaction(SIGCHLD, &supervisor->on_child, NULL);
    sigprocmask(SIG_SETMASK, &supervisor->mask, NULL);
    // The monitor passes this on to the command.
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != parent)
        _exit(1);
    supervisor->monitor.order.explore = &news->link;
    news->is_recorded = monitor_run(&supervisor->monitor, &news->outcome, &news->err);
    news->has_returned = true;
    _exit(0);
}

// A live recording may have nothing to read yet, which is no deadlock.
static char *find_deadlock(const char *folder)
{
    struct weft_error ignored;
    struct trace *trace;
    WEFT_SCOPED(report_fini) struct report report = {0};
    if (!trace_open_totals(folder, &trace, &ignored) ||
        !report_of_trace(trace, folder, NULL, &report, &ignored))
        return NULL;
    const struct standstill *still = &report.standstill;
    bool has_stood = still->deadlock_id == DEADLOCK_CERTAIN
                         ? still->for_s >= CERTAIN_S
                         : still->deadlock_id == DEADLOCK_POSSIBLE && still->for_s >= POSSIBLE_S;
    if (!has_stood)
        return NULL;
    return memory_text(still->cycles.count ? still->cycles.items[0].text : still->text);
}

// A child's id is not reused before its parent has reaped it.
static void kill_children(int parent, int spared)
{
    DIR *listing = opendir("/proc");
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != spared && procfs_stat_field(pid, PROCFS_PARENT) == parent)
            kill(pid, SIGKILL);
    }
    if (listing)
        closedir(listing);
}

// The program's own processes go first, so that its launcher can tidy up and the monitor finish.
static void end_run(struct supervisor *supervisor, int child, unsigned attempt)
{
    if (attempt == 0)
        supervisor->news->link.must_end = true;
    else if (attempt == 1)
        kill(child, SIGTERM);
    else if (attempt == 2)
        kill_children(child, 0);
    else if (attempt > 5)
        kill(child, SIGKILL);
}

// Orphans come to this process. `finisher` is a monitor that closes the recording once they are
// gone.
static void end_survivors(int finisher)
{
    for (double patience_ends_s = now_s() + GRACE_S;;) {
        int pid = waitpid(-1, NULL, WNOHANG);
        if (pid < 0 && errno != EINTR)
            return;
        if (pid)
            continue;
        kill_children(getpid(), now_s() < patience_ends_s ? finisher : 0);
        poll(NULL, 0, NAP_MS);
    }
}

static enum run_end judge(struct supervisor *supervisor, double limit_s, struct run_result *result)
{
    if (supervisor->interruption)
        return RUN_INTERRUPTED;
    if ((result->deadlock = find_deadlock(supervisor->monitor.folder)))
        return RUN_DEADLOCKED;
    return result->seconds > limit_s ? RUN_OVERRAN : RUN_EXITED;
}

static bool watch(struct supervisor *supervisor, int child, double limit_s,
                  struct run_result *result, struct weft_error *err)
{
    double began_s = now_s(), due_s = LOOK_S;
    bool is_fed = true;
    for (unsigned attempts = 0; !waitpid(child, NULL, WNOHANG);) {
        struct pollfd awaited[] = {{supervisor->signals, POLLIN, 0},
                                   streams_awaited(&supervisor->streams)};
        poll(awaited, is_fed ? 2 : 1, (int)(LOOK_S * 1000 / 4));
        read_signals(supervisor);
        is_fed = is_fed && (!awaited[1].revents || streams_feed(&supervisor->streams, err));
        result->seconds = now_s() - began_s;
        if (result->end == RUN_EXITED && (result->seconds >= due_s || supervisor->interruption)) {
            result->end = is_fed ? judge(supervisor, limit_s, result) : RUN_INTERRUPTED;
            // A large job's recording takes a while to read.
            double spent_s = now_s() - began_s - result->seconds;
            due_s = result->end == RUN_EXITED ? result->seconds + LOOK_S + 10 * spent_s : 0;
        }
        if (result->end != RUN_EXITED && result->seconds >= due_s) {
            end_run(supervisor, child, attempts++);
            due_s = result->seconds + GRACE_S;
        }
    }
    return is_fed;
}

bool supervisor_run(struct supervisor *supervisor, struct explore_plan plan, double limit_s,
                    struct run_result *result, struct weft_error *err)
{
    struct run_news *news = supervisor->news;
    *news = (struct run_news){0};
    supervisor->monitor.order.plan = plan;
    *result = (struct run_result){.end = RUN_EXITED};
    if (!streams_begin_run(&supervisor->streams, err))
        return false;
    int parent = getpid(), child = fork();
    if (child < 0)
        return weft_fail_errno(err, "cannot start a run");
    if (!child)
        be_monitor(supervisor, parent);
    bool is_fed = watch(supervisor, child, limit_s, result, err);
    end_survivors(news->outcome.background_pid);
    read_signals(supervisor); // a terminal's reaches the program too, and that is no failure
    result->end = supervisor->interruption ? RUN_INTERRUPTED : result->end;
    result->status = news->outcome.status;
    result->steps = news->link.steps;
    result->threads = news->link.threads;
    if (!is_fed || result->end == RUN_INTERRUPTED || news->is_recorded)
        return is_fed;
    if (!news->has_returned)
        return weft_fail(err, WEFT_ERR_SYSTEM, "the monitor of a run was killed");
    *err = news->err;
    return false;
}
