// The numbers in the records of tasks. They are stored for ever. The agent includes this too.
#pragma once

enum task_state {
    TASK_RUNNING,
    TASK_READY,   // it waits only for a thread
    TASK_BLOCKED, // with no object: suspended until something resumes it
    TASK_ENDED,
};

enum task_origin {
    TASK_DECLARED,  // a hook or an annotation saw it being made
    TASK_INFERRED,  // it was found by its stack alone
    TASK_CONSTRUCT, // it is an execution of a ROLE_TASK region, whose site is its `function`
    TASK_ORIGIN_LIMIT
};

enum task_in_flags {
    TASK_IN_SEEN = 1,     // a hook saw the switch; otherwise it happened at some earlier moment
    TASK_IN_MIGRATED = 2, // it last ran on another thread
    TASK_IN_WOKEN = 4,    // the waker is known
    TASK_IN_UNSURE = 8,   // it may have run, or been woken, unseen in that time
    // It is a TASK_CONSTRUCT, or is task 0 and follows one. No region was suspended or resumed for
    // the switch, and the open ones show the same waits.
    TASK_IN_NESTED = 16,
    TASK_IN_SCHEDULER = 32, // it is task 0 because it is the runtime's own
};

enum task_out_flags {
    TASK_OUT_MIXED = 1, // tasks that were not traced ran inside the stretch that it ends
};
