// The names in a trace's .pcf and .row files. Either may be missing.
#pragma once

#include "base/bytes.h"
#include "base/map.h"

struct labels {
    bool has_pcf;
    VECTOR(char *) texts;
    struct map states, types;      // -> 1 + the index of a text
    struct map blocks;             // a type -> the number of the VALUES list that it shares
    struct map values;             // by value_key()
    VECTOR(char *) threads, nodes; // in the order of the header
    VECTOR(char *) own; // what follows PRV_OWN_COMMENT on the lines of the .pcf that have it
};

// `stem` is the path without ".prv".
bool prv_labels_read(struct labels *labels, const char *stem, struct weft_error *err);
void prv_labels_fini(struct labels *labels);

// Each is NULL if there is none.
const char *labels_state(const struct labels *labels, uint64_t state);
const char *labels_type(const struct labels *labels, uint64_t type);
const char *labels_value(const struct labels *labels, uint64_t type, uint64_t value);

// Extrae shortens a long label, and adds the whole in brackets. The caller frees the result.
char *label_in_full(const char *label);
// Takes apart "71 (balance.F90, epoch2d)". Returns the file, which the caller frees, or NULL.
char *label_to_place(const char *label, uint64_t *line);
