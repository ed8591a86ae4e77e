// The agent's state for one thread.
#pragma once

#include "protocol/ring.h"

#include <stdbool.h>

// Thread-local storage comes out of every thread's stack, so keep it to a few words.
#define AGENT_TLS __thread __attribute__((tls_model("initial-exec")))

// These live in memory that a fork wipes, so a child, however it was made, finds no ring and
// joins the run afresh.
struct agent_thread {
    _Alignas(64) struct ring_cursor *cursor; // first: the probe reads it. NULL until joined.
    struct ring *ring;                       // NULL until joined
    struct ring_cursor *block;               // `cursor`, even while allowance_defer() hides that
    ptrdiff_t to_counts; // from here to the ring's counts; 0 until the first counted call
    int64_t no_fuel;     // what a cell takes for the fuel until then; never positive
    uint32_t tid;
    uint32_t attachment;    // that `ring` belongs to; see agent/late.h
    _Atomic uint32_t stage; // the rest belongs to process/threads.c
    _Atomic uint32_t starting;
    void *(*start)(void *);
    void *argument;
    uint64_t stack_bytes, creation;
};

_Static_assert(offsetof(struct agent_thread, to_counts) == CELL_TO_COUNTS, "cell.h");
_Static_assert(offsetof(struct agent_thread, no_fuel) == CELL_FUEL, "cell.h");

// Never NULL: a thread that has not joined points at a blank.
extern AGENT_TLS struct agent_thread *thread_self;

// The calling thread's ring, after joining the run if need be. NULL when nothing is measured.
struct ring *thread_ring(void);
