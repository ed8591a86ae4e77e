// Calls of MPI and OpenSHMEM, and the messages in them.
#include "import/paraver/translation.h"

#include <inttypes.h>
#include <stdio.h>

#define SEARCHED_PAIRS 256

enum post_state {
    POST_WRITTEN = 1,
    POST_NEEDLESS, // the same call has its RECEIVE
};

static bool is_world(const struct communicator *communicator, uint32_t ranks)
{
    for (size_t i = 0; i < communicator->members.count; i++)
        if (communicator->members.items[i] != i)
            return false;
    return communicator->members.count == ranks && !communicator->is_inter;
}

static uint32_t define_world(struct translation *t, uint32_t application, uint32_t ranks)
{
    WEFT_SCOPED(memory_drop) uint32_t *members = memory_zeroed(ranks, sizeof *members);
    for (uint32_t rank = 0; rank < ranks; rank++)
        members[rank] = rank;
    struct def_communicator row = {
        .job = application + 1, .model = MODEL_MPI, .kind = COMMUNICATOR_WORLD};
    return builder_add_communicator(t->builder, row, members, ranks);
}

void exchanges_define(struct translation *t)
{
    struct source *source = t->source;
    const struct prv_application *applications = source->header.applications.items;
    if (!source->has_calls && !source->has_messages)
        return;
    for (uint32_t i = 0; i < source->header.applications.count; i++) {
        const struct process_survey *processes = source->processes + applications[i].first_process;
        t->jobs[i].world = define_world(t, i, applications[i].processes);
        t->jobs[i].windows_are_common = true;
        for (uint32_t rank = 1; rank < applications[i].processes; rank++)
            t->jobs[i].windows_are_common &=
                processes[rank].window_collectives == processes->window_collectives;
    }
    VECTOR_EACH (communicator, &source->communicators) {
        struct job *job = &t->jobs[communicator->application];
        if (!job->world_is_listed &&
            is_world(communicator, applications[communicator->application].processes)) {
            communicator->id = job->world;
            job->world_is_listed = true;
        }
    }
}

static uint32_t communicator_of(struct translation *t, const struct row *row)
{
    if (!row->arguments.communicator)
        return t->jobs[row->application].world;
    struct communicator *listed =
        source_communicator(t->source, row->application, row->arguments.communicator);
    if (!listed || !listed->members.count) {
        t->undefined_communicators++;
        return 0;
    }
    if (!listed->id) {
        char name[48];
        snprintf(name, sizeof name, "communicator %" PRIu64, listed->number);
        struct def_communicator def = {.job = row->application + 1,
                                       .model = MODEL_MPI,
                                       .kind = listed->is_inter ? COMMUNICATOR_INTER
                                                                : COMMUNICATOR_INTRA,
                                       .name = name,
                                       .split = listed->split};
        listed->id =
            builder_add_communicator(t->builder, def, listed->members.items, listed->members.count);
    }
    return listed->id;
}

// Extrae does not tell windows apart.
static uint32_t window_of(struct translation *t, const struct row *row)
{
    struct job *job = &t->jobs[row->application];
    if (!job->window)
        job->window = defs_add(
            builder_defs(t->builder), DEFS_WINDOW,
            &(struct def_window){row->application + 1,
                                 row->call.type == PRV_SHMEM_CALL ? MODEL_SHMEM : MODEL_MPI,
                                 RMA_WINDOW_STATIC, job->world, 0, "all windows"});
    return job->window;
}

static void write_end(struct translation *t, const struct row *row, const struct hint *end,
                      bool only_starts)
{
    uint32_t world = t->jobs[row->application].world;
    uint64_t post = end->request ? map_get(&t->posts, end->request) : 0;
    if (end->kind == HINT_SEND) {
        // The trace does not say which call finished it.
        uint64_t request = only_starts ? ++t->source->requests : 0;
        ROW_RECORD(t, row, SEND, world, end->peer, end->tag, end->bytes, end->sequence, request, 0);
        if (request)
            ROW_RECORD(t, row, REQUEST_END, request, REQUEST_ABANDONED);
    } else if (end->kind == HINT_RECEIVE) {
        ROW_RECORD(t, row, RECEIVE, world, end->peer, end->tag, end->bytes, end->sequence,
                   post ? end->request : 0, 0);
    } else if (!post) {
        ROW_RECORD(t, row, RECEIVE_POST, world, end->peer, end->tag, end->request);
    }
    if (post)
        map_remove(&t->posts, end->request);
    else if (end->request)
        map_put(&t->posts, end->request, end->kind == HINT_POST ? POST_WRITTEN : POST_NEEDLESS);
}

static void write_ends(struct translation *t, struct row *row, bool only_starts)
{
    for (enum hint_kind kind = HINT_SEND; kind <= HINT_POST; kind++)
        VECTOR_EACH (end, &row->ends)
            if (end->kind == kind)
                write_end(t, row, end, only_starts);
    row->ends.count = 0;
}

#define KIND(name) (1u << HINT_##name)
#define ALL_ENDS (KIND(SEND) | KIND(RECEIVE) | KIND(POST))

static void claim_ends(struct translation *t, struct row *row, unsigned kinds)
{
    size_t kept = 0;
    VECTOR_EACH (hint, &t->moment.hints)
        if (kinds >> hint->kind & 1)
            vector_push(&row->ends, *hint);
        else
            t->moment.hints.items[kept++] = *hint;
    t->moment.hints.count = kept;
}

static bool call_follows(const struct translation *t)
{
    for (size_t i = t->at; i < t->moment.pairs.count && i < t->at + SEARCHED_PAIRS; i++)
        if (type_is_exchange(t->moment.pairs.items[i].type) && t->moment.pairs.items[i].value)
            return true;
    return false;
}

// Where one call ends as the next begins, each takes the ends that fit it.
static unsigned kinds_at_return(const struct translation *t, const struct row *row,
                                const struct frame *frame)
{
    unsigned sends = frame->began == t->moment.time ? KIND(SEND) : 0;
    if (!call_follows(t))
        return ALL_ENDS;
    switch (row->call.action) {
    case ACTION_SEND:
        return sends;
    case ACTION_START:
        return row->call.state == PRV_STARTING_RECEIVE ? KIND(POST)
               : row->call.type == PRV_MPI_POINT       ? sends
                                                       : sends | KIND(POST);
    case ACTION_RECEIVE:
        return KIND(RECEIVE);
    case ACTION_SEND_RECEIVE:
        return sends | KIND(RECEIVE);
    default:
        return 0;
    }
}

static void write_collective(struct translation *t, const struct row *row)
{
    struct hint hint;
    bool has_root = prv_call_has_root(row->call) && moment_take_hint(&t->moment, HINT_ROOT, &hint);
    ROW_RECORD(t, row, COLLECTIVE, .communicator = communicator_of(t, row),
               .operation = row->call.operation, .root = has_root ? hint.root : PEER_NONE,
               .sent = row->arguments.sent, .received = row->arguments.received,
               .request = row->call.only_starts ? ++t->source->requests : 0,
               .level = SYNC_PROCESSES);
}

static void write_window_collective(struct translation *t, const struct row *row)
{
    bool is_fence = row->call.operation == COLLECTIVE_BARRIER;
    uint32_t window = window_of(t, row);
    if (is_fence)
        ROW_RECORD(t, row, RMA_COMPLETE, window, PEER_ALL, RMA_DONE_LOCALLY, 0, 0);
    if (t->jobs[row->application].windows_are_common)
        ROW_RECORD(t, row, COLLECTIVE, .communicator = t->jobs[row->application].world,
                   .window = window, .operation = row->call.operation, .root = PEER_NONE,
                   .level = SYNC_PROCESSES | (is_fence ? SYNC_MEMORY : 0));
}

static void write_action(struct translation *t, const struct row *row)
{
    const struct arguments *given = &row->arguments;
    unsigned operation = row->call.operation;
    uint32_t target = given->target == PEER_NONE ? PEER_ALL : given->target;
    switch (row->call.action) {
    case ACTION_COLLECTIVE:
        write_collective(t, row);
        break;
    case ACTION_FINALIZE:
        ROW_RECORD(t, row, COLLECTIVE, .communicator = t->jobs[row->application].world,
                   .operation = COLLECTIVE_DESTROY, .root = PEER_NONE, .level = SYNC_PROCESSES);
        break;
    case ACTION_WINDOW_COLLECTIVE:
        write_window_collective(t, row);
        break;
    case ACTION_ACCESS:
        ROW_RECORD(t, row, RMA_ACCESS, window_of(t, row), operation, given->target, given->offset,
                   given->bytes, given->bytes,
                   .done = row->call.type == PRV_SHMEM_CALL ? RMA_DONE_LOCALLY : RMA_ISSUED);
        break;
    case ACTION_LOCK: // as a shared one, since the trace does not say that it excludes others
        ROW_RECORD(t, row, RMA_LOCK, window_of(t, row), target, 0, RMA_LOCK_REQUEST, 1);
        break;
    case ACTION_UNLOCK:
    case ACTION_FLUSH:
        ROW_RECORD(t, row, RMA_COMPLETE, window_of(t, row), target, operation, 0, 0);
        if (row->call.action == ACTION_UNLOCK)
            ROW_RECORD(t, row, RMA_LOCK, window_of(t, row), target, 0, RMA_LOCK_RELEASE, 1);
        break;
    case ACTION_TRANSFER:
        if (given->bytes)
            ROW_RECORD(t, row, IO, operation, FILE_FIRST_SHARED, given->bytes);
        break;
    default:
        break;
    }
}

void exchanges_end_call(struct translation *t, struct row *row)
{
    struct frame *frame = row_find_frame(row, FRAME_EXCHANGE);
    if (!frame)
        return;
    row_expose_frame(t, row, frame);
    prv_counters_read_again(t, row);
    claim_ends(t, row, kinds_at_return(t, row, frame));
    write_ends(t, row, row->call.action == ACTION_START);
    write_action(t, row);
    row_leave_frame(t, row, frame);
}

static void take_call(struct translation *t, struct row *row, struct pair pair)
{
    const struct frame *open = row_find_frame(row, FRAME_EXCHANGE);
    if (open && (pair.value || open->detail == pair.type))
        exchanges_end_call(t, row);
    if (!pair.value)
        return;
    row_open_frame(t, row, FRAME_EXCHANGE, translation_call(t, pair), pair.type);
    row->call = source_call(t->source, pair);
    row->arguments = (struct arguments){.target = PEER_NONE};
}

bool exchanges_take(struct translation *t, struct row *row, struct pair pair)
{
    struct arguments *given = &row->arguments;
    uint64_t amount = pair.value > INT64_MAX ? 0 : pair.value;
    if (type_is_exchange(pair.type)) {
        take_call(t, row, pair);
        return true;
    }
    switch (pair.type) {
    case PRV_COMMUNICATOR:
        given->communicator = pair.value;
        return true;
    case PRV_SENT_BYTES:
        given->sent = amount;
        return true;
    case PRV_RECEIVED_BYTES:
        given->received = amount;
        return true;
    case PRV_RMA_BYTES:
    case PRV_MPI_IO_BYTES:
    case PRV_SHMEM_SENT:
    case PRV_SHMEM_RECEIVED:
        given->bytes = amount ? amount : given->bytes;
        return true;
    case PRV_RMA_TARGET:
        if (given->target == PEER_NONE && pair.value < RANK_LIMIT)
            given->target = (uint32_t)pair.value;
        return true;
    case PRV_RMA_OFFSET:
        given->offset = amount ? amount : given->offset;
        return true;
    default:
        return pair.type == PRV_IS_ROOT;
    }
}

void exchanges_before(struct translation *t, struct row *row)
{
    if (!t->moment.hints.count || row->open[FRAME_EXCHANGE] || row->is_off || call_follows(t))
        return;
    claim_ends(t, row, KIND(RECEIVE));
    write_ends(t, row, false);
}

void exchanges_after(struct translation *t, struct row *row)
{
    claim_ends(t, row, ALL_ENDS);
    if (!row->ends.count || (row->open[FRAME_EXCHANGE] && !row_is_over(t, row)))
        return;
    if (row->is_off)
        row_uncover(t, row);
    write_ends(t, row, false);
    row_settle(t, row);
}
