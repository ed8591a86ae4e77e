// The words of a recording. Every number here is stored for ever: add, never renumber.
// This header needs no library, so that the agent can use it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum event_kind {
    // A thread's regions always nest: LEAVE and SUSPEND close the innermost open one.
    EVENT_ENTER = 0,   // a call
    EVENT_LEAVE = 1,   // its return
    EVENT_RESUME = 2,  // opens a region without a call: it was entered earlier, or elsewhere
    EVENT_SUSPEND = 3, // closes one without a return: unwound, switched out, or the thread ended
    EVENT_CALL = 4,    // a call whose return could not be caught; its time stays with the caller
    EVENT_FIRST_RECORD = 8,
#define FIELD(name, type)
#define RECORD(name, number, fields) EVENT_##name = number,
#include "format/records.def"
#undef RECORD
#undef FIELD
    EVENT_KIND_LIMIT
};

#define RECORD_MAX_FIELDS 13

// What a field holds in a recording, and what the agent passes for the monitor to translate.
enum field_type {
    FIELD_NUMBER,       // itself
    FIELD_REGION,       // a region id; only the monitor writes one
    FIELD_SITE,         // a site id, from a return address
    FIELD_OBJECT,       // an object id, from raw_object()
    FIELD_TID,          // a thread id, from the kernel's
    FIELD_HANDLE,       // a thread id, from a pthread_t
    FIELD_TEXT,         // a text id, from text_intern()
    FIELD_DURATION,     // ticks, from cycles
    FIELD_COMMUNICATOR, // its id, from its key
    FIELD_WINDOW,       // likewise
    FIELD_FRAME,        // a call path's innermost frame; only the monitor writes one
    FIELD_DATUM,        // a data object; likewise
    FIELD_SPOT,         // an access to one; likewise
};

// A thread is in the state of its innermost open region, and running when none is open.
enum thread_state {
    STATE_RUNNING,
    STATE_SYNC,     // waiting for another thread or process
    STATE_IO,       // in a call that transfers or waits for data
    STATE_SLEEP,    // asked to do nothing for a while
    STATE_IDLE,     // a runtime's worker with no work
    STATE_OVERHEAD, // a runtime's own work: forking, scheduling, making tasks
    STATE_TOOL,     // held up by Weft
    STATE_LIMIT
};

enum region_model {
    MODEL_PROGRAM, // the program's functions and annotations
    MODEL_TOOL,
    MODEL_POSIX,
    MODEL_PTHREAD,
    MODEL_OPENMP,
    MODEL_MPI,
    MODEL_SHMEM,
    MODEL_ARMCI,
    MODEL_GA,
    MODEL_CAF,
    MODEL_GASPI,
    MODEL_GASNET,
    MODEL_TASKS, // any runtime of user-level threads
    MODEL_LIMIT
};

static inline bool model_communicates(uint64_t model)
{
    return model >= MODEL_MPI && model <= MODEL_GASNET;
}

enum region_role {
    ROLE_FUNCTION,   // a probed function
    ROLE_CALL,       // a call into a runtime
    ROLE_ANNOTATION, // named by the program
    ROLE_PSEUDO,     // a state with no call behind it: idling, or a pause of Weft's
    ROLE_PARALLEL,   // this role and the later ones are constructs
    ROLE_LOOP,
    ROLE_SECTIONS,
    ROLE_SINGLE,
    ROLE_MASTER,
    ROLE_BARRIER,
    ROLE_CRITICAL,
    ROLE_ORDERED,
    ROLE_TASK,
    ROLE_TASK_WAIT,
    ROLE_TASK_LOOP,
    ROLE_LIMIT
};

enum object_type {
    OBJECT_NONE,
    OBJECT_MUTEX,
    OBJECT_RWLOCK,
    OBJECT_SPINLOCK,
    OBJECT_CONDITION,
    OBJECT_BARRIER,
    OBJECT_SEMAPHORE,
    OBJECT_FUTEX,
    OBJECT_OMP_LOCK,
    OBJECT_CRITICAL,
    OBJECT_ORDERED,
    OBJECT_ATOMIC,
    OBJECT_CHANNEL,
    OBJECT_TASK, // that is being joined
    OBJECT_TIMER,
    OBJECT_DESCRIPTOR,
    OBJECT_OTHER, // of a kind that the runtime does not tell
    OBJECT_FUTURE,
    OBJECT_FULL_EMPTY, // a word with a full/empty bit
    OBJECT_ACCEPT,     // a monitor or task that waits to be called
    OBJECT_DEPENDENCE,
    OBJECT_LIMIT
};

// The others are waited on and notified, but never held.
static inline bool object_is_lock(uint64_t type)
{
    return type != OBJECT_CONDITION && type != OBJECT_BARRIER && type != OBJECT_SEMAPHORE &&
           type != OBJECT_FUTEX && type < OBJECT_CHANNEL;
}

enum io_operation {
    IO_READ,
    IO_WRITE,
};

enum depend_mode {
    DEPEND_IN,
    DEPEND_OUT, // out and inout
    DEPEND_MUTEX,
};

// How the budget has a function or a group of hooks measured.
enum probe_state {
    PROBE_TRACED,  // for a group: every call is seen, and hot ones are only counted
    PROBE_COUNTED, // every call is counted, and none is timed
    PROBE_TURNS,   // counted in short windows, and unseen in between
    PROBE_OUT,     // unseen, with no windows
    PROBE_STATE_LIMIT
};

// Hooks that go out and come back together.
enum hook_group {
    GROUP_NONE, // never out
    GROUP_MUTEX,
    GROUP_MUTEX_WAIT, // sees a mutex's real waits while GROUP_MUTEX is out
    GROUP_RWLOCK,
    GROUP_SPINLOCK,
    GROUP_CONDITION,
    GROUP_BARRIER,
    GROUP_SEMAPHORE,
    GROUP_FUTEX,
    GROUP_READ,
    GROUP_WRITE,
    GROUP_POLL,
    GROUP_SLEEP,
    GROUP_OMP_PARALLEL,
    GROUP_OMP_BARRIER,
    GROUP_OMP_WORK,
    GROUP_OMP_LOCK,
    GROUP_OMP_TASK,
    GROUP_OMP_CHUNK,
    GROUP_MUTEX_TIMED,
    GROUP_ONCE,
    GROUP_FILE,
    GROUP_YIELD,
    GROUP_MESSAGE, // sends, receives, probes, and all that starts or ends a request
    GROUP_COLLECTIVE,
    GROUP_RMA,         // of every model, so that a layer is not seen without the one above it
    GROUP_QUERY,       // local calls that need no bookkeeping
    GROUP_TASK_SWITCH, // of user-level threads, and all that blocks or wakes one
    GROUP_TASK_LIFE,   // making them
    GROUP_HEAP,        // the allocator's, under --heap
    GROUP_LIMIT
};

// While such hooks are out, a thread may sleep for long and seem to run.
static inline bool group_blocks_for_long(uint64_t group)
{
    return (group >= GROUP_CONDITION && group <= GROUP_FUTEX) || group == GROUP_POLL ||
           group == GROUP_SLEEP;
}

enum cost_source {
    COST_TRACING,  // functions' calls and returns
    COST_COUNTING, // functions' calls that were only counted
    COST_ADAPTERS, // calls into runtimes
    COST_SAMPLES,
    COST_COUNTERS, // reading the user's perf events
    COST_PATCHING, // changing probes
    COST_START_UP, // of each process, and loading libraries
    COST_MONITOR,  // waiting for the monitor, or for a CPU that it had
    COST_FINISH,   // the monitor's work before the command starts and after it ends
    COST_SOURCE_LIMIT
};
