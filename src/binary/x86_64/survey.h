// Every way into the first bytes of a module's functions, other than a call of the function.
//
// Decoding a whole module would take a second for every 25 MB. Instead one pass looks for bytes
// that could be a far-reaching branch or the use of a jump table, and only those that would matter
// to a patch are then decoded. Short branches are sought near the patch itself.
#pragma once

#include "binary/x86_64/instruction.h"

// Branches within one function are known only this far into it, so no more of it may be moved.
#define SURVEY_WINDOW_BYTES 160

enum {
    EDGE_PINNED,    // a jump table, a landing pad or a symbol leads there
    EDGE_FROM_DATA, // a word of data has the value, perhaps by chance
};

struct edge {
    uint64_t target;
    uint64_t source; // a byte of what may be a branch, or one of the above
};

struct survey {
    const struct layout *layout;
    VECTOR(struct edge) edges;    // sorted
    VECTOR(uint64_t) relocations; // sorted: the loader writes up to 8 bytes of code at each
};

// The code must span no more than 1 GiB.
void survey_init(struct survey *survey, struct binary *binary, const struct layout *layout);
void survey_fini(struct survey *survey);

bool survey_is_relocated(const struct survey *survey, uint64_t start, uint64_t end);
