// How one run of `weft explore` perturbs its order, and the table in which the threads of a host
// do so (agent/order/explore.h).
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPLORE_MAX_DEPTH 16
#define EXPLORE_MAX_THREADS 4096 // alive at one time; any others run unhindered

struct explore_plan {
    uint64_t seed;
    uint64_t steps;       // that the run is expected to take
    uint32_t depth;       // 0 for a run that is left alone
    uint32_t patience_us; // for a thread that is on its way to its next step
};

enum explorer_state {
    EXPLORER_FREE,
    EXPLORER_RUNS,
    EXPLORER_IS_DUE,  // it waits to take a step
    EXPLORER_BLOCKS,  // in a call that waits
    EXPLORER_YIELDS,  // its last poll found nothing
    EXPLORER_STALLED, // it ran for so long that nobody waits for it
};

struct explorer {
    _Alignas(64) _Atomic uint32_t state;
    _Atomic uint32_t graces; // steps that others have taken since it blocked
    _Atomic uint64_t priority;
    uint64_t random, last_step;
};

struct exploration {
    struct explore_plan plan;
    _Atomic uint64_t moves, steps; // the latter are those at which a priority may change
    _Atomic uint64_t top_priority; // above all that were drawn
    _Atomic int32_t unborn;        // threads and processes that have been made, and not begun
    _Atomic uint32_t explorer_limit;
    // The time during which some thread was held back.
    _Atomic uint64_t began_ns, held_ns, held_until_ns, rests_until_ns;
    struct explorer explorers[EXPLORE_MAX_THREADS];
};

// The next number of Steele, Lea and Flood's SplitMix generator.
static inline uint64_t explore_draw(uint64_t *state)
{
    uint64_t word = *state += UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

// Between `weft explore` and the monitor of one of its runs.
struct explore_link {
    _Atomic bool must_end;
    _Atomic uint64_t steps;
    _Atomic uint32_t threads; // the most that were alive at one time
};
