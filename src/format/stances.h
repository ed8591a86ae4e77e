// The words of the tables that say where each thread stands, what it waits for, and what the user
// changed while the run went on. Every number here is stored for ever. The agent includes this too.
#pragma once

enum stance_state {
    STANCE_UNUSED, // the row is blank
    STANCE_RUNNING,
    STANCE_WAITING, // for another thread, task or rank
    STANCE_POLLING, // likewise, by a loop of calls that find nothing
    STANCE_READY,   // a task that lacks only a thread
    STANCE_IDLE,    // a runtime's worker or scheduler with no work
    STANCE_IO,      // in any other system call
    STANCE_SLEEPING,
    STANCE_STOPPED, // by a signal or a debugger
    STANCE_STATE_LIMIT
};

enum stance_flags {
    STANCE_AWAY = 1,          // it is switched out, and `thread` is where it last ran
    STANCE_TIMED = 2,         // its wait ends by itself
    STANCE_IN_TEAM = 4,       // it is inside a parallel region
    STANCE_STALE = 8,         // the hooks were out, so it may have moved on unseen
    STANCE_COMMUNICATES = 16, // its call is a communication runtime's
    STANCE_ANY = 32,          // one of its ties is enough to end the wait
    STANCE_HAS_REQUESTS = 64, // its process has requests open that the call does not wait for
};

enum tie_kind {
    TIE_UNUSED,
    TIE_LOCK,       // `object`, whose holder is `thread` or `task` if that is known
    TIE_JOIN,       // the end of `thread` or `task`
    TIE_NOTICE,     // somebody's notification of `object`
    TIE_BARRIER,    // the others' arrival at `object`
    TIE_TEAM,       // the rest of its team, at a barrier
    TIE_RECEIVE,    // a message of `peer`'s, with `tag`
    TIE_SEND,       // a receive of `peer`'s
    TIE_COLLECTIVE, // `peer` is the root, and `tag` the enum collective_operation
    TIE_REMOTE,     // the lock numbered `tag` on `peer`'s part of `window`
    TIE_HOLDS,      // no wait: it holds such a lock, or has asked for it
    TIE_KIND_LIMIT
};

enum tie_flags {
    TIE_SHARED = 1,   // as a reader
    TIE_GUESSED = 2,  // the holder is inferred, or someone who is not measured may end the wait
    TIE_PUBLIC = 4,   // the object is shared between processes
    TIE_ORPHANED = 8, // the holder has ended
    TIE_STARTED = 16, // the collective was started by an earlier call
};

enum control_verb {
    CONTROL_UNKNOWN,
    CONTROL_BUDGET,
    CONTROL_PROBE_ON,
    CONTROL_PROBE_OFF,
    CONTROL_PROBE_AUTO,
    CONTROL_START,
    CONTROL_VERB_LIMIT
};
