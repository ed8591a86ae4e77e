// The changes whose gain the user wants predicted, as the options give them.
#pragma once

#include "analysis/diagnosis/diagnosis.h"

struct changes {
    struct change items[MOST_CHANGES];
    size_t count;
};

// `value` is the option's, or NULL for the ideal network.
bool changes_add(struct changes *changes, enum change_kind kind, const char *value,
                 struct weft_error *err);
void changes_fini(struct changes *changes);
