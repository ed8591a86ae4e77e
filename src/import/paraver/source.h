// A Paraver trace after the first of two passes.
//
// The file's order will not do for a builder. A message is one line, far from its receive; only
// the root of a collective says that it is one; and a team's size shows when it is over. So the
// first pass sorts the records into lanes of a braid, and adds hints at the times that need them.
#pragma once

#include "base/braid.h"
#include "import/builder.h"
#include "import/paraver/header.h"
#include "import/paraver/labels.h"
#include "import/paraver/numbers.h"

#include <xxhash.h>

#define TYPE_LIMIT (1u << 20)

#define PRV_KEY(...) \
    XXH3_64bits((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

enum row_lane {
    LANE_STATES, // the state from now on, as a uint64_t
    LANE_EVENTS, // varints: the index of a type, and a value
    LANE_SENDS,  // this one and the later ones hold a struct hint
    LANE_RECEIVES,
    LANE_HINTS,
    LANES_IN_ROW
};

enum hint_kind {
    HINT_SEND,
    HINT_RECEIVE,
    HINT_POST,
    HINT_ROOT, // of the collective that ends now
    HINT_TEAM, // that is forked now
};

struct hint {
    enum hint_kind kind;
    union {
        struct {
            uint32_t peer, tag;
            uint64_t bytes, sequence;
            uint64_t request; // 0 if there is no HINT_POST
        };
        uint32_t root;
        struct {
            uint32_t size;
            bool is_dense; // its members are the first threads of their process
            uint64_t function, line;
        } team;
    };
};

struct event_type {
    uint64_t number, count;
    uint64_t impossible; // values, if it is a counter
};

struct pair {
    uint64_t type, value;
    uint32_t index; // of the type
};

struct rooted_call {
    bool is_open, is_root;
    uint64_t communicator;
};

struct row_survey {
    uint32_t process;
    bool is_used, has_state, has_reading;
    uint64_t last; // time
    uint64_t state_begin, state_end, event_time;
    uint64_t reading, reading_before; // the times of the latest two
    struct rooted_call rooted;
    uint64_t team; // the latest that it was a member of
    uint32_t parallel_depth;
};

struct process_survey {
    uint64_t pid, window_collectives;
    uint64_t team, forked; // the one that is open, or 0
    uint32_t forker, highest_member;
    struct hint hint;
};

struct communicator {
    uint32_t application, split;
    bool is_inter;
    uint64_t number;
    struct id_list members;
    uint32_t id; // in the builder's defs, once it is used
};

struct source {
    struct builder *builder;
    struct header header;
    struct labels labels;
    struct braid braid;
    struct row_survey *rows;
    struct process_survey *processes;
    VECTOR(struct event_type) types;
    struct map type_places; // 1 + an index, as in the next
    VECTOR(struct communicator) communicators;
    struct map communicator_places;
    VECTOR(struct prv_call) calls;
    struct map call_places;
    struct map rooted, rooted_counts;
    uint64_t records, readings, teams, requests, end_ns;
    int64_t applications_open;
    bool has_states, has_calls, has_messages;
    bool is_edited; // by Paraver's cutter or filter
};

// scan.c: reads the records after the header, and checks that the file is whole.
bool source_scan(struct source *source, struct lines *lines);
// NULL if it is not defined.
struct communicator *source_communicator(const struct source *source, uint32_t application,
                                         uint64_t number);
void source_add_hint(struct source *source, uint32_t row, enum row_lane lane, uint64_t time,
                     struct hint hint);

// survey.c: what the second pass must know beforehand.
void survey_event(struct source *source, uint32_t row, uint64_t time, struct pair pair);
void survey_finish(struct source *source);
// The name of a call of MPI or OpenSHMEM, or NULL.
const char *source_call_name(const struct source *source, struct pair pair);
struct prv_call source_call(struct source *source, struct pair pair);

static inline bool type_is_counter(uint64_t type)
{
    return type >= PRV_PAPI_COUNTER && type < PRV_COUNTER_LIMIT;
}

static inline bool type_is_exchange(uint64_t type)
{
    return (type >= PRV_MPI_POINT && type <= PRV_MPI_IO) || type == PRV_SHMEM_CALL;
}

// Whether no CPU could count so much in that time. Extrae moves some events by a few milliseconds
// when it aligns the ranks' clocks.
static inline bool count_is_impossible(uint64_t count, uint64_t ns)
{
    return count / 128 > ns + 10000000;
}

// The second pass, for Extrae's numbers (translate.c).
void source_translate(struct source *source, const char *name);

// What one row has at one time.
struct moment {
    uint64_t time;
    uint32_t row;
    bool has_state;
    uint64_t state;
    VECTOR(struct pair) pairs;
    VECTOR(struct hint) hints;
    const struct braid_item *next;
};

// moments.c: moves on to the next one, in the order of time. The first call takes all zeroes.
bool moment_next(struct moment *moment, struct source *source);
// Takes out its first hint of that kind, if it has one.
bool moment_take_hint(struct moment *moment, enum hint_kind kind, struct hint *out);
void moment_fini(struct moment *moment);
