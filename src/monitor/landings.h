// The pages that one process has for its gates' landings, whose addresses the gates dictate.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "binary/controls.h"

struct process;

struct address_range {
    uint64_t start, end;
};

struct landings {
    struct map pages;  // by address: an enum page_state
    struct map offers; // by address: how many gates could have landed in that page
    struct map taken;  // a bit for each byte, by address / 64

    // What the process had mapped a moment ago; empty between batches.
    VECTOR(struct address_range) mapped;
    struct address_range heap_way, stack_way; // where those would grow
    bool needs_heap_way; // it calls sbrk itself, and might not survive a refusal
};

struct landing_wish {
    uint64_t cell, tap; // where the two kinds of gate would lead
    bool prefers_taps;
};

// The best of the gates whose landing can be had, or NULL. Its bytes are then taken, and `pages`
// gets those that must be mapped first, or zeroes.
const struct gate *landings_choose(struct process *process, const struct gate *gates, size_t count,
                                   struct landing_wish wish, uint64_t pages[2]);
// Frees the bytes of a gate whose module has gone.
void landings_release(struct landings *landings, const struct gate *gate, uint64_t cell);
// Forgets the process's map, which will have changed by the next choice.
void landings_end_batch(struct landings *landings);

// The agent's answer to an order for a page.
void landings_settle(struct landings *landings, uint64_t page, bool mapped);

enum page_state {
    PAGE_ORDERED = 1,
    PAGE_MAPPED,
    PAGE_REFUSED,
};
// The worst state of the pages that hold these bytes.
enum page_state landings_state(const struct landings *landings, uint64_t address, size_t size);

void landings_inherit(struct landings *child, const struct landings *parent);
void landings_fini(struct landings *landings);
