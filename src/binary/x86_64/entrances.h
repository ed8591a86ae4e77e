// The ways into a few bytes of code, confirmed by decoding.
#pragma once

#include "binary/x86_64/survey.h"

struct entrance {
    uint64_t target;
    uint64_t source, source_end; // the branch
    uint8_t branch_bytes;        // 1 or 4; 0 when it cannot be redirected
};

struct entrances {
    struct entrance *items;
    size_t count, capacity;
};

// Replaces `out` with the ways into [start, end). A jump to a function's entry is among them only
// if it comes from the function itself, which makes it a loop and not a call.
void entrances_find(const struct survey *survey, const struct code_range *code, uint64_t start,
                    uint64_t end, struct entrances *out);
