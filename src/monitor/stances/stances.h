// Keeps the tables of where each thread and task stands, and what it waits for (docs/live.md).
//
// Events cannot tell that: a call's records come when it returns, the budget may have its hook out,
// and it may have begun before Weft came. So the monitor looks from outside at each thread that has
// stood still for a while: at its system call, its stack, the lock's owner field, and what its
// adapter said before the call. None of that stops or wakes the thread.
#pragma once

#include "base/map.h"
#include "format/defs.h"
#include "format/event.h"
#include "format/stances.h"
#include "monitor/perf_ring.h"

struct monitor;
struct process;
struct stream;

#define STANCE_HOLDS 8

typedef VECTOR(struct def_tie) tie_rows;

struct stance_rows { // a tie's `stance` counts them from 1
    VECTOR(struct def_stance) stances;
    tie_rows ties;
};

struct thread_stance { // all zeroes for a new thread
    // From its records.
    struct {
        uint32_t object, site, holder; // no object: it waits for none
        bool shared;
    } asked;
    struct {
        uint32_t object, gaps;
    } holds[STANCE_HOLDS]; // of locks that have no owner field
    uint32_t hold_count;
    uint64_t team;

    uint64_t own_batches; // with a call that is not the C library's
    uint64_t progress, own_progress, still_since, due;
    uint64_t switches; // of context, when it was last found blocked
    bool is_still, is_examined, was_blocked;
    // It calls only the C library. So does a communication runtime from inside a call that no hook
    // saw, and then the thread stands still all the same.
    bool is_veiled;
    struct perf_ring glimpse;
    struct def_stance row; // once it is examined
    tie_rows ties;
};

struct stances {
    struct stance_rows kept; // of processes that have ended
    struct map frames;       // a parent and a site -> the frame
    struct map runtimes;     // a module's file -> 1 + whether it is a runtime's
    struct map task_places;  // see tasks.c
    uint64_t due;
    size_t first_process; // of the next look, so that a look that runs out of time starves none
    bool has_news;        // a thread seems to be stuck, and the recording should say so now
};

void stances_see_batch(const struct monitor *monitor, struct stream *stream,
                       const struct event_batch *batch);
// Notes what a thread's record says of its locks and waits.
void stances_see_record(struct stream *stream, uint32_t kind, const uint64_t *fields);

// After the rings have been read. It returns at once unless a look is due.
void stances_look(struct monitor *monitor);
// Brings the definitions up to date.
void stances_report(struct monitor *monitor);
// Keeps the last stances of a process that did not succeed. Its threads have yet to be ended.
void stances_end_process(struct monitor *monitor, struct process *process, enum run_ending ending,
                         int status);
// Takes a last look, before Weft itself stops and wakes the threads in order to leave them.
void stances_freeze(struct monitor *monitor);
void stances_before_fork(struct monitor *monitor);
void stances_end_thread(struct thread_stance *stance);
