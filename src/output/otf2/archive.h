// The inside of the OTF2 exporter. It replays the recording's tracks three times:
//
//   census.c   finds the threads, and which messages and collectives were traced at every end
//   plan.c     works out each OTF2 record, and at which event of the recording it belongs
//   events.c   writes the regions, a few threads at a time, with the planned records among them
//
// A plan is needed because a record is stored when its call returns, but belongs at the call's
// entry, and because many depend on other threads: the order of a lock's holders, the members of a
// team, the end of a request. Such records wait as facts in a sorter, which brings together those
// that belong together. So memory does not grow with the length of the recording.
//
// To OTF2, a track of tasks is one more thread, and so "thread" here means any track.
#pragma once

#include "base/key.h"
#include "base/map.h"
#include "output/export.h"
#include "output/sorter.h"
#include "output/tracks/labels.h"

#include <otf2/otf2.h>

#define NO_REF OTF2_UNDEFINED_UINT32 // for every kind of reference but a location's
#define MAX_LOCATIONS (1u << 20)     // a group of all must fit in one chunk of definitions

#define MAX_NAME_BYTES (32 << 10) // four times this must fit in a chunk of definitions

#define UNITS_DIFFER UINT64_MAX
#define NO_OFFSET UINT64_MAX

// A spot names an event of the recording: its thread, and how many of that thread's came before.
// No spot is 0.
#define SPOT_EVENT_BITS 40
#define SPOT_THREAD_LIMIT (1u << (64 - SPOT_EVENT_BITS))

static inline uint64_t spot_at(uint32_t thread, uint64_t event)
{
    return (uint64_t)thread << SPOT_EVENT_BITS | event;
}

static inline uint32_t spot_thread(uint64_t spot)
{
    return (uint32_t)(spot >> SPOT_EVENT_BITS);
}

// Records at one spot are written in this order.
enum planned_kind {
    // These say how to write the region that is entered there.
    PLANNED_TEAM,    // `ref` is the team, `peer` the thread's index, `tag` how many it asked for
    PLANNED_BARRIER, // the whole team has this barrier
    PLANNED_TASK,    // `peer` made the task, and `tag` is its generation

    PLANNED_MPI_BEGIN, // of a collective
    PLANNED_RMA_BEGIN,
    PLANNED_RECEIVE_POST,
    PLANNED_SEND,
    PLANNED_COLLECTIVE_POST,
    PLANNED_ACCESS, // `tag` is its extent, unless that equals its bytes
    PLANNED_IO_BEGIN,
    PLANNED_RMA_LOCK,
    PLANNED_REQUEST_TEST,
    PLANNED_RECEIVE,
    PLANNED_SEND_END,
    PLANNED_CANCELLED,
    PLANNED_COLLECTIVE_END, // of a non-blocking one
    PLANNED_ACCESS_TEST,
    PLANNED_DONE_BLOCKING,
    PLANNED_DONE_LOCALLY,
    PLANNED_DONE_REMOTELY,
    PLANNED_IO_END,
    PLANNED_IO_OPEN,
    PLANNED_IO_CLOSE,
    PLANNED_ACQUIRE, // `ref` is the lock, and `tag` the order
    PLANNED_RELEASE,
    PLANNED_TASK_CREATE,
    PLANNED_MPI_END, // these two wait for the end of their call
    PLANNED_RMA_END,
};

struct planned {
    uint64_t spot, order; // the key
    uint64_t id;          // a request, or what pairs an operation with its end
    uint64_t bytes;
    union {
        uint64_t received, offset;
    };
    uint32_t ref; // a communicator, a window or a lock
    uint32_t peer, tag;
    uint8_t kind, operation;
    uint8_t flags; // a sync level; or 1 for a shared lock, a team's forker or a task that ends
    bool inner;
};

// What a fact is a part of. The comments give the rest of the key.
enum subject {
    SUBJECT_COLLECTIVE, // a non-blocking one, by communicator: window, sequence
    SUBJECT_ACCESSES,   // by process: from the last event to the first
    SUBJECT_LOCK,       // by object: time
    SUBJECT_TEAM,       // by process: team, 0, index
    SUBJECT_BARRIER,    // by process: team, sequence
    SUBJECT_TASK,       // by process: task
};

struct fact {
    uint64_t key[4];
    uint64_t start, end, poll; // spots: its call's entry, its record, and polls that failed before
    uint64_t time;
    union {
        uint64_t queue;    // of an access or a completion
        uint64_t sequence; // of a collective
    };
    union {
        struct {
            uint32_t communicator, window; // a reference, and a row
        } collective;
        struct {
            uint32_t window, target; // as recorded
        } access;
        uint64_t team;
    };
    struct planned record; // as far as it is known
    uint8_t event;         // the enum event_kind that it comes from
    uint8_t model;
    uint8_t done; // an enum rma_completion, also for other requests; for a send, 1 if it arrived
};

SORTER_ITEM(struct planned);
SORTER_ITEM(struct fact);

static inline uint64_t subject_key(enum subject subject, uint64_t scope)
{
    return (uint64_t)subject << 32 | scope;
}

enum omission {
    OMITTED_SENDS,
    OMITTED_RECEIVES,
    OMITTED_COLLECTIVES,
    OMITTED_NEIGHBOURHOODS,
    OMITTED_SEND_ENDS,
    OMITTED_OTHER_MESSAGES,
    OMITTED_ACCESSES,
    OMITTED_UNPLACED,
    OMITTED_NEWER,
    OMITTED_HOLDS,
    OMITTED_TEAMS,
    OMITTED_BARRIERS,
    OMITTED_TASKS,
    OMITTED_TASK_TRACKS,
    OMITTED_HELPERS,
    OMITTED_CALLS,
    OMITTED_GAPS,
    OMISSION_LIMIT
};

enum standing {
    STANDING_ALONE,
    STANDING_MATCHED,   // it has all its partners
    STANDING_REQUESTED, // and is a collective for which some of them have a request
};

struct thread {
    uint64_t events, first_time, last_time;
    uint64_t creation;
    uint64_t planned;    // how many records are planned for it
    struct buffer marks; // an enum standing, in two bits, for each record that the matcher numbers
    uint32_t location;   // an index, or NO_REF if the thread is left out
    bool has_work, joined, in_team;
};

struct process {
    uint64_t exchanges, first_time, last_time;
    uint64_t operations; // ids given out
    uint32_t group;      // the location group, or NO_REF
    uint32_t contingent; // the communicator of its threads
};

struct otf2_location {
    uint64_t id, events;
    uint32_t thread; // 0 for a rank that is missing
    uint32_t group;
};

struct location_group {
    uint32_t process;      // 0 for a rank that is missing
    uint32_t job, rank;    // the job is an index, or NO_REF
    uint32_t first, count; // of the locations
};

struct job {
    uint32_t first, ranks; // of the location groups
};

struct group { // of ranks or threads
    OTF2_GroupType type;
    OTF2_Paradigm paradigm;
    uint32_t size;
    uint64_t *members;
};

struct communicator {
    uint32_t row; // 0 for threads
    uint32_t groups[2], parent;
    bool has_lifetime;
};

struct window {
    uint32_t row; // 0 if it stands in for its communicator
    uint32_t communicator;
    bool has_lifetime;
};

struct handle {
    uint64_t descriptor;
    uint32_t name, communicator; // a text, and a reference
    bool opened, reads, writes;
};

struct region {
    uint32_t same;    // the first row that is the same OTF2 region
    uint32_t refs[2]; // as it is, and without the partners that its role promises
    uint32_t site;    // the value of the attribute that gives its call site
    uint8_t role;     // an OTF2_RegionRole, from the records inside it
    bool entered;
};

struct recorder {
    uint32_t metric, location;
};

enum attribute {
    ATTRIBUTE_SOURCE,
    ATTRIBUTE_CALLER,
    ATTRIBUTE_OFFSET,
    ATTRIBUTE_INNER,
    ATTRIBUTE_RESUMED,
    ATTRIBUTE_STACK,
    ATTRIBUTE_TASK, // this and the later ones are defined only if there are tasks
    ATTRIBUTE_TASK_NAME,
    ATTRIBUTE_PARENT,
    ATTRIBUTE_WAKER,
    ATTRIBUTE_LIMIT
};

enum creation {
    CREATION_BY_PROGRAM = 1,
    CREATION_BY_RUNTIME = 2, // of communication
    CREATION_BEGAN = 4,
};

struct archive {
    struct export_job *job;
    const struct defs *defs;
    struct weft_error *err; // keeps the first error
    struct tracks tracks;

    OTF2_Archive *otf2;
    OTF2_GlobalDefWriter *definitions;
    OTF2_AttributeList *attributes; // for the next record
    size_t group_limit;             // the members that fit in one definition
    uint64_t end_time, transfers;
    uint64_t omitted[OMISSION_LIMIT];
    bool all_messages_pair; // and so have no marks

    struct thread *threads; // these three are by id
    struct process *processes;
    struct region *regions;
    struct map window_units; // by row: the unit of its offsets plus 1, or UNITS_DIFFER
    struct map creations;    // enum creation, by creation_key()

    VECTOR(struct job) jobs;
    struct map jobs_by_id;
    VECTOR(struct location_group) location_groups; // the ranks come first
    VECTOR(struct otf2_location) locations;
    uint32_t ranks;

    // Each vector is by reference. Each map gives a reference plus 1.
    VECTOR(struct group) groups;
    VECTOR(struct communicator) communicators;
    VECTOR(struct window) windows;
    VECTOR(struct handle) handles;
    struct map groups_by_hash, groups_by_row, places_in_groups, communicators_by_row, teams;
    struct map worlds; // by job and model: a row
    struct map windows_by_row, handles_by_descriptor, handles_by_file, openings;
    struct map strings, programs, sources, contexts, metrics, task_regions, details;
    VECTOR(struct recorder) recorders;
    uint64_t listed_paradigms; // a bit for each that has its group of locations
    uint32_t region_count, metric_members, attribute_count;
    bool has_parameter;
    struct id_list regions_of_model[MODEL_LIMIT];

    struct sorter requests, subjects, plan;
    struct fact *recent_starts; // of requests, which are not yet in their sorter
};

static inline bool archive_failed(struct archive *archive)
{
    if (!archive->err->code && archive->job->cancel && *archive->job->cancel)
        error_set(archive->err, WEFT_ERR_USAGE, "interrupted");
    return archive->err->code;
}

static inline uint32_t process_of(const struct archive *archive, uint32_t thread)
{
    return archive->tracks.all.items[thread].process;
}

static inline bool is_of_tasks(const struct archive *archive, uint32_t thread)
{
    return archive->tracks.all.items[thread].tasks;
}

// If so, what is not in the archive never happened. Otherwise it may have been left untraced, or
// have come before the selection.
static inline bool archive_sees_all(const struct archive *archive)
{
    return !defs_run(archive->defs)->budget_ppm && !archive->tracks.choice.begin &&
           !archive->defs->processes.items[archive->defs->processes.count - 1].attached;
}

// See details.c.
static inline bool archive_has_details(const struct archive *archive)
{
    return !archive->job->older_readers;
}

static inline uint32_t ref_get(const struct map *map, uint64_t key)
{
    return (uint32_t)map_get(map, key) - 1; // NO_REF if it is absent
}

static inline uint32_t ref_put(struct map *map, uint64_t key, size_t ref)
{
    map_put(map, key, ref + 1);
    return (uint32_t)ref;
}

// export.c

// census.c
void census_take(struct archive *archive);
enum standing census_standing(const struct thread *thread, uint64_t number);
uint64_t creation_key(const struct archive *archive, uint32_t thread, uint64_t creation);
// Whether both the creation and the beginning of a thread are written.
bool creation_is_shown(const struct archive *archive, uint32_t thread, uint64_t creation);

// locations.c
void locations_lay_out(struct archive *archive);
void locations_define(struct archive *archive);

// names.c. Each of these writes its definition at its first use.
OTF2_StringRef string_ref(struct archive *archive, const char *text);
OTF2_StringRef string_printf(struct archive *archive, const char *format, ...) WEFT_PRINTF(2);
OTF2_SourceCodeLocationRef source_ref(struct archive *archive, uint64_t site); // or NO_REF
OTF2_CallingContextRef context_ref(struct archive *archive, OTF2_CallingContextRef parent,
                                   OTF2_RegionRef region, OTF2_SourceCodeLocationRef source);
char *model_label(uint64_t model); // the caller frees it
OTF2_Paradigm model_paradigm(uint64_t model);
void names_define_basics(struct archive *archive);

// regions.c
void regions_merge(struct archive *archive);
// Says what a call into a runtime was seen to do.
void region_learn_role(struct archive *archive, uint32_t row, OTF2_RegionRole role);
OTF2_RegionRef region_ref(struct archive *archive, uint32_t row, bool alone);
OTF2_StringRef region_define_program(struct archive *archive, const char *name); // gives the name
OTF2_RegionRef region_define_of_tasks(struct archive *archive, const char *name);
void region_add_call_site(struct archive *archive, uint32_t row);
void site_add_attribute(struct archive *archive, uint64_t site);

// communicators.c. Each gives NO_REF for what is not known.
void communicators_resolve(struct archive *archive);
uint32_t group_of_row(struct archive *archive, uint64_t row);
uint32_t communicator_of_row(const struct archive *archive, uint64_t row);
uint32_t communicator_of_threads(struct archive *archive, OTF2_Paradigm paradigm,
                                 const uint64_t *locations, size_t count);
// With no window, one stands in for the communicator.
uint32_t window_of_row(struct archive *archive, uint64_t window, uint64_t communicator);
// Window 0 stands for all of the model's, and so for its world.
uint32_t window_or_world(struct archive *archive, uint64_t window, uint32_t thread, uint64_t model);
// The number by which a thread addresses a world rank in the communicator.
uint32_t communicator_rank(const struct archive *archive, uint32_t ref, uint32_t thread,
                           uint64_t rank);
uint32_t window_rank(const struct archive *archive, uint32_t ref, uint64_t rank);
uint32_t communicator_root(const struct archive *archive, uint32_t ref, uint32_t thread,
                           uint64_t root);
void communicators_define(struct archive *archive);

// files.c
uint32_t handle_open(struct archive *archive, uint32_t thread, const struct record_FILE_OPEN *open);
// Makes one that was open from the start, if there is no other.
uint32_t handle_of(struct archive *archive, uint32_t thread, uint64_t descriptor);
OTF2_IoAccessMode access_mode(bool reads, bool writes);
void handles_define(struct archive *archive);

// plan.c
void plan_make(struct archive *archive);
// Plans the record as one of this kind. Those of one kind and spot keep the order of their `order`.
void plan_add(struct archive *archive, uint64_t spot, enum planned_kind kind,
              const struct planned *record);

// details.c. These do nothing unless archive_has_details().
bool detail_is_needed(uint32_t kind); // OTF2's own records do not tell all of this one
// They add attributes for the next event. `fields` may be NULL.
void detail_add_record(struct archive *archive, uint32_t kind, const uint64_t *fields);
void detail_add_field(struct archive *archive, const char *name, enum field_type type,
                      uint64_t value);
// Gives the name and the string for a property, if there is to be one.
bool detail_describe_row(struct archive *archive, enum defs_table table, uint64_t id,
                         OTF2_StringRef *name, OTF2_AttributeValue *value);

// events.c
void events_write(struct archive *archive);

// metrics.c
void metrics_define_recorders(struct archive *archive);

// omissions.c
void omissions_report(struct archive *archive);
