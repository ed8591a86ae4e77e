// The MPI adapter's bookkeeping, which knows handles only as numbers. It is read and changed
// between books_open() and books_close(), with no call into MPI between the two.
#pragma once

#include "agent/groups.h"
#include "agent/heap.h"

#define COLD __attribute__((cold, noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

struct books {
    bool is_threaded;  // several threads may be in MPI at once
    bool missed_calls; // the wrappers have been out, or memory ran out, so messages cannot be
                       // numbered
    spin_lock lock;
    uint32_t turn; // how often they have gone out or come back; odd while they are out
    _Atomic uint64_t requests_made;
    _Atomic uint32_t open_transfers; // requests on files; it may be read at any time
    size_t listed;                   // requests that have a handle
    uint32_t world_rank;
    uint32_t world_size; // 0 unless there is an MPI_COMM_WORLD
};

extern struct books books __attribute__((visibility("hidden")));

// Any active request may have ended unseen, so all are forgotten.
COLD void books_take_turn(uint32_t turn);
COLD void books_lose_transfer(void);
// For a new recording: forgets every request, and numbers messages again.
COLD void books_start_over(void);

static inline void books_open(void)
{
    if (books.is_threaded)
        spin_take(&books.lock);
    uint32_t turn = 2 * group_comebacks(GROUP_MESSAGE) + group_is_out(GROUP_MESSAGE);
    if (UNLIKELY(turn != books.turn))
        books_take_turn(turn);
}

static inline void books_close(void)
{
    if (books.is_threaded)
        spin_release(&books.lock);
}

// Take it before a call that frees a handle, and give it to request_find() afterwards. By then
// another thread may have been given the same handle.
static inline uint64_t books_stamp(void)
{
    return atomic_load_explicit(&books.requests_made, memory_order_relaxed);
}
