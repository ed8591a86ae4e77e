// What the rows of calls.def do around their real calls.
#pragma once

#include "agent/adapters/mpi/intents.h"

// Whether the handle is one that the library shares among operations that have finished at once.
#ifdef OPEN_MPI
extern MPI_Request mpi_empty_request PER_ABI(empty_request);
static inline bool mpi_request_is_done(MPI_Request request)
{
    return request == mpi_empty_request;
}
#else
static inline bool mpi_request_is_done(MPI_Request request)
{
    return (unsigned)request >> 30 == 1; // built in
}
#endif

// EXCHANGE_RECORD for a hot path. A call's first record is built in place.
#define RECORD_QUICKLY(x, name, ...)                                                  \
    (exchange_is_traced(x) && !(x)->e.count ? EMIT_RECORD(&(x)->e, name, __VA_ARGS__) \
                                            : EXCHANGE_RECORD(x, name, __VA_ARGS__))

// The status to give the real call in place of the program's.
static inline MPI_Status *status_or(MPI_Status *status, MPI_Status *spare)
{
    return status == MPI_STATUS_IGNORE ? spare : status;
}

// world.c

// Learns the rank and the level of threading, if the library is ready and that has not been done.
void mpi_world_start(void) PER_ABI(world_start);
// The caller frees it. False if there is none.
bool mpi_world_group(MPI_Group *group) PER_ABI(world_group);

// messages.c

// Where a blocking call's message goes or comes from. While the call blocks, another thread may
// post after it and return before it, so with threads it takes its place before the real call.
struct envelope {
    MPI_Comm comm;
    int rank, tag;
    bool has_place;
    struct message message; // a send's
    struct pending *posted; // a receive's
};

void mpi_send_place(struct envelope *to) PER_ABI(send_place);
void mpi_receive_place(struct envelope *from) PER_ABI(receive_place);

static inline void envelope_address(struct envelope *envelope, MPI_Comm comm, int rank, int tag,
                                    void (*place)(struct envelope *))
{
    envelope->comm = comm;
    envelope->rank = rank;
    envelope->tag = tag;
    envelope->has_place = false;
    if (books.is_threaded)
        place(envelope);
}

void mpi_sent(struct exchange *x, int result, struct envelope *to, MPI_Count count,
              MPI_Datatype type) PER_ABI(sent);
void mpi_received(struct exchange *x, int result, struct envelope *from, const MPI_Status *status)
    PER_ABI(received);

void mpi_send_started(struct exchange *x, MPI_Comm comm, int rank, int tag, MPI_Count count,
                      MPI_Datatype type, MPI_Request handle) PER_ABI(send_started);
// `handle` is the key of a request or of a matched message.
void mpi_receive_started(struct exchange *x, enum request_work work, MPI_Comm comm, int rank,
                         int tag, uint64_t handle) PER_ABI(receive_started);
void mpi_message_prepared(enum request_work work, MPI_Comm comm, int rank, int tag, MPI_Count count,
                          MPI_Datatype type, MPI_Request handle) PER_ABI(message_prepared);
void mpi_persistent_started(struct exchange *x, int count, const MPI_Request *handles)
    PER_ABI(persistent_started);

// completion.c

// A request's or a matched message's handle, as it was before a call that may clear it.
struct claim {
    uint64_t handle, stamp;
};
#define CLAIM(pointer) ((struct claim){(pointer) ? MPI_KEY(*(pointer)) : 0, books_stamp()})

enum ending {
    ENDED,        // as the status says
    ENDED_CUT,    // in too small a buffer; the status's count may be another message's
    ENDED_KEPT,   // as the status says, but the handle lives on
    ENDED_UNSEEN, // with an error, or not yet: its handle is gone
};

// For a code that took effect.
static inline enum ending ending_of(int code)
{
    return code == MPI_SUCCESS ? ENDED : ENDED_CUT;
}

void mpi_request_ended(struct exchange *x, struct claim claim, enum ending ending,
                       const MPI_Status *status) PER_ABI(request_ended);
void mpi_message_started(struct claim message, MPI_Request handle) PER_ABI(message_started);

// collectives.c

// One of a collective's two buffers: a count and a type for all peers, or a list of either.
struct layout {
    const void *buffer;
    MPI_Count count;
    const void *counts;
    size_t count_bytes;
    MPI_Datatype type;
    const MPI_Datatype *types;
};

struct collective_call {
    enum collective_operation operation;
    MPI_Comm comm;
    int root;
    const struct layout *out, *in; // the same, if the call has one count
    const MPI_Request *request;    // NULL if it blocks
    bool is_persistent;
};

void mpi_collective(struct exchange *x, const struct collective_call *call) PER_ABI(collective);
// A collective that moves none of the program's data.
void mpi_gathering(struct exchange *x, struct mailbox *box, enum collective_operation operation,
                   const MPI_Request *request) PER_ABI(gathering);

// communicators.c

enum descent {
    DESCENT_COPY,    // it has its parent's members, and may not be ready for questions
    DESCENT_DERIVED, // all of its parent's members made the call
    DESCENT_PARTIAL, // only its own did
    DESCENT_NONE,    // they have no parent in common
};

struct birth {
    enum descent descent;
    MPI_Comm parent, made;
    uint64_t salt; // as in struct communicator_plan
    const MPI_Request *request;
    bool has_rival; // another thread was making one that may have the same members and salt
};

void mpi_communicator_made(struct exchange *x, const struct birth *birth)
    PER_ABI(communicator_made);
void mpi_communicator_named(MPI_Comm comm, const char *name) PER_ABI(communicator_named);
void mpi_parent_found(MPI_Comm parent) PER_ABI(parent_found);
// May be called only while the library is initialised.
MPI_Comm mpi_world_handle(void) PER_ABI(world_handle);

// files.c

void mpi_file_opened(struct exchange *x, MPI_Comm comm, const char *name, int mode, MPI_File file)
    PER_ABI(file_opened);
void mpi_file_moved(struct exchange *x, MPI_File file, enum io_operation operation,
                    const MPI_Status *status) PER_ABI(file_moved);
void mpi_file_started(MPI_File file, enum io_operation operation, MPI_Request handle)
    PER_ABI(file_started);
