// The rows of a report on user-level threads. docs/json.md says what each field means.
#pragma once

#include "analysis/results.h"
#include "format/tasks.h"

struct task_time {
    double time_s;
    enum accuracy accuracy;
    double error_s, coverage;
};

struct task_count {
    uint64_t count;
    enum accuracy accuracy;
    double error, coverage;
};

struct task_figures {
    struct task_count count, ended, switches, migrations;
    struct task_time running, ready, blocked;
    uint64_t inferred, samples;
    double held_s, removed_s;
    double ready_max_s, longest_s;
    enum accuracy ready_max_accuracy, longest_accuracy;
};

struct task_row { // the tasks of one entry
    const char *entry;
    struct location at;
    struct task_figures figures;
};

enum task_finding { // what kept tasks waiting for a thread
    FINDING_NONE,
    FINDING_HOG,     // one long stretch: the first of `stretches`
    FINDING_HELD,    // tasks that block their thread
    FINDING_CROWDED, // the threads were busy with other tasks
    FINDING_STARVED, // the threads were busy with something else, or asleep
};

struct task_summary {
    struct task_figures figures;
    uint64_t threads;
    double thread_share;
    enum task_finding finding_id;
    const char *finding;
};

struct task_name {
    int64_t pid;
    uint64_t number; // 0 for all those past a limit
    const char *name;
    struct rank_name of;
};

struct task_origin_row {
    const char *entry, *parent;
    struct location at;
    uint64_t count;
    bool exact;
};

struct task_stretch_row {
    const char *entry;
    struct task_name task;
    struct location at, worked;
    uint64_t count;
    double longest_s, total_s;
    enum accuracy accuracy;
};

struct task_wait_row {
    const char *entry, *waker;
    struct object_name id;
    struct task_count waits;
    uint64_t unfinished;
    struct task_time blocked;
    double longest_s;
    enum accuracy longest_accuracy;
};

struct task_thread_row {
    struct thread_name id;
    double time_s, share, held_s;
    struct task_time running;
    uint64_t switches;
    bool switches_exact;
};

struct task_single_row {
    struct task_name task;
    const char *entry;
    double running_s, ready_s, blocked_s;
    uint64_t switches, migrations;
    bool ended, exact, counts_exact;
};

struct task_value_row {
    const char *entry, *name;
    uint64_t count;
    double sum, min, mean, max;
    bool exact;
};

struct task_state_row {
    double begin_s, duration_s;
    enum task_state state_id;
    const char *state;
    struct thread_name thread;
    struct location at; // where a running one gave way
    struct object_name id;
    const char *waker;
    uint64_t waker_task;
    bool exact;
};

struct task_tables {
    struct task_summary summary;
    VECTOR(struct task_row) kinds;
    VECTOR(struct task_origin_row) origins;
    VECTOR(struct task_stretch_row) stretches;
    VECTOR(struct task_wait_row) waits;
    VECTOR(struct task_thread_row) threads;
    VECTOR(struct task_single_row) singles;
    VECTOR(struct task_value_row) values;
    VECTOR(struct task_state_row) states;
};

void task_tables_fini(struct task_tables *tables);
