#include "cli/control_request.h"

#include "base/words.h"
#include "cli/command.h"
#include "format/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPEAR_TRIES 40
#define APPEAR_US 50000

static bool is_live(const void *unused, const char *path)
{
    (void)unused;
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error ignored;
    return trace_open_totals(path, &trace, &ignored) && trace_live_parts(trace);
}

bool live_find(const char *operand, char **path, struct weft_error *err)
{
    if (!operand)
        return trace_find_newest_with(".", is_live, NULL, path, err) ||
               trace_find_newest(".", path, err);
    struct stat status;
    for (int i = 0; i < APPEAR_TRIES; i++) {
        WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
        if (trace_open_totals(operand, &trace, err) ||
            (!stat(operand, &status) && !S_ISDIR(status.st_mode)))
            break;
        usleep(APPEAR_US);
    }
    *path = memory_text(operand);
    return true;
}

bool request_for_budget(const char *text, struct control_request *out, struct weft_error *err)
{
    double percent = 0;
    const char *unit = units_read_number(text, &percent);
    if (!strcasecmp(text, "off"))
        return weft_fail(err, WEFT_ERR_USAGE,
                         "a running job cannot do without its budget; 1000%% is the most");
    if (!unit || (*unit && strcmp(unit, "%") != 0) || percent * 1e4 < CONTROL_LEAST_PPM - 0.5 ||
        percent * 1e4 > CONTROL_MOST_PPM)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a percentage from 0.01%% to 1000%%",
                         text);
    *out = (struct control_request){.verb = CONTROL_BUDGET,
                                    .budget_ppm = (uint32_t)lround(percent * 1e4)};
    return true;
}

bool request_for_probes(enum control_verb verb, const char *glob, struct control_request *out,
                        struct weft_error *err)
{
    *out = (struct control_request){.verb = verb};
    if (!*glob || strlen(glob) >= sizeof out->pattern || strpbrk(glob, "\r\n"))
        return weft_fail(err, WEFT_ERR_USAGE, "a function's glob is one line of 1 to %d bytes",
                         CONTROL_PATTERN_BYTES - 1);
    memcpy(out->pattern, glob, strlen(glob));
    return true;
}

bool request_send(const char *path, struct control_request *request, struct weft_error *err)
{
    // The monitors would not read root's file, and their user could not remove it.
    struct stat status;
    WEFT_SCOPED(memory_drop) char *first = memory_printf("%s/0.events", path);
    if (!stat(first, &status) && status.st_uid != geteuid())
        return weft_fail(err, WEFT_ERR_USAGE, "%s is recorded by user %u, who alone can steer it",
                         path, (unsigned)status.st_uid);
    if (getrandom(&request->serial, sizeof request->serial, 0) < 0)
        return weft_fail_errno(err, "cannot number the request");
    request->serial = request->serial >> 16 | 1;
    return control_append(path, request, err);
}

static bool has_answered(const struct defs *defs, uint64_t serial)
{
    VECTOR_EACH (row, &defs->controls)
        if (row->serial == serial)
            return true;
    return false;
}

static size_t count_silent(struct trace *trace, uint64_t serial)
{
    if (!trace_part_count(trace))
        return trace_live_parts(trace) && !has_answered(trace_defs(trace), serial);
    size_t silent = 0;
    for (size_t i = 0; i < trace_part_count(trace); i++)
        silent += trace_part(trace, i).is_live && !has_answered(trace_part(trace, i).defs, serial);
    return silent;
}

static void describe(const struct control_request *request, uint64_t count, size_t monitors,
                     struct weft_error *words)
{
    static const char *const outcomes[CONTROL_VERB_LIMIT] = {
        [CONTROL_PROBE_ON] = "traced from now on, whatever that costs",
        [CONTROL_PROBE_OFF] = "not measured from now on",
        [CONTROL_PROBE_AUTO] = "left to the budget again"};
    char where[64] = "";
    if (monitors > 1)
        snprintf(where, sizeof where, " (%zu monitors)", monitors);
    if (request->verb == CONTROL_BUDGET)
        error_set(words, WEFT_OK, "the budget is now %g%%%s", request->budget_ppm / 1e4, where);
    else if (request->verb == CONTROL_START)
        error_set(words, WEFT_OK, "measuring has started%s", where);
    else
        error_set(words, WEFT_OK, "%" PRIu64 " function%s %s%s: %.300s", count,
                  count == 1 ? " is" : "s are", outcomes[request->verb], where, request->pattern);
}

enum request_fate request_follow(struct trace *trace, const struct control_request *request,
                                 struct weft_error *words)
{
    size_t silent = count_silent(trace, request->serial), accepted = 0;
    if (silent) {
        error_set(words, WEFT_ERR_SYSTEM, "%zu of %zu monitor%s yet to answer", silent,
                  trace_live_parts(trace), trace_live_parts(trace) > 1 ? "s" : "");
        return REQUEST_PENDING;
    }
    // Hosts may run different programs, so one that has the function is enough.
    const char *refusal = "the job ended before it answered";
    uint64_t count = 0;
    VECTOR_EACH (row, &trace_defs(trace)->controls) {
        if (row->serial != request->serial)
            continue;
        refusal = *row->refusal ? row->refusal : refusal;
        accepted += !*row->refusal;
        count = !*row->refusal && row->count > count ? row->count : count;
    }
    if (accepted) {
        describe(request, count, accepted, words);
        return REQUEST_CARRIED_OUT;
    }
    if (*request->pattern)
        error_set(words, WEFT_ERR_USAGE, "cannot switch '%.200s': %s", request->pattern, refusal);
    else
        error_set(words, WEFT_ERR_USAGE, "cannot %s: %s",
                  request->verb == CONTROL_START ? "start measuring" : "change the budget",
                  refusal);
    return REQUEST_REFUSED;
}
