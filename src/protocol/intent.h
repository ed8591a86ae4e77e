// What a thread is about to wait for. Records are written when a call returns, so they say nothing
// of one that never does. The monitor reads this only from a thread that has stood still for long.
#pragma once

#include "format/stances.h"

#include <stdint.h>

#define INTENT_WAITS 64
#define INTENT_HOLDS 8

struct intent {
    uint64_t scope;     // the key of a communicator, or of a window
    uint32_t peer, tag; // as in a def_tie
    uint32_t kind;      // an enum tie_kind
    uint16_t flags;     // the bits of enum tie_flags
    uint16_t has_window;
};

struct intents {
    // A lock with no owner field that the thread has asked for, until it has it: its raw_object(),
    // and the address of a 32-bit word with its holder's tid, or 0.
    uint64_t lock, holder_at;

    uint64_t call;  // the call_key_of() of the latest call that told of its waits
    uint32_t count; // of those, which may be more than there is room for
    uint32_t flags; // STANCE_ANY and STANCE_HAS_REQUESTS
    struct intent waits[INTENT_WAITS];

    uint32_t hold_count;
    uint32_t hold_comebacks; // of GROUP_RMA; locks from before a gap may have been released in it
    struct intent holds[INTENT_HOLDS];
};
