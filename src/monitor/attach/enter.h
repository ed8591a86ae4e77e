// Gets into one running process, in steps that can each be tried again.
#pragma once

#include "monitor/attach/target.h"

struct entry {
    int pid;
    struct target target;
    enum entry_stage {
        ENTRY_NEW,
        ENTRY_READY,  // the agent is loaded, and the plans are made
        ENTRY_STAGED, // it has the stubs
        ENTRY_IN,
        ENTRY_GIVEN_UP,
    } stage;
    uint32_t serial; // of its process, once it has joined
    unsigned stagings;
    bool has_copies;         // of the pages to patch
    uint64_t paused_session; // in its memory, if it has probes under another monitor's --paused
    uint64_t stuck_since_ns;
    struct weft_error trouble;
};

// The slow part, for which the recording need not have begun.
enum step entry_prepare(struct monitor *monitor, struct entry *entry);
enum step entry_finish(struct monitor *monitor, struct entry *entry);
// Rolls back whatever has been done.
void entry_give_up(struct monitor *monitor, struct entry *entry);
