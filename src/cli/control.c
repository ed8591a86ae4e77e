// weft control: steers a running recording from a script.
#include "base/text.h"
#include "base/words.h"
#include "cli/command.h"
#include "cli/control_request.h"
#include "cli/top_watch.h"

#include <math.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT_S 10
#define POLL_S 0.03

struct settings {
    VECTOR(struct control_request) requests;
    double timeout_s;
    bool quiet;
};

static struct control_request *new_request(void *state)
{
    struct settings *settings = state;
    vector_extend(&settings->requests, settings->requests.count + 1);
    return vector_last(&settings->requests);
}

static bool add_budget(void *settings, const char *value, struct weft_error *err)
{
    return request_for_budget(value, new_request(settings), err);
}

#define PROBE_OPTION(function, verb)                                                \
    static bool function(void *settings, const char *value, struct weft_error *err) \
    {                                                                               \
        return request_for_probes(verb, value, new_request(settings), err);         \
    }
PROBE_OPTION(add_on, CONTROL_PROBE_ON)
PROBE_OPTION(add_off, CONTROL_PROBE_OFF)
PROBE_OPTION(add_auto, CONTROL_PROBE_AUTO)

static bool add_start(void *settings, const char *value, struct weft_error *err)
{
    (void)value, (void)err;
    new_request(settings)->verb = CONTROL_START;
    return true;
}

static bool set_timeout(void *settings, const char *value, struct weft_error *err)
{
    return units_parse_time(value, &((struct settings *)settings)->timeout_s, err);
}

COMMAND_FLAG(set_quiet, struct settings, quiet)

static bool await_answer(const char *path, const struct control_request *request,
                         const struct settings *settings, struct weft_error *err)
{
    for (double deadline_s = watch_clock_s() + settings->timeout_s;;) {
        double began_s = watch_clock_s();
        WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
        if (!trace_open_totals(path, &trace, err))
            return false;
        enum request_fate fate = request_follow(trace, request, err);
        if (fate == REQUEST_CARRIED_OUT && !settings->quiet) {
            text_print(stdout, err->text);
            putchar('\n');
        }
        if (fate != REQUEST_PENDING)
            return fate == REQUEST_CARRIED_OUT;
        if (began_s > deadline_s)
            return weft_add_context(err,
                                    "no answer within %s; the request stands, and a monitor that "
                                    "is stopped carries it out when it goes on",
                                    word_seconds(settings->timeout_s).text);
        usleep((useconds_t)(1e6 * fmin(fmax(POLL_S, watch_clock_s() - began_s), 0.9)));
    }
}

static bool steer(const char *operand, struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = NULL;
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    if (!live_find(operand, &path, err) || !trace_open_totals(path, &trace, err))
        return false;
    if (!trace_live_parts(trace))
        return weft_fail(err, WEFT_ERR_USAGE, "%s is no longer being recorded: %s", path,
                         defs_run(trace_defs(trace))->finished ? "its run is over"
                                                               : "its monitor was killed");
    VECTOR_EACH (request, &settings->requests)
        if (!request_send(path, request, err) || !await_answer(path, request, settings, err))
            return false;
    return !fflush(stdout) || weft_fail_errno(err, "cannot write the answer");
}

static int run(int argc, char **argv)
{
    struct settings settings = {.timeout_s = DEFAULT_TIMEOUT_S};
    int first = command_parse(&command_control, argc, argv, &settings);
    struct weft_error err;
    bool done = argc - first > 1 ? weft_fail(&err, WEFT_ERR_USAGE,
                                             "control takes one recording, not %d", argc - first)
                : !settings.requests.count
                    ? weft_fail(&err, WEFT_ERR_USAGE,
                                "say what to change: --budget, --on, --off, --auto or --start")
                    : steer(first < argc ? argv[first] : NULL, &settings, &err);
    vector_fini(&settings.requests);
    return done ? 0 : command_fail(&err);
}

static const struct command_option options[] = {
    {"budget", 0, "PERCENT", "the slowdown that Weft may cause from now on", add_budget},
    {"on", 0, "GLOB",
     "trace every call of these functions, whatever it\ncosts; GLOB@LIBRARY looks in one library",
     add_on},
    {"off", 0, "GLOB", "take their probes out", add_off},
    {"auto", 0, "GLOB", "leave them to the budget again", add_auto},
    {"start", 0, NULL, "start measuring a job that was run with --paused", add_start},
    {"timeout", 0, "TIME", "how long to wait for each answer (default: 10s)", set_timeout},
    {"quiet", 'q', NULL, "do not print the answers", set_quiet},
    {0},
};

const struct command command_control = {
    .name = "control",
    .summary = "change the budget or the probes of a running recording",
    .usage = "[REC] OPTION...",
    .description =
        "Passes each request, in order, to every monitor that is writing REC, and waits\n"
        "for their answers. Without REC it takes the newest running recording here.\n",
    .examples = "  weft control --budget 1%\n"
                "  weft control rec --on solve --off 'log_*'\n"
                "  weft control rec --start\n",
    .options = options,
    .run = run,
};
