// What a run does about its order.
#pragma once

#include "protocol/explore.h"
#include "protocol/lanes.h"

#include <limits.h>

struct order_log;

enum order_stop {
    REPLAY_STOPS_NEVER,
    REPLAY_STOPS_AT_EVENT,
    REPLAY_STOPS_AT_END, // where the log ends, or the program leaves it
};

struct order_options {
    enum order_mode mode;
    // For a recording that is explored.
    struct explore_plan plan;
    struct explore_link *explore; // NULL on other hosts
    // For a replay.
    char folder[PATH_MAX];       // absolute
    const struct order_log *log; // of that folder, if it has been read already
    enum order_stop stop;
    uint32_t stop_thread;
    uint64_t stop_event;
    uint64_t patience_ms; // 0 to work it out from the log
};

enum replay_verdict {
    REPLAY_NONE,
    REPLAY_FOLLOWED,
    REPLAY_DIVERGED,   // and Weft ended the program
    REPLAY_LEFT_EARLY, // the program ended by itself, before its log did
};
