// What the files of the Perfetto exporter share.
//
// The file is one sequence of packets, written in one replay of the tracks. Perfetto sorts them by
// time, and keeps the order of those of one time. A name or a track is defined just before its
// first use. The two ends of an arrow each work out the same number for it, so nothing has to be
// matched.
//
//   packets.c      the file's blocks, events, and all that is interned
//   descriptors.c  the tracks of processes, threads, tasks and counters
//   slices.c       regions, and the replay
//   instants.c     records, samples and arrows
//   counters.c     counters, the program's values, and what was only added up
#pragma once

#include "base/key.h"
#include "output/export.h"
#include "output/outflow.h"
#include "output/perfetto/proto.h"
#include "output/tracks/labels.h"
#include "output/tracks/steps.h"

#define SEQUENCE_ID 1
#define MAX_SLICE_DEPTH 500 // Perfetto drops slices and instants past 512
#define MAX_ANNOTATIONS 8
#define MAX_VARIANTS 4
#define LOOK_BYTES 31

struct annotation {
    uint32_t name;
    enum annotation_type type;
    uint64_t value;
};

struct mark { // a TrackEvent. What is 0 is not written.
    enum mark_type type;
    uint32_t name, category, source, callstack;
    uint64_t time, uuid, flow_out, flow_in;
    size_t count;
    struct annotation annotations[MAX_ANNOTATIONS];
};

struct look { // of a region: the fields of the event that begins its slice
    uint8_t bytes[LOOK_BYTES];
    uint8_t size; // 0 until it is first met
};

struct slice {
    uint64_t began;
    uint32_t region; // 0 for one that tells of a task, or of a pause
    uint32_t waker;  // the track of the task that will end this wait, or 0
    uint32_t sends, receives;
};

struct strip { // a thread, or a track of tasks. Its id is its uuid.
    VECTOR(struct slice) open;
    struct id_list callers; // of the next sample
    uint64_t thread_number; // of the kernel thread that last ran its task
    uint32_t groups_out;
    bool is_defined, has_begun, is_unsure;
};

struct gauge { // a counter's track
    uint64_t uuid, total;
};

struct form {                            // how a kind of record is shown
    uint32_t names[MAX_VARIANTS], count; // no name until it is first met
    struct form_field {
        uint32_t name;
        uint8_t index;
        uint8_t type; // an enum field_type
        bool is_rank, is_flag;
    } fields[MAX_ANNOTATIONS];
};

enum word_id { // the names of slices' annotations
    WORD_RESUMED,
    WORD_TASK,
    WORD_NAME,
    WORD_PARENT,
    WORD_WOKEN_BY,
    WORD_LIMIT
};

struct reel {
    struct export_job *job;
    const struct defs *defs;
    struct tracks tracks;
    double ns_per_tick;

    struct outflow outflow;
    uint8_t *at; // in its block, with OUTFLOW_SLACK_BYTES of room at least
    struct buffer scratch;
    struct map interned; // by kind and content: the iid
    struct map known;    // by an enum known and its subject: an iid, a uuid or an index
    uint32_t last_iids[INTERNED_LIMIT];
    uint32_t words[WORD_LIMIT], category_of_tasks;
    uint64_t last_uuid, wakes;

    struct map system_ids; // the pids and tids that are taken
    uint32_t last_system_id;

    struct strip *strips;
    struct look *looks;
    struct form forms[EVENT_KIND_LIMIT];
    VECTOR(struct gauge) gauges;
    struct map gauge_numbers;
    struct id_list stack;       // of a sample
    struct map parked, numbers; // by request: a receive that lacks its number, or the reverse
    uint64_t too_deep, summed_calls, unwritten_values;
};

enum known {
    KNOWN_PROCESS,
    KNOWN_PID,
    KNOWN_MAIN,
    KNOWN_GROUP_OF_TASKS,
    KNOWN_GROUP_OF_SUMS,
    KNOWN_SAMPLES,
    KNOWN_UNTRACED,
    KNOWN_HEAP,
    KNOWN_HEAP_ERROR,
    KNOWN_REGION_NAME,
    KNOWN_FRAME,
    KNOWN_SOURCE,
    KNOWN_VALUE, // plus an enum field_type
};

static inline uint64_t known_key(unsigned kind, uint64_t subject)
{
    return (uint64_t)kind << 32 | subject;
}

static inline uint64_t reel_time(const struct reel *reel, uint64_t ticks)
{
    return export_nanoseconds(reel->ns_per_tick, ticks);
}

static inline uint32_t reel_process(const struct reel *reel, uint32_t id)
{
    return reel->tracks.all.items[id].process;
}

static inline void mark_annotate(struct mark *mark, uint32_t name, enum annotation_type type,
                                 uint64_t value)
{
    mark->annotations[mark->count++] = (struct annotation){name, type, value};
}

// packets.c
void reel_begin(struct reel *reel, int fd);
void reel_end(struct reel *reel);
void reel_pass_block(struct reel *reel);
void reel_put_mark(struct reel *reel, const struct mark *mark);
// A packet that defines something is made apart, since it may be long. The first returns the place
// for the content of its one field, with room for `texts` texts and `numbers` numbers.
uint8_t *reel_open_definition(struct reel *reel, size_t texts, size_t numbers);
void reel_close_definition(struct reel *reel, unsigned field, const uint8_t *end);
uint8_t *reel_put_text(uint8_t *at, unsigned field, const char *text);
uint32_t reel_intern(struct reel *reel, enum interned kind, const char *text);
uint32_t reel_intern_source(struct reel *reel, uint64_t site); // 0 if it has no line
uint32_t reel_intern_region_name(struct reel *reel, uint32_t region);
uint32_t reel_intern_callstack(struct reel *reel, const struct id_list *regions);

// An event that is written in place lies between these two.
struct open_event {
    uint8_t *packet, *fields;
};

static inline struct open_event reel_open_event(struct reel *reel, uint64_t time, bool has_iids)
{
    uint8_t *packet = proto_open(reel->at, TRACE_PACKET);
    uint8_t *at = proto_number(packet, PACKET_TIMESTAMP, time);
    at = proto_number(at, PACKET_SEQUENCE_ID, SEQUENCE_ID);
    if (has_iids)
        at = proto_number(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    return (struct open_event){packet, proto_open(at, PACKET_TRACK_EVENT)};
}

static inline void reel_close_event(struct reel *reel, struct open_event event, uint8_t *at)
{
    reel->at = proto_close(event.packet, proto_close(event.fields, at));
    reel->job->events++;
    if (reel->at >= (uint8_t *)reel->outflow.block + OUTFLOW_BLOCK_BYTES)
        reel_pass_block(reel);
}

// descriptors.c. Each returns a uuid, and defines the tracks above that one if need be.
void reel_define_root(struct reel *reel);
uint64_t reel_track(struct reel *reel, uint32_t id);
uint64_t reel_process_track(struct reel *reel, uint32_t process);
uint64_t reel_child_track(struct reel *reel, uint32_t id, enum known kind, const char *name);
uint64_t reel_new_counter(struct reel *reel, uint64_t parent, const char *name,
                          enum counter_unit unit);

// slices.c
void reel_add_tracks(struct reel *reel);

// instants.c
void reel_add_instant(struct reel *reel, const struct event_batch *batch, const struct event *event,
                      uint64_t time);
void reel_add_wake(struct reel *reel, uint32_t id, uint32_t waker, uint64_t time);
void reel_add_parked(struct reel *reel);

// counters.c
void reel_add_counts(struct reel *reel, const struct event_batch *batch, const struct event *event,
                     uint64_t time);
void reel_set_hooks(struct reel *reel, uint32_t id, uint64_t time, uint32_t groups_out);
void reel_add_switches(struct reel *reel);
