#include "cli/reading.h"

#include "base/words.h"
#include "cli/bar.h"
#include "import/import.h"

#include <unistd.h>

#define FIRST_SAVE_TRIES 40
#define FIRST_SAVE_US 50000

bool reading_open(const char *operand, char **path, struct trace **out, struct weft_error *err)
{
    *path = operand ? memory_text(operand) : NULL;
    if (!operand && !trace_find_newest(".", path, err))
        return false;
    // A run that has only just begun has stored nothing yet.
    for (int tries = FIRST_SAVE_TRIES; import_open(*path, out, err); usleep(FIRST_SAVE_US)) {
        if (!trace_live_parts(*out) || defs_run(trace_defs(*out))->end || !--tries)
            return true;
        trace_free(*out);
        *out = NULL;
    }
    return false;
}

void reading_warn_if_live(struct trace *trace)
{
    const struct defs *defs = trace_defs(trace);
    if (trace_live_parts(trace))
        command_say("the recording is still being written; this has its first %s",
                    word_seconds((double)defs_run(defs)->end * defs_seconds_per_tick(defs)).text);
}

bool reading_open_report(const char *operand, const struct selection *selection, struct report *out,
                         struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = NULL;
    struct trace *trace;
    return reading_open(operand, &path, &trace, err) &&
           report_of_trace(trace, path, selection, out, err);
}

bool reading_diagnose(struct report *report, const struct diagnosis_options *options,
                      struct weft_error *err)
{
    struct bar bar;
    struct diagnosis_options shown = options ? *options : (struct diagnosis_options){0};
    shown.progress = bar_open(&bar, "Diagnosing");
    bool done = report_diagnose(report, &shown, err);
    bar_close(&bar);
    if (!done && !shown.change_count)
        report_lacks_diagnosis(report, err->text);
    return done || !shown.change_count;
}

bool reading_set_from(void *settings, const char *value, struct weft_error *err)
{
    struct selection *selection = settings;
    selection->has_from = true;
    return units_parse_time(value, &selection->from_s, err);
}

bool reading_set_until(void *settings, const char *value, struct weft_error *err)
{
    struct selection *selection = settings;
    selection->has_to = true;
    return units_parse_time(value, &selection->to_s, err);
}

bool reading_add_thread(void *settings, const char *value, struct weft_error *err)
{
    (void)err;
    vector_push(&((struct selection *)settings)->threads, value);
    return true;
}

bool reading_add_process(void *settings, const char *value, struct weft_error *err)
{
    (void)err;
    vector_push(&((struct selection *)settings)->processes, value);
    return true;
}

bool reading_add_rank(void *settings, const char *value, struct weft_error *err)
{
    (void)err;
    vector_push(&((struct selection *)settings)->ranks, value);
    return true;
}

bool reading_add_task(void *settings, const char *value, struct weft_error *err)
{
    (void)err;
    vector_push(&((struct selection *)settings)->tasks, value);
    return true;
}

bool reading_add_region(void *settings, const char *value, struct weft_error *err)
{
    (void)err;
    vector_push(&((struct selection *)settings)->regions, value);
    return true;
}
