// The second pass over a trace with Extrae's numbers: its events become regions and records.
//
// Paraver has states apart from events, where Weft takes a thread's state from its innermost
// region. Whenever the two disagree on whether the thread is running, a "cover" is open on top of
// its frames: a region that is named after Paraver's state.
#pragma once

#include "format/counters.h"
#include "import/paraver/source.h"

enum frame_kind {
    FRAME_EXCHANGE, // a call of MPI or OpenSHMEM
    FRAME_IO,
    FRAME_PTHREAD,
    FRAME_USER_FUNCTION,
    FRAME_PTHREAD_FUNCTION,
    FRAME_OMP_FUNCTION,
    FRAME_PARALLEL,
    FRAME_FORK,
    FRAME_CLOSING_BARRIER,
    FRAME_WORKSHARE,
    FRAME_BARRIER,
    FRAME_JOIN,
    FRAME_NEXT_CHUNK,
    FRAME_TASK,
    FRAME_TASK_FUNCTION,
    FRAME_TASK_CREATE,
    FRAME_TASKWAIT,
    FRAME_TASKGROUP,
    FRAME_TASKLOOP,
    FRAME_TASKYIELD,
    FRAME_LOCK_ASK,
    FRAME_LOCK_RELEASE,
    FRAME_TRACER,
    FRAME_KIND_LIMIT
};

struct frame {
    enum frame_kind kind;
    uint32_t region;
    uint64_t began;
    uint64_t detail; // by the kind: its event's type or value, a team or a task
};

struct arguments { // of the call that is open
    uint64_t communicator, sent, received, bytes, offset;
    uint32_t target;
};

struct held_lock {
    uint64_t type; // of its events
    uint32_t object;
};

struct row {
    uint32_t thread, process, application;
    bool has_begun, has_ended;
    uint64_t state, time;
    uint64_t reading;      // the time of its latest one, or of its begin
    uint64_t counted_from; // likewise, but 0 at first, as in the survey
    VECTOR(struct frame) frames;
    uint32_t open[FRAME_KIND_LIMIT];
    uint32_t cover;
    bool is_off;

    struct prv_call call;
    struct arguments arguments;
    VECTOR(struct hint) ends; // of messages, for when the call returns

    uint64_t io_bytes, io_descriptor;
    bool names_creation; // a PRV_PTHREAD_FUNCTION is open that is another thread's

    bool is_worker;
    uint64_t team, barriers;
    VECTOR(struct held_lock) held;
};

struct team { // the one that a process has open
    uint64_t id;
    const struct row *forker;
    uint32_t size, site;
    bool is_dense;
    struct id_list workers; // rows
};

struct job { // an application
    uint32_t world, window;
    bool world_is_listed;
    bool windows_are_common; // every rank makes, fences and frees them equally often
};

struct lock {
    uint32_t holder, releaser; // the latest
    bool is_held;
    uint64_t released;
};

struct translation {
    struct source *source;
    struct builder *builder;
    struct row *rows;
    struct team *teams; // by process
    struct job *jobs;
    struct moment moment;
    size_t at;             // the pair that is being taken
    uint64_t caller_depth; // the least that the trace has, or 0

    bool *is_used;       // by the index of a type
    uint8_t *counter_of; // likewise: its place in a reading, from 1, or 0
    struct map regions;  // by frames.c's keys
    struct counters_reading repeat;
    bool has_repeat;
    struct map objects;
    struct map posts;          // by request: an enum post_state
    VECTOR(struct lock) locks; // by object
    uint64_t teams_forked, tasks, undefined_communicators;
};

#define ROW_RECORD(t, row, name, ...) \
    BUILDER_RECORD((t)->builder, (row)->thread, (t)->moment.time, name, __VA_ARGS__)

// frames.c

// The value of the first pair of this type after the one that is being taken, or 0.
uint64_t moment_value(const struct translation *t, uint64_t type);
// A site from the values of a function's type and of its line's.
uint32_t translation_site(struct translation *t, uint64_t type, uint64_t function,
                          uint64_t line_type, uint64_t line);
uint32_t translation_function(struct translation *t, struct pair pair);
// The call that a pair opens, at the place that its callers give.
uint32_t translation_call(struct translation *t, struct pair pair);
// The name is a literal.
uint32_t translation_construct(struct translation *t, const char *name, enum region_role role,
                               enum thread_state state, uint32_t site);

void row_open_frame(struct translation *t, struct row *row, enum frame_kind kind, uint32_t region,
                    uint64_t detail);
// The innermost one of that kind, or NULL.
struct frame *row_find_frame(const struct row *row, enum frame_kind kind);
// Closes it in two steps, between which it is the innermost region. Those that were inside it go
// on afterwards.
void row_expose_frame(struct translation *t, struct row *row, const struct frame *frame);
void row_leave_frame(struct translation *t, struct row *row, struct frame *frame);
// Both steps, if there is such a frame.
void row_close_frame(struct translation *t, struct row *row, enum frame_kind kind);
void row_uncover(struct translation *t, struct row *row);
// After all changes at one time: covers the row as its state needs.
void row_settle(struct translation *t, struct row *row);
// Whether it has no more records, and waits for no other row.
bool row_is_over(const struct translation *t, const struct row *row);
void row_end(struct translation *t, struct row *row);

// Each of the `_take` functions is false for a type that is not its own.

// exchanges.c
void exchanges_define(struct translation *t);
bool exchanges_take(struct translation *t, struct row *row, struct pair pair);
void exchanges_end_call(struct translation *t, struct row *row);
// The ends of messages that no call has taken, before and after the moment's events.
void exchanges_before(struct translation *t, struct row *row);
void exchanges_after(struct translation *t, struct row *row);

// openmp.c
bool prv_openmp_take(struct translation *t, struct row *row, struct pair pair);

// locks.c: those of OpenMP, and all calls of pthreads.
void prv_locks_before(struct translation *t, struct row *row);
bool prv_locks_take(struct translation *t, struct row *row, struct pair pair);

// counters.c
void prv_counters_choose(struct translation *t);
void prv_counters_read(struct translation *t, struct row *row);
// Further readings at the same time are those of a call that took none, and no part of the stretch
// before it.
void prv_counters_read_again(struct translation *t, const struct row *row);
