// The numbers of Paraver's states and event types: Extrae's classic ones, and Weft's own.
#pragma once

#include "format/traffic.h"
#include "format/vocabulary.h"

enum prv_state {
    PRV_IDLE,
    PRV_RUNNING,
    PRV_NOT_CREATED,
    PRV_RECEIVING,
    PRV_SENDING,
    PRV_SYNCHRONISING,
    PRV_PROBING,
    PRV_SCHEDULING,
    PRV_WAITING,
    PRV_BLOCKED,
    PRV_STARTING_SEND,
    PRV_STARTING_RECEIVE,
    PRV_IO,
    PRV_GROUP,
    PRV_NOT_TRACING,
    PRV_OTHERS,
    PRV_SEND_RECEIVE,
    PRV_REMOTE_ACCESS = 20,
    PRV_ATOMIC,
    PRV_ORDERING,
    PRV_LOCKING,
    PRV_OVERHEAD,
    PRV_ONE_SIDED,
    // Weft's, for the rows of tasks. Their time is on the threads' rows already.
    PRV_TASK_RUNNING = 40,
    PRV_TASK_READY,
    PRV_TASK_BLOCKED,
    PRV_TASK_UNKNOWN,
    PRV_STATE_LIMIT
};

struct prv_state_row {
    const char *name; // NULL for a number that is not in use
    enum thread_state state;
    enum region_model model;
    uint32_t colour;
};

struct prv_state_row prv_state(uint64_t state);

enum prv_type {
    PRV_SAMPLED_FUNCTION = 30000000, // plus the depth, as with the next
    PRV_SAMPLED_LINE = 30000100,
    PRV_APPLICATION = 40000001,
    PRV_TRACER_START = 40000002,
    PRV_FLUSH = 40000003,
    PRV_IO_CALL = 40000004,
    PRV_IO_DESCRIPTOR = 40000010,
    PRV_IO_BYTES = 40000011,
    PRV_TRACING = 40000012,
    PRV_PID = 40000036,
    PRV_COUNTER_SET = 41999999,
    PRV_PAPI_COUNTER = 42000000, // plus a preset's number
    PRV_NATIVE_COUNTER = 44000000,
    PRV_COUNTER_LIMIT = 45000000,
    PRV_MPI_POINT = 50000001,
    PRV_MPI_COLLECTIVE,
    PRV_MPI_OTHER,
    PRV_MPI_RMA,
    PRV_MPI_IO,
    PRV_MPI_IO_BYTES = 50000110,
    PRV_RMA_BYTES = 50001000,
    PRV_RMA_TARGET = 50001001,
    PRV_RMA_OFFSET = 50001003,
    PRV_SENT_BYTES = 50100001,
    PRV_RECEIVED_BYTES,
    PRV_IS_ROOT,
    PRV_COMMUNICATOR,
    PRV_SHMEM_CALL = 52000000,
    PRV_SHMEM_SENT = 52100000,
    PRV_SHMEM_RECEIVED = 52200000,
    PRV_OMP_PARALLEL = 60000001,
    PRV_OMP_WORKSHARE = 60000002,
    PRV_OMP_BARRIER = 60000005,
    PRV_OMP_NAMED_LOCK = 60000006,
    PRV_OMP_UNNAMED_LOCK = 60000007,
    PRV_OMP_NEXT_CHUNK = 60000011,
    PRV_OMP_JOIN = 60000016,
    PRV_OMP_FUNCTION = 60000018,
    PRV_USER_FUNCTION = 60000019,
    PRV_PTHREAD_FUNCTION = 60000020,
    PRV_OMP_TASKWAIT = 60000022,
    PRV_OMP_TASK = 60000023,
    PRV_OMP_TASK_CREATE = 60000024,
    PRV_OMP_TASKGROUP = 60000025,
    PRV_OMP_TASK_ID = 60000028,
    PRV_OMP_TASKLOOP = 60000029,
    PRV_OMP_LOCK_ADDRESS = 60000032,
    PRV_OMP_ORDERED = 60000033,
    PRV_OMP_TASKYIELD = 60000035,
    PRV_PTHREAD_CALL = 61000000,
    PRV_CALLER = 70000000, // plus the depth, from 1, as with the next
    PRV_CALLER_LINE = 80000000,

    PRV_OWN_REGION = 95000001, // any region but a function
    PRV_OWN_NO_CALL,           // the next region that opens or closes is resumed or suspended
    PRV_OWN_UNTIMED_CALL,
    PRV_OWN_TASK_ENTRY = 95000010,
    PRV_OWN_TASK,
    PRV_OWN_TASK_REGION,
    PRV_OWN_TASK_THREAD,
    PRV_OWN_TASK_OBJECT,
    PRV_OWN_TASK_WAKER,
    PRV_OWN_TASK_UNSURE,
    PRV_OWN_LIFE_ENTRY,
    PRV_OWN_LIFE,
    PRV_OWN_COST = 95000020,
    PRV_OWN_COST_SHARE,
    PRV_OWN_HOOKS_OUT = 95000030,
    PRV_OWN_FUNCTIONS_OUT,
    PRV_OWN_SUMMED_CALLS,
    PRV_OWN_SUMMED_TIME,
    PRV_OWN_LOCK = 95000040,
    PRV_OWN_LOCK_OBJECT,
    PRV_OWN_HEAP = 95000050,
    PRV_OWN_HEAP_ERROR,
    PRV_OWN_RECORD = 95100000,      // see prv_field_type()
    PRV_OWN_METRIC = 96000000,      // plus the id of its name
    PRV_OWN_TASK_METRIC = 97000000, // the same again, on the row of its task
};

#define PRV_LINE_AFTER_FUNCTION 100 // from a function's type to that of its file and line
#define PRV_DEPTH_LIMIT 100
#define PRV_METRIC_LIMIT 1000000
#define PRV_PARALLEL_REGION 3 // a value of PRV_OMP_PARALLEL
#define PRV_RECORD_STRIDE 100

// A record is PRV_OWN_RECORD with its kind, and then those of its fields that are not 0.
static inline uint32_t prv_field_type(uint32_t kind, unsigned field)
{
    return PRV_OWN_RECORD + kind * PRV_RECORD_STRIDE + field;
}

// Begins the lines of a .pcf that Weft writes for itself.
#define PRV_OWN_COMMENT "#weft "

enum prv_lock_phase {
    PRV_LOCK_FREE = 0,
    PRV_LOCK_ASKING = 3,
    PRV_LOCK_RELEASING = 5,
    PRV_LOCK_HELD = 6,
};

enum prv_workshare {
    PRV_SHARE_LOOP = 4,
    PRV_SHARE_SECTIONS,
    PRV_SHARE_SINGLE,
    PRV_SHARE_MASTER,
};

enum prv_join {
    PRV_JOIN_WAIT = 1,
    PRV_JOIN_NOWAIT,
};

enum prv_pthread_call {
    PRV_PTHREAD_EXIT = 1,
    PRV_PTHREAD_CREATE,
    PRV_PTHREAD_JOIN,
    PRV_PTHREAD_DETACH,
    PRV_PTHREAD_WRITE_LOCK,
    PRV_PTHREAD_READ_LOCK,
    PRV_PTHREAD_RW_UNLOCK,
    PRV_PTHREAD_LOCK,
    PRV_PTHREAD_UNLOCK,
    PRV_PTHREAD_SIGNAL,
    PRV_PTHREAD_BROADCAST,
    PRV_PTHREAD_WAIT,
    PRV_PTHREAD_BARRIER,
};

// The call that a value of an MPI type, PRV_PTHREAD_CALL or PRV_IO_CALL stands for, or NULL.
const char *prv_call_name(uint64_t type, uint64_t value);
// The reverse, or 0.
uint32_t prv_call_value(uint64_t type, const char *name);

enum prv_action {
    ACTION_NONE,
    ACTION_SEND,
    ACTION_START, // of a send, a receive or both, which a later call finishes
    ACTION_RECEIVE,
    ACTION_SEND_RECEIVE,
    ACTION_COLLECTIVE,
    ACTION_FINALIZE,
    ACTION_WINDOW_COLLECTIVE,
    ACTION_ACCESS,
    ACTION_LOCK,
    ACTION_UNLOCK,
    ACTION_FLUSH,
    ACTION_TRANSFER,
};

struct prv_call {
    enum prv_type type;
    enum prv_state state;
    enum prv_action action;
    unsigned operation; // by the action: of a collective, an access, a completion or I/O
    bool only_starts;   // a collective
};

// What a call of MPI or OpenSHMEM does, by its name.
struct prv_call prv_call_of(const char *name);

static inline bool prv_call_has_root(struct prv_call call)
{
    return call.action == ACTION_COLLECTIVE &&
           (call.operation == COLLECTIVE_REDUCE ||
            (call.operation >= COLLECTIVE_BROADCAST && call.operation <= COLLECTIVE_SCATTERV));
}

struct prv_counter {
    uint32_t type; // 0 ends the list
    const char *papi, *generic;
};

extern const struct prv_counter prv_counters[];
// That row, or the one that ends the list.
const struct prv_counter *prv_counter(uint64_t type);
