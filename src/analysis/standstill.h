// Where each thread and task stood when the recording ended or was last written, whom it waited
// for, and the cycles among those waits. It needs no events. docs/live.md says what the fields
// mean.
#pragma once

#include "analysis/results.h"
#include "format/stances.h"

enum deadlock {
    DEADLOCK_UNKNOWN, // the recording cannot tell, as an imported one cannot
    DEADLOCK_NONE,
    DEADLOCK_POSSIBLE, // it rests on a peer or a holder that is inferred, or a message under way
    DEADLOCK_CERTAIN,
};

struct awaited_row { // one thing that a stance waits for
    enum tie_kind kind_id;
    const char *kind;   // "lock", "join", "receive" and so on
    const char *object; // as in "mutex left" or "tag 7 on MPI_COMM_WORLD"
    const char *whom;   // as in "thread 2" or "one of ranks 0,2"
    bool certain;
    uint32_t object_id, communicator, window; // ids of the defs, or 0
    int64_t peer, tag; // a world rank; for a collective, its root and operation. UNKNOWN for any.
    uint32_t thread;   // the holder, or the one that is joined: an id of the defs, or 0
};

struct stance_row {
    uint32_t thread, region; // ids of the defs. The region is the call's, or 0 if no hook saw that.
    struct thread_name id;
    uint64_t task;     // 0 for the thread's own stack
    const char *entry; // the task's
    const char *label; // as in "rank 1 thread 2" or "task 7 (worker)"
    enum stance_state state_id;
    const char *state, *call;
    struct location at; // of that call, or where it runs
    const char *path;   // from the outermost call, as in "main > solve"
    double for_s;       // it has stood there for at least so long
    bool away;          // it is switched out
    bool timed;
    bool stuck;            // nobody is left who could end its wait
    uint64_t cycle;        // that it is in, from 1, or 0
    const char *waits_for; // all of `awaited`, in words
    const char *in_cycle;  // its step of the cycle, as a sentence
    VECTOR(struct awaited_row) awaited;
};

struct cycle_row {
    uint64_t number, length;
    bool certain;
    double for_s;
    const char *text; // names each member, its call and line, and whom it waits for
    VECTOR(size_t)
    members; // indices of stances; each waits for the next, and the last for the first
};

struct standstill {
    enum deadlock deadlock_id;
    const char *deadlock; // "certain", "possible" or "none"; NULL if it is not known
    const char *text;     // a sentence on a deadlock, or NULL
    double for_s;         // how long that has lasted at least
    uint64_t waiting, stuck;
    VECTOR(struct stance_row) stances; // the cycles' members first, then the others that are stuck
    VECTOR(struct cycle_row) cycles;
};

struct control_row { // a request of weft control's or weft top's that was carried out
    double at_s;
    const char *request, *pattern;
    uint64_t count; // of the functions or processes that it concerned, for one monitor
    double budget;
};

void standstill_fini(struct standstill *standstill);
