// The inside of the OTF2 importer. Each location is a lane, and import.c takes the lanes' events in
// the order of time. events.def names the handler of each.
//
// Three things differ between the two formats. OTF2 puts a record where its operation starts, and
// Weft where its call returns, so such records wait in the lane. OTF2 tells what a request was only
// when it ends, so a scout reads ahead. And it has no word for idle workers or for waits on a lock,
// which are worked out from the events around them.
//
// An archive of Weft's own is "detailed": see output/otf2/details.c.
#pragma once

#include "import/builder.h"
#include "import/otf2/stream.h"

// The attributes of an event that mean something here.
enum extra {
    EXTRA_NONE,
    EXTRA_SOURCE,
    EXTRA_PID,
    EXTRA_TID,
    EXTRA_MUTEX, // these two are EZTrace's: addresses
    EXTRA_OBJECT,
    EXTRA_OFFSET, // these and the later ones are Weft's
    EXTRA_INNER,
    EXTRA_RESUMED,
    EXTRA_WAKER,
    EXTRA_RECORD,
    EXTRA_REGION,
    EXTRA_TEAM,
    EXTRA_BASE,
    EXTRA_EXTENT,
    EXTRA_LIMIT
};

// What a region is to the structure of a thread.
enum shape {
    SHAPE_PLAIN,
    SHAPE_PARALLEL,
    SHAPE_BARRIER,
    SHAPE_IMPLICIT_BARRIER,
    SHAPE_TASK,
    SHAPE_BODY, // of a critical section, whose region is then only the wait to get in
    SHAPE_TEAM, // this and the later ones are frames that the importer makes
    SHAPE_IDLE,
    SHAPE_LIFE, // of a user-level thread, as are the next two
    SHAPE_RUN,
    SHAPE_AWAY,
};

// What a call does that only its name tells.
enum deed {
    DEED_NONE,
    DEED_INIT,
    DEED_FINALIZE,
    DEED_LOCK,
    DEED_READ_LOCK,
    DEED_UNLOCK,
    DEED_WAIT,
    DEED_NOTIFY,
    DEED_NOTIFY_ALL,
};

struct frame {
    const struct otf2_region *source; // NULL if the importer made it
    uint32_t region;                  // 0 if it is not shown
    uint32_t function;                // the innermost one's region
    uint32_t object, mutex;           // of a deed
    enum shape shape;
    uint64_t entered;
};

struct frames {
    struct frame *items;
    size_t count, capacity;
};

struct deferred { // a record that waits for its call to return
    size_t depth;
    enum event_kind kind;
    uint64_t fields[RECORD_MAX_FIELDS];
    uint64_t access; // the key of an RMA_ACCESS
};

struct team {
    uint64_t id, index, size, barriers;
    uint64_t forked, requested; // when, and how many
    size_t depth;               // of its frame, once it has one
    bool forks, has_begun, is_seated, has_ended;
};

struct running_task { // of OpenMP's
    uint64_t id;      // 0 for an implicit one
    size_t depth;     // how many frames are not its own
};

struct life { // of the user-level thread that has a track now
    struct record_TASK_NAME name;
    struct record_TASK_IN arrival; // what it has done since it last ran
    uint64_t state;                // its latest while away
    bool is_named, is_over;
    struct lane *host;
};

struct lane {
    struct reader *reader;
    const struct otf2_place *place;
    struct otf2_process *group;
    uint32_t process;
    uint32_t thread; // where its events go; 0 for a user-level thread that is not running
    bool is_thread, has_ended;

    struct stream stream;
    struct otf2_event event; // the next one
    bool has_event;
    uint64_t time; // of that, or else of the last one
    uint32_t extras_present;
    uint64_t extras[EXTRA_LIMIT];

    struct frames frames; // never empty: the first stands for the thread
    VECTOR(struct deferred) deferred;
    struct scout *scout;
    VECTOR(struct team) teams;
    VECTOR(struct running_task) tasks;
    uint64_t flush_begin, flush_ticks; // of the tracer's buffer, until that is shown
    uint64_t thread_end; // 1 + the time of a ThreadEnd, after which the location may be used again

    struct counting *counting;
    struct life life;
    struct lane *guest; // the track of the user-level thread that it runs
    size_t suspended;   // how many of its own regions are, for that
    bool is_switching;
    uint64_t switch_time;
    uint64_t away_since; // when it left its own stack
};

struct lock {
    uint32_t holder; // the latest, a thread
    uint32_t holds;
    uint64_t released;
    bool is_shared;
};

struct recent_access {
    uint64_t key, target;
};

struct reader {
    struct builder *builder;
    struct defs *defs;
    struct weft_error *err;
    struct anchor anchor;
    struct catalog catalog;
    bool is_weft, is_detailed, is_eztrace;
    uint64_t origin; // the time of tick 0
    VECTOR(struct lane) lanes;
    struct map lanes_by_location; // an index, plus 1

    struct map known;          // rows and other numbers that were worked out, by reader_key()
    struct map known_rows;     // for row_text_add()
    struct map open;           // requests, transfers, threads and tasks under way, likewise
    uint64_t requests;         // how many have had a number
    VECTOR(struct lock) locks; // by object
    struct recent_access *accesses;
    VECTOR(struct frames) shelves; // the frames of OpenMP's tasks that are suspended
    struct id_list free_shelves;
    uint64_t unused[UINT8_MAX + 1]; // by type of event
    uint64_t misnested, endless_receives;
};

enum key_kind {
    KEY_SITE,
    KEY_SITED_REGION,
    KEY_ROW,
    KEY_SELF,
    KEY_REQUEST,
    KEY_ACCESS,
    KEY_TRANSFER,
    KEY_LOCK,
    KEY_TEAM_COUNT,
    KEY_SEAT,
    KEY_SEATS,
    KEY_TASK,
    KEY_SHELF,
    KEY_THREAD,
    KEY_TRACK,
};

uint64_t reader_key(enum key_kind kind, uint64_t a, uint64_t b, uint64_t c);

static inline bool lane_has(const struct lane *lane, enum extra extra)
{
    return lane->extras_present >> extra & 1;
}

static inline uint64_t lane_extra(const struct lane *lane, enum extra extra)
{
    return lane_has(lane, extra) ? lane->extras[extra] : 0;
}

static inline const struct def_region *lane_region(const struct lane *lane)
{
    return &lane->reader->defs->regions.items[vector_last(&lane->frames)->region];
}

// Whether the name of the innermost region has the word in it.
static inline bool lane_is_in(const struct lane *lane, const char *word)
{
    return strcasestr(lane_region(lane)->name, word);
}

static inline const char *lane_string(const struct lane *lane, uint64_t id)
{
    return catalog_string(&lane->reader->catalog, id);
}

// Some writers give a root to every collective.
static inline bool collective_has_root(uint64_t operation)
{
    return (operation >= COLLECTIVE_BROADCAST && operation <= COLLECTIVE_SCATTERV) ||
           operation == COLLECTIVE_REDUCE;
}

// import.c
// Takes the lane's next event.
void lane_step(struct lane *lane);
// Counts that event among those that Weft has no use for.
void lane_skip(struct lane *lane);

// lanes.c
bool lanes_open(struct reader *reader);
void lanes_close(struct reader *reader);
void lane_end(struct lane *lane, uint64_t time);
// A thread of the lane's process that has not ended, or 0.
uint32_t lane_find_thread(const struct lane *lane);
// The world rank of a member of a paradigm's GROUP_OF_LOCATIONS, or PEER_NONE.
uint32_t reader_rank_of(const struct reader *reader, uint64_t paradigm, uint64_t member);

// clocks.c
void reader_align_clocks(struct reader *reader);

// frames.c
void lane_put(struct lane *lane, uint64_t time, enum event_kind kind, const void *fields);
// The same when the call that the lane is in returns, or now if it is in none.
void lane_defer(struct lane *lane, enum event_kind kind, const void *fields);
#define LANE_PUT(lane, name, ...) \
    lane_put(lane, (lane)->time, EVENT_##name, &(struct record_##name){__VA_ARGS__})
#define LANE_DEFER(lane, name, ...) \
    lane_defer(lane, EVENT_##name, &(struct record_##name){__VA_ARGS__})
// That time, or the thread's latest event's if that is later.
uint64_t lane_back_to(const struct lane *lane, uint64_t time);
void lane_push(struct lane *lane, uint64_t time, enum event_kind kind, struct frame frame);
void lane_pop(struct lane *lane, enum event_kind kind);
void lane_pop_above(struct lane *lane, size_t count);
// At the first event that is later than the flush's start.
void frames_show_flush(struct lane *lane);

// regions.c
// NULL, and an error, if it is not defined.
struct otf2_region *region_find(struct lane *lane, uint64_t id);
// For the call that the lane's event enters.
uint32_t region_of_entry(struct lane *lane, const struct otf2_region *source);
// Where the lane's event was caused, as far as is known.
uint32_t region_caller_site(struct lane *lane);
uint32_t region_source_site(struct reader *reader, uint32_t function, uint64_t source);
enum region_model paradigm_model(uint64_t paradigm);

// details.c
void extras_learn(struct reader *reader);
void extras_parse(struct lane *lane);
uint32_t detail_row(struct lane *lane, enum defs_table table, uint64_t string);
// Fills in those fields of such a record that the event's attributes have.
void detail_fields(struct lane *lane, enum event_kind kind, void *fields);
void detail_take(struct lane *lane);

// communicators.c. An id is OTF2's, and 0 or PEER_NONE stands for what is not known.
uint32_t communicator_find(struct lane *lane, uint64_t id);
uint32_t communicator_of_group(struct lane *lane, uint64_t id);
// Most tracers have no record in MPI_Finalize, by which analyses know where the work ends.
void communicators_finalize(struct lane *lane, enum event_kind ending);
uint32_t communicator_peer(struct lane *lane, uint64_t id, uint64_t rank);
// "" for a name that Weft's export made up, of a communicator or a window.
const char *reader_given_name(const struct reader *reader, const char *name);

// windows.c
uint32_t window_find(struct lane *lane, uint64_t id);

// scout.c
// The event that will end the request which the lane's event starts; NULL if that is not found.
const struct otf2_event *scout_find_end(struct lane *lane);
void scout_free(struct scout *scout);

// teams.c. The first returns true if it has opened the region.
bool teams_enter(struct lane *lane, const struct otf2_region *source, uint32_t region);
void teams_entered(struct lane *lane);
void teams_leaving(struct lane *lane);
void teams_left_parallel(struct lane *lane);

// locks.c
void locks_entered(struct lane *lane);
void locks_leaving(struct lane *lane);

// metrics.c
// Before a region is entered or left.
void metrics_flush(struct lane *lane);

// tasks.c
void tasks_enter(struct lane *lane, const struct otf2_region *source);
void tasks_left(struct lane *lane, const struct frame *frame, enum event_kind kind);
// After the event that ended a run, once the next one is known.
void tasks_settle(struct lane *lane);

// The handlers of events.def.
typedef void otf2_handler(struct lane *lane, const uint64_t *fields);
otf2_handler frames_enter, frames_leave, frames_enter_context, frames_leave_context, frames_flush,
    frames_switch_measuring;
otf2_handler messages_send, messages_receive, messages_post, messages_end_request,
    messages_collective, messages_change_communicator;
otf2_handler windows_change, windows_collective, windows_group_sync, windows_lock, windows_sync,
    windows_access, windows_complete;
otf2_handler teams_fork, teams_join, teams_begin, teams_end, teams_create_task, teams_switch_task;
otf2_handler threads_create, threads_begin, threads_wait, threads_end, threads_begin_program,
    threads_end_program;
otf2_handler locks_acquire, locks_release, metrics_take, metrics_parameter, metrics_sample;
otf2_handler transfers_open, transfers_close, transfers_begin, transfers_complete;
