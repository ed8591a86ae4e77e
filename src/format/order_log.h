// The stored order of a run: a file N.order beside each part's events (docs/format.md).
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "format/block.h"
#include "format/order_event.h"

#define ORDER_MAGIC "weftord1"
#define ORDER_MAGIC_BYTES 8
#define ORDER_BLOCK_WORDS 32768

enum order_chunk {
    ORDER_CHUNK_EVENTS = 1,
    ORDER_CHUNK_PROGRAM,
    ORDER_CHUNK_MODULE,
    ORDER_CHUNK_SITE,
    ORDER_CHUNK_STATE,
};

// A process that began with an exec.
struct order_program {
    uint64_t identity;
    uint64_t rank; // plus one; 0 if it is none
    const char *name, *command;
    uint32_t part; // only when read
};

struct order_place {
    const char *function, *file; // "" if unknown
    uint64_t line;
};

struct order_state {
    uint64_t finished; // or else the monitor was killed, and the lanes end at different times
    uint64_t status;   // the command's, as a shell gives it
    uint64_t signal;   // that ended one of its processes, or 0
    uint64_t crashed;  // that process raised the signal itself
    // Times with no event. The last counts as the longest too, unless a kill ended it.
    uint64_t longest_quiet_ms, last_quiet_ms;
};

// --- Writing. Each appends one chunk.

// `words` are whole events, at most ORDER_BLOCK_WORDS.
void order_put_events(struct buffer *out, struct packer *packer, uint32_t lane,
                      const uint64_t *words, size_t count);
void order_put_program(struct buffer *out, const struct order_program *program);
void order_put_module(struct buffer *out, uint32_t key, const char *name);
void order_put_site(struct buffer *out, uint64_t site, const struct order_place *place);
void order_put_state(struct buffer *out, const struct order_state *state);

// --- Reading. The files are untrusted.

struct log_block {
    struct block block;
    uint64_t base; // the lane's events before it
};

struct log_lane {
    VECTOR(struct log_block) blocks;
    VECTOR(uint32_t) threads; // in turn
    uint64_t count;
};

struct log_part {
    struct cursor bytes;
    bool is_mapped;
    VECTOR(struct log_lane) lanes;
    struct order_state state;
    struct map amendments;    // a stamp -> its place in `amended`, plus one
    VECTOR(uint64_t) amended; // a count, then that many values
};

struct log_thread {
    uint64_t identity, parent;
    uint32_t program; // an index, or UINT32_MAX
    uint32_t part, lane;
    bool forked;
    uint64_t base, count; // its events are those of its lane after `base`
    uint64_t rank;        // as its program's
};

struct order_log {
    VECTOR(struct log_part) parts;
    VECTOR(struct order_program) programs;
    VECTOR(struct log_thread) threads; // by rank, then program, then lane; users know them by index
    struct map thread_numbers;         // an identity -> its index, plus one
    VECTOR(struct order_place) places;
    struct map sites;         // -> an index in `places`, plus one
    struct map modules;       // a key -> likewise, with the module's name as the `file`
    struct order_state state; // of all parts together
    uint64_t events;
    struct packer packer;
    struct buffer scratch;
};

// A zeroed log is an empty one. Free it whether or not this succeeds.
bool order_log_open(struct order_log *log, const char *folder, struct weft_error *err);
// The steps of that, for bytes that outlive the log.
bool order_log_add_part(struct order_log *log, struct cursor bytes, struct weft_error *err);
void order_log_settle(struct order_log *log);
void order_log_fini(struct order_log *log);

struct order_words {
    uint64_t *items;
    size_t count, capacity;
};

// The events of one block, amended, and with no edge to an event that a finished part lacks.
void order_log_read(struct order_log *log, uint32_t part, uint32_t lane, size_t block,
                    struct order_words *out);
// The index of the block that holds the lane's event of this count.
size_t order_log_find_block(const struct log_lane *lane, uint64_t count);
// Copies that event; false if there is none.
bool order_log_event(struct order_log *log, uint32_t part, uint64_t stamp,
                     uint64_t event[ORDER_MAX_WORDS]);
// The thread that has or would have had that event, or NULL.
const struct log_thread *order_log_thread(const struct order_log *log, uint32_t part,
                                          uint64_t stamp);

// --- Words for people, safe on a terminal. The caller frees each.

const char *order_point_text(unsigned point);
char *order_place_text(const struct order_place *place);           // "in solve (main.c:12)"
char *order_site_text(const struct order_log *log, uint64_t site); // likewise; "" if it is 0
char *order_stamp_text(const struct order_log *log, uint32_t part, uint64_t stamp); // "2:57"
// The point and its values, then the site, then the edges.
char *order_event_text(const struct order_log *log, uint32_t part, const uint64_t *event);
char *order_thread_text(const struct order_log *log, const struct log_thread *thread);
