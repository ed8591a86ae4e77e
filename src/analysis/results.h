// The rows of a report. docs/json.md says what each field means.
//
// Times are seconds. What was not measured is NAN, NULL or UNKNOWN, and never zero. Strings belong
// to the report and may hold any bytes but NUL.
#pragma once

#include "base/vector.h"
#include "format/vocabulary.h"

#include <stdbool.h>
#include <stdint.h>

const char *model_word(uint64_t model); // of an enum region_model
const char *object_word(uint64_t type); // of an enum object_type

#define UNKNOWN (-1) // for an int64_t

struct location {
    const char *function, *module, *file;
    uint64_t address, line; // 0 when unknown
    const char *label;      // all of that in a few words
};

struct rank_name {
    int64_t job;  // from 1; UNKNOWN unless the recording has several
    int64_t rank; // UNKNOWN for a process that is none
};

struct thread_name {
    int64_t pid, number;
    const char *name;
    struct rank_name of;
};

struct spread { // over the threads that made timed calls
    double min_s, mean_s, max_s;
};

enum accuracy { // how a figure stands to the truth
    ACCURACY_EXACT,
    ACCURACY_AT_LEAST,
    ACCURACY_AT_MOST,
    ACCURACY_ESTIMATE,
    ACCURACY_UNBOUNDED, // it lacks one part and may have another that is not its own
};

const char *accuracy_word(enum accuracy accuracy);

struct verdict { // on a time
    enum accuracy accuracy;
    double error_s;   // half a 95% interval
    double removed_s; // Weft's own cost, which was taken out
};

struct figures {
    uint64_t calls, untimed_calls, untraced_calls, unseen_calls;
    uint64_t summed_calls; // untraced ones whose time was added up, and is in this row's
    enum accuracy calls_accuracy;
    double calls_error;
    struct verdict self_verdict, total_verdict;
    bool calls_exact, total_exact;
    bool times_exact;            // both are
    bool all_timed;              // every call was traced or summed
    bool self_has_untraced;      // self time includes calls into runtimes that were only counted
    double coverage;             // the share of the run in which its calls were seen, if not all
    double time_coverage;        // the share of the calls that were timed, if not all
    uint64_t samples;            // in its untraced calls
    double sampled_s;            // what they added to the self time
    double user_s, user_error_s; // self time on a CPU and outside the kernel, by all samples
    double sample_coverage;      // how much of their threads' running time was sampled
    double self_s, total_s;
    double self_shared_s; // the part of it that both a function and a region inside it have
    double
        untraced_s; // of untraced calls, as far as it is known; it is in their callers' self time
    double switched_out_s; // it was open in a task that did not run; in no other time
    enum accuracy switched_out_mark;
    const char *switched_out_accuracy; // the same as a word, if there is such time
    uint64_t threads;
    bool spread_exact;
    double trace_cost; // the slowdown that tracing every call would cause
    struct spread self, total;
};

struct run_row {
    const char *command, *directory, *host, *cpu, *weft_version, *started, *ending, *source;
    const char *tool; // that wrote an imported trace; NULL for a recording
    int64_t exit_status, signal;
    double wall_s, events_until_s;
    uint64_t processes, threads, events, size_bytes;
    uint64_t ranks, hosts, helper_threads;
    bool complete;
    bool totals_complete; // it is complete, or lacks only events that the totals have
    bool profile_only;
    bool live;     // a monitor is still writing it
    bool attached; // some process had been running before the recording began
};

struct price_row {
    bool calibrated;
    double inside_s, outside_s, counted_s, event_s, sample_s, monitor_s;
};

struct source_row {
    const char *source;
    enum cost_source id;
    double time_s, delay_s, slowdown;
};

struct cost_row { // slowdowns are the added time over the time without Weft
    double budget, observed, predicted, added_s;
    double last_budget; // if it was changed; `budget` is then the mean over the run
    double fixed;       // the part of `observed` for starting and finishing
    double trace_all, budget_to_count, budget_to_trace;
    bool estimate;
    struct price_row prices;
    VECTOR(struct source_row) sources;
};

struct thread_cost_row {
    struct thread_name id;
    double lasted_s, observed, observed_s, predicted_s, sources_s[COST_SOURCE_LIMIT];
};

struct interval_row {
    double begin_s, end_s, busy_s, observed_s, predicted_s, observed, predicted;
};

struct budget_row {
    double budget;
    uint64_t more_counted, more_traced;
};

struct selection_row {
    bool active;
    double from_s, to_s;
    const char *thread, *process, *region, *rank, *task;
    uint64_t threads;
    bool complete; // false when it reaches past the stored events, or some are lost
};

struct time_row {
    double measured_s, states_s[STATE_LIMIT], outside_s, off_s;
    double removed_s, removed_error_s; // what moved to the tool state as the probes' own cost
    uint32_t estimated_states;         // a bit each
    bool states_exact;
};

struct function_row { // also a region that the program named, or a construct
    const char *name, *kind, *model, *state;
    enum thread_state state_id;
    bool communicates;
    const char *label; // the name, with what it takes to tell it from its namesakes
    const char *under; // for code without a symbol: the named function that it mostly ran under
    struct location at;
    uint64_t variants;     // overloads and clones in this row
    uint64_t already_open; // calls that began before Weft attached; they are not among `calls`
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
    double sampled_s; // the part of the self time that samples gave it
    struct verdict self_verdict, total_verdict;
    bool exact, recursive, calls_back, folded, self_has_untraced;
    bool lacks_calls; // one reason not to be exact
    bool has_strays;  // another: it may hold calls that were made through an untraced function
};

struct share_row { // one thread's part of a function or a region
    const char *name, *module, *kind, *label;
    uint64_t calls;
    enum accuracy calls_accuracy;
    bool calls_exact, times_exact;
    double calls_error, self_s, total_s, sample_coverage;
    struct verdict self_verdict, total_verdict;
};

struct thread_row {
    struct thread_name id;
    int64_t tid;
    const char *process, *entry;
    const char *found_in; // its stack when Weft attached
    uint64_t count;       // more than 1 in the row for the threads past the limit
    double begin_s, end_s;
    struct time_row time;
    uint64_t read_bytes, written_bytes;
    bool functions_folded;
    bool helper; // an idle one of a rank's, whose time is in no other row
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
    double count_error, count_coverage, total_error_s, total_traced_s;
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
    struct rank_name of;
};

struct wait_estimate { // of the waits between a group's turns
    double count_error, error_s, coverage;
};

struct lock_row {
    struct object_name id;
    uint64_t acquisitions, untraced, shared, contended, failed, unfinished;
    bool acquisitions_exact, hold_exact, waits_exact;
    double wait_s, wait_max_s, hold_s, hold_max_s, hold_traced_s, hold_error_s, hold_coverage;
    double acquisitions_error, acquisitions_coverage;
    struct wait_estimate unseen;
    VECTOR(struct site_row) sites;
    VECTOR(struct holder_row) holders;
};

struct wait_row {
    struct object_name id;
    uint64_t waits, failed, unfinished, notifies;
    bool notifies_exact, waits_exact;
    double wait_s, wait_max_s, notifies_error;
    struct wait_estimate unseen;
    VECTOR(struct site_row) sites;
};

struct io_row {
    const char *name;
    uint64_t calls, reads, read_bytes, writes, written_bytes;
    bool calls_exact, exact;
    double total_s, coverage;
    bool sums_exact; // the time and the bytes, which untraced calls add to
    double total_error_s, read_bytes_error, written_bytes_error;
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
    bool limited;
    struct sampled_time self, total;
};

struct process_row {
    int64_t pid, parent_pid, exit_status, signal;
    struct rank_name of;
    const char *name, *command, *ending, *host;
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

struct probe_row { // a function or a runtime's call that the budget limited in one process
    const char *name, *module, *kind, *label, *state;
    const char *group; // of hooks, for those of tasks
    int64_t pid;
    struct rank_name of;
    uint64_t changes, windows, untraced_calls, unseen_calls;
    double limited_s, traced_share, counted_share, turns_share, window_share, out_share;
    double trace_cost;
};

struct note_row {
    const char *level, *text;
    unsigned rank; // enum note_level
};
