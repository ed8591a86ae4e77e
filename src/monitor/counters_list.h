// The user's list of counters: their names, and whether this machine lets this user count them.
#pragma once

#include "base/error.h"
#include "protocol/counters.h"

#include <stdio.h>

#define COUNTER_NAME_BYTES 128

struct counter {
    char name[COUNTER_NAME_BYTES];
    const char *generic; // perf's usual name, if it is an event that every CPU may have
    struct perf_event_attr event;
    bool modes_given;
    enum counter_source source;
    double own_count; // what one reading adds to it
};

struct counter_list {
    size_t count;
    struct counter items[COUNTERS_MAX];
    double read_ns;
};

// counters_names.c

// Adds the events in a list with commas. One that is there already is left out.
bool counters_add(struct counter_list *list, const char *names, struct weft_error *err);
bool counter_is_clock(const struct counter *counter);
// Prints what can be counted here.
void counters_print_available(FILE *out);

// counters_trial.c

// Counts the events in this thread, as the program's threads will. That settles which modes they
// count in, and what a reading costs.
bool counters_try(struct counter_list *list, struct weft_error *err);
// The same for one event, without the cost.
bool counter_settle(struct counter *counter, struct weft_error *err);
void counters_make_plan(const struct counter_list *list, struct counters_plan *out);
