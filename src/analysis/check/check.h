// The verdicts of `weft check`. docs/check.md says what each field means.
#pragma once

#include "analysis/check/rules.h"
#include "analysis/report.h"

enum check_kind {
    CHECK_DEADLOCKS,
    CHECK_LOCK_ORDER,
    CHECK_MESSAGES,
    CHECK_REQUESTS,
    CHECK_COLLECTIVES,
    CHECK_RMA,
    CHECK_FIRST_RULE, // the user's rules follow
};

enum outcome { // from best to worst
    OUTCOME_PASSED,
    OUTCOME_UNKNOWN,
    OUTCOME_FAILED,
};

struct step_row { // of a counterexample
    const char *who, *text;
    struct thread_name id;
    double time_s;
    struct location at;
    const char *path; // from the outermost call, as in "main > solve"
};

struct fault_row {
    size_t check_id;
    const char *check, *kind, *text, *remedy;
    const char *doubt; // why it may be no fault; NULL if it is certain
    bool certain;
    bool harmless;      // as far as this run shows, so it does not change the verdict
    uint64_t count;     // at the same places in the code
    struct location at; // of the step that is at fault
    VECTOR(struct step_row) steps;
};

struct check_row {
    const char *name, *result;
    const char *text; // why it is unknown, or what was looked at
    enum outcome outcome;
    const char *rule; // as it was typed, and its line
    uint64_t line;
    uint64_t examined, faults, unlisted;
    bool chosen;
};

struct checks {
    const char *path, *result;
    enum outcome outcome;
    VECTOR(struct check_row) rows; // only those chosen
    VECTOR(struct fault_row) faults;
};

struct check_options {
    unsigned left_out; // a bit for each enum check_kind
    const struct rules *rules;
};

extern const char *const check_names[CHECK_FIRST_RULE];

// The report is of a whole recording. It and the rules outlive the checks, which are to be
// finished even after a failure.
bool checks_make(struct report *report, const struct check_options *options, struct checks *out,
                 struct weft_error *err);
void checks_fini(struct checks *checks);
