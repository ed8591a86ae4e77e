// All tasks together, and what kept them waiting for a thread.
#include "analysis/tasks.h"

#define NOTABLE_S 0.01
#define HOG_FACTOR 5       // over the mean of the other stretches
#define NOTABLE_READY 0.1  // of the tasks' lives
#define NOTABLE_HELD 0.25  // of their running time
#define CROWDED_SHARE 0.75 // of the threads' time

static enum accuracy accuracy_of_sum(enum accuracy a, enum accuracy b)
{
    unsigned both = 1u << a | 1u << b;
    return accuracy_of(both & 1u << ACCURACY_ESTIMATE,
                       both & (1u << ACCURACY_AT_LEAST | 1u << ACCURACY_UNBOUNDED),
                       both & (1u << ACCURACY_AT_MOST | 1u << ACCURACY_UNBOUNDED));
}

// The rows share their windows, so their errors add up plainly. An exact one has none.
static void add_time(struct task_time *sum, struct task_time more)
{
    sum->time_s += more.time_s;
    sum->error_s += more.accuracy == ACCURACY_EXACT ? 0 : more.error_s;
    sum->accuracy = accuracy_of_sum(sum->accuracy, more.accuracy);
}

static void add_count(struct task_count *sum, struct task_count more)
{
    // A few that may have been missed are lost in the error of many that were estimated.
    bool is_estimate = sum->error > 0 || more.error > 0;
    sum->count += more.count;
    sum->error += more.error > 0 ? more.error : 0;
    sum->accuracy = is_estimate ? ACCURACY_ESTIMATE : accuracy_of_sum(sum->accuracy, more.accuracy);
}

static void add_figures(struct task_figures *sum, const struct task_figures *more)
{
    add_count(&sum->count, more->count);
    add_count(&sum->switches, more->switches);
    add_time(&sum->running, more->running);
    add_time(&sum->ready, more->ready);
    add_time(&sum->blocked, more->blocked);
    sum->inferred += more->inferred;
    sum->held_s += more->held_s;
    sum->ready_max_s = fmax(sum->ready_max_s, more->ready_max_s);
    sum->ready_max_accuracy = accuracy_of_sum(sum->ready_max_accuracy, more->ready_max_accuracy);
}

// The longest stretch stands out from the other entries', or with no other from its own entry's,
// and some task was ready for much of that long.
static bool has_hog(const struct task_tables *tasks)
{
    if (!tasks->stretches.count)
        return false;
    const struct task_stretch_row *top = tasks->stretches.items;
    double own_s = -top->longest_s, own = -1, others_s = 0, others = 0;
    VECTOR_EACH (row, &tasks->stretches) {
        *(row->entry == top->entry ? &own_s : &others_s) += row->total_s;
        *(row->entry == top->entry ? &own : &others) += (double)row->count;
    }
    bool stands_out = (others > 0 && top->longest_s > HOG_FACTOR * others_s / others) ||
                      (own > 0 && top->longest_s > HOG_FACTOR * own_s / own);
    const struct task_figures *all = &tasks->summary.figures;
    // A wait that spans a gap has no length of its own.
    double ready_s = top->accuracy == ACCURACY_EXACT ? all->ready_max_s : all->ready.time_s;
    return stands_out && top->longest_s >= NOTABLE_S && ready_s >= top->longest_s / 2;
}

static enum task_finding find(const struct task_tables *tasks)
{
    const struct task_figures *all = &tasks->summary.figures;
    double running_s = all->running.time_s, ready_s = all->ready.time_s;
    if (has_hog(tasks))
        return FINDING_HOG;
    if (ready_s < NOTABLE_S || ready_s < running_s / 2 ||
        ready_s < NOTABLE_READY * (running_s + ready_s + all->blocked.time_s))
        return FINDING_NONE;
    if (all->held_s > NOTABLE_HELD * running_s)
        return FINDING_HELD;
    return tasks->summary.thread_share >= CROWDED_SHARE ? FINDING_CROWDED : FINDING_STARVED;
}

void task_summary_fill(const struct task_pass *pass)
{
    const struct analysis *analysis = pass->analysis;
    static const char *const words[] = {NULL, "hog", "held", "crowded", "starved"};
    struct task_tables *tasks = &analysis->report->tasks;
    struct task_summary *summary = &tasks->summary;
    struct task_figures *all = &summary->figures;
    VECTOR_EACH (kind, &tasks->kinds)
        add_figures(all, &kind->figures);
    struct task_time *times[] = {&all->running, &all->ready, &all->blocked};
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        times[i]->error_s = times[i]->accuracy == ACCURACY_EXACT ? NAN : times[i]->error_s;
        times[i]->coverage = NAN;
    }
    struct task_count *counts[] = {&all->count, &all->switches};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        counts[i]->error = counts[i]->error > 0 ? counts[i]->error : NAN;
        counts[i]->coverage = NAN;
        if (analysis->scope->has_losses)
            counts[i]->accuracy = ACCURACY_AT_LEAST;
    }
    double running_s = 0, time_s = 0;
    VECTOR_EACH (thread, &tasks->threads) {
        running_s += thread->running.time_s;
        time_s += thread->time_s;
    }
    summary->threads = tasks->threads.count;
    summary->thread_share = time_s > 0 ? fmin(running_s / time_s, 1) : NAN;
    // A part of the threads' work does not show what else they did. OpenMP's tasks are meant to
    // lie in a queue, and to run to their end.
    if (!analysis->scope->regions && !analysis->scope->names_tasks && tasks->threads.count &&
        !pass->has_constructs)
        summary->finding_id = find(tasks);
    summary->finding = words[summary->finding_id];
}
