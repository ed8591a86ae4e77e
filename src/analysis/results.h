// The rows of a report. docs/json.md says what each field means.
//
// Times are seconds. What was not measured is NAN, NULL or UNKNOWN, and never zero. Strings belong
// to the report and may hold any bytes but NUL.
#pragma once

#include "base/vector.h"
#include "format/vocabulary.h"

#include <stdbool.h>
#include <stdint.h>

#define UNKNOWN (-1) // for an int64_t

struct location {
    const char *function, *module, *file;
    uint64_t address, line; // 0 when unknown
    const char *label;      // all of that in a few words
};

struct thread_name {
    int64_t pid, number;
    const char *name;
};

struct spread { // over the threads that made timed calls
    double min_s, mean_s, max_s;
};

struct figures {
    uint64_t calls, untimed_calls, untraced_calls;
    bool calls_exact;           // otherwise a lower bound
    bool total_exact;           // otherwise both times lack some calls
    bool times_exact;           // of the self time too
    bool self_has_dropped;      // self time includes callees whose probes were dropped
    bool self_may_have_dropped; // it ran after a drop, when such calls could not be seen
    bool self_has_untraced;     // self time includes calls that were only counted
    double coverage;            // the share of the run for which a dropped probe was in
    double time_coverage;       // the share of the counted calls that were timed, if not all
    double self_s, total_s;
    double self_shared_s; // the part of it that both a function and a region inside it have
    double
        untraced_s; // of untraced calls, as far as it is known; it is in their callers' self time
    uint64_t threads;
    bool spread_exact;
    double trace_cost; // the slowdown that tracing every call would cause
    struct spread self, total;
};

static inline bool self_may_exceed(const struct figures *figures)
{
    return figures->self_may_have_dropped || figures->self_has_untraced;
}

struct run_row {
    const char *command, *directory, *host, *cpu, *weft_version, *started, *ending, *source;
    int64_t exit_status, signal;
    double wall_s, events_until_s;
    uint64_t processes, threads, events, size_bytes;
    bool complete;
    bool totals_complete; // it is complete, or lacks only events that the totals have
    bool profile_only;
};

struct cost_row {
    double budget, observed, predicted, added_s;
    bool estimate;
};

struct selection_row {
    bool active;
    double from_s, to_s;
    const char *thread, *process, *region;
    uint64_t threads;
    bool complete; // false when it reaches past the stored events, or some are lost
};

struct time_row {
    double measured_s, states_s[STATE_LIMIT], outside_s, off_s;
};

struct function_row { // also a region that the program named, or a construct
    const char *name, *kind, *model, *state;
    enum thread_state state_id;
    const char *label; // the name, with what it takes to tell it from its namesakes
    const char *under; // for code without a symbol: the named function that it mostly ran under
    struct location at;
    uint64_t variants; // overloads and clones in this row
    struct figures figures;
    uint64_t chunks, iterations, tasks;
    bool work_exact; // of those three
};

struct path_row { // depth first, the largest total first
    uint64_t id, parent, depth;
    const char *name, *module, *kind, *label;
    uint64_t calls;
    double self_s, total_s;
    double workers_s; // the part of the total that teams forked on this path spent on other threads
    bool exact, self_has_dropped, self_may_have_dropped, recursive, calls_back, folded;
    bool self_has_untraced;
    bool lacks_calls; // one reason not to be exact
    bool has_strays;  // another: it may hold calls that were made through a dropped function
};

struct share_row { // one thread's part of a function or a region
    const char *name, *module, *kind, *label;
    uint64_t calls;
    bool calls_exact, times_exact;
    double self_s, total_s;
};

struct thread_row {
    struct thread_name id;
    int64_t tid;
    const char *process, *entry;
    uint64_t count; // more than 1 in the row for the threads past the limit
    double begin_s, end_s;
    struct time_row time;
    uint64_t read_bytes, written_bytes;
    bool functions_folded;
    VECTOR(struct share_row) functions;
};

struct member_row {
    uint64_t team_size, index, count;
    double states_s[STATE_LIMIT];
};

struct parallel_row {
    const char *name, *label, *under, *nested_in;
    struct location at;
    uint64_t count, nested_count, team_min, team_max;
    bool count_exact, times_exact;
    double time_coverage, total_s, max_s, load_balance, states_s[STATE_LIMIT];
    uint64_t chunks, iterations;
    bool work_exact;
    VECTOR(struct member_row) members;
};

struct task_site_row {
    struct location at;
    uint64_t created, dependences;
    bool exact;
};

struct site_row {
    struct location at;
    uint64_t waits, holds;
    double wait_s, hold_s;
};

struct holder_row {
    struct thread_name id;
    uint64_t waits;
    double wait_s;
};

struct object_name {
    const char *name, *type, *label;
    int64_t pid;
    uint64_t address;
};

struct lock_row {
    struct object_name id;
    uint64_t acquisitions, untraced, shared, contended, failed, unfinished;
    bool acquisitions_exact, hold_exact, waits_exact;
    double wait_s, wait_max_s, hold_s, hold_max_s, hold_traced_s, hold_error_s, hold_coverage;
    VECTOR(struct site_row) sites;
    VECTOR(struct holder_row) holders;
};

struct wait_row {
    struct object_name id;
    uint64_t waits, failed, unfinished, notifies;
    bool notifies_exact, waits_exact;
    double wait_s, wait_max_s;
    VECTOR(struct site_row) sites;
};

struct io_row {
    const char *name;
    uint64_t calls, reads, read_bytes, writes, written_bytes;
    bool calls_exact, exact;
    double total_s, coverage;
};

struct value_row {
    const char *name;
    uint64_t count, not_finite;
    double sum, min, mean, max, last;
    bool exact;
};

struct sampling_row {
    uint64_t samples, cut_stacks;
    double sampled_s, coverage;
};

struct sampled_time {
    uint64_t samples;
    double time_s, share, share_error;
};

struct sample_row { // a function, or one source line of it
    const char *name;
    struct location at;
    bool dropped;
    struct sampled_time self, total;
};

struct process_row {
    int64_t pid, parent_pid, exit_status, signal;
    const char *name, *command, *ending;
    uint64_t threads;
    double begin_s, end_s;
    struct time_row time;
};

struct module_row {
    const char *name, *path, *build_id;
    uint64_t functions, selected, probed;
};

struct skipped_row {
    const char *name, *module, *reason;
    uint64_t address;
};

struct dropped_row {
    const char *name, *module;
    int64_t pid;
    double at_s;
};

struct note_row {
    const char *level, *text;
    unsigned rank; // enum note_level
};
