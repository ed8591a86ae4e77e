// What the commands that read a REC share: opening it, and the options that select a part of it.
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "cli/command.h"

// REC is a recording or another tool's trace; NULL stands for the newest recording here. The caller
// frees `*path`, which names it, even after a failure.
bool reading_open(const char *operand, char **path, struct trace **out, struct weft_error *err);
// The same, and its report, which owns the trace. `selection` may be NULL.
// Tells the user on stderr if a monitor is still writing it.
void reading_warn_if_live(struct trace *trace);
bool reading_open_report(const char *operand, const struct selection *selection, struct report *out,
                         struct weft_error *err);

// report_diagnose(), with a progress bar if it takes long and stderr is a terminal. Unless changes
// were asked about, a failure only leaves the report saying why it has no diagnosis. `options` may
// be NULL.
bool reading_diagnose(struct report *report, const struct diagnosis_options *options,
                      struct weft_error *err);

// For these, the command's settings begin with a struct selection.
bool reading_set_from(void *settings, const char *value, struct weft_error *err);
bool reading_set_until(void *settings, const char *value, struct weft_error *err);
bool reading_add_thread(void *settings, const char *value, struct weft_error *err);
bool reading_add_process(void *settings, const char *value, struct weft_error *err);
bool reading_add_rank(void *settings, const char *value, struct weft_error *err);
bool reading_add_task(void *settings, const char *value, struct weft_error *err);
bool reading_add_region(void *settings, const char *value, struct weft_error *err);

// `until` names the option for the end of the time.
// clang-format off
#define SELECTION_OPTIONS(until)                                                                   \
    {"from", 0, "TIME", "only from this time after the start: 1.5s, 200ms", reading_set_from},     \
    {until, 0, "TIME", "only up to this time", reading_set_until},                                 \
    {"thread", 't', "LIST",                                                                        \
     "only these threads: numbers, ranges or name globs,\nas in 0,2-5,'worker*'",                  \
     reading_add_thread},                                                                          \
    {"process", 'p', "LIST", "only these processes: pids, ranges or name globs",                   \
     reading_add_process},                                                                         \
    {"rank", 0, "LIST",                                                                            \
     "only these ranks: numbers or ranges, as in 0,4-7;\n2:0-3 for those of the second job",       \
     reading_add_rank}
// Those that only a report can follow.
#define CODE_SELECTION_OPTIONS                                                                     \
    {"task", 0, "LIST",                                                                            \
     "only the time in these user-level threads: numbers,\n"                                       \
     "ranges, or globs for the entry function or the name", reading_add_task},                     \
    {"region", 'r', "GLOB",                                                                        \
     "only the time inside matching functions or regions;\nmay be repeated", reading_add_region}
// clang-format on
