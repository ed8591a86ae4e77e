// What the files that make tracks share. A step is an event on its way to a track, in a few bytes.
#pragma once

#include "output/sorter.h"
#include "output/tracks/tracks.h"

enum step_kind {
    // Of a task's regions, `kept` are still open. The next `count` RESUMEs give the others.
    STEP_FRAMES = TRACK_KIND_LIMIT,
    STEP_RESTART, // the next step's time counts from 0
    STEP_KIND_LIMIT
};

struct step {
    uint64_t time;
    uint32_t kind;
    uint64_t fields[RECORD_MAX_FIELDS]; // for ENTER, RESUME and CALL, the region
};

#define STEP_MAX_BYTES (1 + (1 + RECORD_MAX_FIELDS) * VARINT_MAX_BYTES)
#define STEP_FIELDS(step, name) ((const struct record_##name *)(step)->fields)
#define FIELDS_OF(name, ...) ((const uint64_t *)&(const struct record_##name){__VA_ARGS__})

// Of a task's pieces of one time, in which order they must have happened.
enum piece_rank {
    RANK_NOTE,
    RANK_INSTANT, // a stretch that took no time
    RANK_STRETCH,
    RANK_LEFT,
};

struct piece { // some steps of one owner. The first five words are the key.
    uint32_t thread, process;
    uint64_t task; // 0 if the thread is the owner; otherwise `thread` is 0
    uint64_t time; // when its stretch began
    uint64_t rank; // an enum piece_rank in the upper half, and the thread that it comes from
    uint64_t serial;
    uint64_t last; // the time of its last step
    uint8_t size, bytes[STEP_MAX_BYTES + 2];
};

struct life { // the steps of one thread or task in a spool. The first two words are the key.
    uint64_t order[2];
    uint64_t begin, end, offset, bytes, task;
    uint32_t process, entry, name;
    bool is_inferred;
};

SORTER_ITEM(struct piece);
SORTER_ITEM(struct life);

struct making {
    struct tracks *tracks;
    struct map trackless; // a bit for each such task; see trackless_key()
    uint64_t *ends;       // by process: the time of its last event
    struct sorter pieces;
    struct sorter lives;  // of tasks, by when they begin
    struct sorter seated; // by track
    struct spool spool;
};

static inline bool tracks_failed(struct tracks *tracks)
{
    if (!tracks->err->code && tracks->cancel && *tracks->cancel)
        error_set(tracks->err, WEFT_ERR_USAGE, "interrupted");
    return tracks->err->code;
}

extern const uint8_t step_field_counts[STEP_KIND_LIMIT];

static inline unsigned step_field_count(uint32_t kind)
{
    return step_field_counts[kind];
}

_Static_assert(STEP_KIND_LIMIT <= 256, "a kind takes one byte");

// `out` has room for STEP_MAX_BYTES. Returns how many it took.
static inline __attribute__((always_inline)) size_t
step_encode(uint8_t *out, uint64_t ticks, uint32_t kind, const uint64_t *fields)
{
    unsigned count = fields ? step_field_count(kind) : 0;
    *out = (uint8_t)kind;
    uint8_t *at = varint_put(out + 1, ticks);
#pragma GCC unroll 13
    for (unsigned i = 0; i < RECORD_MAX_FIELDS && i < count; i++)
        at = varint_put(at, fields[i]);
    return (size_t)(at - out);
}

// No other process can reach the bytes of steps, so they are trusted.
static inline uint64_t step_number(const uint8_t **at)
{
    uint64_t value = *(*at)++;
    for (unsigned shift = 7; __builtin_expect((*at)[-1] >= 0x80, 0); shift += 7)
        value += (uint64_t)(*(*at)++ - 1) << shift; // the 1 is the mark of the byte before
    return value;
}

// Returns the kind. `time` is that of the step before, or 0.
static inline __attribute__((always_inline)) uint32_t step_decode(const uint8_t **in,
                                                                  uint64_t *time, uint64_t *fields)
{
    const uint8_t *at = *in;
    uint32_t kind = *at++;
    unsigned count = step_field_count(kind);
    *time = step_number(&at) + (kind == STEP_RESTART ? 0 : *time);
#pragma GCC unroll 13
    for (unsigned i = 0; i < RECORD_MAX_FIELDS && i < count; i++)
        fields[i] = step_number(&at);
    *in = at;
    return kind;
}

// steps.c
void spool_append(struct tracks *tracks, struct spool *spool, const void *bytes, size_t size);
void spool_step(struct tracks *tracks, struct spool *spool, uint64_t ticks, uint32_t kind,
                const uint64_t *fields);
// Appends to `out`.
bool spool_read(struct tracks *tracks, struct spool *spool, uint64_t offset, size_t size,
                struct buffer *out);
void spool_fini(struct spool *spool);

// split.c
void threads_survey(struct tracks *tracks);
void threads_split(struct making *making);
void trackless_add(struct making *making, uint32_t process, uint64_t task);

// lives.c
void lives_join(struct making *making);

// tracks.c
uint64_t task_key(uint32_t process, uint64_t task);
// trace_replay(), which keeps the first error.
void threads_replay(struct tracks *tracks, const struct trace_window *window,
                    trace_consumer *consume, void *state);
