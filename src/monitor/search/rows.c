#include "monitor/search/state.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define PATH_NAMES 5 // from the innermost on
#define THREAD_NAME_BYTES 15
#define MOST_TOLD_BYTES 400

static const char *const cause_names[CAUSE_LIMIT] = {
    [CAUSE_LOCK] = "locks",
    [CAUSE_BARRIER] = "barriers",
    [CAUSE_CONDITION] = "condition variables",
    [CAUSE_SEMAPHORE] = "semaphores",
    [CAUSE_FUTEX] = "futexes",
    [CAUSE_TASKS] = "waits for tasks",
    [CAUSE_IDLE] = "idle workers",
    [CAUSE_MESSAGE] = "messages",
    [CAUSE_COLLECTIVE] = "collectives",
    [CAUSE_ONE_SIDED] = "one-sided calls",
    [CAUSE_READ] = "reads",
    [CAUSE_WRITE] = "writes",
    [CAUSE_FILE] = "opening and syncing",
    [CAUSE_POLL] = "polling",
};

struct step {
    const char *kind;
    char *name;
};

static char *name_path(const struct monitor *monitor, uint32_t path)
{
    char *name = NULL;
    for (size_t count = 0; path; count++) {
        struct path step = paths_get(&monitor->search->paths, path);
        const char *function =
            count < PATH_NAMES ? monitor->defs.regions.items[step.function].name : "...";
        WEFT_SCOPED(memory_drop) char *inner = name;
        name = inner ? memory_printf("%s > %s", function, inner) : memory_text(function);
        path = count < PATH_NAMES ? step.parent : 0;
    }
    return name;
}

static struct step name_process(const struct defs *defs, uint64_t id)
{
    const struct def_process *process = &defs->processes.items[id];
    if (process->ranks)
        return (struct step){"rank", memory_printf("%" PRIu64, process->rank)};
    return (struct step){"process", memory_printf("%" PRIu64 " (%s)", process->pid, process->name)};
}

static struct step name_thread(const struct defs *defs, const struct experiment *experiment)
{
    const struct def_thread *thread = &defs->threads.items[experiment->focus[AXIS_THREAD]];
    bool is_named =
        *thread->name &&
        strncmp(thread->name, defs->processes.items[thread->process].name, THREAD_NAME_BYTES) != 0;
    const char *name = is_named ? thread->name : defs->sites.items[thread->entry].function;
    struct step of = name_process(defs, thread->process);
    WEFT_SCOPED(memory_drop) char *process = of.name;
    WEFT_SCOPED(memory_drop) char *owner = memory_printf(" of %s %s", of.kind, process);
    bool needs_owner = !experiment->focus[AXIS_PROCESS] && defs->processes.count > 2;
    return (struct step){"thread",
                         memory_printf("%" PRIu64 "%s%s%s%s", thread->number, *name ? " (" : "",
                                       name, *name ? ")" : "", needs_owner ? owner : "")};
}

static struct step name_step(const struct monitor *monitor, const struct experiment *experiment)
{
    const struct defs *defs = &monitor->defs;
    uint32_t place = experiment->focus[experiment->axis];
    const struct named_place *named = monitor->search->foci.named.items;
    switch (experiment->axis) {
    case AXIS_CAUSE:
        return (struct step){"cause", memory_text(cause_names[place])};
    case AXIS_OBJECT:
        return (struct step){named[place - 1].kind, memory_text(named[place - 1].name)};
    case AXIS_MODULE:
        return (struct step){"module", memory_text(defs->modules.items[place].name)};
    case AXIS_FUNCTION:
        return (struct step){"function", memory_text(defs->regions.items[place].name)};
    case AXIS_PATH:
        return (struct step){"path", name_path(monitor, place)};
    case AXIS_LINE:
        return (struct step){
            "line", memory_printf("%s:%u", basename(named[place - 1].name), named[place - 1].line)};
    case AXIS_CALLS:
        return (struct step){"cause", memory_text("calls")};
    case AXIS_PROCESS:
        return name_process(defs, place);
    case AXIS_THREAD:
        return name_thread(defs, experiment);
    case AXIS_TASK:
        return (struct step){"task", memory_text(defs->texts.items[place].text)};
    default:
        return (struct step){"", memory_text("")};
    }
}

static const struct experiment *parent_of(const struct search *search,
                                          const struct experiment *experiment)
{
    return experiment->parent ? search->consultant.experiments.items[experiment->parent - 1] : NULL;
}

static struct def_experiment *row_of(const struct monitor *monitor,
                                     const struct experiment *experiment)
{
    return &monitor->defs.experiments.items[monitor->search->stored.items[experiment->id - 1].row];
}

// A function says more than its module.
static char *name_focus(const struct monitor *monitor, const struct experiment *experiment,
                        struct step step)
{
    const struct experiment *above = parent_of(monitor->search, experiment);
    if (!above)
        return memory_text(experiment->hypothesis == HYPOTHESIS_SMALL ? "all I/O and communication"
                                                                      : "whole program");
    if (above->axis == AXIS_MODULE && experiment->axis == AXIS_FUNCTION)
        above = parent_of(monitor->search, above);
    bool is_cause = !strcmp(step.kind, "cause");
    return memory_printf("%s%s%s%s%s", above->parent ? row_of(monitor, above)->focus : "",
                         above->parent ? ", " : "", is_cause ? "" : step.kind, is_cause ? "" : " ",
                         step.name);
}

static void add_row(struct monitor *monitor, const struct experiment *experiment)
{
    struct search *search = monitor->search;
    const struct defs *defs = &monitor->defs;
    const uint32_t *focus = experiment->focus;
    struct step step = name_step(monitor, experiment);
    WEFT_SCOPED(memory_drop) char *name = step.name;
    WEFT_SCOPED(memory_drop) char *whole = name_focus(monitor, experiment, step);
    struct named_place line =
        focus[AXIS_LINE] ? search->foci.named.items[focus[AXIS_LINE] - 1] : (struct named_place){0};
    struct def_experiment row = {
        .parent = experiment->parent ? search->stored.items[experiment->parent - 1].row : 0,
        .hypothesis = experiment_claim(experiment),
        .axis = experiment->axis,
        .focus = whole,
        .kind = step.kind,
        .name = name,
        .module = defs->modules.items[focus[AXIS_MODULE]].name,
        .function = defs->regions.items[focus[AXIS_FUNCTION]].name,
        .file = line.name,
        .line = line.line,
        .host = defs_run(defs)->host,
        .phase = search->consultant.phase.number,
        .phase_begin = search->consultant.phase.begin,
        .proposed = experiment->proposed,
        .threshold_ppm = whole_number(1e6 * experiment->threshold),
        .of_focus = focus[AXIS_PROCESS] || focus[AXIS_THREAD]};
    vector_push(&search->stored,
                (struct stored_experiment){.row = defs_add(&monitor->defs, DEFS_EXPERIMENT, &row)});
}

static void add_new_rows(struct monitor *monitor)
{
    struct search *search = monitor->search;
    while (search->stored.count < search->consultant.experiments.count)
        add_row(monitor, search->consultant.experiments.items[search->stored.count]);
}

static void set_operations(const struct monitor *monitor, const struct experiment *experiment,
                           struct def_experiment *row)
{
    const struct reading *sum = &experiment->measure.sum;
    double operations = sum->operations, per_ns = monitor->governor.ticks_per_ns;
    if (experiment->axis == AXIS_CALLS)
        operations = sum->amount * experiment->smallness.share /
                     monitor->search->consultant.small_call_ticks;
    bool has_any = experiment_claim(experiment) == HYPOTHESIS_SMALL && operations >= 1;
    row->operations_per_s = has_any ? whole_number(operations / sum->ticks * per_ns * 1e9) : 0;
    row->operation_ps = has_any ? whole_number(1000 * sum->amount / operations / per_ns) : 0;
    row->operation_bytes = has_any ? whole_number(sum->bytes / operations) : 0;
}

void rows_store(struct monitor *monitor)
{
    struct search *search = monitor->search;
    if (monitor->defs.processes.count == 1) // it has seen only launchers
        return;
    add_new_rows(monitor);
    VECTOR_EACH (each, &search->consultant.experiments) {
        const struct experiment *experiment = *each;
        struct def_experiment *row = row_of(monitor, experiment), before = *row;
        row->state = experiment->state;
        row->decided = experiment->decided;
        row->phase_end = search->consultant.phase.end;
        row->observed = whole_number(experiment->measure.sum.ticks);
        row->share_ppm = whole_number(1e6 * fmin(experiment->measure.share, 1));
        row->error_ppm = whole_number(1e6 * fmin(experiment->measure.error, 1));
        row->cost_ppb = whole_number(1e9 * experiment->cost);
        row->focus = experiment->is_withdrawn ? "" : row->focus;
        set_operations(monitor, experiment, row);
        if (memcmp(row, &before, sizeof before) != 0)
            defs_touch(&monitor->defs, DEFS_EXPERIMENT,
                       search->stored.items[experiment->id - 1].row);
    }
}

// A monitor of ranks has no stderr of its own.
static int error_descriptor(const struct monitor *monitor)
{
    VECTOR_EACH (guest, &monitor->guests.all)
        if (guest->greeted && guest->error_fd >= 0)
            return guest->error_fd;
    return STDERR_FILENO;
}

// Neither a reader that has gone nor one that is slow may stop the monitor.
static void tell(const struct monitor *monitor, uint64_t time, const char *text)
{
    const char *host = monitor->options->roll ? defs_run(&monitor->defs)->host : "";
    WEFT_SCOPED(memory_drop)
    char *raw = memory_printf("weft: search%s%s, %.1f s: %s", *host ? " on " : "", host,
                              (double)time / monitor->governor.ticks_per_ns / 1e9, text);
    WEFT_SCOPED(memory_drop) char *printable = text_printable(raw);
    size_t length = strlen(printable);
    for (length = length < MOST_TOLD_BYTES ? length : MOST_TOLD_BYTES;
         (printable[length] & 0xc0) == 0x80;)
        length--;
    printable[length++] = '\n';
    sigset_t quiet, broken, mask;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    quiet = broken;
    sigaddset(&quiet, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &quiet, &mask);
    struct pollfd out = {error_descriptor(monitor), POLLOUT, 0};
    if (poll(&out, 1, 0) > 0 && out.revents == POLLOUT && write(out.fd, printable, length) < 0)
        sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void rows_tell(struct monitor *monitor)
{
    struct search *search = monitor->search;
    const struct consultant *consultant = &search->consultant;
    if (monitor->options->quiet || monitor->defs.processes.count == 1)
        return;
    if (consultant->phase.number > search->told_phase && search->told_phase)
        tell(monitor, consultant->phase.begin, "the program changed phase; starting again");
    search->told_phase = consultant->phase.number;
    add_new_rows(monitor);
    VECTOR_EACH (each, &consultant->experiments) {
        const struct experiment *experiment = *each;
        bool *was_told = &search->stored.items[experiment->id - 1].was_told;
        // A module is only on the way to a function.
        if (experiment->axis == AXIS_MODULE ||
            (*was_told ? experiment->state != TRIAL_FALSE : experiment->state != TRIAL_TRUE))
            continue;
        WEFT_SCOPED(memory_drop)
        char *text = memory_printf("%s%s %.0f%% +-%.0f: %s", *was_told ? "no longer " : "",
                                   hypothesis_title(experiment_claim(experiment)),
                                   100 * fmin(experiment->measure.share, 1),
                                   ceil(100 * fmin(experiment->measure.error, 1)),
                                   row_of(monitor, experiment)->focus);
        tell(monitor, consultant->now, text);
        *was_told = !*was_told;
    }
}
