// Tries the user's events in the monitor, so that whatever is wrong is said before the program
// starts.
#include "monitor/counters_list.h"

#include "monitor/machine.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PRICE_ROUNDS 15
#define READINGS_PER_ROUND 16
#define SCHEDULING_PATIENCE_NS (100 * MILLISECONDS) // of CPU time; groups take turns every few ms

static int open_event(struct perf_event_attr event, int leader)
{
    event.size = sizeof event;
    return (int)syscall(SYS_perf_event_open, &event, 0, -1, leader, PERF_FLAG_FD_CLOEXEC);
}

// Returns 0, or why it cannot be opened.
static int try_alone(const struct perf_event_attr *event)
{
    WEFT_SCOPED(descriptor_drop) int fd = open_event(*event, -1);
    return fd < 0 ? errno : 0;
}

static bool is_software(const struct counter *counter, uint64_t config)
{
    return counter->event.type == PERF_TYPE_SOFTWARE && counter->event.config == config;
}

static bool happens_in_kernel(const struct counter *counter)
{
    return is_software(counter, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
           is_software(counter, PERF_COUNT_SW_CPU_MIGRATIONS) ||
           (counter->generic && !strcmp(counter->generic, "cgroup-switches"));
}

static bool is_denial(int error)
{
    return error == EACCES || error == EPERM;
}

static int paranoia(void)
{
    char line[32];
    machine_read_line("/proc/sys/kernel/perf_event_paranoid", line, sizeof line);
    return (int)strtol(line, NULL, 10);
}

static bool fail_to_open(const struct counter *counter, int error, struct weft_error *err)
{
    struct perf_event_attr cycles = {
        .type = PERF_TYPE_HARDWARE, .disabled = 1, .exclude_kernel = 1, .exclude_hv = 1};
    if (error == EACCES && paranoia() > 2)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "perf_event_open is denied: kernel.perf_event_paranoid is %d, and must be "
                         "2 or less",
                         paranoia());
    if (is_denial(error) || error == ENOSYS)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "perf_event_open is denied (%s), as by a container's seccomp profile or a "
                         "security module",
                         strerror(error));
    if (error != ENOENT && error != ENODEV && error != EOPNOTSUPP && error != EINVAL)
        return weft_fail(err, WEFT_ERR_SYSTEM, "perf_event_open failed: %s", strerror(error));
    if (counter->event.type != PERF_TYPE_SOFTWARE && try_alone(&cycles))
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "this machine offers no hardware events, as many virtual ones do not");
    return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                     "this CPU or kernel cannot count that for a thread (%s)", strerror(error));
}

bool counter_settle(struct counter *counter, struct weft_error *err)
{
    struct perf_event_attr *event = &counter->event;
    event->exclude_guest = 0; // not every PMU takes it
    if (event->exclude_kernel && happens_in_kernel(counter))
        return weft_fail(err, WEFT_ERR_USAGE, "it happens only in the kernel; leave out ':u'");
    int error = try_alone(event);
    if (!is_denial(error) || event->exclude_kernel)
        return !error || fail_to_open(counter, error, err);

    struct perf_event_attr in_user_mode = *event;
    in_user_mode.exclude_kernel = 1;
    in_user_mode.exclude_user = 0;
    error = try_alone(&in_user_mode);
    if (error)
        return fail_to_open(counter, error, err);
    if (is_software(counter, PERF_COUNT_SW_CONTEXT_SWITCHES)) {
        counter->source = COUNTER_FROM_RUSAGE;
        return true;
    }
    if (counter->modes_given || happens_in_kernel(counter))
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "it is counted in the kernel, which needs CAP_PERFMON or a "
                         "kernel.perf_event_paranoid of 1 or less (it is %d)",
                         paranoia());
    *event = in_user_mode;
    size_t length = strlen(counter->name);
    if (!counter_is_clock(counter)) // a clock runs on in the kernel, whatever it is told
        snprintf(counter->name + length, sizeof counter->name - length, ":u");
    return true;
}

void counters_make_plan(const struct counter_list *list, struct counters_plan *out)
{
    bool leads = true;
    out->count = (uint32_t)list->count;
    for (size_t i = 0; i < list->count; i++) {
        out->sources[i] = (uint8_t)list->items[i].source;
        out->events[i] = list->items[i].event;
        out->events[i].size = sizeof out->events[i];
        out->events[i].read_format = COUNTERS_READ_FORMAT;
        out->events[i].disabled = leads;
        leads &= list->items[i].source != COUNTER_FROM_PERF;
    }
}

struct group {
    size_t count;
    int fds[COUNTERS_MAX];
    bool needs_rusage;
};

static void group_close(struct group *group)
{
    while (group->count)
        close(group->fds[--group->count]);
}

static bool group_open(const struct counter_list *list, struct group *group, struct weft_error *err)
{
    struct counters_plan plan;
    counters_make_plan(list, &plan);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].source == COUNTER_FROM_RUSAGE) {
            group->needs_rusage = true;
            continue;
        }
        int fd = open_event(plan.events[i], group->count ? group->fds[0] : -1);
        if (fd < 0)
            return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                             "'%s' cannot be counted together with the events before it (%s); "
                             "name fewer, and make several runs",
                             list->items[i].name, strerror(errno));
        group->fds[group->count++] = fd;
    }
    if (group->count)
        ioctl(group->fds[0], PERF_EVENT_IOC_ENABLE, 0);
    return true;
}

// The system calls of one of the agent's readings.
static struct counters_group_values group_read(const struct group *group)
{
    struct counters_group_values values = {0};
    uint64_t all = UINT64_MAX, mask, id;
    struct rusage usage;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &mask, sizeof mask);
    if (group->count && (ioctl(group->fds[0], PERF_EVENT_IOC_ID, &id) ||
                         syscall(SYS_read, group->fds[0], &values, sizeof values) < 0))
        values = (struct counters_group_values){0};
    if (group->needs_rusage && gettid())
        getrusage(RUSAGE_THREAD, &usage);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return values;
}

// The kernel accepts a group that fits the CPU's counters, even if some are taken for good.
static bool group_gets_a_turn(const struct group *group)
{
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    while (group->count && !group_read(group).running_ns)
        if (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns > SCHEDULING_PATIENCE_NS)
            return false;
    return true;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *rounds, size_t count)
{
    qsort(rounds, count, sizeof *rounds, ascending);
    return count ? rounds[count / 2] : 0;
}

static void price_readings(struct counter_list *list, const struct group *group)
{
    double times_ns[PRICE_ROUNDS], counts[COUNTERS_MAX][PRICE_ROUNDS];
    size_t whole_rounds = 0; // in which the group never lost its turn
    for (size_t round = 0; round < PRICE_ROUNDS; round++) {
        struct counters_group_values first = group_read(group), last;
        uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < READINGS_PER_ROUND; i++)
            last = group_read(group);
        times_ns[round] = (double)(clock_ns(CLOCK_MONOTONIC) - began_ns) / READINGS_PER_ROUND;
        for (size_t i = 0; i < group->count; i++)
            counts[i][whole_rounds] =
                (double)(last.values[i] - first.values[i]) / READINGS_PER_ROUND;
        whole_rounds += last.enabled_ns - first.enabled_ns == last.running_ns - first.running_ns;
    }
    list->read_ns = median(times_ns, PRICE_ROUNDS);
    for (size_t i = 0, member = 0; i < list->count; i++)
        if (list->items[i].source == COUNTER_FROM_PERF)
            list->items[i].own_count = median(counts[member++], whole_rounds);
}

// Settling can make one event of two, such as cycles and cycles:u.
static void drop_repeats(struct counter_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        size_t first = 0;
        while (first < kept && strcmp(list->items[first].name, list->items[i].name) != 0)
            first++;
        if (first == kept)
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

bool counters_try(struct counter_list *list, struct weft_error *err)
{
    if (!list->count)
        return true;
    for (size_t i = 0; i < list->count; i++)
        if (!counter_settle(&list->items[i], err))
            return weft_add_context(err, "--counters: cannot count '%s'", list->items[i].name);
    drop_repeats(list);
    WEFT_SCOPED(group_close) struct group group = {0};
    if (!group_open(list, &group, err))
        return weft_add_context(err, "--counters");
    if (!group_gets_a_turn(&group))
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "--counters: the CPU has too few free counters for these events at once; "
                         "name fewer (the NMI watchdog takes one)");
    price_readings(list, &group);
    return true;
}
