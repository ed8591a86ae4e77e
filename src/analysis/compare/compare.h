// Several runs side by side, each against the first. docs/compare.md says what the fields mean.
//
// A comparison copies the little that it needs, so only one report has to be open at a time.
#pragma once

#include "analysis/report.h"
#include "base/map.h"

enum trend {
    TREND_NONE, // the first run's, or that of a figure that was not measured
    TREND_SAME,
    TREND_MORE,
    TREND_LESS,
    TREND_WITHIN_ERROR,
    TREND_INCOMPLETE, // what a run lacks could explain it
};

struct amount {
    double seconds;
    double low_s, high_s; // where it lies without Weft; `high_s` may be infinite
    enum accuracy accuracy;
    // Against the first run.
    double before_s, change_s, change; // `before_s` grows with the threads under weak scaling
    enum trend trend;
    const char *verdict; // the trend as a word
};

struct compared_cell { // one row in one run
    bool present;
    int64_t calls;
    enum accuracy calls_accuracy;
    struct amount time, total; // a function's self and total times; a wait has only the first
    double scalability, lost_s;
};

struct compared_row {
    const char *name; // of a function; NULL for a kind of wait, or a wait outside any
    const char *kind;
    const char *status;         // "new", "vanished" or NULL
    struct compared_cell focus; // a copy of that run's
    VECTOR(struct compared_cell) runs;
};

enum compared_table {
    COMPARED_FUNCTIONS,
    COMPARED_WAITS, // by kind and function
    COMPARED_WAIT_KINDS,
    COMPARED_WAIT_FUNCTIONS,
    COMPARED_WAIT_CAUSES,
    COMPARED_LIMIT
};

struct compared_run {
    const char *path, *command, *tool;
    const char *problem; // why it is not complete
    const char *caveat;  // on its waits and efficiency
    int64_t exit_status;
    bool complete;
    bool has_waits, has_all_events;
    uint64_t ranks, threads;
    uint64_t workers; // the threads that share the work
    double cost, cost_s;
    double unseen_wait_s;    // how much more waiting the untraced calls may hold
    struct amount time, net; // with Weft's cost, and without
    struct amount waiting;
    struct efficiency_row efficiency;
    // Its scaling from the first run.
    double speedup, ideal_speedup, global_efficiency, computation_scalability;
    double instruction_scalability, ipc_scalability, frequency_scalability;
};

enum threshold_subject {
    THRESHOLD_RUN_TIME,
    THRESHOLD_FUNCTION,
    THRESHOLD_WAIT,
};

struct threshold {
    enum threshold_subject subject;
    char *glob;   // NULL for the run time, and for all waiting
    double limit; // the growth allowed, as a fraction
};

struct ruling { // one figure of one run against a threshold
    const char *subject, *name, *result, *text;
    uint64_t run;
    bool fails;
    bool is_unsure; // it passes only for want of a better figure
    double limit;
    struct amount amount;
};

struct comparison { // all zeroes is an empty one
    VECTOR(struct compared_run) runs;
    struct {
        VECTOR(struct compared_row) rows; // the largest change first
        struct map numbers;
    } tables[COMPARED_LIMIT];
    uint64_t focus;      // the run whose changes rank the rows
    const char *scaling; // "strong" or "weak"; NULL if the runs are of one size
    VECTOR(struct ruling) rulings;
    bool passed;
    VECTOR(char *) strings;
};

// Takes the report's diagnosis too, if it has one.
void comparison_add(struct comparison *comparison, const struct report *report);
// After the last of at least two runs.
void comparison_conclude(struct comparison *comparison, bool weak);
// After that. A growth of under `least_s` passes. A threshold that cannot apply is an error.
bool comparison_judge(struct comparison *comparison, const struct threshold *threshold,
                      double least_s, struct weft_error *err);
void comparison_fini(struct comparison *comparison);

// Takes over the allocation.
const char *comparison_keep(struct comparison *comparison, char *text);
