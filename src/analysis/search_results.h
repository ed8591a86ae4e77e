// The rows of the search for bottlenecks. docs/search.md says what each field means.
#pragma once

#include "format/search.h"

#include <stdbool.h>

struct search_row { // in the order of a tree: a row's descendants follow it
    uint64_t id, parent, depth, phase;
    enum hypothesis is;
    enum axis axis;
    enum trial_state state;
    const char *hypothesis, *result, *reason;
    const char *focus, *kind, *name;
    const char *module, *function, *file, *host;
    uint64_t line;
    double at_s, from_s, phase_from_s, phase_to_s;
    double share, share_error, threshold, observed_s, predicted_cost;
    double operations_per_s, operation_s, operation_bytes;
    bool of_focus;
};
