// Writes the stubs and the pokes for a module's sites.
#pragma once

#include "binary/plan_data.h"
#include "binary/x86_64/sites.h"

struct stub { // one for each region; used where the region has a site
    enum {
        HEAD_NONE, // a donor's: only the moved instructions
        HEAD_TAGGED,
        HEAD_WRAPPER,
    } head;
    uint32_t tag, slot;
    struct outcome *outcome; // where to say how it was written, or NULL
};

void stubs_write(struct plan *plan, const struct sites *sites, const struct stub *stubs,
                 uint32_t slot_count);
