// What a thread tells the monitor about user-level threads. The agent keeps nothing about a task,
// so one can move between threads at any moment; the monitor follows each (monitor/tasks.h).
//
// A task is known by its stack, and perhaps by a handle: any number below 2^48 that its runtime has
// for it. A RAW_TASK event's id has its operation, TASK_IS_CALL and its API.
#pragma once

#include "format/tasks.h"
#include "protocol/raw.h"

enum task_op {
    // The thread is about to go on at the stack pointer `word`; + {where it is now, 0}.
    TASK_OP_SWITCH,
    TASK_OP_JUMP, // the same for a longjmp, which may also stay on its stack
    TASK_OP_RUN,  // the same for the task of handle `word`, or with 0 the thread's own stack
    // + {low, high} {entry, site} {name's text id, enum task_traits}. `word` is a handle, or 0.
    TASK_OP_CREATE,
    // The running task's next switch leaves it blocked; + {raw_object(), at most so many ns or 0}.
    // Unless `word` is 0, it is a return address in a function whose name may tell the object's
    // type better, and the step only adds what earlier ones have left out.
    TASK_OP_BLOCK,
    TASK_OP_NOTIFY, // wakes the tasks that are blocked on an object; + {raw_object(), 0}
    TASK_OP_NAME,   // the task of handle `word`, if it has yet to run; + {name's text id, 0}
    TASK_OP_YIELD,  // its next switch leaves it ready
    // Takes back TASK_OP_BLOCK or _YIELD, if no switch came. Unless `word` is 0, it is the address
    // of the object, and what an outer call has said of another stands.
    TASK_OP_CARRY_ON,
    TASK_OP_WAKE,  // the task of handle `word` is ready
    TASK_OP_READY, // the same, by nobody's doing
    TASK_OP_BIND,  // the running task, or the thread's own stack, has the handle `word`
    // The task of handle `word`, or with 0 the running one, ends: at its next switch if it runs.
    TASK_OP_END,
    // The running task does, and is at the stack pointer `word`. That is right even after a gap.
    TASK_OP_END_HERE,
    TASK_OP_END_IF_ATOP, // the running task does, if `word` lies just above its stack
    TASK_OP_EXPECT,      // the next task that the thread makes also has the traits `word`
    TASK_OP_EXPECT_SITE, // and is made at the return address `word`
    TASK_OP_WITHDRAW,    // takes back a TASK_ORDERED task of the key `word`
    TASK_OP_RETURN, // the task of handle `word`, which has no stack, ends and leaves its thread
    TASK_OP_HERE,   // the thread is at the stack pointer `word`, which a gap may have hidden

    // Nested tasks, such as OpenMP's, run on top of whatever their thread was in. `word` is the
    // `task` of their TASK_CREATE record.
    TASK_OP_SPAWN, // + {site, body} {its parent, the thread's count of untraced ones from there}
    TASK_OP_NEST,  // the thread goes on in it, or with 0 in none; see task_nest_word()
    TASK_OP_FINISH,
    TASK_OP_MIX, // from now until its next switch, other tasks may run inside it unseen
    TASK_OP_LIMIT
};

enum task_pause {   // why a nested task stops running
    PAUSE_COVERED,  // until the one on top of it is done
    PAUSE_CHILDREN, // until its children have finished, all of which are traced
    PAUSE_WAITS,    // for tasks that cannot all be told
    PAUSE_YIELDS,
    PAUSE_DETACHES, // it leaves nothing on the stack, and may go on anywhere
};
#define TASK_PAUSE_BITS 3

static inline uint64_t task_nest_word(uint64_t task, enum task_pause pause)
{
    return task << TASK_PAUSE_BITS | pause;
}

enum task_traits {
    TASK_WRAPPED = 1,   // `entry` is the library's; the first function of the program's names it
    TASK_PRIMED = 2,    // its maker first switches to it and back, which counts as no switch
    TASK_SCHEDULER = 4, // it is the runtime's own, and is reported as no task
    TASK_QUEUED = 8,    // a switch leaves it ready unless it has said that it blocks
    TASK_POOLED = 16,   // when it ends, its stack lives on for another task of the same handle
    // An upper layer describes the task that the thread last made through a lower one. With no such
    // task, it is a new one: on the stack that its handle had before, or else on the given one, if
    // any.
    TASK_ADOPTED = 32,
    TASK_NAME_IS_ENTRY = 64, // as for a function of an interpreted language
    TASK_LINGERS = 128,      // once it has ended, what still runs on its stack is the runtime's own
    // Where a task can run before its maker learns of its stack or handle, it is made twice. First
    // it is ordered, with a key for a handle. Then it is started, with that key for a site. Of the
    // tasks with one key, the oldest is taken to start first.
    TASK_ORDERED = 1 << 12,
    TASK_STARTED = 1 << 13,
    // It may have been made before the recording, and the thread is on its stack at `low`. There is
    // a step for each of its outermost functions, outermost first, and then one with no entry.
    TASK_FOUND = 1 << 14,
};

#define TASK_ATOP_BYTES 128
#define TASK_OP_SHIFT 16
#define TASK_IS_CALL (1u << 15) // the step is also counted as a call of its API, in a tally
#define TASK_API_MASK (TASK_IS_CALL - 1)

static inline unsigned task_op_slots(uint32_t op)
{
    return op == TASK_OP_CREATE ? 3 : op == TASK_OP_SPAWN ? 2 : op <= TASK_OP_NAME;
}
