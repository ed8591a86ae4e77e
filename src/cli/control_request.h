// Asking the monitors of a running recording for something, and reading their answers.
#pragma once

#include "base/error.h"
#include "monitor/control_file.h"
#include "trace/trace.h"

// The operand, or else the newest recording here that is still being written, or else the newest.
// One that a command is only just making is waited for. The caller frees the path.
bool live_find(const char *operand, char **path, struct weft_error *err);

bool request_for_budget(const char *text, struct control_request *out, struct weft_error *err);
bool request_for_probes(enum control_verb verb, const char *glob, struct control_request *out,
                        struct weft_error *err);

// Gives the request its serial.
bool request_send(const char *path, struct control_request *request, struct weft_error *err);

enum request_fate {
    REQUEST_PENDING,
    REQUEST_CARRIED_OUT,
    REQUEST_REFUSED,
};

// As a newly opened trace has it. Whatever the fate, `words` tells it.
enum request_fate request_follow(struct trace *trace, const struct control_request *request,
                                 struct weft_error *words);
