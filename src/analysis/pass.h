// What the passes that fill a report share. Private to this layer.
#pragma once

#include "analysis/corrections.h"
#include "analysis/report.h"
#include "analysis/roster.h"
#include "totals/shape.h"
#include "totals/tables.h"

#include <math.h>

// The regions that a user takes for one; see family_branch_key().
struct subject {
    const struct def_region *region; // the first of them
    struct function_row row;
    uint64_t state_ticks[STATE_LIMIT];
    uint64_t kept, given; // its self time that no function has too, and the rest
    struct spread kept_spread;
    bool seen, timed;
    struct correction correction;
    struct path_amounts for_paths;
    struct call_estimate unseen;
    double untraced_inside; // the ticks of untraced calls into runtimes that its self time may hold
    uint32_t limited_caller; // the limited subject that was seen to call it; UINT32_MAX for several
    bool cut;                // the selection may have missed some of its untraced calls
    bool limited;            // by the budget, inside the scope
    bool has_probe_row;      // at any time of the run
    bool calls_limited;      // it was seen to call a limited function
    bool calls_untraced;     // or anything else with calls that were only counted
    bool has_relatives;      // other subjects that were seen are of its family
    bool switched_unseen;    // it was open at a switch of tasks that no hook saw
    bool total_short;        // and so its total time is only a lower bound
};

// The part of a run that totals were taken of.
struct scope {
    uint64_t begin, end;      // ticks
    bool *threads;            // by id; NULL for all
    bool *regions;            // by id: only the time inside these counts; NULL for all time
    struct task_scope *tasks; // NULL if the run had none
    bool names_tasks;         // only the time inside some of them counts
    bool lists_tasks;         // and those were chosen by number
    bool cuts_threads;        // it leaves out some of a selected thread's events
    bool has_losses;          // events inside it may be lost, which makes every count a lower bound
    bool run_has_losses;      // the same for the totals of the whole run
    bool names_threads;       // the user chose threads, and not only processes
};

struct basis { // what a report of a recording was made from
    struct tables whole;
    struct scope scope;
};

struct analysis {
    const struct defs *defs;
    const struct tables *measured; // inside the scope
    const struct tables *totals;   // the same with the times corrected, but for the paths'
    const struct tables *whole;    // as measured, of the whole run
    const struct scope *scope;
    double tick_s;
    double sample_period; // the ticks that a timer sample stands for; 0 without any
    struct report *report;
    VECTOR(struct subject) subjects; // the first is blank
    uint32_t *subject_ids;           // by region
    struct tables by_subject;        // rows of the totals, with subjects in place of regions
    bool *processes;                 // by id: whether the scope holds one of its threads
    struct time_row *process_times;  // by id
    struct tables corrected;
    struct correction *corrections;               // by its profile's rows
    VECTOR(struct correction) merged_corrections; // by those of `by_subject`
    double outside_lent; // ticks outside any region that went to untraced calls
    struct map limits;   // process and region -> the probe, if limited in the scope
    struct map untraced; // process and region -> the whole run's counted calls
    struct roster roster;
    struct map helpers;            // the threads that are set aside
    struct tables without_helpers; // what `measured` points to, if there are any
    struct lapses *lapses;         // by process; see analysis/lapses.h
};

static inline double seconds(const struct analysis *analysis, uint64_t ticks)
{
    return (double)ticks * analysis->tick_s;
}

static inline struct subject *subject_of(const struct analysis *analysis, uint64_t region)
{
    return &analysis->subjects.items[analysis->subject_ids[region]];
}

// The self time that leaves each moment in one row: a function has that of its inline regions.
static inline uint64_t profile_owned(const struct total_profile *row)
{
    return row->self + row->gained - (row->given < row->self ? row->given : row->self);
}

static inline uint64_t summed_calls_of(const struct total_profile *row)
{
    return row->summed_calls < row->untraced ? row->summed_calls : row->untraced;
}

static inline const struct correction *correction_of(const struct analysis *analysis,
                                                     const struct total_profile *merged)
{
    return &analysis->merged_corrections.items[merged - TABLE_ROWS(&analysis->by_subject, profile)];
}

// Whether events or samples give a row of `by_subject` a time, if only one of zero.
static inline bool row_has_time(const struct analysis *analysis, const struct total_profile *row)
{
    return row->calls || row->resumed || correction_of(analysis, row)->covered > 0 || row->total;
}

// For sorting the largest first, and what was not measured last.
static inline int compare_descending(double a, double b)
{
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a < b) - (a > b);
}

static inline const char *text_or_null(const char *text)
{
    return text && *text ? text : NULL;
}

// names.c
const char *report_keep(struct report *report, char *text); // takes over the allocation
#define report_printf(report, ...) report_keep(report, memory_printf(__VA_ARGS__))
void report_note(struct report *report, enum note_level level, const char *text);
int compare_texts(const char *a, const char *b); // either may be NULL
const char *state_word(enum thread_state state);
struct location location_of(const struct defs *defs, uint64_t id);
struct location location_labelled(struct report *report, const struct defs *defs, uint64_t site);
// Without a line, it takes the address to tell two such calls in one function apart.
struct location location_of_call(struct report *report, const struct defs *defs, uint64_t site,
                                 bool has_namesakes);
struct thread_name thread_name_in(const struct defs *defs, const struct roster *roster,
                                  uint64_t id);
struct thread_name thread_name_of(const struct analysis *analysis, uint64_t id);
// A first thread goes by its process's name, unless it `has_peers`.
const char *thread_in_words(struct report *report, struct thread_name id, bool has_peers);
struct object_name object_name_of(const struct analysis *analysis, uint64_t id, uint64_t type);
void region_describe(struct report *report, const struct defs *defs, uint64_t id,
                     struct function_row *row);

// helpers.c: the idle threads of ranks, as thread -> 1.
void helpers_find(const struct defs *defs, const struct tables *whole, const struct roster *roster,
                  struct map *out);

// The passes, in the order in which they run.
void pass_helpers(struct analysis *analysis);
void pass_subjects(struct analysis *analysis);
void pass_labels(struct analysis *analysis);
void pass_functions(struct analysis *analysis);
void pass_paths(struct analysis *analysis);
void pass_threads(struct analysis *analysis);
void pass_parallel(struct analysis *analysis);
void pass_locks(struct analysis *analysis);
void pass_waits(struct analysis *analysis);
void pass_io(struct analysis *analysis);
void pass_lapses(struct analysis *analysis);
void pass_ranks(struct analysis *analysis);
void pass_call_sites(struct analysis *analysis);
void pass_messages(struct analysis *analysis);
void pass_unmatched(struct analysis *analysis);
void pass_collectives(struct analysis *analysis);
void pass_windows(struct analysis *analysis);
void pass_values(struct analysis *analysis);
void pass_search(struct analysis *analysis);
void pass_tasks(struct analysis *analysis);
void pass_heap(struct analysis *analysis);
void pass_memory(struct analysis *analysis);
void pass_samples(struct analysis *analysis);
void pass_counters(struct analysis *analysis);
void pass_probes(struct analysis *analysis);
void pass_cost(struct analysis *analysis);
void pass_controls(struct analysis *analysis);
void pass_standstill(struct analysis *analysis);
void pass_run(struct analysis *analysis);

// run.c
struct ending {
    const char *word;
    int64_t exit_status, signal;
};
struct ending ending_of(const struct report *report, uint64_t ending, uint64_t status);

// workers.c: joins paths in `by_subject`. Returns the self time that each path gained, by its
// number, for the caller to free.
uint64_t *workers_join_paths(struct analysis *analysis);

// selection.c: turns the user's words into a scope, and describes it in the report.
bool selection_resolve(const struct selection *selection, const struct defs *defs,
                       struct report *report, struct scope *out, struct weft_error *err);
void scope_fini(struct scope *scope);
// "3", "2-5" or "4-".
bool selection_parse_range(const char *word, uint64_t *first, uint64_t *last);
bool selection_glob_matches(const char *glob, const char *name); // the name may be NULL
bool selection_region_matches(const struct defs *defs, const char *word, size_t id);

// replay.c: the totals of the stored events inside a scope. It reads from `lead_in` ticks earlier,
// to learn of the waits, holds and teams that are going on when the scope begins.
bool replay_totals(struct trace *trace, const struct scope *scope, uint64_t lead_in,
                   struct tables *out, struct weft_error *err);
// heap_replay.c: adds the heap's.
bool heap_replay(struct trace *trace, const struct scope *scope, struct tables *out,
                 struct weft_error *err);
