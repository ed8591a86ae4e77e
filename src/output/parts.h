// The pieces that the first screen and the sections share. Private to this layer.
#pragma once

#include "analysis/report.h"
#include "output/page.h"

#define FIGURE_HEADINGS ">self", ">share", ">+-", ">total", ">calls", ">+-"
#define NOTABLE_SHARE 0.001 // of all thread time

static inline size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

static inline enum mark mark_unless(bool exact)
{
    return exact ? MARK_NONE : MARK_AT_LEAST;
}

// For a figure that has an error when part of it is estimated.
static inline enum mark mark_estimate(bool exact, double error)
{
    return error >= 0 ? MARK_ABOUT : mark_unless(exact);
}

// parts.c
extern const char *const state_labels[STATE_LIMIT];
enum mark mark_for(enum accuracy accuracy);
enum mark self_mark(const struct figures *figures);
enum mark total_mark(const struct figures *figures);
enum mark calls_mark(const struct figures *figures);
// The cells of FIGURE_HEADINGS.
void add_figures(struct grid *grid, const struct report *report, const struct figures *figures);
struct word word_calls(uint64_t calls, enum accuracy accuracy);
struct word count_unless_zero(uint64_t count);
struct word seconds_unless_zero(double seconds);
struct word bytes_unless_zero(uint64_t bytes);
struct word word_rank(struct rank_name name);                 // "3", or "2:3" in the second job
struct word word_process(int64_t pid, struct rank_name name); // by its rank, if it has one
struct word model_title(const char *model);
char shade_of(double amount, double largest); // '#' for the largest, its tenths, or '.'
struct word ending_word(const char *ending, int64_t exit_status, int64_t signal);
void add_function_name(struct grid *grid, const struct function_row *function);
void add_under(struct grid *grid, const char *label, const char *under);
void add_thread_name(struct grid *grid, const struct report *report, const struct thread_name *id);
void print_title(struct page *page, const char *title, size_t shown, size_t count);
void print_time_outside(struct page *page, const struct time_row *time);
void print_note(struct page *page, const struct note_row *note);

// How many of the notes, from the first on, the summary shows.
size_t summary_note_count(const struct report *report);

void print_notes_from(struct page *page, const struct report *report, size_t first);

void print_cost_lines(struct page *page, const struct cost_row *cost);

// The first screen's lines on communication.
void print_rank_lines(struct page *page, const struct report *report);
size_t count_call_sites(const struct report *report, bool inner);

// Those on user-level threads.
void print_task_line(struct page *page, const struct report *report);
void print_task_finding(struct page *page, const struct report *report);

size_t print_search_lines(struct page *page, const struct report *report); // about how many
// A deadlock, if there is one. Both return about how many lines that took.
size_t print_deadlock(struct page *page, const struct report *report, size_t most_hops);
size_t print_deadlock_lines(struct page *page, const struct report *report);
const char *stance_label(const struct stance_row *row);
void print_stance_list(struct page *page, const struct report *report, size_t rows);
void print_controls(struct page *page, const struct report *report, size_t rows);
struct word word_cost(double fraction);

void print_heap_line(struct page *page, const struct report *report);
size_t print_memory_lines(struct page *page, const struct report *report); // about how many

// The findings in full, or with 0 `rows` the first few in short. Returns about how many lines the
// short form took.
size_t print_top_findings(struct page *page, const struct report *report, size_t rows);

// Tables without a title, of the first `rows` rows.
void print_parallel_grid(struct page *page, const struct report *report, size_t rows);
void print_call_grid(struct page *page, const struct report *report, size_t rows, bool inner);
void print_task_grid(struct page *page, const struct report *report, size_t rows);
void print_run_counters(struct page *page, const struct report *report);
void print_lock_grid(struct page *page, const struct report *report, size_t rows);

// The sections: see struct text_section.
bool print_summary(struct page *page, const struct report *report, size_t rows);
bool print_findings(struct page *page, const struct report *report, size_t rows);
bool print_predictions(struct page *page, const struct report *report, size_t rows);
bool print_efficiency(struct page *page, const struct report *report, size_t rows);
bool print_wait_states(struct page *page, const struct report *report, size_t rows);
bool print_critical_path(struct page *page, const struct report *report, size_t rows);
bool print_search(struct page *page, const struct report *report, size_t rows);
bool print_stances(struct page *page, const struct report *report, size_t rows);
bool print_functions(struct page *page, const struct report *report, size_t rows);
bool print_samples(struct page *page, const struct report *report, size_t rows);
bool print_paths(struct page *page, const struct report *report, size_t rows);
bool print_threads(struct page *page, const struct report *report, size_t rows);
bool print_regions(struct page *page, const struct report *report, size_t rows);
bool print_locks(struct page *page, const struct report *report, size_t rows);
bool print_ranks(struct page *page, const struct report *report, size_t rows);
bool print_calls(struct page *page, const struct report *report, size_t rows);
bool print_messages(struct page *page, const struct report *report, size_t rows);
bool print_collectives(struct page *page, const struct report *report, size_t rows);
bool print_rma(struct page *page, const struct report *report, size_t rows);
bool print_windows(struct page *page, const struct report *report, size_t rows);
bool print_tasks(struct page *page, const struct report *report, size_t rows);
bool print_io(struct page *page, const struct report *report, size_t rows);
bool print_counters(struct page *page, const struct report *report, size_t rows);
bool print_heap(struct page *page, const struct report *report, size_t rows);
bool print_memory(struct page *page, const struct report *report, size_t rows);
bool print_processes(struct page *page, const struct report *report, size_t rows);
bool print_cost(struct page *page, const struct report *report, size_t rows);
bool print_probes(struct page *page, const struct report *report, size_t rows);
bool print_notes(struct page *page, const struct report *report, size_t rows);
