// Puts the jumps of a process's stub images in, or takes every change to its code out. The bytes
// are worked out while the process runs, and written while it is stopped.
#pragma once

#include "monitor/attach/halt.h"

struct patched_module {
    struct kept_image image;
    struct poke *pokes;         // sorted
    enum patch_outcome failure; // why its pokes are left out, if they are
};

// A monitor that is killed stops writing at the end of a page, and the threads run on. So a poke
// that works with one on another page has a turn of its own.
enum turn {
    TURN_EARLY = -1,
    TURN_USUAL,
    TURN_LATE,
};

struct span {
    uint64_t address, dynamic; // the latter is its module's
    size_t at, size;           // in `bytes`
    enum turn turn;
};

struct patchwork {
    struct target *target;
    VECTOR(struct patched_module) modules;
    VECTOR(struct span) spans;
    struct buffer bytes;
    struct map claimed; // see patchwork_read_claimed()
    bool goes_in;
};

void patchwork_plan_in(struct patchwork *work, struct target *target);
// Gives the process its own copy of those pages, which would otherwise take most of the stop. It
// runs meanwhile, so modules that it could unload are left out.
void patchwork_copy_pages(const struct patchwork *work);
// The door is no longer in use, and the code lock is free.
void patchwork_plan_out(struct patchwork *work, struct target *target);
void patchwork_fini(struct patchwork *work);

// First moves each thread that is in the bytes to come, or will return there from a signal handler.
// Modules that the loader no longer lists are left alone.
void patchwork_write(const struct patchwork *work, struct halt *halt,
                     const struct loader_view *loader);

// The instruction in a module that one in a stub's body is a copy of. Any other comes back as it
// is.
uint64_t patchwork_origin(const struct target *target, uint64_t pc);
// Whether the address is in a cell or a landing, which the next monitor will write over.
bool patchwork_is_in_cell(const struct patchwork *work, uint64_t pc);
// The pages that earlier monitors have had mapped for landings.
struct map patchwork_read_claimed(const struct target *target);
