#include "import/paraver/numbers.h"

#include "base/error.h"

#include <fnmatch.h>
#include <string.h>

// The names and colours are those that Paraver's users know.
static const struct prv_state_row states[PRV_STATE_LIMIT] = {
    [PRV_IDLE] = {"Idle", STATE_IDLE, MODEL_PROGRAM, 0x75c3ff},
    [PRV_RUNNING] = {"Running", STATE_RUNNING, MODEL_PROGRAM, 0x0000ff},
    [PRV_NOT_CREATED] = {"Not created", STATE_IDLE, MODEL_PROGRAM, 0xffffff},
    [PRV_RECEIVING] = {"Waiting a message", STATE_SYNC, MODEL_MPI, 0xff0000},
    [PRV_SENDING] = {"Blocking Send", STATE_SYNC, MODEL_MPI, 0xff00ae},
    [PRV_SYNCHRONISING] = {"Synchronization", STATE_SYNC, MODEL_PROGRAM, 0xb30000},
    [PRV_PROBING] = {"Test/Probe", STATE_SYNC, MODEL_MPI, 0x00ff00},
    [PRV_SCHEDULING] = {"Scheduling and Fork/Join", STATE_OVERHEAD, MODEL_OPENMP, 0xffff00},
    [PRV_WAITING] = {"Wait/WaitAll", STATE_SYNC, MODEL_MPI, 0xeb0000},
    [PRV_BLOCKED] = {"Blocked", STATE_SLEEP, MODEL_PROGRAM, 0x00a200},
    [PRV_STARTING_SEND] = {"Immediate Send", STATE_SYNC, MODEL_MPI, 0xff00ff},
    [PRV_STARTING_RECEIVE] = {"Immediate Receive", STATE_SYNC, MODEL_MPI, 0x6464b1},
    [PRV_IO] = {"I/O", STATE_IO, MODEL_POSIX, 0xacae29},
    [PRV_GROUP] = {"Group Communication", STATE_SYNC, MODEL_MPI, 0xff901a},
    [PRV_NOT_TRACING] = {"Tracing Disabled", STATE_OVERHEAD, MODEL_TOOL, 0x02ffb1},
    [PRV_OTHERS] = {"Others", STATE_OVERHEAD, MODEL_PROGRAM, 0xc0e000},
    [PRV_SEND_RECEIVE] = {"Send Receive", STATE_SYNC, MODEL_MPI, 0x424242},
    [PRV_REMOTE_ACCESS] = {"Remote memory access", STATE_SYNC, MODEL_PROGRAM, 0x006d6d},
    [PRV_ATOMIC] = {"Atomic memory operation", STATE_SYNC, MODEL_PROGRAM, 0xc83d44},
    [PRV_ORDERING] = {"Memory ordering operation", STATE_SYNC, MODEL_PROGRAM, 0xc84200},
    [PRV_LOCKING] = {"Distributed locking", STATE_SYNC, MODEL_PROGRAM, 0x002900},
    [PRV_OVERHEAD] = {"Overhead", STATE_OVERHEAD, MODEL_PROGRAM, 0x8b79b1},
    [PRV_ONE_SIDED] = {"One-sided op", STATE_SYNC, MODEL_PROGRAM, 0x747474},
    [PRV_TASK_RUNNING] = {"Task running", STATE_IDLE, MODEL_TASKS, 0x0072b2},
    [PRV_TASK_READY] = {"Task ready", STATE_IDLE, MODEL_TASKS, 0xe69f00},
    [PRV_TASK_BLOCKED] = {"Task blocked", STATE_IDLE, MODEL_TASKS, 0xd55e00},
    [PRV_TASK_UNKNOWN] = {"Task away, ready or blocked", STATE_IDLE, MODEL_TASKS, 0x999999},
};

struct prv_state_row prv_state(uint64_t state)
{
    if (state < PRV_STATE_LIMIT && states[state].name)
        return states[state];
    return (struct prv_state_row){.state = STATE_OVERHEAD};
}

// Each list is in the order of the values, from 1.
// clang-format off
static const char *const mpi_calls[] = {
    "MPI_Send", "MPI_Recv", "MPI_Isend", "MPI_Irecv", "MPI_Wait", "MPI_Waitall", "MPI_Bcast",
    "MPI_Barrier", "MPI_Reduce", "MPI_Allreduce", "MPI_Alltoall", "MPI_Alltoallv", "MPI_Gather",
    "MPI_Gatherv", "MPI_Scatter", "MPI_Scatterv", "MPI_Allgather", "MPI_Allgatherv",
    "MPI_Comm_rank", "MPI_Comm_size", "MPI_Comm_create", "MPI_Comm_dup", "MPI_Comm_split",
    "MPI_Comm_group", "MPI_Comm_free", "MPI_Comm_remote_group", "MPI_Comm_remote_size",
    "MPI_Comm_test_inter", "MPI_Comm_compare", "MPI_Scan", "MPI_Init", "MPI_Finalize", "MPI_Bsend",
    "MPI_Ssend", "MPI_Rsend", "MPI_Ibsend", "MPI_Issend", "MPI_Irsend", "MPI_Test", "MPI_Cancel",
    "MPI_Sendrecv", "MPI_Sendrecv_replace", "MPI_Cart_create", "MPI_Cart_shift", "MPI_Cart_coords",
    "MPI_Cart_get", "MPI_Cart_map", "MPI_Cart_rank", "MPI_Cart_sub", "MPI_Cartdim_get",
    "MPI_Dims_create", "MPI_Graph_get", "MPI_Graph_map", "MPI_Graph_create", "MPI_Graph_neighbors",
    "MPI_Graphdims_get", "MPI_Graph_neighbors_count", "MPI_Topo_test", "MPI_Waitany",
    "MPI_Waitsome", "MPI_Probe", "MPI_Iprobe", "MPI_Win_create", "MPI_Win_free", "MPI_Put",
    "MPI_Get", "MPI_Accumulate", "MPI_Win_fence", "MPI_Win_start", "MPI_Win_complete",
    "MPI_Win_post", "MPI_Win_wait", "MPI_Win_test", "MPI_Win_lock", "MPI_Win_unlock", "MPI_Pack",
    "MPI_Unpack", "MPI_Op_create", "MPI_Op_free", "MPI_Reduce_scatter", "MPI_Attr_delete",
    "MPI_Attr_get", "MPI_Attr_put", "MPI_Group_difference", "MPI_Group_excl", "MPI_Group_free",
    "MPI_Group_incl", "MPI_Group_intersection", "MPI_Group_rank", "MPI_Group_range_excl",
    "MPI_Group_range_incl", "MPI_Group_size", "MPI_Group_translate_ranks", "MPI_Group_union",
    "MPI_Group_compare", "MPI_Intercomm_create", "MPI_Intercomm_merge", "MPI_Keyval_free",
    "MPI_Keyval_create", "MPI_Abort", "MPI_Error_class", "MPI_Errhandler_create",
    "MPI_Errhandler_free", "MPI_Errhandler_get", "MPI_Error_string", "MPI_Errhandler_set",
    "MPI_Get_processor_name", "MPI_Initialized", "MPI_Wtick", "MPI_Wtime", "MPI_Address",
    "MPI_Bsend_init", "MPI_Buffer_attach", "MPI_Buffer_detach", "MPI_Request_free", "MPI_Recv_init",
    "MPI_Send_init", "MPI_Get_count", "MPI_Get_elements", "MPI_Pack_size", "MPI_Rsend_init",
    "MPI_Ssend_init", "MPI_Start", "MPI_Startall", "MPI_Testall", "MPI_Testany",
    "MPI_Test_cancelled", "MPI_Testsome", "MPI_Type_commit", "MPI_Type_contiguous",
    "MPI_Type_extent", "MPI_Type_free", "MPI_Type_hindexed", "MPI_Type_hvector", "MPI_Type_indexed",
    "MPI_Type_lb", "MPI_Type_size", "MPI_Type_struct", "MPI_Type_ub", "MPI_Type_vector",
    "MPI_File_open", "MPI_File_close", "MPI_File_read", "MPI_File_read_all", "MPI_File_write",
    "MPI_File_write_all", "MPI_File_read_at", "MPI_File_read_at_all", "MPI_File_write_at",
    "MPI_File_write_at_all", "MPI_Comm_spawn", "MPI_Comm_spawn_multiple", "MPI_Request_get_status",
    "MPI_Ireduce", "MPI_Iallreduce", "MPI_Ibarrier", "MPI_Ibcast", "MPI_Ialltoall",
    "MPI_Ialltoallv", "MPI_Iallgather", "MPI_Iallgatherv", "MPI_Igather", "MPI_Igatherv",
    "MPI_Iscatter", "MPI_Iscatterv", "MPI_Ireduce_scatter", "MPI_Iscan", "MPI_Reduce_scatter_block",
    "MPI_Ireduce_scatter_block", "MPI_Alltoallw", "MPI_Ialltoallw", "MPI_Get_accumulate",
    "MPI_Dist_graph_create", "MPI_Neighbor_allgather", "MPI_Ineighbor_allgather",
    "MPI_Neighbor_allgatherv", "MPI_Ineighbor_allgatherv", "MPI_Neighbor_alltoall",
    "MPI_Ineighbor_alltoall", "MPI_Neighbor_alltoallv", "MPI_Ineighbor_alltoallv",
    "MPI_Neighbor_alltoallw", "MPI_Ineighbor_alltoallw", "MPI_Fetch_and_op", "MPI_Compare_and_swap",
    "MPI_Win_flush", "MPI_Win_flush_all", "MPI_Win_flush_local", "MPI_Win_flush_local_all",
    "MPI_Mprobe", "MPI_Improbe", "MPI_Mrecv", "MPI_Imrecv", "MPI_Comm_split_type",
    "MPI_File_write_all_begin", "MPI_File_write_all_end", "MPI_File_read_all_begin",
    "MPI_File_read_all_end", "MPI_File_write_at_all_begin", "MPI_File_write_at_all_end",
    "MPI_File_read_at_all_begin", "MPI_File_read_at_all_end", "MPI_File_read_ordered",
    "MPI_File_read_ordered_begin", "MPI_File_read_ordered_end", "MPI_File_read_shared",
    "MPI_File_write_ordered", "MPI_File_write_ordered_begin", "MPI_File_write_ordered_end",
    "MPI_File_write_shared", "MPI_Comm_dup_with_info", "MPI_Dist_graph_create_adjacent",
    "MPI_Comm_create_group", "MPI_Exscan", "MPI_Iexscan",
};

static const char *const pthread_calls[] = {
    "pthread_exit", "pthread_create", "pthread_join", "pthread_detach", "pthread_rwlock_wrlock",
    "pthread_rwlock_rdlock", "pthread_rwlock_unlock", "pthread_mutex_lock", "pthread_mutex_unlock",
    "pthread_cond_signal", "pthread_cond_broadcast", "pthread_cond_wait", "pthread_barrier_wait",
};

static const char *const io_calls[] = {
    "read", "write", "fread", "fwrite", "pread", "pwrite", "readv", "writev", "preadv", "pwritev",
    "open", "fopen", "ioctl", "close", "fclose",
};
// clang-format on

const char *prv_call_name(uint64_t type, uint64_t value)
{
    uint64_t at = value - 1;
    if (type == PRV_PTHREAD_CALL)
        return at < COUNT_OF(pthread_calls) ? pthread_calls[at] : NULL;
    if (type == PRV_IO_CALL)
        return at < COUNT_OF(io_calls) ? io_calls[at] : NULL;
    bool is_mpi = type >= PRV_MPI_POINT && type <= PRV_MPI_IO;
    return is_mpi && at < COUNT_OF(mpi_calls) ? mpi_calls[at] : NULL;
}

uint32_t prv_call_value(uint64_t type, const char *name)
{
    const char *known;
    for (uint32_t value = 1; (known = prv_call_name(type, value)); value++)
        if (!strcmp(known, name))
            return value;
    return 0;
}

#define POINT(glob, state, action)                 \
    {                                              \
        "MPI_" glob,                               \
        {                                          \
            PRV_MPI_POINT, state, action, 0, false \
        }                                          \
    }
#define OTHER(glob, state, action)                 \
    {                                              \
        "MPI_" glob,                               \
        {                                          \
            PRV_MPI_OTHER, state, action, 0, false \
        }                                          \
    }
#define GROUP(glob, operation)                                                              \
    {                                                                                       \
        "MPI_?(I)" glob,                                                                    \
        {                                                                                   \
            PRV_MPI_COLLECTIVE, PRV_GROUP, ACTION_COLLECTIVE, COLLECTIVE_##operation, false \
        }                                                                                   \
    }
#define RMA(glob, state, action, operation)              \
    {                                                    \
        "MPI_" glob,                                     \
        {                                                \
            PRV_MPI_RMA, state, action, operation, false \
        }                                                \
    }
#define FILES(glob, action, operation)                   \
    {                                                    \
        "MPI_File_" glob,                                \
        {                                                \
            PRV_MPI_IO, PRV_IO, action, operation, false \
        }                                                \
    }
#define SHMEM(glob, state, action, operation)               \
    {                                                       \
        "shmem_" glob,                                      \
        {                                                   \
            PRV_SHMEM_CALL, state, action, operation, false \
        }                                                   \
    }

// The first row that matches counts.
static const struct {
    const char *glob;
    struct prv_call call;
} calls[] = {
    POINT("?([BSR])send", PRV_SENDING, ACTION_SEND),
    POINT("I?([bsr])send?(recv*)", PRV_STARTING_SEND, ACTION_START),
    POINT("?(M)recv", PRV_RECEIVING, ACTION_RECEIVE),
    POINT("I?(m)recv", PRV_STARTING_RECEIVE, ACTION_START),
    POINT("Sendrecv*", PRV_SEND_RECEIVE, ACTION_SEND_RECEIVE),
    POINT("Wait*", PRV_WAITING, ACTION_RECEIVE),
    POINT("?(I)?(M)probe", PRV_PROBING, ACTION_NONE),
    POINT("?([BSR])send_init", PRV_STARTING_SEND, ACTION_NONE),
    POINT("Recv_init", PRV_STARTING_RECEIVE, ACTION_NONE),
    POINT("Cancel", PRV_OTHERS, ACTION_NONE),
    OTHER("Test?(all|any|some)", PRV_WAITING, ACTION_RECEIVE),
    OTHER("Start?(all)", PRV_STARTING_SEND, ACTION_START),
    OTHER("Finalize", PRV_OTHERS, ACTION_FINALIZE),
    {"MPI_?(I)Barrier",
     {PRV_MPI_COLLECTIVE, PRV_SYNCHRONISING, ACTION_COLLECTIVE, COLLECTIVE_BARRIER, false}},
    GROUP("Bcast", BROADCAST),
    GROUP("Gather", GATHER),
    GROUP("Gatherv", GATHERV),
    GROUP("Scatter", SCATTER),
    GROUP("Scatterv", SCATTERV),
    GROUP("Allgather", ALLGATHER),
    GROUP("Allgatherv", ALLGATHERV),
    GROUP("Alltoall", ALLTOALL),
    GROUP("Alltoallv", ALLTOALLV),
    GROUP("Alltoallw", ALLTOALLW),
    GROUP("Allreduce", ALLREDUCE),
    GROUP("Reduce", REDUCE),
    GROUP("Reduce_scatter", REDUCE_SCATTER),
    GROUP("Reduce_scatter_block", REDUCE_SCATTER_BLOCK),
    GROUP("Scan", SCAN),
    GROUP("Exscan", EXSCAN),
    GROUP("Neighbor_allgather?(v)", NEIGHBOUR_ALLGATHER),
    GROUP("Neighbor_alltoall?([vw])", NEIGHBOUR_ALLTOALL),
    RMA("?(R)put", PRV_ONE_SIDED, ACTION_ACCESS, RMA_PUT),
    RMA("?(R)get", PRV_ONE_SIDED, ACTION_ACCESS, RMA_GET),
    RMA("?(R)accumulate", PRV_ONE_SIDED, ACTION_ACCESS, RMA_ACCUMULATE),
    RMA("@(?(R)get_accumulate|Fetch_and_op)", PRV_ONE_SIDED, ACTION_ACCESS,
        RMA_FETCH_AND_ACCUMULATE),
    RMA("Compare_and_swap", PRV_ONE_SIDED, ACTION_ACCESS, RMA_COMPARE_AND_SWAP),
    RMA("Win_fence", PRV_SYNCHRONISING, ACTION_WINDOW_COLLECTIVE, COLLECTIVE_BARRIER),
    RMA("Win_@(create|allocate)*", PRV_OTHERS, ACTION_WINDOW_COLLECTIVE, COLLECTIVE_CREATE),
    RMA("Win_free", PRV_OTHERS, ACTION_WINDOW_COLLECTIVE, COLLECTIVE_DESTROY),
    RMA("Win_lock*", PRV_OTHERS, ACTION_LOCK, 0),
    RMA("Win_unlock*", PRV_OTHERS, ACTION_UNLOCK, RMA_DONE_REMOTELY),
    RMA("Win_@(flush_local*|complete)", PRV_OTHERS, ACTION_FLUSH, RMA_DONE_LOCALLY),
    RMA("Win_flush*", PRV_OTHERS, ACTION_FLUSH, RMA_DONE_REMOTELY),
    RMA("Win_wait", PRV_WAITING, ACTION_NONE, 0),
    RMA("Win_*", PRV_OTHERS, ACTION_NONE, 0),
    FILES("?(i)read*", ACTION_TRANSFER, IO_READ),
    FILES("?(i)write*", ACTION_TRANSFER, IO_WRITE),
    FILES("*", ACTION_NONE, 0),
    SHMEM("*@(put*|_p)", PRV_REMOTE_ACCESS, ACTION_ACCESS, RMA_PUT),
    SHMEM("*@(get*|_g)", PRV_REMOTE_ACCESS, ACTION_ACCESS, RMA_GET),
    SHMEM("*@(atomic_*|swap|add|inc)", PRV_ATOMIC, ACTION_ACCESS, RMA_FETCH_AND_ACCUMULATE),
    SHMEM("@(barrier|sync)_all", PRV_GROUP, ACTION_COLLECTIVE, COLLECTIVE_BARRIER),
    SHMEM("*@(barrier|sync|broadcast|collect|to_all|reduce|alltoall)*", PRV_GROUP, ACTION_NONE, 0),
    SHMEM("*wait*", PRV_RECEIVING, ACTION_NONE, 0),
    SHMEM("*@(fence|quiet)", PRV_ORDERING, ACTION_NONE, 0),
    SHMEM("*_lock", PRV_LOCKING, ACTION_NONE, 0),
};

struct prv_call prv_call_of(const char *name)
{
    // The longest name of a call is far shorter, and matching a long one could take long.
    for (size_t i = 0; i < COUNT_OF(calls) && strlen(name) < 64; i++) {
        if (fnmatch(calls[i].glob, name, FNM_EXTMATCH | FNM_CASEFOLD))
            continue;
        struct prv_call call = calls[i].call;
        call.only_starts = call.type == PRV_MPI_COLLECTIVE && name[strlen("MPI_")] == 'I';
        return call;
    }
    return (struct prv_call){.type = PRV_MPI_OTHER, .state = PRV_OTHERS};
}

const struct prv_counter prv_counters[] = {
    {PRV_PAPI_COUNTER + 50, "PAPI_TOT_INS", "instructions"},
    {PRV_PAPI_COUNTER + 59, "PAPI_TOT_CYC", "cycles"},
    {PRV_PAPI_COUNTER + 55, "PAPI_BR_INS", "branches"},
    {PRV_PAPI_COUNTER + 46, "PAPI_BR_MSP", "branch-misses"},
    {PRV_PAPI_COUNTER + 8, "PAPI_L3_TCM", "cache-misses"},
    {PRV_PAPI_COUNTER + 0, "PAPI_L1_DCM", "L1-dcache-load-misses"},
    {PRV_PAPI_COUNTER + 2, "PAPI_L2_DCM", ""},
    {PRV_PAPI_COUNTER + 107, "PAPI_REF_CYC", "ref-cycles"},
    {0},
};

const struct prv_counter *prv_counter(uint64_t type)
{
    const struct prv_counter *known = prv_counters;
    while (known->type && known->type != type)
        known++;
    return known;
}
