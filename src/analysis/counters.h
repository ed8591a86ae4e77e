// The rows of a report on --counters. docs/counters.md says what each field means.
#pragma once

#include "analysis/results.h"

struct counter_row {
    const char *name, *unit, *modes, *source;
    double reading_s;
};

struct measure {
    double value, error;
    enum accuracy accuracy_id;
    const char *accuracy;
};

enum metric_unit {
    UNIT_OF_EVENTS,
    UNIT_OF_SECONDS,
    UNIT_OF_RATIO,
    UNIT_OF_FRACTION,
    UNIT_OF_RATE,
};

struct metric_row {
    const char *name, *unit;
    enum metric_unit unit_id;
    bool derived;
    struct measure self, total;
};

enum count_place { // in the order of the rows
    COUNTS_OF_RUN,
    COUNTS_OF_FUNCTION,
    COUNTS_OF_ANNOTATION,
    COUNTS_OF_CONSTRUCT,
    COUNTS_OF_TASKS, // of one entry
    COUNTS_OF_THREAD,
};

// Every row has the same metrics: the counters, the elapsed time, then the ratios.
struct counts_row {
    enum count_place place;
    const char *kind, *name, *label;
    struct location at;
    struct thread_name thread;
    double coverage, running;
    bool lacks_calls, self_has_untraced;
    VECTOR(struct metric_row) metrics;
};

// counters_ratios.c

struct metric_input {
    const char *generic; // see struct def_counter; RATIO_ELAPSED for the time
    uint64_t modes;      // 0 if it makes no difference
};
#define RATIO_ELAPSED "elapsed"

struct ratio {
    const char *name;
    enum metric_unit unit;
    size_t above, below; // among the inputs
};

#define MAX_RATIOS 32
// The ratios that these inputs allow. Returns how many there are.
size_t counters_find_ratios(const struct metric_input *inputs, size_t count,
                            struct ratio out[MAX_RATIOS]);
