#include "monitor/control.h"

#include "monitor/attach/attach.h"
#include "monitor/control_file.h"
#include "monitor/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOOK_NS (100 * MILLISECONDS)
#define SHARED_LOOK_NS (250 * MILLISECONDS) // where many hosts may ask one file server
#define MOST_RULES 1024

static const char no_budget[] = "it was started with --budget off, which leaves no way to limit "
                                "a probe; start it with a large budget instead";

static const char *change_budget(struct monitor *monitor, struct def_control *row)
{
    struct control *control = &monitor->control;
    if (!monitor->options->budget_ppm)
        return no_budget;
    control->budget_sum +=
        (double)monitor->options->budget_ppm * (double)(row->time - control->budget_since);
    control->budget_since = row->time;
    row->count = monitor->measured_count;
    governor_set_budget(monitor, (uint32_t)row->budget_ppm);
    return "";
}

static void drop_rule(struct control *control, const char *text)
{
    size_t kept = 0;
    VECTOR_EACH (rule, &control->rules)
        if (!strcmp(rule->choice.include.items[0].text, text))
            choice_fini(&rule->choice);
        else
            control->rules.items[kept++] = *rule;
    control->rules.count = kept;
}

static const char *switch_probes(struct monitor *monitor, struct def_control *row)
{
    struct control *control = &monitor->control;
    if (!monitor->options->budget_ppm)
        return no_budget;
    struct pin_rule rule = {.pin = row->verb == CONTROL_PROBE_ON    ? PIN_ON
                                   : row->verb == CONTROL_PROBE_OFF ? PIN_OFF
                                                                    : PIN_NONE};
    // A lone star names no function in a choice.
    bool is_all = row->pattern[0] == '*' && (!row->pattern[1] || row->pattern[1] == '@');
    WEFT_SCOPED(memory_drop) char *glob = memory_printf("%s%s", is_all ? "?" : "", row->pattern);
    patterns_add_glob(&rule.choice.include, glob);
    row->count = pins_count(monitor, &rule);
    // A monitor that starts late reads the old requests before its programs have been loaded.
    bool matches = row->count || !control->has_looked;
    if (matches)
        drop_rule(control, glob);
    if (!matches || control->rules.count == MOST_RULES) {
        choice_fini(&rule.choice);
        return matches ? "1,024 different globs have been switched already"
                       : "no probed function matches; --functions chooses which ones are probed";
    }
    vector_push(&control->rules, rule);
    VECTOR_EACH (process, &monitor->living)
        (*process)->pins_known = 0;
    return "";
}

static const char *start_measuring(struct monitor *monitor, struct def_control *row)
{
    VECTOR_EACH (process, &monitor->living)
        row->count += ((*process)->def && (*process)->silent) || (*process)->is_waiting;
    if (!row->count && !monitor->options->paused)
        return "it is not paused";
    attach_switch_on(monitor);
    return "";
}

static void serve(struct monitor *monitor, const char *line, size_t length)
{
    struct control_request request;
    struct weft_error err;
    bool is_sound = control_parse(line, length, &request, &err);
    struct def_control row = {request.serial, clock_ticks(monitor->clock), request.verb,
                              request.budget_ppm, .pattern = request.pattern};
    row.refusal = !is_sound                        ? err.text
                  : request.verb == CONTROL_BUDGET ? change_budget(monitor, &row)
                  : request.verb == CONTROL_START  ? start_measuring(monitor, &row)
                                                   : switch_probes(monitor, &row);
    if (is_sound || request.serial)
        defs_add(&monitor->defs, DEFS_CONTROL, &row);
}

// A line that is still being written waits for the next look.
static void read_requests(struct monitor *monitor, int fd)
{
    struct control *control = &monitor->control;
    struct stat status;
    if (fstat(fd, &status))
        return;
    uint64_t size =
        status.st_size < CONTROL_FILE_BYTES ? (uint64_t)status.st_size : CONTROL_FILE_BYTES;
    if (status.st_ino != control->inode || size < control->offset)
        control->offset = 0;
    control->inode = status.st_ino;
    if (size == control->offset)
        return;
    WEFT_SCOPED(memory_drop) char *text = memory_resize(NULL, size - control->offset, 1);
    ssize_t got = pread(fd, text, size - control->offset, (off_t)control->offset);
    const char *line = text;
    for (const char *end; got > 0 && (end = memchr(line, '\n', (size_t)(text + got - line)));
         line = end + 1)
        serve(monitor, line, (size_t)(end - line));
    control->offset += (uint64_t)(line - text);
}

bool control_look(struct monitor *monitor)
{
    struct control *control = &monitor->control;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < control->due_ns)
        return false;
    control->due_ns = now_ns + (monitor->hosts.roll ? SHARED_LOOK_NS : LOOK_NS);
    if (!control->has_looked)
        control->folder_fd = open(monitor->options->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    size_t answers = monitor->defs.controls.count;
    struct weft_error err;
    WEFT_SCOPED(descriptor_drop) int fd = control_open(control->folder_fd, O_RDONLY, &err);
    if (fd >= 0)
        read_requests(monitor, fd);
    else if (err.code == WEFT_ERR_USAGE)
        monitor_note(monitor, NOTE_INFO, "no request was read while %.*s",
                     (int)strcspn(err.text, ";"), err.text);
    else if (err.os_errno == ENOENT)
        control->offset = 0;
    control->has_looked = true;
    if (control->rules.count)
        pins_enforce(monitor);
    return monitor->defs.controls.count > answers;
}

void control_report(struct monitor *monitor, uint64_t end)
{
    const struct control *control = &monitor->control;
    if (!control->budget_since)
        return;
    end = end > control->budget_since ? end : control->budget_since;
    double lately = (double)monitor->options->budget_ppm * (double)(end - control->budget_since);
    defs_run(&monitor->defs)->budget_ppm =
        whole_number((control->budget_sum + lately) / (double)end);
}
