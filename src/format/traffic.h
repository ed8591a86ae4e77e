// The words of the records of communication. Every number here is stored for ever.
// This header needs no library, so that the agent can use it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RANK_LIMIT (1u << 24)
#define PEER_ALL 0xffffffffu  // every member, or any of them
#define PEER_NONE 0xfffffffeu // no root, or a process outside the job's world
#define TAG_ANY 0xffffffffu
#define QUEUE_ALL 0xffffffffu
#define FILE_FIRST_SHARED (UINT64_C(1) << 32)

enum communicator_kind {
    COMMUNICATOR_INTRA,
    COMMUNICATOR_WORLD,
    COMMUNICATOR_SELF,
    COMMUNICATOR_INTER, // two groups, which send only to each other
    COMMUNICATOR_GROUP, // a set of ranks that carries no messages
    COMMUNICATOR_KIND_LIMIT
};

enum rma_window_kind {
    RMA_WINDOW_EXPOSED,   // memory that the program had already
    RMA_WINDOW_ALLOCATED, // made by the call that made the window
    RMA_WINDOW_SHARED,    // likewise, and the members can also reach it directly
    RMA_WINDOW_DYNAMIC,   // its offsets are the target's addresses
    RMA_WINDOW_STATIC,    // the program's variables, or whatever has no window of its own
    RMA_WINDOW_OPAQUE,    // only the target knows where an access goes, and every offset is 0
    RMA_WINDOW_KIND_LIMIT
};

// Which of a rank's accesses its runtime may carry out with no call that could be seen.
enum hidden_accesses {
    HIDDEN_NONE,
    HIDDEN_TO_ITSELF,
    HIDDEN_TO_ANY,
};

enum request_outcome {
    REQUEST_DONE,
    REQUEST_CANCELLED,
    REQUEST_ABANDONED, // freed while it was active; it may still take effect
};

enum collective_operation {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_GATHER,
    COLLECTIVE_GATHERV,
    COLLECTIVE_SCATTER,
    COLLECTIVE_SCATTERV,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_ALLGATHERV,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_ALLTOALLV,
    COLLECTIVE_ALLTOALLW,
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_SCAN,
    COLLECTIVE_EXSCAN,
    COLLECTIVE_REDUCE_SCATTER_BLOCK,
    COLLECTIVE_CREATE, // of a communicator, a window or a file
    COLLECTIVE_DESTROY,
    COLLECTIVE_ALLOCATE,
    COLLECTIVE_DEALLOCATE,
    COLLECTIVE_CREATE_AND_ALLOCATE,
    COLLECTIVE_DESTROY_AND_DEALLOCATE,
    COLLECTIVE_NEIGHBOUR_ALLGATHER, // these two wait only for a rank's neighbours in a topology
    COLLECTIVE_NEIGHBOUR_ALLTOALL,
    COLLECTIVE_LIMIT
};

enum sync_level {
    SYNC_PROCESSES = 1,
    SYNC_MEMORY = 2,
};

enum rma_operation {
    RMA_PUT,
    RMA_GET,
    RMA_ACCUMULATE, // this one and the later ones are atomic
    RMA_INCREMENT,
    RMA_TEST_AND_SET,
    RMA_COMPARE_AND_SWAP,
    RMA_SWAP,
    RMA_FETCH_AND_ADD,
    RMA_FETCH_AND_INCREMENT,
    RMA_FETCH_AND_ACCUMULATE,
    RMA_FETCH, // it changes nothing
    RMA_OPERATION_LIMIT
};

enum rma_completion {
    RMA_ISSUED,
    RMA_DONE_LOCALLY,  // the origin may use its buffer again; for a get, that is all there is
    RMA_DONE_REMOTELY, // and the target's memory has changed
};

enum rma_sync {
    RMA_SYNC_MEMORY,     // orders accesses, or makes them visible
    RMA_SYNC_NOTIFY_IN,  // took a notification from the peer, or from PEER_ALL if any could send it
    RMA_SYNC_NOTIFY_OUT, // sent one
};

enum rma_group_step {
    RMA_GROUP_POST,     // lets the group access this rank
    RMA_GROUP_START,    // begins to access the group
    RMA_GROUP_COMPLETE, // ends that
    RMA_GROUP_WAIT,     // the whole group has completed
    RMA_GROUP_MEET,     // this rank and each member have waited for each other
};

enum rma_lock_step {
    RMA_LOCK_REQUEST, // asked for; it may be granted only later, unseen
    RMA_LOCK_ACQUIRE,
    RMA_LOCK_FAIL, // tried, and not free
    RMA_LOCK_RELEASE,
};

enum traffic_kind {
    TRAFFIC_SENT,
    TRAFFIC_RECEIVED,
    TRAFFIC_COLLECTIVE,
    TRAFFIC_ACCESS,
    TRAFFIC_KIND_LIMIT
};

#define SIZE_CLASS_LIMIT 65

// Class 0 is no bytes, and class N is from 2^(N-1) up to but not including 2^N.
static inline unsigned size_class(uint64_t bytes)
{
    return bytes ? 64 - (unsigned)__builtin_clzll(bytes) : 0;
}
