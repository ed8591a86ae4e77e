// What the files on user-level threads share. Private to this layer.
#pragma once

#include "analysis/gaps.h"
#include "totals/tasks.h"

#define TASK_UNNAMED "(unnamed)"

struct kind_estimate {     // what the other tables need of an entry's figures
    bool is_exposed;       // it may have run, or been woken, in a gap of the hooks on switches
    double kept;           // the share of its running time that is not Weft's cost
    double ready_share;    // of its unsure absences
    double unsure_blocked; // the ticks that those are thought to have been blocked
    double unseen_switches;
    double waits_scale, blocked_scale; // over what the traced tasks show
};

struct task_pass {
    struct analysis *analysis;
    struct tables tables; // those of tasks, with one id for equal texts
    struct gaps gaps;
    bool switches_were_out, life_was_out;
    bool has_constructs, has_untraced;
    double others_scale;             // on the threads' `of_others`
    struct kind_estimate *estimates; // by row of task_kinds
};

// tasks.c
const char *task_entry_name(const struct defs *defs, uint64_t text);
// NULL for ACTOR_UNKNOWN.
const char *task_actor_name(const struct defs *defs, enum task_actor actor, uint64_t entry);
struct object_name task_object_name(const struct analysis *analysis, uint64_t object,
                                    uint64_t type);

// task_estimates.c: fills `estimates`, and a row of the report for each of task_kinds, in order.
void task_kinds_estimate(struct task_pass *pass);
struct task_time task_time_sampled(const struct analysis *analysis, double ticks, double unsure,
                                   struct doubts doubts);

// task_constructs.c: adds the tasks of OpenMP that were only counted to the report's rows.
void task_constructs_estimate(struct task_pass *pass);

// task_summary.c: from the report's other tables of tasks.
void task_summary_fill(const struct task_pass *pass);

// task_history.c: the state changes of the scope's only task, if it has one.
void task_history_describe(const struct analysis *analysis);
