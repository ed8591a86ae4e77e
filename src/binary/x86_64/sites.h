// Decides how each function's entry is patched.
//
// A site's first instructions move to its stub, and a jump takes their place. Every other way into
// the moved instructions is redirected to their copies, so the originals are dead.
//
// A two-byte jump, or a short branch that must be redirected, cannot reach the stub. It goes by an
// island: a five-byte jump in nearby padding, or else in the dead bytes of a donor, a neighbour
// that moves more of its prologue than it needs to.
#pragma once

#include "base/map.h"
#include "binary/x86_64/entrances.h"
#include "binary/x86_64/screening.h"

#define JUMP_BYTES 5
#define SHORT_JUMP_BYTES 2

struct site {
    uint64_t moved_end; // 0 when the function is not patched
    uint64_t island;    // that its two-byte jump leads to; 0 when the jump is a long one
    uint8_t lent;       // islands that follow its jump
};

struct island {
    uint64_t address;
    uint64_t target; // a moved instruction
    bool calls;      // it leads to the stub of the function at `target` instead
};

struct redirect {
    struct entrance branch;
    uint64_t island; // for a short branch
};

struct sites {
    const struct survey *survey;
    const struct screening *screening;
    struct site *of_region;
    VECTOR(struct island) islands;
    VECTOR(struct redirect) redirects;
    struct map used_padding; // by address
};

void sites_init(struct sites *sites, const struct survey *survey,
                const struct screening *screening);
void sites_fini(struct sites *sites);

// Makes a site for the function, unless it has one. That may make sites for its neighbours too.
enum refusal sites_add(struct sites *sites, const struct region *region);
