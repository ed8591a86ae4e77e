// A recording, or a selection of it, as tables of results.
#pragma once

#include "analysis/communication.h"
#include "analysis/counters.h"
#include "analysis/diagnosis/results.h"
#include "analysis/heap_results.h"
#include "analysis/results.h"
#include "analysis/search_results.h"
#include "analysis/standstill.h"
#include "analysis/task_results.h"
#include "base/error.h"

typedef VECTOR(struct function_row) function_rows;

enum report_order {
    ORDER_SELF,
    ORDER_TOTAL,
    ORDER_CALLS,
    ORDER_NAME,
};

// Each list holds alternatives, and an empty one selects everything.
struct selection {
    bool has_from, has_to;
    double from_s, to_s;
    VECTOR(const char *) threads;   // numbers, ranges and name globs, separated by commas
    VECTOR(const char *) processes; // pids, ranges and name globs, likewise
    VECTOR(const char *) ranks;     // numbers and ranges, each perhaps after "JOB:", likewise
    VECTOR(const char *) tasks;     // numbers, ranges, and globs for an entry or a name, likewise
    VECTOR(const char *) regions;   // one glob each
};

struct report {
    const char *path;
    struct run_row run;
    struct cost_row cost;
    struct selection_row selection;
    struct time_row time;
    function_rows functions, regions, constructs;
    // Those and the parallel regions, less the time that functions have: each moment is in one row.
    function_rows profile;
    VECTOR(struct path_row) paths;
    VECTOR(struct thread_row) threads;
    VECTOR(struct parallel_row) parallel_regions;
    VECTOR(struct task_site_row) task_sites;
    VECTOR(struct lock_row) locks;
    VECTOR(struct wait_row) waits;
    VECTOR(struct io_row) io;
    struct communication communication;
    struct task_tables tasks;
    struct heap_tables heap;
    struct memory_tables *memory; // analysis/memory/results.h; NULL without --memory
    VECTOR(struct value_row) values;
    VECTOR(struct search_row) search;
    struct sampling_row sampling;
    VECTOR(struct sample_row) sampled_functions, sampled_lines;
    VECTOR(struct counter_row) counters;
    VECTOR(struct counts_row) counts;
    VECTOR(struct process_row) processes;
    VECTOR(struct module_row) modules;
    VECTOR(struct skipped_row) skipped;
    VECTOR(struct probe_row) probes;
    VECTOR(struct thread_cost_row) thread_costs;
    VECTOR(struct interval_row) cost_over_time;
    VECTOR(struct budget_row) larger_budgets;
    VECTOR(struct control_row) controls;
    struct standstill standstill;
    VECTOR(struct note_row) notes;     // the gravest first
    struct diagnosis_tables diagnosis; // see report_diagnose()

    bool without_paths;
    struct trace *trace;
    struct basis *basis;
    VECTOR(char *) strings;
};

struct defs;
struct tables;

// `selection` may be NULL. One that matches nothing is an error.
bool report_open(const char *path, const struct selection *selection, struct report *out,
                 struct weft_error *err);
// The same for a trace that is open. The report owns it, and frees it on failure too.
bool report_of_trace(struct trace *trace, const char *path, const struct selection *selection,
                     struct report *out, struct weft_error *err);
// The whole run without its call paths, which are slow to work out.
bool report_open_brief(const char *path, struct report *out, struct weft_error *err);
bool report_of_trace_brief(struct trace *trace, const char *path, struct report *out,
                           struct weft_error *err);
// The report of a whole run's totals. The defs outlive it.
void report_from_totals(const struct defs *defs, const struct tables *totals, struct report *out);
// Also takes a report of all zeroes.
void report_fini(struct report *report);

// Functions and the profile start out in ORDER_SELF, regions and constructs in ORDER_TOTAL.
void report_sort(function_rows *rows, enum report_order order);

// From the row's times, which may be sums of several rows.
void interval_set_slowdowns(struct interval_row *row);

// The selected ticks, and threads by id (NULL for all), which the caller frees.
bool selection_find_window(const struct selection *selection, const struct defs *defs,
                           uint64_t *begin, uint64_t *end, bool **threads, struct weft_error *err);
void selection_fini(struct selection *selection);
