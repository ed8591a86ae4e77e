// Usage: make_halo FOLDER RANKS STEPS
// Writes the recording of a made-up job that is nearly all messages. At each step a rank computes
// for a few microseconds, exchanges with its two neighbours in a ring, and now and then reduces.
#include "format/traffic.h"
#include "format/writer.h"
#include "totals/totals.h"

#include <stdio.h>
#include <sys/stat.h>

#define CALL_NS 150
#define STEPS_TO_REDUCE 10
#define MOST_EVENTS 32 // of one rank in one step

enum {
    MAIN = 1,
    COMPUTE,
    IRECV,
    ISEND,
    WAITALL,
    ALLREDUCE
};
enum {
    WORLD = 1
};

struct rank {
    uint64_t now, sent_at;
    struct event events[MOST_EVENTS];
    uint64_t fields[MOST_EVENTS * RECORD_MAX_FIELDS];
    size_t event_count, field_count;
};

static struct defs defs;
static struct writer *writer;
static struct totals *totals;

static void put(struct rank *rank, uint32_t kind, uint32_t id)
{
    rank->events[rank->event_count++] = (struct event){rank->now, kind, id};
}

static void put_fields(struct rank *rank, uint32_t kind, const uint64_t *fields)
{
    put(rank, kind, (uint32_t)rank->field_count);
    for (unsigned i = 0; i < record_layout(kind)->field_count; i++)
        rank->fields[rank->field_count++] = fields[i];
}

#define PUT(rank, name, ...) \
    put_fields(rank, EVENT_##name, (const uint64_t[RECORD_MAX_FIELDS]){__VA_ARGS__})

static void begin_call(struct rank *rank, uint32_t region, uint64_t not_before)
{
    rank->now += CALL_NS / 3;
    put(rank, EVENT_ENTER, region);
    rank->now = (not_before > rank->now ? not_before : rank->now) + CALL_NS;
}

static void hand_over(struct rank *ranks, uint32_t count)
{
    for (uint32_t number = 0; number < count; number++) {
        struct rank *rank = &ranks[number];
        struct event_batch batch = {number + 1, rank->event_count, rank->events, rank->fields};
        writer_add_events(writer, &batch);
        totals_add_events(totals, &batch);
        defs_run(&defs)->events += rank->event_count;
        defs_run(&defs)->end = rank->now > defs_run(&defs)->end ? rank->now : defs_run(&defs)->end;
        rank->event_count = rank->field_count = 0;
    }
}

static void define(uint32_t ranks)
{
    static const char *const names[] = {"main",      "compute",     "MPI_Irecv",
                                        "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"};
    char members[32];
    snprintf(members, sizeof members, "0-%u", ranks - 1);
    defs_add(&defs, DEFS_ANCHOR, &(struct def_anchor){0, 0});
    defs_add(&defs, DEFS_ANCHOR, &(struct def_anchor){1000000000, 1000000000});
    defs_add(&defs, DEFS_COMMUNICATOR,
             &(struct def_communicator){1, 1, MODEL_MPI, COMMUNICATOR_WORLD, .size = ranks,
                                        .members = members});
    for (uint32_t id = MAIN; id <= ALLREDUCE; id++)
        defs_add(&defs, DEFS_REGION,
                 id < IRECV ? &(struct def_region){.name = names[id - 1]}
                            : &(struct def_region){names[id - 1], 0, ROLE_CALL, MODEL_MPI,
                                                   .state = STATE_SYNC});
    for (uint32_t rank = 0; rank < ranks; rank++) {
        defs_add(&defs, DEFS_PROCESS,
                 &(struct def_process){.pid = 100 + rank,
                                       .name = "halo",
                                       .ending = ENDING_EXITED,
                                       .job = 1,
                                       .rank = rank,
                                       .ranks = ranks});
        defs_add(&defs, DEFS_THREAD, &(struct def_thread){.process = rank + 1, .tid = 100 + rank});
    }
}

static void step(struct rank *ranks, uint32_t count, uint64_t number)
{
    static uint64_t seed;
    uint64_t latest = 0;
    for (uint32_t own = 0; own < count; own++) {
        struct rank *rank = &ranks[own];
        const uint64_t peers[] = {(own + 1) % count, (own + count - 1) % count};
        put(rank, EVENT_ENTER, COMPUTE);
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        rank->now += 2000 + (seed >> 53);
        put(rank, EVENT_LEAVE, 0);
        for (uint64_t side = 0; side < 2; side++) {
            begin_call(rank, IRECV, 0);
            PUT(rank, RECEIVE_POST, WORLD, peers[side], !side, 4 * number + side);
            put(rank, EVENT_LEAVE, 0);
            begin_call(rank, ISEND, 0);
            PUT(rank, SEND, WORLD, peers[side], side, 512, number, 4 * number + 2 + side);
            put(rank, EVENT_LEAVE, 0);
        }
        rank->sent_at = rank->now;
    }
    for (uint32_t own = 0; own < count; own++) {
        struct rank *rank = &ranks[own];
        const uint64_t peers[] = {(own + 1) % count, (own + count - 1) % count};
        uint64_t next = ranks[peers[0]].sent_at, previous = ranks[peers[1]].sent_at;
        begin_call(rank, WAITALL, next > previous ? next : previous);
        for (uint64_t side = 0; side < 2; side++) {
            PUT(rank, RECEIVE, WORLD, peers[side], !side, 512, number, 4 * number + side);
            PUT(rank, REQUEST_END, 4 * number + 2 + side, REQUEST_DONE);
        }
        put(rank, EVENT_LEAVE, 0);
        latest = rank->now > latest ? rank->now : latest;
    }
    for (struct rank *rank = ranks; number % STEPS_TO_REDUCE == 0 && rank < ranks + count; rank++) {
        begin_call(rank, ALLREDUCE, latest + CALL_NS);
        PUT(rank, COLLECTIVE, WORLD, 0, COLLECTIVE_ALLREDUCE, PEER_NONE, 8, 8,
            number / STEPS_TO_REDUCE);
        put(rank, EVENT_LEAVE, 0);
    }
}

static void play(uint32_t count, uint64_t steps)
{
    WEFT_SCOPED(memory_drop) struct rank *ranks = memory_zeroed(count, sizeof *ranks);
    for (struct rank *rank = ranks; rank < ranks + count; rank++) {
        PUT(rank, THREAD_BEGIN, 0);
        put(rank, EVENT_ENTER, MAIN);
    }
    for (uint64_t number = 1; number <= steps; number++) {
        step(ranks, count, number);
        hand_over(ranks, count);
    }
    for (struct rank *rank = ranks; rank < ranks + count; rank++) {
        put(rank, EVENT_LEAVE, 0);
        PUT(rank, THREAD_END, 0);
    }
    hand_over(ranks, count);
}

int main(int argc, char **argv)
{
    uint32_t ranks = argc == 4 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    if (ranks < 2 || ranks >= RANK_LIMIT || mkdir(argv[1], 0777)) {
        fputs("usage: make_halo NEW_FOLDER RANKS STEPS\n", stderr);
        return 2;
    }
    struct weft_error err;
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    defs_init(&defs);
    define(ranks);
    totals = totals_new(&defs);
    if (writer_open(argv[1], UINT64_MAX, &defs, &writer, &err)) {
        play(ranks, strtoull(argv[3], NULL, 10));
        defs_run(&defs)->ending = ENDING_EXITED;
        defs_run(&defs)->finished = 1;
        totals_encode(totals, defs_run(&defs)->end, &bytes);
        if (writer_close(writer, &bytes, &err))
            return 0;
    }
    fprintf(stderr, "make_halo: %s\n", err.text);
    return 1;
}
