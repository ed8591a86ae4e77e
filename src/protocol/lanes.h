// What agents and monitor share while an order is recorded or replayed: a hub with a row for each
// lane, and for each lane a ring of the words of format/order_event.h. In a recording the thread
// fills its ring and the monitor empties it; in a replay it is the other way round.
#pragma once

#include "format/order_event.h"
#include "protocol/session.h"

// These units are nobody's ring or channel, so the rest of the monitor leaves them alone.
#define UNIT_OF_ORDER UNIT_SPOILED
#define LANE_WORDS (SESSION_UNIT_BYTES / sizeof(uint64_t))
#define HUB_HOLDERS 4096

enum order_mode {
    ORDER_OFF,
    ORDER_RECORD,
    ORDER_REPLAY,
};

// What a module's own calls to the C library are. A runtime's vary with timing, and mean nothing.
enum order_caller {
    CALLS_UNORDERED, // and so are the threads that it starts
    CALLS_ORDERED,
    CALLS_OPENMP, // unordered, but its threads run the program's code
};

enum lane_state {
    LANE_UNUSED,
    LANE_RUNNING,
    LANE_BLOCKED, // in a real call that only another thread can end
    LANE_SLEEPS,  // in one that also ends by itself, or that a process outside may end
    LANE_WAITS,   // for the event in `awaited`, or for a winner if that is 0
    LANE_POLLS,   // the same, but for something that the monitor cannot see
    LANE_HELD,    // past the end of its log
    LANE_FREE,    // its process is gone
};

struct order_lane {
    // Other threads watch this line.
    _Alignas(64) _Atomic uint64_t done; // events, of all its threads so far
    _Atomic uint64_t wanted;            // the least count that a sleeper needs, or 0
    _Atomic uint32_t bell;              // a futex, for those sleepers and for the ring
    _Atomic uint32_t unit;              // of its ring
    _Atomic uint32_t serial, tid;       // of its process and its thread
    _Atomic uint64_t filled, emptied;   // words of the ring
    _Atomic uint32_t starves;           // its thread waits for the monitor

    _Alignas(64) _Atomic uint32_t state;
    _Atomic uint32_t is_ending; // its thread has only its destructors left
    _Atomic uint64_t head;      // of the call that it is in, while it is not running
    _Atomic uint64_t awaited;
    _Atomic uint64_t miss_head, misses; // polls that found nothing, and are not in the ring yet
};

enum hub_phase {
    HUB_RUNS,
    HUB_IS_OVER, // the log has run out: held threads go into the calls that block
};

enum difference_kind {
    DIFFERENCE_NONE,
    DIFFERENCE_CALL,  // another call, or one from another place
    DIFFERENCE_VALUE, // the same call with another argument or result
};

struct order_difference {
    _Atomic uint32_t claimed, kind; // `kind` is stored last
    uint32_t lane;
    uint64_t count; // of the recorded event
    uint64_t head;  // what the thread did instead
    uint64_t recorded, found;
    char what[48]; // the name of that value
};

struct order_hub {
    _Atomic uint32_t phase; // a futex
    _Atomic uint32_t lane_limit;
    _Atomic uint32_t threads_lost; // that got no lane
    uint32_t commons_unit;
    uint32_t expects_debugger;
    _Atomic uint32_t stop_lane;   // see `stop_count`
    _Atomic uint32_t stopped_tid; // of the thread that has stopped there
    _Atomic uint64_t stop_count;  // the event to stop before, or 0
    struct order_difference difference;
    // The last users of objects that processes share, by their place in a page.
    _Atomic uint64_t holders[HUB_HOLDERS];
    struct order_lane lanes[ORDER_MAX_LANES];
};

_Static_assert(sizeof(struct order_hub) <= SESSION_UNIT_BYTES, "the hub fits its unit");

// REQUEST_ORDER has this in the channel's data. A program asks once with no identity, and in a
// replay each thread asks again. With `sites` it asks only whether those are of one source line.
struct order_request {
    uint64_t identity;
    uint64_t sites[2];
    bool ignores_lines; // and takes any two in one function for the same
    // The answer.
    uint32_t mode, hub_unit;
    uint32_t lane, first_lane; // the thread's, and what the lanes in its edges count from
    uint64_t base, limit;      // its events are those of the lane after `base`, up to `limit`
    bool is_known;
};
